//! `[keys.NAME]`: who may call, and how much.

use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use holdgate_economics::Tags;
use holdgate_holdout::Span;
use holdgate_holdout::plan::{NAME_RULE, is_name};
use holdgate_pricing::Usd;
use secrecy::ExposeSecret;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

use crate::source::{ConfigError, Env, Source};

/// A key is held and compared only as its SHA-256, so the time a comparison takes reveals nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyDigest([u8; 32]);

impl KeyDigest {
    pub fn of(key: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(key).into())
    }

    /// Returns the digest. Wherever it signs something, it is as secret as the key.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The digest of a header's value, less any `Bearer` in front.
    pub fn presented(header: &[u8]) -> Self {
        match header.split_at_checked(7) {
            Some((scheme, key)) if scheme.eq_ignore_ascii_case(b"bearer ") => {
                Self::of(key.trim_ascii())
            }
            _ => Self::of(header),
        }
    }
}

/// Only the digests of keys that holdgate drew are stored. One that a person chose could be guessed
/// from its digest.
impl Serialize for KeyDigest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(self.0))
    }
}

impl<'de> Deserialize<'de> for KeyDigest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).ok();
        let digest = bytes.and_then(|bytes| bytes.try_into().ok());
        digest.map(Self).ok_or_else(|| de::Error::custom("this is no SHA-256 in Base64"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    pub calls: NonZeroU32,
    pub period: Span,
}

/// The most that may be spent over the trailing `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpendLimit {
    pub usd: Usd,
    pub period: Span,
}

impl SpendLimit {
    pub(crate) const PERIOD_RULE: &str = "a spend limit's `period` must be from 1m to 31d";

    pub(crate) fn has_valid_period(self) -> bool {
        (Span::from_secs(60)..=Span::from_secs(31 * 86_400)).contains(&self.period)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RawKey {
    key_env: String,
    agent: Option<String>,
    pub(crate) routes: Option<Vec<String>>,
    rate_limit: Option<RateLimit>,
    spend_limit: Option<SpendLimit>,
    #[serde(default)]
    tags: Tags,
}

/// All of a key's table but the key itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct KeySettings {
    pub agent: Option<String>,
    pub routes: Option<Vec<String>>,
    pub rate_limit: Option<RateLimit>,
    pub spend_limit: Option<SpendLimit>,
    pub tags: Tags,
}

#[derive(Clone, Debug)]
pub struct ClientKey {
    pub name: String,
    pub agent: Option<String>,
    /// The routes that the key may use. `None` allows every route, model and path.
    pub routes: Option<Vec<String>>,
    pub rate_limit: Option<RateLimit>,
    pub spend_limit: Option<SpendLimit>,
    /// They outrank the tags that a client sends.
    pub tags: Tags,
}

impl KeySettings {
    /// Checks the settings of the key `name`. An error gives the setting that is wrong, and why.
    pub fn check(&self, name: &str) -> Result<(), (&'static str, String)> {
        let within = |span: Span, least, most| {
            (Span::from_secs(least)..=Span::from_secs(most)).contains(&span)
        };
        let rules = [
            ("", is_name(name), format!("a key's name {NAME_RULE}")),
            (
                "agent",
                self.agent.as_ref().is_none_or(|agent| (1..=256).contains(&agent.len())),
                "`agent` must be 1 to 256 bytes".into(),
            ),
            (
                "rate_limit",
                self.rate_limit.is_none_or(|limit| within(limit.period, 1, 86_400)),
                "a rate limit's `period` must be from 1s to 1d".into(),
            ),
            (
                "spend_limit",
                self.spend_limit.is_none_or(SpendLimit::has_valid_period),
                SpendLimit::PERIOD_RULE.into(),
            ),
        ];
        let broken = rules.into_iter().find(|(_, holds, _)| !holds);
        broken.map_or(Ok(()), |(setting, _, problem)| Err((setting, problem)))
    }
}

impl ClientKey {
    pub fn new(name: &str, settings: KeySettings) -> Self {
        let KeySettings { agent, routes, rate_limit, spend_limit, tags } = settings;
        Self { name: name.into(), agent, routes, rate_limit, spend_limit, tags }
    }

    pub fn settings(&self) -> KeySettings {
        let Self { agent, routes, rate_limit, spend_limit, tags, .. } = self.clone();
        KeySettings { agent, routes, rate_limit, spend_limit, tags }
    }
}

impl RawKey {
    pub(crate) fn check(
        &self,
        name: &str,
        source: &Source,
        env: Env<'_>,
    ) -> Result<(KeyDigest, ClientKey), ConfigError> {
        let settings = KeySettings {
            agent: self.agent.clone(),
            routes: self.routes.clone(),
            rate_limit: self.rate_limit,
            spend_limit: self.spend_limit,
            tags: self.tags.clone(),
        };
        let checked = settings.check(name);
        checked.map_err(|(setting, problem)| source.error(&["keys", name, setting], problem))?;
        let secret = source.secret(env, &["keys", name, "key_env"], &self.key_env)?;
        Ok((KeyDigest::of(secret.expose_secret()), ClientKey::new(name, settings)))
    }
}
