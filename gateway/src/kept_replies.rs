//! Holds the latest translated replies to clients of Responses, which may continue them by their ids.
//! They are held in memory only, as they contain prompts.

use std::sync::{Mutex, PoisonError};

use hashlink::LinkedHashMap;
use holdgate_protocol::translate::KeptReply;

const MOST_BYTES: usize = 64 << 20;
/// A reply takes about this much memory beside its text.
const OVERHEAD: usize = 256;

/// The oldest go first. A cache that favours what was often used would push out a new reply, which
/// is the likeliest to be continued.
#[derive(Default)]
pub(crate) struct KeptReplies(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    replies: LinkedHashMap<String, KeptReply>,
    bytes: usize,
}

fn weight(reply: &KeptReply) -> usize {
    OVERHEAD + reply.held_bytes()
}

impl KeptReplies {
    pub(crate) fn insert(&self, id: String, reply: KeptReply) {
        if weight(&reply) > MOST_BYTES {
            return;
        }
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.bytes += weight(&reply);
        let replaced = kept.replies.insert(id, reply);
        kept.bytes -= replaced.as_ref().map_or(0, weight);
        while kept.bytes > MOST_BYTES
            && let Some((_, oldest)) = kept.replies.pop_front()
        {
            kept.bytes -= weight(&oldest);
        }
    }

    pub(crate) fn get(&self, id: &str) -> Option<KeptReply> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).replies.get(id).cloned()
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;

    #[test]
    fn a_full_store_keeps_the_latest_replies() {
        let (kept, input) = (KeptReplies::default(), Bytes::from(vec![b' '; 1 << 20]));
        for number in 0..200 {
            kept.insert(number.to_string(), KeptReply::new(input.clone(), Default::default()));
        }
        let found = (0..200).filter(|number| kept.get(&number.to_string()).is_some());
        assert_eq!(found.collect::<Vec<_>>(), Vec::from_iter(137..200));
    }
}
