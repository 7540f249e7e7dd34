//! Each key reaches only the party it is for, and no key, prompt or completion is kept.

use holdgate_loadtest::{Received, Reply};
use serde_json::json;

use crate::stage::*;

const OWN_KEY: &str = "sk-the-client-s-own";

fn everything_sent(requests: Vec<Received>) -> String {
    assert!(!requests.is_empty());
    format!("{requests:?}")
}

#[tokio::test]
async fn a_gateway_key_reaches_no_provider_on_any_path() {
    let more = "keys.app.key_env = 'APP_KEY'\nproviders.other.api_key_env = 'OTHER_KEY'";
    let stage = Stage::start(more, healthy).await;
    let bearer = format!("Bearer {APP_KEY}");
    let headers = [
        ("authorization", bearer.as_str()),
        ("x-api-key", APP_KEY),
        ("api-key", APP_KEY),
        ("x-goog-api-key", APP_KEY),
        ("idempotency-key", "once"),
    ];
    let in_query = format!("POST /embeddings?key={APP_KEY}");
    let lines =
        ["POST /chat/completions", "POST /messages", "POST /files", "GET /models", &in_query];
    for line in lines {
        for model in ["support", "other/small"] {
            let answer = stage.send(line, &headers, json!({"model": model}).to_string()).await;
            assert_eq!(answer.status, 200);
        }
    }
    let sent = everything_sent([stage.main.received(), stage.other.received()].concat());
    assert!(!sent.contains(APP_KEY), "{sent}");
    assert_eq!(stage.main.received()[0].header("idempotency-key"), Some("once"));
}

#[tokio::test]
async fn a_provider_gets_its_own_key_in_its_own_form_and_never_another_s() {
    let keys = "providers.main.api_key_env = 'MAIN_KEY'\nproviders.other.api_key_env = 'OTHER_KEY'
                routes.support.fallbacks = ['other/small']";
    let stage = Stage::start(keys, |_| Reply::json(503, "{}")).await;
    for (form, header, value) in [
        ("", "authorization", format!("Bearer {OTHER_KEY}").as_str()),
        ("providers.other.preset = 'anthropic'", "x-api-key", OTHER_KEY),
        ("providers.other.preset = 'azure'", "api-key", OTHER_KEY),
        ("providers.other.auth = 'api-key'", "api-key", OTHER_KEY),
    ] {
        stage.reload(&stage.config(&format!("{keys}\n{form}"))).await.unwrap();
        stage.call(CHAT, &[("authorization", OWN_KEY), ("x-api-key", OWN_KEY)], &plain()).await;
        assert_eq!(stage.other.received().pop().unwrap().header(header), Some(value));
    }
    let [main, other] = [&stage.main, &stage.other].map(|it| everything_sent(it.received()));
    assert!(main.contains(MAIN_KEY) && !main.contains(OTHER_KEY) && !main.contains(OWN_KEY));
    assert!(!other.contains(MAIN_KEY) && !other.contains(OWN_KEY));
}

#[tokio::test]
async fn a_client_s_own_key_stays_with_its_provider_through_fallback_test_and_promotion() {
    let more = format!("routes.support.fallbacks = ['other/small']\n{TRIAL}");
    let stored = |_: &_| Reply::json(200, json!({"id": "resp_other"}));
    let stage = Stage::start_both(&more, |_| Reply::json(503, "{}"), stored).await;
    let path = format!("/responses?key={OWN_KEY}");
    let credentials = ["authorization", "x-api-key", "x-goog-api-key", "cookie", "openai-project"];
    let credentials = credentials.map(|name| (name, OWN_KEY));
    for arm in ["control", "candidate"] {
        let job = stage.job_in(arm).await;
        let answer = stage.call(&path, &[&credentials[..], &task(&job)].concat(), &plain()).await;
        assert_eq!(answer.header("x-holdgate-target"), Some("other/small"));
    }
    let at_home = stage.main.received().pop().unwrap();
    assert!(credentials.iter().all(|(name, key)| at_home.header(name) == Some(key)));

    stage.post("/api/experiments/trial/promote", json!({"force": true, "reason": "test"})).await;
    assert_eq!(stage.call(&path, &credentials, &plain()).await.status, 200);
    assert_eq!(stage.send("GET /responses/resp_other", &credentials, "").await.status, 200);
    let sent = everything_sent(stage.other.received());
    assert!(!sent.contains(OWN_KEY), "{sent}");
}

