//! Metrics and logs.

use holdgate_loadtest::Reply;
use serde_json::{Value, json};

use crate::stage::*;

#[tokio::test]
async fn metrics_count_calls_tokens_cost_and_refusals() {
    let stage = Stage::start("", in_turn([Reply::json(500, "{}")])).await;
    for request in [plain(), plain(), streamed()] {
        stage.call(CHAT, &[], &request).await;
    }
    stage.send("POST /chat/completions", &[], "{").await;
    stage.call("/outcomes", &[], &json!({"task": "job", "success": true})).await;
    let metrics = stage.ask("/metrics", None).await.text();
    let metrics = metrics.replace(r#"route="support",target="main/large""#, "…");
    for line in [
        r#"holdgate_calls_total{…,ending="complete"} 2"#,
        r#"holdgate_calls_total{…,ending="failed"} 1"#,
        r#"holdgate_unpriced_calls_total{…} 1"#,
        r#"holdgate_cost_usd_total{…} 0.0032"#,
        r#"holdgate_tokens_total{…,kind="input"} 2000"#,
        r#"holdgate_tokens_total{…,kind="output"} 200"#,
        r#"holdgate_call_duration_seconds_count{…} 3"#,
        r#"holdgate_refusals_total{code="invalid_request"} 1"#,
        "holdgate_outcomes_total 1",
        "holdgate_ledger_up 1",
    ] {
        assert!(metrics.lines().any(|it| it == line), "no `{line}` in\n{metrics}");
    }
}

#[tokio::test]
async fn nothing_that_a_client_names_becomes_a_label() {
    let response = |request: &holdgate_loadtest::Received| {
        let usage = json!({"input_tokens": 1, "output_tokens": 1});
        Reply::json(200, json!({"id": request.header("x-reply-id"), "usage": usage}))
    };
    let stage = Stage::start_both("", response, response).await;
    for name in (0..5).map(|number| format!("chosen-{number}")) {
        let headers = ["x-holdgate-task", "x-holdgate-agent", "x-reply-id"].map(|it| (it, &*name));
        stage.call("/responses", &headers, &json!({"model": format!("other/{name}")})).await;
        stage.call("/responses", &[], &with(plain(), json!({"previous_response_id": name}))).await;
        stage.call("/responses", &[], &json!({"model": name})).await;
        stage.send(&format!("GET /{name}"), &headers, "").await;
    }
    let metrics = stage.ask("/metrics", None).await.text();
    assert!(metrics.contains(r#"{route="",target="other",ending="complete"} 5"#), "{metrics}");
    assert!(!metrics.contains("chosen"), "{metrics}");
}

#[tokio::test]
async fn every_line_of_a_json_log_is_an_object() {
    let more = "server.log_format = 'json'\nroutes.new.model = 'main/unpriced'";
    let mut stage = Stage::start(more, |_| Reply::close_without_reply()).await;
    let answer = stage.chat("support", "job").await;
    stage.reload("[").await.unwrap_err();
    stage.terminate().await;
    let lines: Vec<Value> =
        stage.log().lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    for line in &lines {
        assert!(["timestamp", "level", "message"].iter().all(|it| line[it].is_string()), "{line}");
    }
    let failure = lines.iter().find(|line| line["provider"] == "main").unwrap();
    assert_has(failure, json!({"level": "WARN", "call": answer.header("x-holdgate-call")}));
}
