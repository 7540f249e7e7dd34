//! Where a call goes, with which edits, and as part of which job.

use holdgate_loadtest::{Received, Reply};
use serde_json::json;

use crate::stage::*;

/// Names its replies after itself, as a provider that stores them.
fn storing(id: &'static str) -> impl Fn(&Received) -> Reply {
    move |request| {
        let response = json!({"id": id, "usage": {"input_tokens": 1000, "output_tokens": 100}});
        match request.json()["stream"] == true {
            true => {
                Reply::sse([event(json!({"type": "response.completed", "response": response}))])
            }
            false => Reply::json(200, response),
        }
    }
}

#[tokio::test]
async fn a_model_is_a_route_or_names_its_provider_or_goes_to_the_default() {
    let stage = Stage::start("", healthy).await;
    for (model, provider, target) in [
        ("support", &stage.main, "main/large"),
        ("other/small", &stage.other, "other/small"),
        ("other/meta/llama", &stage.other, "other/meta/llama"),
        ("meta/llama", &stage.main, "main/meta/llama"),
        ("small", &stage.main, "main/small"),
    ] {
        let answer = stage.chat(model, "job").await;
        assert_eq!(answer.header("x-holdgate-target"), Some(target));
        let sent = provider.received().pop().unwrap().json();
        assert_eq!(sent["model"], target.split_once('/').unwrap().1);
    }
    assert_eq!(stage.spend().await["calls"], 5);

    stage.reload(&stage.config("").replace("server.default_provider", "#")).await.unwrap();
    let lost = stage.chat("suport", "job").await;
    assert_refused(&lost, 404, "model_not_found");
    assert!(lost.text().contains("did you mean `support`?"), "{}", lost.text());
    assert_refused(&stage.send("GET /files", &[], "").await, 404, "model_not_found");
}

#[tokio::test]
async fn a_candidate_s_edits_fit_the_control_s_request_to_it() {
    let edits = r#"{ model = "other/small", remove = ["temperature"], set = { effort = "low" },
        rename = { max_tokens = "max_completion_tokens" } }"#;
    let stage = Stage::start(&TRIAL.replace(r#""other/small""#, edits), healthy).await;
    let body = r#"{"model":"support","temperature":0.5,"max_tokens":9,"schema":{"z":1.50,"a":2}}"#;
    for (arm, provider, wanted) in [
        ("control", &stage.main, body.replace("support", "large").as_str()),
        (
            "candidate",
            &stage.other,
            r#"{"model":"small","max_completion_tokens":9,"schema":{"z":1.50,"a":2},"effort":"low"}"#,
        ),
    ] {
        stage.send("POST /chat/completions", &task(&stage.job_in(arm).await), body).await;
        assert_eq!(provider.received().pop().unwrap().text(), wanted);
    }
}

#[tokio::test]
async fn task_from_gives_a_job_to_a_client_without_our_header() {
    let routes = r#"
routes.support.task_from = "body:metadata.ticket"
routes.editor = { model = "main/large", task_from = "header:X-Session" }"#;
    let stage = Stage::start(routes, healthy).await;
    let ticket = |id| with(plain(), json!({"metadata": {"ticket": id}}));
    for (headers, body, wanted) in [
        (&[][..], ticket(json!("t-1")), Some("t-1")),
        (&[], ticket(json!(812)), Some("812")),
        (&task("ours"), ticket(json!("t-1")), Some("ours")),
        (&[("x-session", "s-1")], json!({"model": "editor"}), Some("s-1")),
        (&[], ticket(json!("x".repeat(257))), None),
        (&[], ticket(json!("line\nbreak")), None),
        (&[], plain(), None),
    ] {
        let answer = stage.call(CHAT, headers, &body).await;
        let wanted = wanted.or(answer.header("x-holdgate-call"));
        assert_eq!(answer.header("x-holdgate-task"), wanted, "{body}");
        assert_eq!(stage.record_of(&answer).await["task"].as_str(), wanted);
    }
}

#[tokio::test]
async fn a_follow_up_goes_to_the_provider_that_holds_the_reply_even_after_a_restart() {
    let mut stage = Stage::start_both(TRIAL, storing("resp_main"), storing("resp_other")).await;
    let (control, candidate) = (stage.job_in("control").await, stage.job_in("candidate").await);
    stage.call("/responses", &task(&control), &plain()).await;
    stage.call("/responses", &task(&candidate), &streamed()).await;
    for _ in 0..2 {
        for (job, arm, previous, target, is_diverted) in [
            (&control, "control", "resp_other", "other/small", true),
            (&candidate, "candidate", "resp_other", "other/small", false),
            (&candidate, "candidate", "resp_main", "main/large", true),
            (&candidate, "candidate", "resp_from_before_holdgate", "main/large", true),
        ] {
            let request = with(plain(), json!({"previous_response_id": previous}));
            let answer = stage.call("/responses", &task(job), &request).await;
            let wanted = json!({"arm": arm, "target": target, "fallback": is_diverted});
            assert_has(&stage.record_of(&answer).await, wanted);
        }
        for id in ["resp_main", "resp_other"] {
            assert_eq!(stage.send(&format!("GET /responses/{id}"), &[], "").await.json()["id"], id);
        }
        stage.restart().await;
    }
    assert_eq!(stage.spend().await["calls"], 10);
}

#[tokio::test]
async fn a_call_that_names_the_client_s_stored_things_stays_with_its_provider() {
    let stage = Stage::start_both(TRIAL, storing("resp_main"), storing("resp_other")).await;
    let job = stage.job_in("candidate").await;
    for (fields, target) in [
        (json!({"conversation": "conv_1"}), "main/large"),
        (json!({"prompt": {"id": "pmpt_1"}}), "main/large"),
        (json!({"input": [{"content": [{"file_id": "file-1"}]}]}), "main/large"),
        (json!({"tools": [{"vector_store_ids": ["vs_1"]}]}), "main/large"),
        (json!({"input": r#"What does "file_id": "file-1" mean?"#}), "other/small"),
        (json!({"conversation": null, "previous_response_id": null}), "other/small"),
    ] {
        let answer = stage.call("/responses", &task(&job), &with(plain(), fields.clone())).await;
        assert_eq!(answer.header("x-holdgate-target"), Some(target), "{fields}");
    }
}
