//! Shell lines that make a call through this very server: with its providers, routes and keys.

use axum::http::request::Parts;
use axum::http::uri::Authority;
use holdgate_config::{Auth, ClientKey, Provider, Routing, Settings, host_of};
use serde_json::json;

use crate::Admin;
use crate::dashboard::inline::{Inline, encoded};

/// A cheap model of each well-known provider, by the provider's id in the price catalog.
const SMALL_MODELS: [(&str, &str); 9] = [
    ("openai", "gpt-4.1-mini"),
    ("anthropic", "claude-haiku-4-5"),
    ("google", "gemini-3.5-flash"),
    ("openrouter", "openai/gpt-4.1-mini"),
    ("deepseek", "deepseek-flash"),
    ("groq", "openai/gpt-oss-20b"),
    ("mistral", "mistral-small-latest"),
    ("together", "openai/gpt-oss-120b"),
    ("x-ai", "grok-4.3"),
];
/// Stands for a model that only the user knows, until the line is quoted for the shell.
const ANY_MODEL: &str = "HOLDGATE_ANY_MODEL";
const LABELS: &str = "-H 'x-holdgate-agent: support' -H 'x-holdgate-task: ticket-812'";

pub(super) struct Examples {
    pub(super) calls: Vec<Example>,
    pub(super) outcome: String,
}

/// How to call one provider.
pub(super) struct Example {
    pub(super) provider: String,
    /// What the lines need before they can run.
    pub(super) needs: Vec<Inline>,
    pub(super) plain: String,
    /// The same call with an agent and a task.
    pub(super) labelled: String,
    /// The line that points an SDK here.
    pub(super) export: String,
}

/// The server as a client sees it.
struct Server<'a> {
    /// The gateway's URL without `/v1`.
    origin: &'a str,
    routing: &'a Routing,
    key: Option<&'a ClientKey>,
}

impl Examples {
    pub(super) fn new(admin: &Admin, head: &Parts) -> Self {
        let authority = host_of(head).and_then(|it| it.parse::<Authority>().ok());
        // A listener on every address is reached by the name that reached this one.
        let host = format!("//{}:", authority.as_ref().map_or("127.0.0.1", |it| it.host()));
        let base_url = admin.gateway_url.replace("//0.0.0.0:", &host).replace("//[::]:", &host);
        let routing = admin.control.routing().load_full();
        // The key that reaches most is the likeliest to work.
        let keys = routing.keys.current().filter(|_| routing.keys.is_required);
        let key = keys.min_by_key(|key| (key.routes.is_some(), &key.name));
        let server = Server { origin: base_url.trim_end_matches("/v1"), routing: &routing, key };
        let default = routing.settings.default_provider.as_ref().map(|it| &it.name);
        let providers = routing.settings.providers.values();
        let mut calls: Vec<_> = providers.filter_map(|it| server.example(it)).collect();
        // A closed gateway whose keys are all revoked takes no call.
        calls.retain(|_| key.is_some() || !routing.keys.is_required);
        calls.sort_by_key(|it| Some(&it.provider) != default);
        let credential = key.map(|_| header("Authorization: Bearer", "HOLDGATE_KEY"));
        let body = quoted(&json!({"task": "ticket-812", "success": true}).to_string());
        let parts = credential.into_iter().chain([format!("-d {body}")]);
        Self { calls, outcome: curl(&format!("{base_url}/outcomes"), parts) }
    }
}

