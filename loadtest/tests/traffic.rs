//! Synthetic traffic, against a scripted stand-in for the gateway.

#![cfg(test)]

use holdgate_loadtest::{Received, Reply, ScriptedProvider, Traffic, TrafficError};
use serde_json::json;

const OUTCOMES: &str = "/v1/outcomes";

fn thirty_jobs(gateway: &ScriptedProvider) -> Traffic {
    Traffic {
        gateway: gateway.base_url(),
        route: "route".into(),
        agent: "agent".into(),
        task_prefix: "job-".into(),
        jobs: 0..30,
        concurrency: 4,
    }
}

/// Fails the calls of `job-0`, and answers `job-1` wrongly.
fn answer(request: &Received) -> Reply {
    let word = match request.header("x-holdgate-task") {
        Some("job-0") => return Reply::json(500, "{}"),
        Some("job-1") => "wrong",
        _ => "right",
    };
    let said = json!({"content": word});
    let body = json!({"choices": [{"message": said, "delta": said, "finish_reason": "stop"}]});
    match request.json()["stream"] == true {
        true => Reply::sse([format!("data: {body}\n\n")]),
        false => Reply::json(200, body),
    }
}

#[tokio::test]
async fn outcomes_and_totals_follow_the_replies() {
    let gateway = ScriptedProvider::start(answer).await.unwrap();
    let totals = thirty_jobs(&gateway).run(|| {}).await.unwrap();
    let (outcomes, calls): (Vec<_>, Vec<_>) =
        gateway.received().into_iter().partition(|request| request.path == OUTCOMES);

    assert_eq!((totals.jobs, totals.successes, totals.failed_calls), (30, 28, 1));
    assert_eq!((outcomes.len(), calls.len() as u64), (30, totals.calls));
    assert!(calls.iter().any(|call| call.json()["stream"] == true));
    for outcome in outcomes.iter().map(Received::json) {
        let passes = outcome["task"] != "job-0" && outcome["task"] != "job-1";
        assert_eq!(outcome["success"], passes, "{outcome}");
    }
}

#[tokio::test]
async fn a_refused_outcome_stops_the_run() {
    let refusing = |request: &Received| match request.path.as_str() {
        OUTCOMES => Reply::json(422, "{}"),
        _ => answer(request),
    };
    let gateway = ScriptedProvider::start(refusing).await.unwrap();
    let error = thirty_jobs(&gateway).run(|| panic!("no job was finished")).await.unwrap_err();
    assert!(matches!(error, TrafficError::OutcomeRefused { status, .. } if status == 422));
}
