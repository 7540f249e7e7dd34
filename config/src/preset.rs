//! What is known of well-known providers.

use holdgate_protocol::Api;

use crate::auth::Auth;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Preset {
    pub(crate) name: &'static str,
    /// The base URL, or `None` where each customer has their own.
    pub(crate) base_url: Option<&'static str>,
    pub(crate) auth: Auth,
    /// The API for holdgate's own calls. It is `None` for a provider that is not well known.
    pub(crate) api: Option<Api>,
    /// Whether chat streams accept `stream_options.include_usage`.
    pub(crate) include_usage: bool,
    /// Whether all of its models accept a JSON schema as `response_format`.
    pub(crate) takes_schemas: bool,
    /// The provider's id in the price catalog.
    pub(crate) catalog: Option<&'static str>,
}

const fn hosted(name: &'static str, base_url: &'static str, catalog: &'static str) -> Preset {
    Preset { catalog: Some(catalog), ..local(name, base_url) }
}

const fn local(name: &'static str, base_url: &'static str) -> Preset {
    Preset { name, base_url: Some(base_url), api: Some(Api::Chat), ..CUSTOM }
}

pub(crate) const CUSTOM: Preset = Preset {
    name: "",
    base_url: None,
    auth: Auth::Bearer,
    api: None,
    include_usage: true,
    takes_schemas: true,
    catalog: None,
};

pub(crate) const PRESETS: [Preset; 13] = [
    hosted("openai", "https://api.openai.com/v1", "openai"),
    Preset {
        name: "azure",
        auth: Auth::ApiKey,
        api: Some(Api::Chat),
        catalog: Some("azure"),
        ..CUSTOM
    },
    Preset {
        auth: Auth::XApiKey,
        api: Some(Api::Messages),
        ..hosted("anthropic", "https://api.anthropic.com/v1", "anthropic")
    },
    hosted("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "google"),
    hosted("openrouter", "https://openrouter.ai/api/v1", "openrouter"),
    Preset {
        takes_schemas: false,
        ..hosted("deepseek", "https://api.deepseek.com/v1", "deepseek")
    },
    Preset { takes_schemas: false, ..hosted("groq", "https://api.groq.com/openai/v1", "groq") },
    // These two send usage unasked, and Mistral refuses the option.
    Preset { include_usage: false, ..hosted("mistral", "https://api.mistral.ai/v1", "mistral") },
    Preset { include_usage: false, ..hosted("together", "https://api.together.ai/v1", "together") },
    hosted("xai", "https://api.x.ai/v1", "x-ai"),
    local("vllm", "http://localhost:8000/v1"),
    local("ollama", "http://localhost:11434/v1"),
    local("llamacpp", "http://localhost:8080/v1"),
];

impl Preset {
    /// `llama.cpp`, `llama-cpp` and `LlamaCpp` are one name.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let plain = name.to_lowercase().replace(['.', '-', '_'], "");
        PRESETS.into_iter().find(|preset| preset.name == plain)
    }

    pub(crate) fn serving(host: &str) -> Option<Self> {
        if host.ends_with(".openai.azure.com") {
            return Self::named("azure");
        }
        let origin = format!("https://{host}/");
        PRESETS.into_iter().find(|preset| preset.base_url.is_some_and(|it| it.starts_with(&origin)))
    }
}
