//! Passes on a document or an event that there is no room to hold, piece by piece as it arrives.

use holdgate_config::Provider;
use holdgate_protocol::error::may_be_an_error;

use crate::outline::Outline;
use crate::redact::{longest_secret, redact};

/// At least this much waits for the next piece, which is enough to see a marker that straddles two.
const LEAST_OVERLAP: usize = 16;

pub(super) struct Oversized {
    pub(super) outline: Outline,
    is_error: bool,
    /// How many bytes at the front of the next piece the outline has already seen.
    overlap: usize,
}

impl Oversized {
    pub(super) fn new(outline: Outline, is_error: bool) -> Box<Self> {
        Box::new(Self { outline, is_error, overlap: 0 })
    }

    /// Returns how many of `bytes` may go to the client. The rest must begin the next piece, so
    /// that a provider's key is redacted even where it straddles the two.
    pub(super) fn pass(&mut self, bytes: &mut [u8], is_end: bool, provider: &Provider) -> usize {
        self.outline.extend(bytes.get(self.overlap..).unwrap_or_default());
        self.is_error = self.is_error || may_be_an_error(bytes);
        if self.is_error {
            redact(bytes, provider);
        }
        let wanted = if is_end { 0 } else { longest_secret(provider).max(LEAST_OVERLAP) };
        self.overlap = wanted.min(bytes.len());
        bytes.len() - self.overlap
    }
}
