//! Client keys, as the API shows them. Nothing here holds a key or its digest.

use holdgate_config::{ClientKey, KeySettings};
use holdgate_ledger::now;
use holdgate_pricing::Usd;
use holdgate_registry::{ControlError, Origin, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Reports;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct KeyView {
    pub name: String,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub settings: KeySettings,
    /// Whether it is a `[keys.NAME]` table of this server's file, and so is changed there.
    pub in_file: bool,
    pub revoked: bool,
    /// It rises with each change outside the file.
    pub version: u32,
    /// Its latest change; null for a key in the file.
    pub changed: Option<Origin>,
    /// After a rotation, when the earlier key stops working; null once it has.
    pub overlap_until: Option<Timestamp>,
    /// What counts towards its `spend_limit` now, with any estimates; null without that limit.
    #[schema(value_type = Option<String>)]
    pub used_usd: Option<Usd>,
}

impl Reports {
    /// The keys in force, and the revoked ones if asked, by name.
    pub fn keys(&self, with_revoked: bool) -> Vec<KeyView> {
        let stored = self.registry.keys.stored.values();
        let revoked = stored.filter(|it| with_revoked && it.is_revoked).map(|it| &*it.key);
        let keys = self.registry.keys.in_force(&self.settings).chain(revoked);
        let mut views: Vec<_> = keys.map(|key| self.describe_key(key)).collect();
        views.sort_by(|left, right| left.name.cmp(&right.name));
        views
    }

    /// The key of this name, even if it is revoked.
    pub fn key(&self, name: &str) -> Result<KeyView> {
        let keys = &self.registry.keys;
        let found = keys.stored.get(name).map(|it| &*it.key).or(keys.find(&self.settings, name));
        let known = || keys.in_force(&self.settings).map(|it| &it.name);
        Ok(self.describe_key(found.ok_or_else(|| ControlError::unknown("key", name, known()))?))
    }

    fn describe_key(&self, key: &ClientKey) -> KeyView {
        let (stored, tally) = (self.registry.keys.stored.get(&key.name), self.ledger.tally());
        KeyView {
            name: key.name.clone(),
            settings: key.settings(),
            in_file: stored.is_none(),
            revoked: stored.is_some_and(|it| it.is_revoked),
            version: stored.map_or(0, |it| it.version),
            changed: stored.map(|it| it.changed),
            overlap_until: stored.and_then(|it| it.overlap_until()),
            used_usd: key
                .spend_limit
                .map(|it| tally.key_spend(&key.name, now() - it.period.micros())),
        }
    }
}
