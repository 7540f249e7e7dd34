//! Makes, changes, rotates and revokes client keys, and decides whether calls need one.
//!
//! Only a request that says so opens a gateway. Whatever is done to a key of a closed gateway also
//! records that it is closed, so that it stays so when its last key is revoked or leaves the file.

use holdgate_config::{KeyDigest, KeySettings, did_you_mean};
use holdgate_holdout::Span;
use holdgate_ledger::timestamp;
use holdgate_registry::ControlError::{self, BadValue, WrongState};
use holdgate_registry::{Decision, KeyDecision, Result, describe_time};

use super::Change;

const LONGEST_OVERLAP: Span = Span::from_secs(30 * 86_400);

impl Change {
    /// Makes a key. The first one closes an open gateway, unless it is to `keep_open`.
    pub(crate) fn make_key(
        &mut self,
        name: &str,
        digest: KeyDigest,
        settings: &KeySettings,
        keep_open: bool,
    ) -> Result<()> {
        self.check_key(name, settings, &[])?;
        if self.registry.keys.find(&self.settings, name).is_some() {
            return Err(WrongState(format!(
                "key `{name}` exists; rotate it to get a new one, or choose another name"
            )));
        }
        let is_first = self.is_open() && self.registry.keys.is_required.is_none();
        if is_first {
            self.require_key(!keep_open)?;
        }
        if self.is_open() {
            self.warnings.push(
                "The gateway is open: it also serves calls without a key, and no key's limits hold \
                 for those."
                    .into(),
            );
        }
        // Closing the gateway has already named these.
        if !is_first || keep_open {
            self.warnings.extend(self.warnings_of_keyless_providers());
        }
        self.decide_key(name, "is made", KeyDecision::Made { digest, settings: settings.clone() })
    }

    pub(crate) fn set_key(&mut self, name: &str, settings: &KeySettings) -> Result<()> {
        let before = self.key_in_force(name)?;
        if !self.registry.keys.stored.contains_key(name) {
            return Err(WrongState(format!(
                "key `{name}` is in the file; change it there, or rotate it to manage it here"
            )));
        }
        self.check_key(name, settings, before.routes.as_deref().unwrap_or_default())?;
        if before == *settings {
            return Ok(());
        }
        self.decide_key(name, "is changed", KeyDecision::Changed { settings: settings.clone() })
    }

    /// Gives a name a new key. The earlier ones work for `overlap` more, at most.
    pub(crate) fn rotate_key(
        &mut self,
        name: &str,
        digest: KeyDigest,
        overlap: Span,
    ) -> Result<()> {
        let settings = self.key_in_force(name)?;
        if overlap > LONGEST_OVERLAP {
            return Err(BadValue(format!("`overlap` must be at most {LONGEST_OVERLAP}")));
        }
        let end = timestamp(self.at.as_microsecond() + overlap.micros());
        let overlap_until = Some(end).filter(|_| overlap.micros() > 0);
        self.warnings.push(match overlap_until {
            Some(end) => format!("The earlier key works until {}.", describe_time(end)),
            None => "The earlier key has stopped working.".into(),
        });
        self.warn_of_leaving_the_file(name);
        let decision = KeyDecision::Rotated { digest, settings, overlap_until };
        self.decide_key(name, "is rotated", decision)
    }

    pub(crate) fn revoke_key(&mut self, name: &str) -> Result<()> {
        if self.registry.keys.stored.get(name).is_some_and(|it| it.is_revoked) {
            return Ok(());
        }
        let settings = self.key_in_force(name)?;
        self.warn_of_leaving_the_file(name);
        self.decide_key(name, "is revoked", KeyDecision::Revoked { settings })?;
        if self.is_open() {
            self.warnings.push(
                "The gateway is open, so whoever has this key can still call without one.".into(),
            );
        } else if self.registry.keys.in_force(&self.settings).next().is_none() {
            self.warnings.push(
                "This is the last key. The gateway stays closed, so every call gets 401 until \
                 there is another."
                    .into(),
            );
        }
        Ok(())
    }

