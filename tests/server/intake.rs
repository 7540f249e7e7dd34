//! Charges, spans and assignments of applications that do their own calling.

mod conventions;
mod nested;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use holdgate_loadtest::{Answer, Client};
use serde_json::{Value, json};

use crate::harness::eventually;
use crate::scene::{PLAN, Scene, both_arms};
use crate::stage::{Stage, assert_has, assert_refused, completion, healthy, plain, with};

/// Of trace number `trace`. Its attributes hold a prompt, as real ones do.
pub(crate) fn span(trace: u64, id: u64, attributes: Value) -> Value {
    let attributes = with(json!({"gen_ai.input.messages": "SENTINEL"}), attributes);
    let attribute = |(key, value): (&String, &Value)| match value {
        Value::String(_) => json!({"key": key, "value": {"stringValue": value}}),
        _ => json!({"key": key, "value": {"intValue": value.to_string()}}),
    };
    let attributes: Vec<_> = attributes.as_object().unwrap().iter().map(attribute).collect();
    let now = jiff::Timestamp::now().as_nanosecond().to_string();
    json!({
        "traceId": format!("{trace:032x}"), "spanId": format!("{id:016x}"), "name": "SENTINEL",
        "startTimeUnixNano": now, "endTimeUnixNano": now, "attributes": attributes,
        "status": {"code": "STATUS_CODE_OK", "message": "SENTINEL"},
    })
}

/// $0.0016 at the price of `mock/large`.
pub(crate) fn chat(more: Value) -> Value {
    let usual = json!({
        "gen_ai.operation.name": "chat", "gen_ai.provider.name": "mock", "gen_ai.request.model": "large",
        "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.cache_read.input_tokens": 800,
        "gen_ai.usage.output_tokens": 100,
    });
    with(usual, more)
}

pub(crate) fn export(spans: &[Value]) -> Value {
    let resource =
        json!({"attributes": [{"key": "service.name", "value": {"stringValue": "app"}}]});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})
}

