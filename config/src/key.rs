//! `[keys.NAME]`: who may call, and how much.

use std::num::NonZeroU32;

use holdgate_economics::Tags;
use holdgate_holdout::Span;
use holdgate_holdout::plan::{NAME_RULE, is_name};
use holdgate_pricing::Usd;
use secrecy::ExposeSecret;
use serde::Deserialize;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    pub calls: NonZeroU32,
    pub period: Span,
}

/// The most that may be spent over the trailing `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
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

#[derive(Debug)]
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

impl RawKey {
    pub(crate) fn check(
        &self,
        name: &str,
        source: &Source,
        env: Env<'_>,
    ) -> Result<(KeyDigest, ClientKey), ConfigError> {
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
        if let Some((key, _, problem)) = rules.into_iter().find(|(_, holds, _)| !holds) {
            return Err(source.error(&["keys", name, key], problem));
        }
        let secret = source.secret(env, &["keys", name, "key_env"], &self.key_env)?;
        let key = ClientKey {
            name: name.into(),
            agent: self.agent.clone(),
            routes: self.routes.clone(),
            rate_limit: self.rate_limit,
            spend_limit: self.spend_limit,
            tags: self.tags.clone(),
        };
        Ok((KeyDigest::of(secret.expose_secret()), key))
    }
}