    /// Closes the gateway to calls without a key, or opens it.
    pub(crate) fn require_key(&mut self, is_required: bool) -> Result<()> {
        if !is_required && self.settings.requires_a_key() {
            return Err(WrongState(
                "the file has `[keys]` or `server.require_key`, so every call needs a key".into(),
            ));
        }
        if self.registry.keys.is_required == Some(is_required) {
            return Ok(());
        }
        if is_required && self.is_open() {
            self.warnings.push(
                "This closes the gateway: every call without one of holdgate's keys gets 401, and \
                 revoking keys does not open it again."
                    .into(),
            );
            self.warnings.extend(self.warnings_of_keyless_providers());
        } else if !is_required && !self.is_open() {
            let address = self.settings.server.listen;
            self.warnings.push(format!(
                "This opens the gateway: whoever can reach {address} may call without a key, and \
                 without any key's limits."
            ));
        }
        let needs = if is_required { "need a key" } else { "need no key" };
        self.news.push(format!("calls {needs}"));
        self.decide(Decision::KeyRequired { is_required, origin: self.origin() })
    }

    pub(super) fn warn_of_overruled_keys(&mut self) {
        let names = self.settings.keys.values().map(|key| &key.name);
        let overruled = names.filter(|name| self.registry.keys.stored.contains_key(*name));
        self.warnings.extend(overruled.map(|name| {
            format!(
                "key `{name}` was made, rotated or revoked outside the file, so its table no longer \
                 counts; remove it once any overlap has ended"
            )
        }));
    }

    fn is_open(&self) -> bool {
        !self.registry.keys.are_required(&self.settings)
    }

    fn decide_key(&mut self, name: &str, news: &str, decision: KeyDecision) -> Result<()> {
        if !self.is_open() {
            self.require_key(true)?;
        }
        self.news.push(format!("key `{name}` {news}"));
        self.decide(Decision::Key { name: name.into(), decision, origin: self.origin() })
    }

    fn key_in_force(&self, name: &str) -> Result<KeySettings> {
        let keys = &self.registry.keys;
        match keys.find(&self.settings, name) {
            Some(key) => Ok(key.settings()),
            None if keys.stored.contains_key(name) => {
                Err(WrongState(format!("key `{name}` is revoked; make a new one of that name")))
            }
            None => {
                let known = keys.in_force(&self.settings).map(|it| &it.name);
                Err(ControlError::unknown("key", name, known))
            }
        }
    }

    /// A route that the key had `before` may stay in its list after that route was deleted.
    fn check_key(&mut self, name: &str, settings: &KeySettings, before: &[String]) -> Result<()> {
        settings.check(name).map_err(|(_, problem)| BadValue(problem))?;
        let is_served = |route: &&String| self.registry.served(route).is_some();
        let mut routes = settings.routes.iter().flatten();
        if let Some(route) = routes.find(|it| !is_served(it) && !before.contains(it)) {
            let served = self.registry.defined.keys().filter(is_served).map(String::as_str);
            let hint = did_you_mean(route, served);
            return Err(BadValue(format!("in `routes`, there is no route `{route}`; {hint}")));
        }
        if settings.spend_limit.is_some() && settings.routes.is_none() {
            self.warnings.push(
                "Without `routes`, this key can reach unpriced models and unmetered paths, which \
                 its `spend_limit` does not count."
                    .into(),
            );
        }
        Ok(())
    }

    fn warn_of_leaving_the_file(&mut self, name: &str) {
        if !self.registry.keys.stored.contains_key(name) {
            let notice = format!(
                "Edits to `[keys.{name}]` in the file no longer count after this. Its secret would \
                 still work in a table of another name, so remove the table and then its variable."
            );
            self.warnings.push(notice);
        }
    }

    fn warnings_of_keyless_providers(&self) -> Vec<String> {
        let warning = |name| {
            format!(
                "Provider `{name}` has no `api_key_env`. A client that sends one of holdgate's keys \
                 no longer sends its own, so that provider gets none."
            )
        };
        self.settings.providers_without_a_key().map(|it| warning(&it.name)).collect()
    }
}
