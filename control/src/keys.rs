//! The actions on client keys. A key is drawn here, returned once, and never stored or logged.

use std::fmt;

use holdgate_config::{KeyDigest, KeySettings};
use holdgate_holdout::Span;
use holdgate_registry::{ControlError, Result};
use holdgate_reports::KeyView;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::change::Change;
use crate::rollback::describe_silent;
use crate::service::Control;

/// It lets secret scanners, and people, tell whose key it is.
const PREFIX: &str = "hgk_";

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct KeyChanged {
    /// The new key, after making or rotating one. It is shown only here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(flatten)]
    pub view: KeyView,
    /// What else follows from the change, one sentence each.
    pub notices: Vec<String>,
    /// Which replicas may not have heard of a revocation.
    pub warning: Option<String>,
}

impl fmt::Debug for KeyChanged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyChanged").field("view", &self.view).finish_non_exhaustive()
    }
}

/// Whether the gateway serves calls that have no key.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Access {
    pub key_required: bool,
    /// Whether the file requires a key, so that nothing else can open the gateway.
    pub required_by_file: bool,
    /// Whether making a key would close the gateway, unless it is made with `keep_open`.
    pub first_key_closes: bool,
    /// What would follow from the opposite `key_required`, one sentence each.
    pub if_changed: Vec<String>,
}

/// With 256 random bits a key cannot be guessed from its digest. It is also too long to be taken for
/// a key's name, which is stored.
fn draw_key() -> (String, KeyDigest) {
    // This generator is cryptographically secure, and seeded by the operating system.
    let [high, low]: [u128; 2] = rand::random();
    let key = format!("{PREFIX}{high:032x}{low:032x}");
    let digest = KeyDigest::of(&key);
    (key, digest)
}

impl Control {
    /// Makes a key. The first one closes an open gateway, unless it is to `keep_open`.
    pub async fn make_key(
        &self,
        name: &str,
        settings: &KeySettings,
        keep_open: bool,
    ) -> Result<KeyChanged> {
        let (key, digest) = draw_key();
        let made = self.change_key(name, None, |it| it.make_key(name, digest, settings, keep_open));
        Ok(KeyChanged { key: Some(key), ..made.await? })
    }

    /// Replaces a key's limits and tags.
    pub async fn set_key(
        &self,
        name: &str,
        settings: &KeySettings,
        if_version: Option<u32>,
    ) -> Result<KeyChanged> {
        self.change_key(name, if_version, |change| change.set_key(name, settings)).await
    }

    /// Gives a name a new key. The earlier one works for `overlap` more, under the same limits.
    pub async fn rotate_key(
        &self,
        name: &str,
        overlap: Span,
        if_version: Option<u32>,
    ) -> Result<KeyChanged> {
        let (key, digest) = draw_key();
        let rotated = self.change_key(name, if_version, |it| it.rotate_key(name, digest, overlap));
        let mut rotated = rotated.await?;
        // This is no `warning`, which a page shows in place of the answer and so of the new key.
        rotated.notices.extend(describe_silent(&self.ledger().silent_replicas()).map(|silent| {
            format!(
                "Not every replica is listening (silent: {silent}). Each of those that still serves \
                 takes only the earlier key until it reaches the database."
            )
        }));
        Ok(KeyChanged { key: Some(key), ..rotated })
    }

    pub async fn revoke_key(&self, name: &str, if_version: Option<u32>) -> Result<KeyChanged> {
        let revoked = self.change_key(name, if_version, |change| change.revoke_key(name)).await?;
        let warning = describe_silent(&self.ledger().silent_replicas()).map(|silent| {
            format!(
                "The key is revoked, but not every replica is listening (silent: {silent}). Each \
                 of those that still serves takes the key until it reaches the database."
            )
        });
        Ok(KeyChanged { warning, ..revoked })
    }

    /// What would follow from revoking the key, besides its calls being refused.
    pub fn preview_revocation(&self, name: &str) -> Result<Vec<String>> {
        let mut draft = self.writer.draft();
        draft.revoke_key(name).map(|()| draft.warnings)
    }

    pub fn access(&self) -> Access {
        let mut draft = self.writer.draft();
        let key_required = draft.registry.keys.are_required(&draft.settings);
        let first_key_closes = !key_required && draft.registry.keys.is_required.is_none();
        let required_by_file = draft.require_key(!key_required).is_err();
        Access { key_required, required_by_file, first_key_closes, if_changed: draft.warnings }
    }

    /// Closes the gateway to calls without a key, or opens it.
    pub async fn require_key(&self, is_required: bool) -> Result<Access> {
        self.edit(|change| change.require_key(is_required)).await?;
        Ok(self.access())
    }

    async fn change_key(
        &self,
        name: &str,
        if_version: Option<u32>,
        draw: impl Fn(&mut Change) -> Result<()>,
    ) -> Result<KeyChanged> {
        let notices = self.edit(|change| {
            let version = change.registry.keys.stored.get(name).map_or(0, |it| it.version);
            if if_version.is_some_and(|expected| expected != version) {
                return Err(ControlError::WrongState(format!(
                    "key `{name}` has been changed meanwhile, and is at version {version}, so \
                     nothing was changed"
                )));
            }
            draw(change).map(|()| change.warnings.clone())
        });
        let notices = notices.await?;
        Ok(KeyChanged { key: None, view: self.reports().key(name)?, notices, warning: None })
    }
}
