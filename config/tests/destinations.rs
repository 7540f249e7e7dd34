//! Which provider a model goes to when it is no route.
#![cfg(test)]

use holdgate_config::{ConfigError, ConfigFile, Settings};
use holdgate_protocol::Api::{self, Chat, Gemini, Messages, Responses};

fn load(text: &str) -> Result<Settings, ConfigError> {
    ConfigFile::parse("holdgate.toml".as_ref(), text)?.settings(&|_| None)
}

fn destination(text: &str, model: &str, api: Api) -> String {
    load(text).unwrap().provider_for_model(model, api).map_or_else(|why| why, |it| it.name.clone())
}

#[test]
fn a_model_goes_to_its_own_vendor_and_never_to_one_that_cannot_be_meant() {
    let both = "providers = { openai = {}, anthropic = {} }\n";
    let with_default = |name| format!("{both}server.default_provider = '{name}'");
    let with_a_proxy = "server.default_provider = 'proxy'\nproviders.anthropic = {}\nproviders.proxy.base_url = 'http://h'\n";
    let claiming = "providers.a = { base_url = 'http://h', models = ['claude-*', '*-mini'] }
                    providers.b = { base_url = 'http://h', models = ['Claude-haiku-*-5'] }
                    providers.anthropic = {}";
    for (text, model, api, wanted) in [
        ("", "gpt-6-luna", Messages, "openai"),
        ("", "claude-opus-5-6", Responses, "anthropic"),
        ("", "gemini-3.5-flash", Chat, "gemini"),
        ("", "brand-new", Chat, "openai"),
        ("", "brand-new", Messages, "anthropic"),
        ("", "gemma-4", Gemini, "gemini"),
        ("", "grok-5", Chat, "add `[providers.xai]`"),
        (both, "claude-opus-5-6", Messages, "anthropic"),
        (both, "brand-new", Chat, "`server.default_provider` is not set"),
        (&with_default("openai"), "claude-opus-5-6", Messages, "anthropic"),
        (&with_default("anthropic"), "o4-mini", Chat, "openai"),
        ("providers.openai = {}", "claude-opus-5-6", Messages, "add `[providers.anthropic]`"),
        ("providers.openai.models = ['*']", "claude-opus-5-6", Chat, "openai"),
        ("providers.groq = {}", "claude-opus-5-6", Chat, "groq"),
        (with_a_proxy, "claude-opus-5-6", Messages, "proxy"),
        (
            &with_a_proxy.replace(
                "providers.anthropic",
                "providers.proxy.apis = ['chat']\nproviders.anthropic",
            ),
            "claude-opus-5-6",
            Messages,
            "anthropic",
        ),
        (claiming, "claude-opus-5-6", Messages, "a"),
        (claiming, "claude-haiku-5-5", Messages, "b"),
        (claiming, "gpt-5-mini", Chat, "a"),
    ] {
        let found = destination(text, model, api);
        assert!(
            found == wanted || (wanted.contains('`') && found.contains(wanted)),
            "{text}: {model}: {found}"
        );
    }
}

#[test]
fn azure_is_known_by_each_of_its_hosts_and_takes_deployments() {
    for host in ["x.openai.azure.com", "X.cognitiveservices.azure.com", "x.services.ai.azure.com"] {
        let settings = load(&format!(
            "providers.openai = {{}}\nproviders.work.base_url = 'https://{host}/openai/v1'"
        ));
        assert_eq!(settings.unwrap().provider_for_deployment("gpt-4o", Chat).unwrap().name, "work");
    }
    for text in ["", "providers.openai = {}"] {
        let refusal = load(text).unwrap().provider_for_deployment("gpt-4o", Chat).unwrap_err();
        assert!(refusal.contains("[providers.azure]"), "{refusal}");
    }
}

#[test]
fn what_could_never_work_is_refused_with_the_way_that_does() {
    for (text, wanted) in [
        ("routes.'claude-*'.model = 'anthropic/claude-haiku-5-5'", "`models = [\"claude-*\"]`"),
        ("providers.openai.apis = []", "one or more of"),
        ("providers.openai.apis = ['embeddings']", "one or more of"),
        ("providers.openai.models = ['x*']\nproviders.groq.models = ['X*']", "both claim"),
        ("routes.r.model = { model = 'openai/m', api = 'response' }", "did you mean `responses`?"),
        ("routes.r.model = { model = 'openai/m', remove_headers = ['a: b'] }", "no header's name"),
        ("routes.r.model = { model = 'openai/m', remove = ['stream.x'] }", "cannot set, remove"),
        ("server.allowed_origins = ['app.example.com']", "is no origin"),
        ("server.allowed_origins = ['*']", "any web page could spend"),
    ] {
        let message = load(text).unwrap_err().to_string();
        assert!(message.contains(wanted), "{text}: {message}");
    }
}
