//! Holds the latest translated replies to clients of Responses, which may continue them by their ids.
//! They are held in memory only, as they contain prompts.

use holdgate_protocol::translate::KeptReply;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

const MOST_BYTES: u64 = 64 << 20;
/// A reply takes about this much memory beside its text.
const OVERHEAD: u64 = 256;

#[derive(Clone)]
pub(crate) struct BySize;

impl Weighter<String, KeptReply> for BySize {
    fn weight(&self, _: &String, reply: &KeptReply) -> u64 {
        OVERHEAD + reply.held_bytes() as u64
    }
}

pub(crate) type KeptReplies = Cache<String, KeptReply, BySize>;

pub(crate) fn new() -> KeptReplies {
    const LIKELY_REPLIES: usize = 4096;
    // A reply must fit within one shard, and a conversation with images is large.
    let mut options = OptionsBuilder::new();
    options.shards(1).estimated_items_capacity(LIKELY_REPLIES).weight_capacity(MOST_BYTES);
    match options.build() {
        Ok(it) => Cache::with_options(
            it,
            BySize,
            DefaultHashBuilder::default(),
            DefaultLifecycle::default(),
        ),
        Err(_) => Cache::with_weighter(LIKELY_REPLIES, MOST_BYTES, BySize),
    }
}
