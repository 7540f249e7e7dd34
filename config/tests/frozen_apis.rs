//! The APIs in which a test's arms are called do not change under it.
#![cfg(test)]

use holdgate_config::{ConfigFile, Settings};
use holdgate_holdout::Target;
use holdgate_holdout::plan::Plan;
use holdgate_protocol::Api::{self, Chat, Messages};
use holdgate_protocol::RequestBody;
use holdgate_protocol::path::Routed;

fn load(more: &str) -> Settings {
    let text = format!(
        "providers.openai = {{ {more} }}
         routes.support.model = 'openai/gpt-4.1'
         experiments.trial = {{ route = 'support', candidate = 'openai/o4-mini', margin = 0.1, min_saving = 0.2, outcome_window = '1h' }}"
    );
    ConfigFile::parse("holdgate.toml".as_ref(), &text).unwrap().settings(&|_| None).unwrap()
}

/// The API in which the candidate gets a request in `spoken`, and whether that is rewritten.
fn sent(settings: &Settings, plan: &Plan, spoken: Api) -> (Api, bool) {
    let upstream = settings.upstream_in(plan, &Target::new("openai/o4-mini")).unwrap();
    let body = r#"{"max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]}"#;
    let (body, head) =
        (RequestBody::parse(body.into(), 9).unwrap(), spoken.request_head().unwrap());
    let fitted =
        upstream.fitting(false).fit(&body, Routed::Metered(spoken), head.uri.path()).unwrap();
    (fitted.api, fitted.body.is_some())
}

#[test]
fn a_plan_without_apis_is_never_translated_and_one_with_them_keeps_them() {
    let settings = load("apis = ['chat']");
    let old =
        settings.experiments["trial"].freeze("trial", Target::new("openai/gpt-4.1"), 7).unwrap();
    assert_eq!(old.apis, None);
    for spoken in [Chat, Messages] {
        assert_eq!(sent(&settings, &old, spoken), (spoken, false));
    }
    let mut new = old;
    settings.freeze_apis(&mut new);
    for spoken in [Chat, Messages] {
        assert_eq!(sent(&load("apis = ['responses']"), &new, spoken), (Chat, true));
    }
}
