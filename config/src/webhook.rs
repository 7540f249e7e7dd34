//! `[webhooks.NAME]`: who hears of verdicts, promotions and rollbacks.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use holdgate_holdout::plan::{NAME_RULE, is_name};
use http::Uri;
use secrecy::{ExposeSecret, SecretSlice};
use serde::{Deserialize, Serialize};

use crate::source::{ConfigError, Env, Source};
use crate::value::web_url;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Verdict,
    Promotion,
    Rollback,
    /// An agent's decision changed.
    Decision,
    /// An agent overspent its budget.
    Budget,
    /// A budget or a key's spend limit is 80% used, or is refusing calls.
    Limit,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RawWebhook {
    url: Option<String>,
    url_env: Option<String>,
    secret_env: String,
    events: Option<Vec<Topic>>,
}

pub struct Webhook {
    /// The URL is a secret too, because Slack's URLs are their own credential.
    pub url: Uri,
    pub signing_key: SecretSlice<u8>,
    pub topics: Vec<Topic>,
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").field("topics", &self.topics).finish_non_exhaustive()
    }
}

impl RawWebhook {
    pub(crate) fn check(
        &self,
        name: &str,
        source: &Source,
        env: Env<'_>,
    ) -> Result<Webhook, ConfigError> {
        let at = |key| ["webhooks", name, key];
        if !is_name(name) {
            return Err(source.error(&at(""), format!("a webhook's name {NAME_RULE}")));
        }
        let (key, url) = match (&self.url, &self.url_env) {
            (Some(url), None) => ("url", url.as_str().into()),
            (None, Some(variable)) => ("url_env", source.secret(env, &at("url_env"), variable)?),
            _ => return Err(source.error(&at(""), "a webhook needs one of `url` and `url_env`")),
        };
        let url = web_url(url.expose_secret()).ok_or_else(|| {
            source.error(&at(key), "the URL must look like https://HOST/PATH, with no password")
        })?;
        let secret = source.secret(env, &at("secret_env"), &self.secret_env)?;
        let encoded = secret.expose_secret().trim_start_matches("whsec_");
        let signing_key = BASE64_STANDARD.decode(encoded).ok().filter(|key| key.len() >= 24);
        let signing_key = signing_key.ok_or_else(|| {
            let message = "the secret must be `whsec_` and at least 24 bytes in base64; make one \
                           with: echo \"whsec_$(openssl rand -base64 32)\"";
            source.error(&at("secret_env"), message)
        })?;
        let all = || {
            vec![
                Topic::Verdict,
                Topic::Promotion,
                Topic::Rollback,
                Topic::Decision,
                Topic::Budget,
                Topic::Limit,
            ]
        };
        let topics = self.events.clone().unwrap_or_else(all);
        Ok(Webhook { url, signing_key: signing_key.into(), topics })
    }
}
