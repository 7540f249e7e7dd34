//! Counts the bytes that open requests' bodies hold together, so that overload is refused.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::refusal::Refusal;

/// Every thread writes it, so it has a cache line to itself.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct RequestBuffer {
    held: AtomicUsize,
}

/// One request's bytes, given back on drop.
pub(crate) struct Share<'a> {
    buffer: &'a RequestBuffer,
    bytes: usize,
}

impl RequestBuffer {
    pub(crate) fn share(&self) -> Share<'_> {
        Share { buffer: self, bytes: 0 }
    }
}

impl Share<'_> {
    /// Only bytes that have come are counted, as a declared length costs a client nothing. But a
    /// body whose `declared` length cannot fit is refused at once.
    pub(crate) fn grow(&mut self, by: usize, declared: usize, limit: usize) -> Result<(), Refusal> {
        let needed = by.max(declared.saturating_sub(self.bytes));
        let take = |held: usize| (needed <= limit.saturating_sub(held)).then_some(held + by);
        self.buffer.held.try_update(Relaxed, Relaxed, take).or(Err(Refusal::RequestBufferFull))?;
        self.bytes += by;
        Ok(())
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.buffer.held.fetch_sub(self.bytes, Relaxed);
    }
}
