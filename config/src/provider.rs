//! `[providers.NAME]`: an upstream base URL and its credentials.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdgate_holdout::Span;
use holdgate_holdout::plan::{NAME_RULE, is_name};
use holdgate_pricing::{Catalog, Discount};
use holdgate_protocol::{Api, Vendor};
use http::header::{HeaderName, HeaderValue};
use http::{Uri, uri};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::auth::Auth;
use crate::preset::{CUSTOM, PRESETS, Preset, serves_messages};
use crate::source::{ConfigError, Env, Source, did_you_mean};
use crate::tls::client_tls;
use crate::value::{timeout, web_url};

const MAX_RETRIES: u8 = 5;
/// Shorter secrets are placeholders, and too common as text to blank out of an error.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RawProvider {
    preset: Option<String>,
    base_url: Option<String>,
    pub(crate) api_key_env: Option<String>,
    pub(crate) admin_key_env: Option<String>,
    discount: Option<f64>,
    auth: Option<Auth>,
    api: Option<Api>,
    apis: Option<Vec<Api>>,
    models: Option<Vec<String>>,
    pub(crate) ca_file: Option<PathBuf>,
    include_usage: Option<bool>,
    connect_timeout: Option<Span>,
    first_byte_timeout: Option<Span>,
    idle_timeout: Option<Span>,
    retries: u64,
}

pub struct Provider {
    pub name: String,
    /// The scheme, host and port of the base URL.
    pub origin: Uri,
    pub host: HeaderValue,
    /// The path of the base URL, with no `/` at its end.
    pub base_path: String,
    pub query: Option<String>,
    /// The header that carries the provider's key. Without one, the client's own key is forwarded.
    pub credential: Option<(HeaderName, HeaderValue)>,
    /// What must never be shown to a client, even where the provider echoes it.
    pub secrets: Vec<SecretString>,
    /// The TLS settings, or `None` for plain HTTP.
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub include_usage: bool,
    /// Whether it accepts a JSON schema as `response_format`, as far as is known.
    pub takes_schemas: bool,
    pub catalog_id: Option<String>,
    pub connect_timeout: Duration,
    pub first_byte_timeout: Duration,
    pub idle_timeout: Duration,
    pub retries: u8,
    /// The header that it takes a key in.
    pub auth: Auth,
    /// The APIs that it speaks, with the best one for a translation first.
    pub apis: Arc<[Api]>,
    pub vendor: Vendor,
    pub(crate) preset: Preset,
    /// The patterns of `models`, which take the place of the preset's.
    pub(crate) models: Option<Vec<String>>,
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Provider {
    /// The base URL without its query, which may hold a key.
    pub fn base_url(&self) -> String {
        format!("{}{}", self.origin.to_string().trim_end_matches('/'), self.base_path)
    }

    pub fn is_azure(&self) -> bool {
        self.preset.name == "azure"
    }

    /// Whether it has no key of its own, and so can serve only the clients that were set up for it.
    pub fn lacks_a_key(&self) -> bool {
        self.credential.is_none() && self.tls.is_some() && self.query.is_none()
    }
}

impl RawProvider {
    pub(crate) fn discount(
        &self,
        name: &str,
        source: &Source,
    ) -> Result<Option<Discount>, ConfigError> {
        let message = "`discount` is a share from 0 to less than 1; write 0.15 for 15% off";
        let refusal = || source.error(&["providers", name, "discount"], message);
        self.discount.map(|share| Discount::new(share).ok_or_else(refusal)).transpose()
    }

    fn apis(&self, preset: &Preset, path: &str) -> Result<Vec<Api>, &'static str> {
        let Some(stated) = &self.apis else {
            let is_for_messages = !preset.name.is_empty() && serves_messages(path);
            let usual = if is_for_messages { &[Api::Messages] } else { preset.apis };
            // An API that was chosen for judges is one that the provider speaks.
            return Ok(usual
                .iter()
                .copied()
                .chain(self.api.filter(|it| !usual.contains(it)))
                .collect());
        };
        match !stated.is_empty() && stated.iter().all(|api| CUSTOM.apis.contains(api)) {
            true => Ok(stated.clone()),
            false => {
                Err("`apis` must list one or more of `chat`, `responses`, `messages` and `gemini`")
            }
        }
    }

