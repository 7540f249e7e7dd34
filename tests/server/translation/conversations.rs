//! A conversation in Responses goes on, whichever provider answers each turn.

use std::sync::atomic::{AtomicUsize, Ordering};

use holdgate_loadtest::{Answer, Received, Reply};
use serde_json::{Value, json};

use super::{OTHER, anthropic};
use crate::harness::assert_says;
use crate::stage::*;

const FALLBACK: &str = "routes.support.fallbacks = ['other/small']\n";

/// Seals its reasoning with its name, and refuses any other's. `main` is down if the request says so.
fn sealing(name: &'static str) -> impl Fn(&Received) -> Reply {
    let turns = AtomicUsize::new(0);
    move |request| {
        let (body, turn) = (request.json(), turns.fetch_add(1, Ordering::SeqCst));
        let mut sealed = body["input"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it["encrypted_content"].as_str());
        if name == "main" && body["user"] == "outage" {
            return Reply::json(503, "{}");
        } else if sealed.any(|it| !it.starts_with(name)) {
            return Reply::json(400, json!({"error": {"code": "invalid_encrypted_content"}}));
        }
        let output = json!([
            {"type": "reasoning", "id": format!("rs_{name}{turn}"), "encrypted_content": format!("{name}-{turn}")},
            {"type": "message", "id": format!("msg_{name}{turn}"), "role": "assistant", "content": []},
        ]);
        Reply::json(
            200,
            json!({"output": output, "usage": {"input_tokens": 9, "output_tokens": 9}}),
        )
    }
}

struct Conversation(Vec<Value>);

impl Conversation {
    async fn go_on(&mut self, stage: &Stage, user: &str) -> Answer {
        self.0.push(json!({"role": "user", "content": "Go on."}));
        let answer = stage
            .call("/responses", &[], &json!({"model": "support", "user": user, "input": self.0}))
            .await;
        assert_eq!(answer.status, 200, "{}", answer.text());
        self.0.extend(answer.json()["output"].as_array().unwrap().clone());
        answer
    }
}

/// The sealed values in each request that a provider got.
fn sealed_in(provider: &holdgate_loadtest::ScriptedProvider) -> Vec<String> {
    let values = |request: &Received| {
        let input = request.json()["input"].take();
        let values =
            input.as_array().unwrap().iter().filter_map(|it| it["encrypted_content"].as_str());
        values.collect::<Vec<_>>().join(" ")
    };
    provider.received().iter().map(values).collect()
}

#[tokio::test]
async fn each_provider_gets_only_its_own_sealed_state_also_after_a_restart() {
    let mut stage = Stage::start_both(FALLBACK, sealing("main"), sealing("other")).await;
    let mut conversation = Conversation(Vec::new());
    conversation.go_on(&stage, "outage").await;
    assert_says(conversation.go_on(&stage, "").await.text(), "\"main-1\"");
    stage.restart().await;
    conversation.go_on(&stage, "outage").await;
    assert_eq!(sealed_in(&stage.main), ["", "", "main-1"]);
    assert_eq!(sealed_in(&stage.other), ["", "other-0"]);
}

#[tokio::test]
async fn a_conversation_outlives_a_change_of_the_route_s_own_provider() {
    for restarts in [false, true] {
        let mut stage = Stage::start_both("", sealing("main"), sealing("other")).await;
        let mut conversation = Conversation(Vec::new());
        conversation.go_on(&stage, "").await;
        stage.reload(&stage.config("").replace("main/large", "other/small")).await.unwrap();
        if restarts {
            stage.restart().await;
        }
        conversation.go_on(&stage, "").await;
        conversation.go_on(&stage, "").await;
        let wanted = if restarts { &["main-0", "", "other-1"][..] } else { &["", "other-0"] };
        assert_eq!(sealed_in(&stage.other), wanted);
    }
}

#[tokio::test]
async fn stored_state_reaches_only_the_provider_that_holds_it() {
    let stage = Stage::start_both(FALLBACK, sealing("main"), sealing("other")).await;
    let asking = |more| with(json!({"model": "support", "user": "outage", "input": []}), more);
    let reference = |id| json!({"input": [{"type": "item_reference", "id": id}]});
    for (path, more) in [
        ("/responses", reference("msg_older")),
        (
            "/responses",
            json!({"tools": [{"type": "shell", "environment": {"type": "container_reference"}}]}),
        ),
        ("/responses", json!({"tools": [{"container": {"type": "auto", "file_ids": ["file-1"]}}]})),
        (
            "/responses",
            json!({"input": [{"type": "compaction", "encrypted_content": "main-summary"}]}),
        ),
        ("/messages", json!({"container": {"id": "container_1"}})),
    ] {
        assert_eq!(stage.call(path, &[], &asking(more.clone())).await.status, 503, "{more}");
    }
    stage.call("/responses", &[], &asking(json!({}))).await;
    let answer = stage
        .call("/responses", &[], &with(asking(reference("msg_other0")), json!({"user": ""})))
        .await;
    assert_eq!(answer.header("x-holdgate-target"), Some("other/small"));
}

#[tokio::test]
async fn a_translated_reply_can_be_continued_by_its_id_at_any_provider() {
    let mut stage =
        Stage::start_both(&format!("{FALLBACK}{OTHER}"), sealing("main"), anthropic).await;
    let question = json!({"model": "support", "user": "outage", "input": [{"role": "user", "content": "Which colour?"}]});
    let reply = stage.call("/responses", &task("job"), &question).await.json();
    assert_eq!(stage.calls_of("job").await[1]["response_id"], reply["id"]);
    let follow_up =
        json!({"model": "support", "previous_response_id": reply["id"], "input": "Why?"});
    assert_eq!(stage.call("/responses", &[], &follow_up).await.status, 200);
    let sent = stage.main.received().pop().unwrap().json();
    assert_eq!(
        json!([
            sent["previous_response_id"],
            sent["input"][0]["content"],
            sent["input"][1]["content"][0]["text"],
            sent["input"][1]["id"],
            sent["input"][2]["content"]
        ]),
        json!([null, "Which colour?", "Teal.", null, "Why?"])
    );
    stage.restart().await;
    assert_says(
        stage.call("/responses", &[], &follow_up).await.text(),
        "no longer holds in memory",
    );
    assert!(!stage.stored_bytes().contains("Which colour"));
}