impl Server<'_> {
    /// The lines for `provider`, or `None` if the key cannot reach it.
    fn example(&self, provider: &Provider) -> Option<Example> {
        let (model, api) = self.model_and_api(provider)?;
        let (credential, mut needs) = self.credential(provider, api);
        if model.contains(ANY_MODEL) {
            needs.push(format!("Set `MODEL` to a model that `{}` serves.", provider.name));
        }
        let hello = json!([{"role": "user", "content": "Hello"}]);
        let (path, body) = match api {
            "messages" => {
                ("v1/messages".into(), json!({"model": model, "max_tokens": 64, "messages": hello}))
            }
            "gemini" => (
                format!("v1beta/models/{}:generateContent", encoded(&model)),
                json!({"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}),
            ),
            "chat" => ("v1/chat/completions".into(), json!({"model": model, "messages": hello})),
            other => (format!("v1/{other}"), json!({"model": model, "input": "Hello"})),
        };
        let version = (api == "messages").then_some(" -H 'anthropic-version: 2023-06-01'");
        let format = format!("-H 'Content-Type: application/json'{}", version.unwrap_or_default());
        let line = |labels: Option<&str>| {
            let parts = credential.iter().cloned().chain([format.clone()]);
            let parts = parts.chain(labels.map(String::from));
            let body = format!("-d {}", quoted(&body.to_string()));
            curl(&format!("{}/{path}", self.origin), parts.chain([body]))
        };
        let (variable, suffix) = match api {
            "messages" => ("ANTHROPIC_BASE_URL", ""),
            "gemini" => ("GOOGLE_GEMINI_BASE_URL", ""),
            _ => ("OPENAI_BASE_URL", "/v1"),
        };
        Some(Example {
            provider: provider.name.clone(),
            needs: needs.into_iter().map(Inline::Prose).collect(),
            plain: line(None),
            labelled: line(Some(LABELS)),
            export: format!("export {variable}={}", quoted(&format!("{}{suffix}", self.origin))),
        })
    }

    /// What to send as `model`, and the API to send it in. A route comes first, as its model is one
    /// that the user has chosen.
    fn model_and_api(&self, provider: &Provider) -> Option<(String, &'static str)> {
        let allowed = self.key.and_then(|key| key.routes.as_ref());
        let routes = self.routing.routes.iter().filter(|(name, route)| {
            route.home.provider.name == provider.name && allowed.is_none_or(|it| it.contains(name))
        });
        let routes = routes.map(|(name, route)| (route.home.target.model.contains("embed"), name));
        let apis = &provider.apis;
        let api = apis.iter().find(|it| it.name() == "chat").or(apis.first())?;
        match routes.min() {
            Some((true, name)) => Some((name.clone(), "embeddings")),
            Some((false, name)) => Some((name.clone(), api.name())),
            None if allowed.is_some() => None,
            None => {
                let id = provider.catalog_id.as_deref();
                let known = SMALL_MODELS.into_iter().find(|it| Some(it.0) == id).map(|it| it.1);
                let settings: &Settings = &self.routing.settings;
                // A name without its provider is what an application sends, so it is preferred.
                let needs_no_prefix = match known {
                    Some(model) => {
                        let is_own_name = model
                            .split_once('/')
                            .is_none_or(|(first, _)| !settings.providers.contains_key(first));
                        let chosen = settings.provider_for_model(model, *api);
                        is_own_name
                            && !self.routing.routes.contains_key(model)
                            && chosen.is_ok_and(|it| it.name == provider.name)
                    }
                    None => false,
                };
                let model = known.unwrap_or(ANY_MODEL);
                Some(match needs_no_prefix {
                    true => (model.into(), api.name()),
                    false => (format!("{}/{model}", provider.name), api.name()),
                })
            }
        }
    }

    /// The header with the key that the call needs, if any, and sentences on where to get it.
    fn credential(&self, provider: &Provider, api: &str) -> (Option<String>, Vec<String>) {
        let name = match (api, provider.auth) {
            ("gemini", _) => "x-goog-api-key:",
            (_, Auth::XApiKey) => "x-api-key:",
            (_, Auth::ApiKey) => "api-key:",
            (_, Auth::Bearer) => "Authorization: Bearer",
        };
        if let Some(key) = self.key {
            let own = format!("Set `HOLDGATE_KEY` to this server's client key `{}`.", key.name);
            let lack = provider.lacks_a_key().then(|| {
                format!(
                    "Give `{}` an `api_key_env` first, as client keys are never forwarded.",
                    provider.name
                )
            });
            return (Some(header(name, "HOLDGATE_KEY")), [own].into_iter().chain(lack).collect());
        }
        let is_hosted = provider.credential.is_none() && provider.catalog_id.is_some();
        if !provider.lacks_a_key() && !is_hosted {
            return (None, Vec::new());
        }
        let stem = provider.name.to_uppercase().replace(['-', '.'], "_");
        // A shell's variable cannot begin with a digit.
        let lead = if stem.starts_with(|it: char| it.is_ascii_digit()) { "_" } else { "" };
        let variable = format!("{lead}{stem}_API_KEY");
        let need =
            format!("Set `{variable}` to your key for `{}`, which is forwarded.", provider.name);
        (Some(header(name, &variable)), vec![need])
    }
}

fn header(name: &str, variable: &str) -> String {
    format!("-H \"{name} ${variable}\"")
}

fn curl(url: &str, parts: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = [format!("curl {}", quoted(url))].into_iter().chain(parts).collect();
    lines.join(" \\\n  ")
}

/// Makes `text` one word for a POSIX shell, with the variable `MODEL` in place of [`ANY_MODEL`].
fn quoted(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "/:.-_%".contains(it);
    match text.chars().all(is_plain) {
        true => text.replace(ANY_MODEL, "${MODEL}"),
        false => format!("'{}'", text.replace('\'', r"'\''").replace(ANY_MODEL, r#"'"$MODEL"'"#)),
    }
}

#[cfg(test)]
mod tests {
    use holdgate_pricing::Catalog;

    use super::*;

    #[test]
    fn every_example_model_has_a_price() {
        let (catalog, now) = (Catalog::built_in(), jiff::Timestamp::now());
        for (provider, model) in SMALL_MODELS {
            assert!(catalog.price(provider, model, now).is_some(), "{provider}/{model}");
        }
    }
}
