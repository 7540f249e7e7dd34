//! A request that a candidate refuses: who answers it, and what it counts as.

use holdgate_loadtest::{Received, Reply};
use serde_json::{Value, json};

use crate::harness::{assert_says, eventually};
use crate::stage::{CHAT, Stage, TRIAL, assert_has, healthy, plain, streamed, task};

fn refusing(status: u16, code: &'static str) -> impl Fn(&Received) -> Reply {
    move |_| Reply::json(status, json!({"error": {"code": code, "message": "SENTINEL"}}))
}

fn short_trial() -> String {
    TRIAL.replace("1h", "1s")
}

async fn succeed(stage: &Stage, job: &str) {
    stage.call("/outcomes", &[], &json!({"task": job, "success": true})).await;
}

async fn verdict(stage: &Stage) -> Value {
    stage.get("/api/experiments/trial/verdict").await
}

#[tokio::test]
async fn control_answers_and_the_job_is_the_candidate_s_failure_at_its_whole_cost() {
    for (status, body) in [(400, plain()), (404, streamed()), (422, plain())] {
        let mut stage =
            Stage::start_both(&short_trial(), healthy, refusing(status, "unsupported_value")).await;
        let job = stage.job_in("candidate").await;
        let answer = stage.call(CHAT, &task(&job), &body).await;
        assert_eq!(
            (
                answer.status.as_u16(),
                answer.header("x-holdgate-target"),
                answer.header("x-holdgate-arm")
            ),
            (200, Some("main/large"), Some("candidate"))
        );
        succeed(&stage, &job).await;
        let wanted = json!({
            "units": 1, "outcomes": 1, "successes": 0, "late": 0, "calls": 2, "cost_usd": "0.0016",
            "refused_requests": 1, "last_error": {"status": status, "code": "unsupported_value"},
        });
        assert_has(&stage.arm_with_a_unit("candidate").await, wanted);
        stage.write("record.json", stage.run("record trial --admin ADMIN").await.stdout);
        assert!(stage.run("verify record.json").await.status.success());
        stage.terminate().await;
        assert!(!(stage.stored_bytes() + &stage.log()).contains("SENTINEL"));
    }
}

#[tokio::test]
async fn a_refusal_that_the_route_s_fallbacks_cover_is_no_failure() {
    let route = "routes.support.fallbacks = ['main/small']\nroutes.support.fallback_on = ['context_length']";
    for (code, target, successes) in
        [("context_length_exceeded", "main/small", 1), ("unsupported_value", "main/large", 0)]
    {
        let stage =
            Stage::start_both(&format!("{route}{}", short_trial()), healthy, refusing(400, code))
                .await;
        let job = stage.job_in("candidate").await;
        // The outcome comes before its job, so that it cannot be late.
        succeed(&stage, &job).await;
        let answer = stage.call(CHAT, &task(&job), &plain()).await;
        assert_eq!(answer.header("x-holdgate-target"), Some(target));
        assert_has(
            &stage.arm_with_a_unit("candidate").await,
            json!({"successes": successes, "refused_requests": 1}),
        );

        stage
            .post("/api/experiments/trial/promote", json!({"force": true, "reason": "a test"}))
            .await;
        let promoted = stage.call(CHAT, &task("later"), &plain()).await;
        assert_eq!(promoted.status.is_success(), successes == 1, "the test foretold this");
    }
}

#[tokio::test]
async fn a_request_that_control_refuses_too_is_not_held_against_the_candidate() {
    let is_bad = |request: &Received| request.text().contains("bad request");
    let main = move |request: &Received| {
        if is_bad(request) { refusing(400, "from_control")(request) } else { healthy(request) }
    };
    let stage = Stage::start_both(TRIAL, main, refusing(400, "from_candidate")).await;
    let mut refused = 0;
    for job in (0..80).map(|number| format!("job-{number}")) {
        let arm = stage.call("/assignments", &[], &json!({"route": "support", "task": job})).await;
        let is_candidate = arm.json()["arm"] == "candidate";
        let content = if is_candidate { "bad request" } else { "fine" };
        let body = json!({"model": "support", "messages": [{"role": "user", "content": content}]});
        let answer = stage.call(CHAT, &task(&job), &body).await;
        refused += u32::from(answer.text().contains("from_control"));
    }
    let verdict = verdict(&stage).await;
    assert!(refused > 30 && verdict["state"] == "running", "{refused}: {verdict}");
    assert_eq!(verdict["arms"]["candidate"]["refused_requests"], 0);
}

#[tokio::test]
async fn a_candidate_that_keeps_refusing_is_dropped_with_its_cause_and_no_client_notices() {
    let stage = Stage::start_both(TRIAL, healthy, refusing(400, "unsupported_parameter")).await;
    for job in 0..60 {
        assert_eq!(stage.call(CHAT, &task(&format!("job-{job}")), &plain()).await.status, 200);
    }
    let ended = async || Some(verdict(&stage).await).filter(|it| it["state"] == "ended");
    let verdict = eventually("the drop", ended).await;
    let cause = "status 400 and the error code `unsupported_parameter`";
    assert_eq!(verdict["end_reason"], "candidate_failing");
    assert_says(&verdict["summary"], cause);
    assert!(!verdict["summary"].to_string().contains("Not enough evidence"));
    let concern = stage.get("/api/attention").await[0].take();
    assert_has(&concern, json!({"kind": "candidate_failing", "subject": "trial"}));
    assert_says(&concern["summary"], cause);
    assert!(!stage.page_text("/experiments/trial").await.contains("Not enough evidence"));
}

#[tokio::test]
async fn a_turn_that_only_the_candidate_s_provider_can_continue_is_not_sent_to_control() {
    let other = |request: &Received| match request.json()["previous_response_id"].is_null() {
        true => Reply::json(
            200,
            json!({"id": "resp_1", "usage": {"input_tokens": 9, "output_tokens": 9}}),
        ),
        false => refusing(400, "unsupported_value")(request),
    };
    let stage = Stage::start_both(TRIAL, healthy, other).await;
    let job = stage.job_in("candidate").await;
    let asked_before = stage.main.received().len();
    stage.call("/responses", &task(&job), &json!({"model": "support", "input": "One"})).await;
    let next = json!({"model": "support", "input": "Two", "previous_response_id": "resp_1"});
    assert_eq!(stage.call("/responses", &task(&job), &next).await.status, 400);
    assert_eq!(stage.main.received().len(), asked_before);
    assert_eq!(verdict(&stage).await["arms"]["candidate"]["refused_requests"], 1);
}

#[tokio::test]
async fn a_fallback_that_stands_in_for_control_does_not_hide_the_refusal() {
    let main = |request: &Received| match request.json()["model"] == "large" {
        true => Reply::new(503),
        false => healthy(request),
    };
    let config = format!("routes.support.fallbacks = ['main/small']{}", short_trial());
    let stage = Stage::start_both(&config, main, refusing(400, "unsupported_value")).await;
    let job = stage.job_in("candidate").await;
    assert_eq!(stage.call(CHAT, &task(&job), &plain()).await.status, 200);
    succeed(&stage, &job).await;
    let wanted = json!({"successes": 0, "refused_requests": 1});
    assert_has(&stage.arm_with_a_unit("candidate").await, wanted);
}