async fn send(scene: &Scene, headers: &[(&'static str, &str)], body: Vec<u8>) -> Answer {
    let mut request =
        Client::json_request(&format!("{}/traces", scene.gateway), &[], &json!({})).unwrap();
    headers
        .iter()
        .for_each(|(name, value)| _ = request.headers_mut().insert(*name, value.parse().unwrap()));
    *request.body_mut() = body.into();
    scene.client.send(request).await.unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn a_charge_counts_once_and_a_bad_list_not_at_all() {
    let mut scene = Scene::start("").await;
    let charge = json!({"id": "c-1", "task": "job", "name": "search", "cost_usd": "0.005"});
    let bad = scene
        .call("/costs", &[], &json!([charge, with(charge.clone(), json!({"cost_usd": -1}))]))
        .await;
    assert!(bad.status == 422 && bad.text().contains("index 1"), "{}", bad.text());
    assert_eq!(scene.call("/costs", &[], &json!([charge, charge])).await.json()["duplicates"], 1);
    scene.crash_and_restart().await;
    assert_eq!(scene.call("/costs", &[], &charge).await.json()["duplicates"], 1);
    assert_has(
        &scene.get("/api/spend").await,
        json!({"calls": 0, "charges": 1, "cost_usd": "0.005"}),
    );
    assert_has(
        &scene.get("/api/jobs/job").await["charges"][0],
        json!({"name": "search", "cost_usd": "0.005"}),
    );
}

#[tokio::test]
async fn spans_become_calls_of_the_right_job_and_keep_no_text() {
    let mut scene = Scene::start("").await;
    let older = json!({
        "gen_ai.system": "mock", "gen_ai.request.model": "large", "gen_ai.conversation.id": "talk",
        "gen_ai.usage.prompt_tokens": 1000, "gen_ai.usage.completion_tokens": 100,
    });
    let child = |span| with(span, json!({"parentSpanId": format!("{:016x}", 1)}));
    let spans = [
        span(
            1,
            1,
            chat(json!({"gen_ai.operation.name": "invoke_agent", "holdgate.task": "ticket"})),
        ),
        child(span(1, 2, chat(json!({"gen_ai.conversation.id": "talk"})))),
        child(span(
            1,
            3,
            json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find"}),
        )),
        span(2, 1, older),
        span(3, 1, chat(json!({}))),
        span(4, 1, json!({"http.method": "GET"})),
        span(5, 1, json!({"gen_ai.operation.name": "chat", "holdgate.task": "cut"})),
        span(6, 1, chat(json!({"gen_ai.usage.output_tokens": -1}))),
    ];
    let body = export(&spans).to_string().into_bytes();
    for answer in [
        send(&scene, &[("content-encoding", "gzip")], gzip(&body)).await,
        send(&scene, &[], body).await,
    ] {
        assert_eq!(
            (answer.status.as_u16(), &answer.json()["partialSuccess"]["rejectedSpans"]),
            (200, &json!("1"))
        );
    }
    let expected = [
        ("ticket", json!("0.0016")),
        ("talk", json!("0.0028")),
        (&format!("{:032x}", 3), json!("0.0016")),
        ("cut", json!(null)),
    ];
    for (task, cost) in expected {
        assert_eq!(scene.get(&format!("/api/jobs/{task}")).await["cost_usd"], cost, "{task}");
    }
    let by_agent = scene.get("/api/spend?by=agent").await;
    assert_has(
        &by_agent["groups"][0],
        json!({"key": "app", "calls": 4, "charges": 1, "unpriced_calls": 1}),
    );
    scene.terminate().await;
    assert!(!scene.stored_bytes().contains("SENTINEL"));
}

#[tokio::test]
async fn a_body_that_is_no_export_is_refused() {
    let scene = Scene::start("").await;
    let (protobuf, packed) =
        (("content-type", "application/x-protobuf"), ("content-encoding", "gzip"));
    for (headers, body, complaint) in [
        (&[protobuf][..], b"{\"resourceSpans\": []}".to_vec(), "not OTLP protobuf"),
        (&[], b"{\"resourceSpans\": 1}".to_vec(), "not OTLP JSON"),
        (&[packed], b"{}".to_vec(), "not gzip"),
        (&[packed], gzip(&vec![b' '; 1 << 20]).repeat(65), "64 MiB"),
        (&[protobuf], [0x0a, 0].repeat(600_000), "too many"),
    ] {
        let answer = send(&scene, headers, body).await;
        assert!(answer.status == 400 && answer.text().contains(complaint), "{}", answer.text());
        // OTLP prescribes a `google.rpc.Status` in the request's encoding. Code 3 is a bad argument.
        if headers.contains(&protobuf) {
            assert_eq!(answer.header("content-type"), Some(protobuf.1));
            assert!(answer.body.starts_with(&[0x08, 3, 0x12]));
        } else {
            assert_has(&answer.json(), json!({"code": 3}));
            assert!(answer.json()["message"].as_str().unwrap().contains(complaint));
        }
    }
    assert_refused(&scene.call("/logs", &[], &json!({})).await, 404, "unknown_path");
}

#[tokio::test]
async fn a_span_of_a_proxied_call_is_not_counted_again() {
    let scene = Scene::start("").await;
    let reply = scene.chat("support", "job").await;
    let twin = span(1, 1, chat(json!({"gen_ai.response.id": reply.json()["id"]})));
    scene.call("/traces", &[], &export(&[twin])).await;
    let cost = reply.header("x-holdgate-cost").unwrap();
    assert_has(&scene.get("/api/spend").await, json!({"calls": 1, "cost_usd": cost}));

    let stage = Stage::start("", healthy).await;
    let early = span(1, 1, chat(json!({"gen_ai.response.id": completion()["id"]})));
    stage.call("/traces", &[], &export(&[early])).await;
    let reply = stage.call("/chat/completions", &[], &plain()).await;
    let spend = eventually("the span to go", async || {
        Some(stage.spend().await).filter(|it| it["calls"] == 1)
    });
    assert_has(
        &spend.await,
        json!({"jobs": 1, "cost_usd": reply.header("x-holdgate-cost").unwrap()}),
    );
}

#[tokio::test]
async fn an_application_that_calls_providers_itself_runs_a_holdout() {
    let scene = Scene::start(PLAN).await;
    let mut spans = Vec::new();
    for job in 1..=160 {
        let task = format!("job-{job}");
        // The outcome comes before its job, so that it cannot be late.
        scene.report(json!({"task": task, "success": true})).await;
        let answer = scene
            .call("/assignments", &[], &json!({"route": "support", "task": task}))
            .await
            .json();
        assert_eq!(
            answer["target"],
            if answer["arm"] == "control" { "mock/large" } else { "mock/small" }
        );
        spans.push(span(
            job,
            1,
            chat(json!({"holdgate.task": task, "gen_ai.request.model": answer["target"]})),
        ));
    }
    let unreported = scene.ripe_verdict().await;
    assert_has(&unreported, json!({"verdict": "incomplete", "reason": "unpriced_calls"}));
    scene.call("/traces", &[], &export(&spans)).await;
    let verdict = scene.verdict().await;
    assert_eq!((&verdict["verdict"], both_arms(&verdict, "calls")), (&json!("adopt"), 160.0));
    scene.write("record.json", scene.get("/api/experiments/trial/record").await.to_string());
    assert_eq!(scene.run_json("verify record.json").await["verdict"], "adopt");
    let unknown = scene.call("/assignments", &[], &json!({"route": "suport", "task": "a"})).await;
    assert!(unknown.status == 404 && unknown.text().contains("did you mean `support`"));
}
