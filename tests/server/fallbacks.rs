//! Timeouts, retries and fallbacks: every attempt is a call, and none follows a first byte.

use std::sync::Arc;

use holdgate_loadtest::Reply;
use serde_json::json;
use tokio::net::TcpSocket;

use crate::harness::Holdgate;
use crate::stage::*;

const FALLBACK: &str = "routes.support.fallbacks = ['other/small']\n";

fn error(status: u16) -> Reply {
    Reply::json(status, json!({"error": {"message": "not now"}}))
}

#[tokio::test]
async fn a_fallback_is_named_and_priced_streamed_or_not() {
    let failures = [error(503), error(429), error(500), Reply::close_without_reply()];
    let stage = Stage::start(FALLBACK, in_turn(failures)).await;
    for (request, first_cost) in
        [(plain(), Some("0")), (streamed(), Some("0")), (plain(), None), (streamed(), None)]
    {
        let answer = stage.call(CHAT, &[], &request).await;
        assert!(answer.text().contains("Teal."));
        assert_eq!(answer.header("x-holdgate-target"), Some("other/small"));
        let calls = stage.calls_of(answer.header("x-holdgate-task").unwrap()).await;
        let [first, second] = calls.try_into().unwrap();
        assert_has(&first, json!({"target": "main/large", "cost_usd": first_cost}));
        assert_has(
            &second,
            json!({"id": answer.header("x-holdgate-call"), "target": "other/small",
                   "fallback": true, "cost_usd": "0.00016"}),
        );
    }
    assert_has(&stage.spend().await, json!({"calls": 8, "jobs": 4, "unpriced_calls": 2}));
}

#[tokio::test]
async fn neither_a_client_s_mistake_nor_a_begun_reply_is_tried_again() {
    let release = Arc::default();
    let broken = Reply::sse([delta("Te")]).wait_for(Arc::clone(&release)).reset();
    let more = format!("{FALLBACK}providers.main.retries = 2");
    let stage = Stage::start(&more, in_turn([error(400), error(401), broken])).await;
    for status in [400, 401] {
        assert_eq!(stage.call(CHAT, &[], &plain()).await.status, status);
    }
    let answer = stage.open(&[], &streamed()).await;
    release.notify_one();
    assert!(answer.rest().await.is_err());
    assert_eq!((stage.main.received().len(), stage.other.received().len()), (3, 0));
}

#[tokio::test]
async fn a_provider_is_retried_as_often_as_allowed_and_as_it_wishes() {
    let soon = || error(429).header("retry-after", "0");
    for (failures, answered_by) in [
        (vec![error(500), soon()], "main/large"),
        (vec![soon(), soon(), soon()], "other/small"),
        (vec![error(429).header("retry-after", "60")], "other/small"),
        (vec![error(429).header("retry-after-ms", "60000")], "other/small"),
        (
            vec![error(429).header("retry-after", "60").header("retry-after-ms", "1.5")],
            "main/large",
        ),
        (vec![error(503).header("retry-after", "Fri, 31 Dec 2100 00:00:00 GMT")], "other/small"),
        (vec![error(500).header("x-should-retry", "false")], "other/small"),
    ] {
        let more = format!("{FALLBACK}providers.main.retries = 2");
        let stage = Stage::start(&more, in_turn(failures.clone())).await;
        let answer = stage.chat("support", "job").await;
        assert_eq!(answer.header("x-holdgate-target"), Some(answered_by), "{failures:?}");
        assert_eq!(stage.calls_of("job").await.len(), failures.len() + 1);
    }
}

#[tokio::test]
async fn the_client_gets_the_last_attempt_s_error() {
    let stage = Stage::start_both(FALLBACK, |_| error(500), |_| error(529)).await;
    let answer = stage.chat("support", "job").await;
    assert_eq!(answer.status, 529);
    assert_eq!(answer.header("x-holdgate-target"), Some("other/small"));
    assert_eq!(stage.calls_of("job").await.len(), 2);
}

#[tokio::test]
async fn a_job_that_falls_back_to_control_s_model_stays_in_its_arm_with_every_cost() {
    let plan = TRIAL.replace("1h", "1ms");
    let more = format!("routes.support.fallbacks = ['main/large']\n{plan}");
    let refusing = |it: &_| if is_a_chat(it) { error(503) } else { healthy(it) };
    let stage = Stage::start_both(&more, healthy, refusing).await;
    let job = stage.job_in("candidate").await;
    let answer = stage.chat("support", &job).await;
    assert_eq!(answer.header("x-holdgate-arm"), Some("candidate"));
    assert_eq!(answer.header("x-holdgate-target"), Some("main/large"));
    let arm = stage.arm_with_a_unit("candidate").await;
    assert_has(&arm, json!({"units": 1, "calls": 2, "cost_usd": "0.0016", "fell_back": 1}));
}

fn is_a_chat(request: &holdgate_loadtest::Received) -> bool {
    request.path.ends_with(CHAT)
}

#[tokio::test]
async fn each_timeout_ends_the_call_and_names_itself() {
    let limits =
        "providers.main.first_byte_timeout = '50ms'\nproviders.other.idle_timeout = '50ms'";
    let stalling = in_turn([
        Reply::json(200, "{").claimed_length(9).stall(),
        Reply::sse([delta("Te")]).stall(),
    ]);
    let stage = Stage::start_both(limits, |_| Reply::never(), stalling).await;
    let timed_out = json!({"ending": "timeout", "cost_usd": null, "unpriced_reason": "timeout"});
    for (model, limit) in [("support", "first_byte_timeout"), ("other/small", "idle_timeout")] {
        let answer = stage.chat(model, limit).await;
        assert_refused(&answer, 504, "provider_timeout");
        assert!(answer.text().contains(limit), "{}", answer.text());
        assert_has(&stage.only_call_of(limit).await, timed_out.clone());
    }
    let request = with(streamed(), json!({"model": "other/small"}));
    assert!(stage.open(&task("stream"), &request).await.rest().await.is_err());
    assert_has(&stage.only_call_of("stream").await, timed_out);
}

#[tokio::test]
async fn a_provider_that_cannot_be_reached_costs_nothing() {
    let [closed, silent] = [(); 2].map(|()| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        socket
    });
    let silent = silent.listen(1).unwrap();
    let config = format!(
        "providers.closed.base_url = 'http://{}/v1'
         providers.silent = {{ base_url = 'https://{}/v1', connect_timeout = '50ms' }}
         routes.support = {{ model = 'closed/large', fallbacks = ['silent/large'] }}",
        closed.local_addr().unwrap(),
        silent.local_addr().unwrap()
    );
    let holdgate = Holdgate::start(&config).await;
    let answer = holdgate.chat("support", "job").await;
    assert_refused(&answer, 502, "provider_failed");
    assert!(answer.text().contains("connect_timeout"), "{}", answer.text());
    let calls: [_; 2] = holdgate.calls_of("job").await.try_into().unwrap();
    for call in calls {
        assert_has(&call, json!({"ending": "unreachable", "status": null, "cost_usd": "0"}));
    }
}
