//! What is copied, what a copy carries, and what it is metered as.

use std::sync::Arc;

use holdgate_loadtest::{Received, Reply};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{open_plan, plan, question, saying};
use crate::harness::{assert_says, eventually};
use crate::stage::{
    APP_KEY, CHAT, OTHER_KEY, Stage, assert_has, event, healthy, streamed, task, with,
};

/// Answers `Teal.` in each of the three APIs, streamed or not.
fn in_any_api(request: &Received) -> Reply {
    let (usage, is_streamed) =
        (json!({"input_tokens": 9, "output_tokens": 2}), request.json()["stream"] == true);
    let output =
        json!([{"type": "message", "content": [{"type": "output_text", "text": "Teal."}]}]);
    let response = json!({"status": "completed", "output": output, "usage": usage});
    let content = json!([{"type": "text", "text": "Teal."}]);
    match (request.path.rsplit('/').next(), is_streamed) {
        (Some("responses"), false) => Reply::json(200, response),
        (Some("responses"), true) => Reply::sse([event(json!({"type": "response.completed", "response": response}))]),
        (Some("messages"), false) => Reply::json(200, json!({"content": content, "stop_reason": "end_turn", "usage": usage})),
        (Some("messages"), true) => Reply::sse([
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"text": "Teal."}}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
            json!({"type": "message_stop"}),
        ].map(event)),
        _ => healthy(request),
    }
}

#[tokio::test]
async fn every_api_is_mirrored_streamed_or_not_and_a_different_answer_is_seen() {
    let other = |request: &Received| match request.json()["model"] == "small" {
        true => in_any_api(request),
        false => saying("Marigold."),
    };
    let stage =
        Stage::start_both("prices.odd = { input = 0.1, output = 0.1 }", in_any_api, other).await;
    stage.begin(open_plan(json!({"candidate": null, "candidates": {"candidate": "other/small", "odd": "other/odd"}}))).await;
    for path in [CHAT, "/responses", "/messages"] {
        for stream in [false, true] {
            stage.call(path, &[], &with(question(0), json!({"stream": stream}))).await;
        }
    }
    let verdict = stage.verdict_on(6).await;
    assert_has(&verdict["arms"]["candidate"], json!({"same": 6, "unpriced_calls": 0}));
    assert_has(&verdict["arms"]["odd"], json!({"pairs": 6, "same": 0, "worse": 6}));
    assert_has(&verdict, json!({"mode": "shadow", "scope": "job", "skipped": {}}));
    for copy in stage.other.received() {
        assert_eq!(copy.json()["store"] == false, copy.path.ends_with("responses"));
    }
}

#[tokio::test]
async fn a_client_neither_waits_for_a_copy_nor_pays_for_one() {
    let release = Arc::new(Notify::new());
    let held = Arc::clone(&release);
    let more = "keys.app.key_env = \"APP_KEY\"";
    let stage =
        Stage::start_both(more, healthy, move |it| healthy(it).hold_headers(held.clone())).await;
    stage.begin(open_plan(json!({"outcome_window": "4s"}))).await;
    let key = format!("Bearer {APP_KEY}");
    let headers =
        [("authorization", key.as_str()), ("x-holdgate-task", "job"), ("x-holdgate-agent", "bot")];
    let answer = stage.call(CHAT, &headers, &streamed()).await;
    assert_eq!(
        (answer.header("x-holdgate-target"), answer.header("x-holdgate-arm")),
        (Some("main/large"), None)
    );
    eventually("the copy", async || stage.other.received().pop()).await;
    release.notify_one();
    let verdict = stage.verdict_on(1).await;
    assert_eq!(
        (&verdict["test_cost_usd"], &verdict["arms"]["candidate"]["same"]),
        (&json!("0.00016"), &json!(1))
    );
    assert_eq!(stage.only_call_of("job").await["target"], "main/large");
    for (by, clients) in [("agent", "bot"), ("key", "app")] {
        let spend = stage.get(&format!("/api/spend?by={by}")).await;
        let groups = spend["groups"].as_array().unwrap().iter();
        let costs: Value =
            groups.map(|it| (it["key"].as_str().unwrap(), it["cost_usd"].clone())).collect();
        assert_eq!(
            (costs, &spend["jobs"]),
            (json!({clients: "0.0016", "shadow/copy": "0.00016"}), &json!(1))
        );
    }
    assert_eq!(stage.get("/api/routes/support/savings").await["testing_cost_usd"], "0.00016");
    assert_eq!(stage.other.received()[0].header("authorization"), None);
}

