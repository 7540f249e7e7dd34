//! The client keys that the gateway knows right now, from the file and from the ledger alike.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::key::{ClientKey, KeyDigest};

/// Finding a key takes one lookup by its digest, however many there are.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Keyring {
    /// Whether a call without a key is refused.
    pub is_required: bool,
    by_digest: HashMap<KeyDigest, (Arc<ClientKey>, Validity)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Validity {
    Current,
    /// The key was rotated, and its overlap ends then.
    Until(Timestamp),
    /// The key was revoked or replaced. It is remembered so that an open gateway refuses it too, and
    /// does not pass it on as a provider's key.
    Retired,
}

impl Validity {
    pub fn holds(self) -> bool {
        match self {
            Self::Current => true,
            Self::Until(end) => Timestamp::now() < end,
            Self::Retired => false,
        }
    }
}

impl Keyring {
    pub fn insert(&mut self, digest: KeyDigest, key: Arc<ClientKey>, validity: Validity) {
        self.by_digest.insert(digest, (key, validity));
    }

    pub fn is_empty(&self) -> bool {
        self.by_digest.is_empty()
    }

    /// The keys that hold with no end in sight, in no order.
    pub fn current(&self) -> impl Iterator<Item = &ClientKey> {
        let current = self.by_digest.values().filter(|it| it.1 == Validity::Current);
        current.map(|(key, _)| &**key)
    }

    /// The key that has or once had this digest.
    pub fn find(&self, digest: &KeyDigest) -> Option<(&ClientKey, Validity)> {
        self.by_digest.get(digest).map(|(key, validity)| (&**key, *validity))
    }
}
