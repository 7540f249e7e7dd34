//! Reads the store's records as events.

use std::ops::Range;

use holdgate_store::log::Reader;

use crate::error::Result;
use crate::{Event, format};

pub(crate) trait ReadEvents {
    /// The event at `position`, and the position of the next.
    fn read(&mut self, position: u64) -> Result<(Event, u64)>;

    fn scan(
        &mut self,
        positions: Range<u64>,
        mut visit: impl FnMut(u64, Event) -> Result<()>,
    ) -> Result<()> {
        let mut position = positions.start;
        while position < positions.end {
            let (event, next) = self.read(position)?;
            visit(position, event)?;
            position = next;
        }
        Ok(())
    }
}

impl ReadEvents for Reader {
    fn read(&mut self, position: u64) -> Result<(Event, u64)> {
        let (payload, next) = self.payload(position)?;
        if let Some(event) = format::decode(payload) {
            return Ok((event, next));
        }
        let path = self.path_of(position);
        Err(format::newer(self.payload(position)?.0, path))
    }
}