#[tokio::test]
async fn a_clients_own_key_goes_only_to_its_own_provider() {
    let more = "providers.keyed = { base_url = \"OTHER\", api_key_env = \"OTHER_KEY\" }";
    let stage = Stage::start("", healthy).await;
    stage
        .reload(&stage.config(&more.replace("OTHER\"", &format!("{}\"", stage.other.base_url()))))
        .await
        .unwrap();
    let candidates =
        json!({"candidate": "main/small", "abroad": "other/small", "keyed": "keyed/large"});
    stage.begin(open_plan(json!({"candidate": null, "candidates": candidates}))).await;
    let headers =
        [("authorization", "Bearer sk-own-secret"), ("idempotency-key", "once"), ("x-beta", "on")];
    stage.call(CHAT, &headers, &question(0)).await;
    stage.verdict_on(1).await;
    let at_home = stage.main.received().pop().unwrap();
    assert_eq!(at_home.json()["model"], "small");
    let seen = ["authorization", "idempotency-key", "x-beta"].map(|name| at_home.header(name));
    assert_eq!(seen, [Some("Bearer sk-own-secret"), None, Some("on")]);
    let mut abroad: Vec<_> = stage
        .other
        .received()
        .iter()
        .map(|it| it.header("authorization").map(String::from))
        .collect();
    abroad.sort();
    assert_eq!(abroad, [None, Some(format!("Bearer {OTHER_KEY}"))]);
    assert!(!(stage.stored_bytes() + &stage.log()).contains("sk-own-secret"));
}

#[tokio::test]
async fn a_job_of_several_calls_is_copied_in_order_and_gives_one_pair() {
    let slow_at_first = |request: &Received| {
        let delay = if super::number_in(request) == 0 { 200 } else { 0 };
        healthy(request).delay_headers(std::time::Duration::from_millis(delay))
    };
    let stage = Stage::start_both("", healthy, slow_at_first).await;
    stage.begin(open_plan(json!({"outcome_window": "3s"}))).await;
    for number in 0..5 {
        stage.call(CHAT, &task("talk"), &question(number)).await;
    }
    stage.call(CHAT, &task("talk"), &with(question(5), json!({"background": true}))).await;
    let verdict = stage.verdict_on(1).await;
    stage.call(CHAT, &task("talk"), &question(6)).await;
    stage.riddles(7..8).await;
    stage.verdict_on(2).await;
    assert_eq!(
        stage.other.received().iter().map(super::number_in).collect::<Vec<_>>(),
        [0, 1, 2, 3, 4, 7]
    );
    assert_has(&verdict, json!({"scope": "call", "skipped": {}}));
    assert_has(&verdict["arms"]["control"], json!({"calls": 5, "cost_usd": "0.008"}));
    assert_has(&verdict["arms"]["candidate"], json!({"calls": 5, "cost_usd": "0.0008"}));
}

#[tokio::test]
async fn a_job_that_cannot_be_copied_is_skipped_and_keeps_the_promotion_for_a_person() {
    let stage = Stage::start_both("", in_any_api, in_any_api).await;
    stage.begin(plan(json!({"on_adopt": "promote"}))).await;
    assert_says(
        &stage.verdict_on(0).await["summary"],
        "`main/large` has answered no call on route `support`",
    );
    for (job, fields) in [
        ("a", json!({"previous_response_id": "resp_1"})),
        ("a", json!({})),
        ("b", json!({"background": true})),
        ("c", json!({"tools": [{"type": "mcp"}]})),
        ("d", json!({"tools": [{"type": "code_interpreter"}]})),
    ] {
        stage
            .call(
                "/responses",
                &task(job),
                &with(json!({"model": "support", "input": "q"}), fields),
            )
            .await;
    }
    stage.riddles(0..30).await;
    let verdict = stage.final_verdict().await;
    let skipped = json!({"stored_state": 1, "background": 1, "hosted_tool": 2});
    assert_has(&verdict, json!({"verdict": "adopt", "skipped": skipped}));
    assert_says(&verdict["summary"], "11.8% of the drawn jobs were skipped");
    assert_eq!(stage.other.received().len(), 30);
    assert_eq!(stage.verdict_when(|_| true).await["state"], "adopted");
}

#[tokio::test]
async fn only_the_drawn_jobs_of_the_plans_agents_are_copied() {
    let stage = Stage::start("", healthy).await;
    stage.begin(open_plan(json!({"share": 0.5, "agents": ["bot"]}))).await;
    let assigner = holdgate_holdout::Assigner::new("copy/shadow", 7, 0.5, 1);
    let drawn: Vec<u64> =
        (0..20).filter(|it| assigner.arm(format!("job-{it}").as_bytes()) == 1).collect();
    stage.riddles(20..30).await;
    for number in 0..20 {
        let job = format!("job-{number}");
        stage
            .call(
                CHAT,
                &[("x-holdgate-task", &job), ("x-holdgate-agent", "bot")],
                &question(number),
            )
            .await;
    }
    stage.verdict_on(drawn.len() as u64).await;
    let mut copied: Vec<_> = stage.other.received().iter().map(super::number_in).collect();
    copied.sort();
    assert_eq!(copied, drawn);
}