#[tokio::test]
async fn no_key_prompt_or_completion_is_in_a_reply_s_error_a_log_a_metric_or_the_ledger() {
    const URL_KEY: &str = "secret-in-the-query";
    let echoing = |request: &Received| {
        let credentials = format!("{} {}", request.path, request.header("authorization").unwrap());
        let error = json!({"error": {"message": credentials}});
        match request.json()["fault"].as_str() {
            Some("status") => Reply::json(401, error).header("x-echo", &credentials),
            Some("body") => Reply::json(200, error),
            Some("event") => Reply::sse([delta("Teal."), event(error)]),
            Some("redirect") => Reply::new(307).header("location", &request.path),
            Some("hang-up") => Reply::close_without_reply(),
            _ => healthy(request),
        }
    };
    let more = "keys.app.key_env = 'APP_KEY'\nproviders.main.api_key_env = 'MAIN_KEY'";
    let mut stage = Stage::start(more, echoing).await;
    let config = stage.config(more).replacen("/v1", &format!("/v1?key={URL_KEY}"), 1);
    stage.reload(&config).await.unwrap();

    let mut seen = String::new();
    for fault in ["none", "status", "body", "event", "redirect", "hang-up"] {
        let request = with(plain(), json!({"fault": fault, "stream": fault == "event"}));
        let headers = [("x-api-key", APP_KEY), ("x-holdgate-task", "ticket-812")];
        seen += &format!("{:?}", stage.call(CHAT, &headers, &request).await).replace("Teal.", "");
    }
    let unreadable = r#"{"messages": "Name a colour.", "model": ["Name a colour."]}"#;
    seen += &stage.send("POST /chat/completions", &[("api-key", APP_KEY)], unreadable).await.text();
    seen += &stage.call(CHAT, &[("x-api-key", OWN_KEY)], &plain()).await.text();
    for path in ["/metrics", "/api/jobs/ticket-812", "/api/routes"] {
        seen += &stage.ask(path, None).await.text();
    }
    seen += &format!("{:?}", stage.run("check").await);
    stage.terminate().await;

    assert!(stage.main.received()[0].path.ends_with(URL_KEY));
    let (stored, log) = (stage.stored_bytes(), stage.log());
    assert!(stored.contains("ticket-812") && log.contains("broke before a reply"));
    for secret in [URL_KEY, MAIN_KEY, APP_KEY, OWN_KEY, "Name a colour.", "Teal."] {
        for (place, text) in [("replies", &seen), ("the ledger", &stored), ("the log", &log)] {
            assert!(!text.contains(secret), "`{secret}` is in {place}");
        }
    }
}

#[tokio::test]
async fn a_web_page_cannot_use_a_listener_that_has_no_keys() {
    let stage = Stage::start("", healthy).await;
    let foreign = [
        ("origin", "https://page.example"),
        ("origin", "null"),
        ("origin", "http://localhost:3000"),
        ("host", "page.example:4000"),
        ("host", "localhost.page.example"),
        ("sec-fetch-site", "cross-site"),
    ];
    for header in foreign {
        for line in ["POST /chat/completions", "POST /outcomes", "GET /files"] {
            assert_refused(&stage.send(line, &[header], "{}").await, 403, "foreign_origin");
        }
    }
    assert!(stage.main.received().is_empty());
    for host in ["localhost:4000", "127.0.0.1", "[::1]:4000"] {
        assert_eq!(stage.call(CHAT, &[("host", host)], &plain()).await.status, 200, "{host}");
    }

    stage.reload(&stage.config("keys.app.key_env = 'APP_KEY'")).await.unwrap();
    let with_a_key = [foreign[0], foreign[3], ("x-api-key", APP_KEY)];
    assert_eq!(stage.call(CHAT, &with_a_key, &plain()).await.status, 200);
}
