//! The client keys in the ledger, and how they join those in the file.
//!
//! Once the ledger has a key of some name, it alone says what that name may do. So no reload, and no
//! replica with an older file, can bring back a key that was revoked.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdgate_config::{ClientKey, KeyDigest, KeySettings, Keyring, Settings, Validity};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::origin::Origin;

/// This is a stored format. It never holds a key, only the digest of one that holdgate drew.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KeyDecision {
    Made {
        digest: KeyDigest,
        settings: KeySettings,
    },
    Changed {
        settings: KeySettings,
    },
    Rotated {
        digest: KeyDigest,
        settings: KeySettings,
        /// When the earlier keys end. With `None` they end at once, whatever a replica's clock says.
        overlap_until: Option<Timestamp>,
    },
    Revoked {
        settings: KeySettings,
    },
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredKey {
    pub key: Arc<ClientKey>,
    /// How many changes it has had.
    pub version: u32,
    pub changed: Origin,
    pub is_revoked: bool,
    digests: Vec<(KeyDigest, Validity)>,
    /// What holds for the key that the file has under this name.
    in_file: Validity,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Keys {
    pub stored: BTreeMap<String, Arc<StoredKey>>,
    /// Whether a call needs a key, or `None` if nobody has decided that outside the file.
    pub is_required: Option<bool>,
}

impl StoredKey {
    /// When the last of the earlier keys ends, if one still holds.
    pub fn overlap_until(&self) -> Option<Timestamp> {
        let validities = self.digests.iter().map(|it| it.1).chain([self.in_file]);
        let ends = validities.filter(|it| it.holds()).filter_map(|validity| match validity {
            Validity::Until(end) => Some(end),
            _ => None,
        });
        ends.max()
    }

    /// Ends every key so far, at `end` or at once. No overlap ever grows.
    fn end_all(&mut self, end: Option<Timestamp>) {
        for validity in self.digests.iter_mut().map(|it| &mut it.1).chain([&mut self.in_file]) {
            *validity = match (*validity, end) {
                (Validity::Current, Some(end)) => Validity::Until(end),
                (Validity::Until(earlier), Some(end)) => Validity::Until(earlier.min(end)),
                _ => Validity::Retired,
            };
        }
    }
}

impl Keys {
    pub(crate) fn apply(&mut self, name: String, decision: KeyDecision, origin: Origin) {
        use KeyDecision::{Changed, Made, Revoked, Rotated};
        let (Made { settings, .. }
        | Changed { settings }
        | Rotated { settings, .. }
        | Revoked { settings }) = &decision;
        let key = Arc::new(ClientKey::new(&name, settings.clone()));
        let stored = Arc::make_mut(self.stored.entry(name).or_insert_with(|| {
            let (key, digests, in_file) = (Arc::clone(&key), Vec::new(), Validity::Current);
            StoredKey { key, version: 0, changed: origin, is_revoked: false, digests, in_file }
                .into()
        }));
        (stored.key, stored.version, stored.changed) = (key, stored.version + 1, origin);
        stored.is_revoked = matches!(decision, Revoked { .. });
        match decision {
            Changed { .. } => {}
            Made { .. } | Revoked { .. } => stored.end_all(None),
            Rotated { overlap_until, .. } => stored.end_all(overlap_until),
        }
        if let Made { digest, .. } | Rotated { digest, .. } = decision {
            stored.digests.push((digest, Validity::Current));
        }
    }

    /// Whether a call without a key is refused.
    pub fn are_required(&self, file: &Settings) -> bool {
        file.requires_a_key() || self.is_required == Some(true)
    }

    /// Every key that is not revoked, in no order.
    pub fn in_force<'a>(&'a self, file: &'a Settings) -> impl Iterator<Item = &'a ClientKey> {
        let stored = self.stored.values().filter(|it| !it.is_revoked).map(|it| &*it.key);
        stored.chain(file.keys.values().filter(|it| !self.stored.contains_key(&it.name)))
    }

    /// The key of this name, unless there is none or it is revoked.
    pub fn find<'a>(&'a self, file: &'a Settings, name: &str) -> Option<&'a ClientKey> {
        match self.stored.get(name) {
            Some(stored) => (!stored.is_revoked).then_some(&stored.key),
            None => file.keys.values().find(|it| it.name == name),
        }
    }

    pub fn keyring(&self, file: &Settings) -> Keyring {
        let mut keyring = Keyring::default();
        keyring.is_required = self.are_required(file);
        for (digest, key) in &file.keys {
            match self.stored.get(&key.name) {
                Some(stored) => keyring.insert(*digest, Arc::clone(&stored.key), stored.in_file),
                None => keyring.insert(*digest, Arc::new(key.clone()), Validity::Current),
            }
        }
        // These come last, so that a revoked key stays revoked if someone puts it into the file.
        for stored in self.stored.values() {
            for (digest, validity) in &stored.digests {
                keyring.insert(*digest, Arc::clone(&stored.key), *validity);
            }
        }
        keyring
    }
}
