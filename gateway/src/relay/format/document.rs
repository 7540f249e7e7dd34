//! A reply that is not a stream. It is held until it is whole, unless holding it would do harm.

use holdgate_config::Provider;
use holdgate_protocol::ReplyReader;

use super::oversized::Oversized;
use super::{Arrived, Released};
use crate::outline::Outline;
use crate::redact::redact;

/// A larger reply is never held, however much room the memory budget has.
const LARGEST_HELD: usize = 16 << 20;
/// A document's content is in its top-level arrays.
const ARRAY_DEPTH: usize = 1;

pub(in crate::relay) struct Document {
    is_error: bool,
    oversized: Option<Box<Oversized>>,
}

impl Document {
    pub(super) fn new(is_error: bool) -> Self {
        Self { is_error, oversized: None }
    }

    /// Whether the document was passed on up to its closing brace without being held.
    pub(super) fn has_ended_unread(&self) -> bool {
        self.oversized.as_ref().is_some_and(|it| it.outline.has_ended())
    }

    pub(super) fn release(
        &mut self,
        Arrived { buffer, is_end, most_held }: Arrived<'_>,
        reader: &mut ReplyReader,
        provider: &Provider,
    ) -> Released {
        // A busy provider sends blank lines to keep the client's timeout from running out.
        let is_keepalive = buffer.trim_ascii_start().is_empty();
        if !is_end && !is_keepalive && buffer.len() > most_held.min(LARGEST_HELD) {
            let start = || Oversized::new(Outline::new(ARRAY_DEPTH), self.is_error);
            self.oversized.get_or_insert_with(start);
        }
        let length = match &mut self.oversized {
            Some(oversized) => {
                let length = oversized.pass(buffer, is_end, provider);
                if let Some(outline) = oversized.outline.text().filter(|_| is_end) {
                    reader.document(outline);
                    reader.note_outline();
                }
                length
            }
            None if is_end => {
                reader.document(buffer);
                if self.is_error || reader.has_failed() {
                    redact(buffer, provider);
                }
                buffer.len()
            }
            None if is_keepalive => buffer.len(),
            None => return Released::default(),
        };
        Released { bytes: buffer.split_to(length).freeze(), is_last: false }
    }
}
