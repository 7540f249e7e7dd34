//! What is known of well-known providers.

use holdgate_protocol::Api::{Chat, Gemini, Messages, Responses};
use holdgate_protocol::{Api, Vendor};

use crate::auth::Auth;

/// The ends of the host names under which Azure serves OpenAI's APIs.
const AZURE_HOSTS: [&str; 8] = [
    ".openai.azure.com",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
    ".api.cognitive.microsoft.com",
    ".openai.azure.us",
    ".cognitiveservices.azure.us",
    ".openai.azure.cn",
    ".cognitiveservices.azure.cn",
];

/// The providers of a file that names none.
pub(crate) const WITHOUT_A_FILE: [&str; 3] = ["openai", "anthropic", "gemini"];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Preset {
    pub(crate) name: &'static str,
    /// The base URL, or `None` where each customer has their own.
    pub(crate) base_url: Option<&'static str>,
    pub(crate) auth: Auth,
    /// The API for holdgate's own calls. It is `None` for a provider that is not well known.
    pub(crate) api: Option<Api>,
    /// The APIs that it speaks, with the best one for a translation first.
    pub(crate) apis: &'static [Api],
    /// The names of the vendor's own models. It is empty for a provider that serves many vendors'.
    pub(crate) models: &'static [&'static str],
    pub(crate) vendor: Vendor,
    /// Whether chat streams accept `stream_options.include_usage`.
    pub(crate) include_usage: bool,
    /// Whether all of its models accept a JSON schema as `response_format`.
    pub(crate) takes_schemas: bool,
    /// The provider's id in the price catalog.
    pub(crate) catalog: Option<&'static str>,
}

const fn hosted(name: &'static str, base_url: &'static str, catalog: &'static str) -> Preset {
    Preset {
        name,
        base_url: Some(base_url),
        catalog: Some(catalog),
        api: Some(Chat),
        apis: &[Chat],
        ..CUSTOM
    }
}

const fn local(name: &'static str, base_url: &'static str) -> Preset {
    let apis = &[Chat, Responses, Messages];
    Preset {
        name,
        base_url: Some(base_url),
        api: Some(Chat),
        apis,
        vendor: Vendor::Local,
        ..CUSTOM
    }
}

pub(crate) const CUSTOM: Preset = Preset {
    name: "",
    base_url: None,
    auth: Auth::Bearer,
    api: None,
    apis: &[Chat, Responses, Messages, Gemini],
    models: &[],
    vendor: Vendor::Other,
    include_usage: true,
    takes_schemas: true,
    catalog: None,
};

const OPENAI: Preset = Preset {
    // Its reasoning models take tools only in Responses.
    apis: &[Responses, Chat],
    // `gpt-oss` is left out, as others serve it and OpenAI does not.
    models: &[
        "gpt-3*",
        "gpt-4*",
        "gpt-5*",
        "gpt-6*",
        "gpt-7*",
        "gpt-audio*",
        "gpt-image*",
        "chatgpt-*",
        "codex-*",
        "o1",
        "o1-*",
        "o3",
        "o3-*",
        "o4-*",
        "text-embedding-3-*",
        "text-embedding-ada-*",
        "ft:gpt-*",
        "ft:o4-*",
    ],
    vendor: Vendor::OpenAi,
    ..hosted("openai", "https://api.openai.com/v1", "openai")
};

pub(crate) const PRESETS: [Preset; 13] = [
    OPENAI,
    Preset {
        name: "azure",
        base_url: None,
        auth: Auth::ApiKey,
        models: &[],
        catalog: Some("azure"),
        ..OPENAI
    },
    // Its Chat endpoint ignores `response_format` and cannot cache, so Chat is translated.
    Preset {
        auth: Auth::XApiKey,
        api: Some(Messages),
        apis: &[Messages],
        models: &["claude-*"],
        vendor: Vendor::Anthropic,
        ..hosted("anthropic", "https://api.anthropic.com/v1", "anthropic")
    },
    Preset {
        apis: &[Chat, Gemini],
        models: &["gemini-*", "models/gemini-*"],
        vendor: Vendor::Google,
        ..hosted("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "google")
    },
    Preset {
        apis: &[Chat, Responses, Messages],
        vendor: Vendor::OpenRouter,
        ..hosted("openrouter", "https://openrouter.ai/api/v1", "openrouter")
    },
    Preset {
        takes_schemas: false,
        models: &["deepseek-chat", "deepseek-reasoner", "deepseek-flash*", "deepseek-v*"],
        ..hosted("deepseek", "https://api.deepseek.com/v1", "deepseek")
    },
    Preset {
        takes_schemas: false,
        apis: &[Chat, Responses],
        ..hosted("groq", "https://api.groq.com/openai/v1", "groq")
    },
    // These two send usage unasked, and Mistral refuses the option.
    Preset {
        include_usage: false,
        models: &[
            "mistral-*",
            "ministral-*",
            "magistral-*",
            "codestral-*",
            "devstral-*",
            "pixtral-*",
        ],
        vendor: Vendor::Mistral,
        ..hosted("mistral", "https://api.mistral.ai/v1", "mistral")
    },
    Preset { include_usage: false, ..hosted("together", "https://api.together.ai/v1", "together") },
    Preset {
        apis: &[Chat, Responses],
        models: &["grok-*"],
        ..hosted("xai", "https://api.x.ai/v1", "x-ai")
    },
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

    pub(crate) fn serving(host: &str, path: &str) -> Option<Self> {
        let host = host.to_ascii_lowercase();
        if AZURE_HOSTS.iter().any(|end| host.ends_with(end)) {
            return Self::named("azure").filter(|_| !serves_messages(path));
        }
        let origin = format!("https://{host}/");
        PRESETS.into_iter().find(|preset| preset.base_url.is_some_and(|it| it.starts_with(&origin)))
    }
}

/// Whether a base URL's path is where Azure, DeepSeek and others serve Anthropic's API.
pub(crate) fn serves_messages(path: &str) -> bool {
    path.split('/').any(|segment| segment == "anthropic")
}
