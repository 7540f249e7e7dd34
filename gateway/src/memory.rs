//! The memory budget, `server.request_buffer_mib`: one count of all that the gateway holds, unpacks
//! or parses for open requests.
//!
//! A request that finds no room is refused. A reply that finds none is passed on without being
//! held, because the provider has already charged for it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use crate::refusal::Refusal;

/// Each reply may hold this much outside the memory budget, like its connection's other buffers.
/// An ordinary reply or event is therefore read whole even while the budget is full.
pub(crate) const UNCOUNTED_BYTES: usize = 64 << 10;

/// Every thread writes the count, so it has a cache line to itself.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct MemoryBudget {
    held: AtomicUsize,
}

/// A part of the budget, which is given back on drop.
pub(crate) struct Reservation {
    budget: Arc<MemoryBudget>,
    /// The size of the whole budget, from the settings that the request began with.
    limit: usize,
    bytes: usize,
}

impl MemoryBudget {
    /// Starts an empty reservation against a budget of `limit` bytes.
    pub(crate) fn reservation(self: &Arc<Self>, limit: usize) -> Reservation {
        Reservation { budget: Arc::clone(self), limit, bytes: 0 }
    }
}

impl Reservation {
    pub(crate) fn grow(&mut self, by: usize) -> Result<(), Refusal> {
        self.grow_towards(by, 0)
    }

    /// Takes `by` bytes, but only if the reservation could reach `expected` bytes now. A declared
    /// length costs a client nothing, so it is checked and never taken.
    pub(crate) fn grow_towards(&mut self, by: usize, expected: usize) -> Result<(), Refusal> {
        let needed = by.max(expected.saturating_sub(self.bytes));
        // A retry could never succeed, so this must not look like overload.
        if needed > self.limit - self.bytes {
            return Err(Refusal::LargerThanBudget(self.limit));
        }
        let take = |held: usize| (needed <= self.limit.saturating_sub(held)).then(|| held + by);
        self.budget.held.try_update(Relaxed, Relaxed, take).or(Err(Refusal::RequestBufferFull))?;
        self.bytes += by;
        Ok(())
    }

    /// Like [`Self::grow`], but never asks for more than the whole budget. This is for work that
    /// other limits allow, which must succeed when nothing else is open.
    pub(crate) fn grow_or_fill(&mut self, by: usize) -> Result<(), Refusal> {
        self.grow(by.min(self.limit - self.bytes))
    }

    pub(crate) fn grow_to(&mut self, total: usize) -> Result<(), Refusal> {
        if total > self.bytes { self.grow(total - self.bytes) } else { Ok(()) }
    }

    /// Keeps `kept` bytes, and returns the rest as a reservation of its own if there is any.
    pub(crate) fn split_off(&mut self, kept: usize) -> Option<Self> {
        let bytes = self.bytes.checked_sub(kept).filter(|rest| *rest > 0)?;
        self.bytes = kept;
        Some(Self { budget: Arc::clone(&self.budget), limit: self.limit, bytes })
    }

    /// Makes the reservation last until `bytes` are dropped, which is once the client has them.
    pub(crate) fn attach_to(self, bytes: Bytes) -> Bytes {
        struct Reserved {
            bytes: Bytes,
            _reservation: Reservation,
        }

        impl AsRef<[u8]> for Reserved {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }

        Bytes::from_owner(Reserved { bytes, _reservation: self })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_comes_back_only_when_the_last_holder_of_the_bytes_is_gone() {
        let budget = Arc::<MemoryBudget>::default();
        let (mut first, mut second) = (budget.reservation(100), budget.reservation(100));
        first.grow(80).unwrap();
        assert!(matches!(second.grow(21), Err(Refusal::RequestBufferFull)));
        assert!(matches!(second.grow(101), Err(Refusal::LargerThanBudget(100))));
        let bytes = first.split_off(10).unwrap().attach_to("reply".into());
        let slice = bytes.slice(1..);
        drop((first, bytes));
        assert!(second.grow(31).is_err() && second.grow(30).is_ok());
        drop(slice);
        second.grow_or_fill(usize::MAX).unwrap();
        assert_eq!(budget.held.load(Relaxed), 100);
    }
}
