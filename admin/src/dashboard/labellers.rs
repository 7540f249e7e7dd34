//! Who has which item open for labelling, so that two people are not shown the same one.
//!
//! This only spares them work. The ledger is what keeps a second label from replacing the first.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// After this long, a page is taken to have been left.
const HOLD: Duration = Duration::from_secs(300);
pub(super) const MOST_LABELLERS: usize = 200;

/// Each labeller's item, and when it was shown.
#[derive(Clone, Default)]
pub(crate) struct Labellers(Arc<Mutex<HashMap<u32, (String, Instant)>>>);

impl Labellers {
    /// Gives `labeller` the first of `items` that nobody else has open, and returns its place.
    pub(super) fn claim<'a>(
        &self,
        labeller: u32,
        items: impl Iterator<Item = &'a str>,
    ) -> Option<usize> {
        let mut open = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|other, (_, shown)| *other != labeller && shown.elapsed() < HOLD);
        let is_free = |item: &str| open.values().all(|(taken, _)| taken != item);
        let (place, item) = items.enumerate().find(|(_, item)| is_free(item))?;
        if open.len() < MOST_LABELLERS {
            open.insert(labeller, (item.into(), Instant::now()));
        }
        Some(place)
    }
}