    /// Returns the provider, and the API in which holdgate makes its own calls to it.
    pub(crate) fn check(
        &self,
        name: &str,
        source: &Source,
        env: Env<'_>,
        catalog: &Catalog,
    ) -> Result<(Provider, Api), ConfigError> {
        let at = |key| ["providers", name, key];
        let presets = || PRESETS.iter().map(|preset| preset.name);
        if !is_name(name) {
            return Err(source.error(&at(""), format!("a provider's name {NAME_RULE}")));
        }
        let named = Preset::named(self.preset.as_deref().unwrap_or(name));
        if let (Some(preset), None) = (&self.preset, named) {
            let hint = did_you_mean(preset, presets());
            return Err(source.error(&at("preset"), format!("unknown preset `{preset}`; {hint}")));
        }
        let Some(text) = self.base_url.as_deref().or(named.and_then(|it| it.base_url)) else {
            let hint = match named {
                Some(_) => ", such as https://NAME.openai.azure.com/openai/v1".into(),
                None => format!(", or a well-known name: {}", did_you_mean(name, presets())),
            };
            return Err(source.error(&at(""), format!("provider `{name}` needs `base_url`{hint}")));
        };
        let (url, origin, host) = split_url(text).ok_or_else(|| {
            let message = "`base_url` must look like https://HOST/v1, with no user or password";
            source.error(&at("base_url"), message)
        })?;
        let preset = named.or_else(|| Preset::serving(url.host()?, url.path())).unwrap_or(CUSTOM);
        let key = self.api_key_env.as_ref().map(|var| source.secret(env, &at("api_key_env"), var));
        let key = key.transpose()?;
        let is_https = url.scheme() == Some(&uri::Scheme::HTTPS);
        if self.ca_file.is_some() && !is_https {
            return Err(source.error(&at("ca_file"), "`ca_file` needs an https `base_url`"));
        }
        let ca_file = self.ca_file.as_ref().map(|file| source.resolve(file));
        let tls = is_https.then(|| client_tls(ca_file.as_deref())).transpose();
        let Ok(retries @ ..=MAX_RETRIES) = u8::try_from(self.retries) else {
            return Err(source.error(&at("retries"), "`retries` must be from 0 to 5"));
        };
        let auth = self.auth.unwrap_or(preset.auth);
        // A provider that has no preset and takes Anthropic's header is usually a proxy for
        // Anthropic.
        let usual_api = if auth == Auth::XApiKey { Api::Messages } else { Api::Chat };
        let apis = self.apis(&preset, url.path()).map_err(|it| source.error(&at("apis"), it))?;
        let mut choices = [preset.api.unwrap_or(usual_api), Api::Chat, Api::Messages].into_iter();
        let api = self.api.or(choices.find(|api| apis.contains(api))).unwrap_or(Api::Chat);
        if self.models.iter().flatten().any(String::is_empty) {
            let message = "each of `models` is a name, or a pattern such as \"claude-*\"";
            return Err(source.error(&at("models"), message));
        }
        if !api.takes_prompts() {
            return Err(source.error(&at("api"), "`api` must be `chat` or `messages`"));
        }
        let wait = |key, given, default| timeout(source, &at(key), given, default);
        let provider = Provider {
            name: name.into(),
            origin,
            host,
            base_path: url.path().trim_end_matches('/').into(),
            query: url.query().map(String::from),
            credential: key.as_ref().and_then(|key| auth.header(key.expose_secret())),
            secrets: (key.into_iter().chain(query_secrets(&url)))
                .filter(|secret| secret.expose_secret().len() >= SHORTEST_SECRET)
                .collect(),
            tls: tls.map_err(|problem| source.error(&at("ca_file"), problem))?.map(Arc::new),
            include_usage: self.include_usage.unwrap_or(preset.include_usage),
            takes_schemas: preset.takes_schemas,
            catalog_id: (preset.catalog)
                .or_else(|| is_https.then(|| catalog.provider_for_url(text)).flatten())
                .map(String::from),
            connect_timeout: wait("connect_timeout", self.connect_timeout, 10)?,
            first_byte_timeout: wait("first_byte_timeout", self.first_byte_timeout, 600)?,
            idle_timeout: wait("idle_timeout", self.idle_timeout, 600)?,
            retries,
            auth,
            apis: apis.into(),
            vendor: preset.vendor,
            preset,
            models: self.models.clone(),
        };
        Ok((provider, api))
    }
}

fn split_url(text: &str) -> Option<(Uri, Uri, HeaderValue)> {
    let url = web_url(text)?;
    let authority = url.authority()?.as_str();
    let origin = format!("{}://{authority}/", url.scheme_str()?).parse().ok()?;
    let host = authority.parse().ok()?;
    Some((url, origin, host))
}

fn query_secrets(url: &Uri) -> impl Iterator<Item = SecretString> {
    let pairs = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    pairs.filter(|(name, _)| *name != "api-version").map(|(_, value)| value.into())
}
