//! What particular clients send beside their JSON: session ids, compression, paths and preflights.

use std::io::Write;

use flate2::write::GzEncoder;
use holdgate_loadtest::{Client, Received, Reply};
use http::Request;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::{Value, json};

use crate::stage::*;

impl Stage {
    /// Posts to a path that starts at the listener's root.
    async fn call_at(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> holdgate_loadtest::Answer {
        let url = format!("http://{}{path}", self.address());
        self.client.send(Client::json_request(&url, headers, body).unwrap()).await.unwrap()
    }
}

#[tokio::test]
async fn a_coding_agent_s_session_is_its_job_unless_a_task_is_named() {
    let stage = Stage::start("", healthy).await;
    let user = json!({"metadata": {"user_id": json!({"session_id": "in-json"}).to_string()}});
    for (headers, more, job) in [
        (&[("x-claude-code-session-id", "claude")][..], json!({}), "claude"),
        (&[("session-id", "codex")], json!({"model": "large"}), "codex"),
        (&[("session-id", "codex"), ("x-holdgate-task", "named")], json!({}), "named"),
        (&[], user, "in-json"),
        (&[], json!({"metadata": {"user_id": "user_1_account__session_older"}}), "older"),
        (&[], json!({"client_metadata": {"session_id": "in-body"}}), "in-body"),
    ] {
        let answer = stage.call(CHAT, headers, &with(plain(), more)).await;
        assert_eq!(answer.header("x-holdgate-task"), Some(job));
    }
}

#[tokio::test]
async fn a_compressed_body_is_unpacked_within_the_limits() {
    let stage = Stage::start("server.max_body_mib = 1", healthy).await;
    let gzip = |json: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(json).unwrap();
        encoder.finish().unwrap()
    };
    let zstd = |json: &[u8]| compress_to_vec(json, CompressionLevel::Fastest);
    for (name, pack) in [("gzip", &gzip as &dyn Fn(&[u8]) -> Vec<u8>), ("zstd", &zstd)] {
        let (headers, line) = ([("content-encoding", name)], "POST /chat/completions");
        let request = with(plain(), json!({"padding": "x".repeat(200_000)}));
        let packed = pack(request.to_string().as_bytes());
        assert_eq!(
            stage.send(line, &headers, packed.clone()).await.header("x-holdgate-cost"),
            Some("0.0016")
        );
        let received = stage.main.received().pop().unwrap();
        assert_eq!(received.json(), with(request, json!({"model": "large"})));
        assert_eq!(received.header("content-encoding"), None);
        let cut = packed[..packed.len() / 2].to_vec();
        assert_refused(&stage.send(line, &headers, cut).await, 400, "invalid_request");
        assert_refused(
            &stage.send(line, &headers, pack(&[b' '; 2 << 20])).await,
            413,
            "request_too_large",
        );
    }
}

#[tokio::test]
async fn an_azure_deployment_is_routed_and_metered_with_or_without_v1() {
    let stage = Stage::start("", healthy).await;
    for (above, body) in
        [("/openai", json!({"messages": []})), ("/v1/openai", json!({"model": "x"}))]
    {
        let path = format!("{above}/deployments/support/chat/completions?api-version=2024-10-21");
        assert_eq!(
            stage.call_at(&path, &[], &body).await.header("x-holdgate-cost"),
            Some("0.0016")
        );
        let received = stage.main.received().pop().unwrap();
        assert_eq!(
            (&*received.path, &received.json()["model"]),
            ("/v1/chat/completions", &json!("large"))
        );
    }
}

/// Its reply costs $0.0016 on the model `large`.
fn gemini(request: &Received) -> Reply {
    let usage = json!({"promptTokenCount": 1000, "cachedContentTokenCount": 800,
                       "candidatesTokenCount": 70, "thoughtsTokenCount": 30});
    let first = json!({"candidates": [{"content": {"parts": [{"text": "Teal."}]}}]});
    let last = json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage});
    match (request.path.contains(":stream"), request.path.contains("alt=sse")) {
        (true, true) => Reply::sse([event(first), event(last)]),
        (true, false) => Reply::json(200, json!([first, last])),
        _ => Reply::json(200, last),
    }
}

#[tokio::test]
async fn gemini_s_own_api_is_routed_and_metered_and_stays_so_after_a_restart() {
    let more = "providers.main.preset = 'gemini'\nproviders.main.api_key_env = 'MAIN_KEY'
                providers.other.apis = ['chat']\nkeys.app.key_env = 'APP_KEY'";
    let mut stage = Stage::start(more, gemini).await;
    let (body, key) =
        (json!({"contents": []}), [("x-goog-api-key", APP_KEY), ("x-holdgate-task", "job")]);
    for action in ["generateContent", "streamGenerateContent?alt=sse", "streamGenerateContent"] {
        assert_eq!(
            stage.call_at(&format!("/v1beta/models/support:{action}"), &key, &body).await.status,
            200
        );
        let received = stage.main.received().pop().unwrap();
        assert_eq!(received.path, format!("/v1beta/models/large:{action}"));
        assert_eq!(
            (received.header("x-goog-api-key"), received.header("authorization")),
            (Some(MAIN_KEY), None)
        );
    }
    let in_query = format!("/v1beta/models/support:generateContent?key={APP_KEY}");
    assert_eq!(stage.call_at(&in_query, &task("job"), &body).await.status, 200);
    assert!(!stage.main.received().pop().unwrap().path.contains(APP_KEY));
    let refused =
        stage.call_at("/v1beta/models/other/small:generateContent", &key[..1], &body).await;
    assert_has(&refused.json()["error"], json!({"code": 400, "status": "INVALID_ARGUMENT"}));
    stage.restart().await;
    let calls: [_; 4] = stage.calls_of("job").await.try_into().unwrap();
    calls
        .iter()
        .for_each(|call| assert_has(call, json!({"endpoint": "gemini", "cost_usd": "0.0016"})));
}

#[tokio::test]
async fn only_a_listed_page_passes_its_preflight_and_reads_replies() {
    const PAGE: &str = "https://app.example.com";
    for keys in ["", "keys.app.key_env = 'APP_KEY'"] {
        let stage =
            Stage::start(&format!("server.allowed_origins = ['{PAGE}/']\n{keys}"), healthy).await;
        for (origin, is_allowed) in [(PAGE, true), ("https://other.example.com", false)] {
            let preflight = Request::options(format!("{}{CHAT}", stage.gateway))
                .header("origin", origin)
                .header("access-control-request-method", "POST")
                .header("access-control-request-headers", "api-key");
            let answer =
                stage.client.send(preflight.body(Default::default()).unwrap()).await.unwrap();
            assert_eq!(answer.status, if is_allowed { 204 } else { 403 });
            assert_eq!(
                answer.header("access-control-allow-headers"),
                is_allowed.then_some("api-key")
            );
            let answer =
                stage.call(CHAT, &[("origin", origin), ("api-key", APP_KEY)], &plain()).await;
            assert_eq!(answer.header("access-control-allow-origin"), is_allowed.then_some(PAGE));
            let exposed = answer.header("access-control-expose-headers");
            assert_eq!(exposed.is_some_and(|it| it.contains("x-holdgate-cost")), is_allowed);
        }
        assert_eq!(stage.main.received()[0].header("origin"), None);
    }
}
