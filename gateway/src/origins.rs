//! Remembers who made each recent piece of sealed state, and each stored item.
//!
//! What the client's own provider makes gets no seal, so that its replies keep their bytes. This
//! memory covers the case where the client's own provider changes within a conversation.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use compact_str::CompactString;
use holdgate_config::Settings;
use holdgate_protocol::sealed::Seal;
use quick_cache::OptionsBuilder;
use quick_cache::sync::Cache;

const REMEMBERED_VALUES: usize = 200_000;

#[derive(Debug)]
pub(crate) struct Maker {
    pub(crate) seal: Seal,
    /// The `provider/model` that answered.
    pub(crate) target: CompactString,
}

pub(crate) struct Origins {
    /// Only a hash of each value is kept.
    makers: Cache<u64, Arc<Maker>>,
    hasher: foldhash::quality::RandomState,
    has_seen_a_foreign_value: AtomicBool,
}

impl Origins {
    pub(crate) fn new() -> Self {
        // By default the cache keeps nearly all of its room for old values, and new ones matter most.
        let mut options = OptionsBuilder::new();
        options
            .estimated_items_capacity(REMEMBERED_VALUES)
            .weight_capacity(REMEMBERED_VALUES as u64);
        Self {
            makers: match options.hot_allocation(0.1).build() {
                Ok(it) => Cache::with_options(
                    it,
                    quick_cache::UnitWeighter,
                    Default::default(),
                    Default::default(),
                ),
                Err(_) => Cache::new(REMEMBERED_VALUES),
            },
            hasher: Default::default(),
            has_seen_a_foreign_value: AtomicBool::new(false),
        }
    }

    /// With one provider, everything is that provider's until it says otherwise.
    pub(crate) fn are_needed(&self, settings: &Settings) -> bool {
        settings.providers.len() > 1 || self.has_seen_a_foreign_value.load(Ordering::Relaxed)
    }

    pub(crate) fn note(&self, value: &[u8], maker: Arc<Maker>) {
        self.makers.insert(self.hasher.hash_one(value), maker);
    }

    /// Notes a value that came with a request which its provider could not open.
    pub(crate) fn note_as_foreign(&self, value: &[u8]) {
        self.has_seen_a_foreign_value.store(true, Ordering::Relaxed);
        if !value.is_empty() {
            self.note(value, Maker { seal: Seal::NOBODY, target: CompactString::default() }.into());
        }
    }

    pub(crate) fn maker_of(&self, value: &[u8]) -> Option<Arc<Maker>> {
        self.makers.get(&self.hasher.hash_one(value))
    }
}
