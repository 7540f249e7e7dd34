//! `request_buffer_mib` covers what is unpacked, parsed or held, and never breaks a reply.

use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::future::join_all;
use holdgate_loadtest::{Answer, Received, Reply};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::harness::eventually;
use crate::intake::{chat, export, span};
use crate::stage::*;

const BUDGET: &str = "server.max_body_mib = 4\nserver.request_buffer_mib = 4";
const MIB: usize = 1 << 20;

fn padded(object: Value, bytes: usize) -> Value {
    with(object, json!({"padding": "x".repeat(bytes)}))
}

fn upload_head(length: usize) -> String {
    format!("POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n{{")
}

/// Waits until a body of `length` bytes fits, or until it does not. The probe only declares its
/// length, so it crowds nothing out.
async fn wait_until(stage: &Stage, length: usize, fits: bool) {
    eventually("the budget to change", async || {
        let mut probe = stage.connect(&upload_head(length)).await;
        probe.shutdown().await.unwrap();
        let wanted = if fits { "HTTP/1.1 400" } else { "HTTP/1.1 503" };
        read_to_close(probe).await.starts_with(wanted).then_some(())
    })
    .await;
}

/// Takes all but `left` bytes of the budget, with an upload that lasts until it is dropped.
async fn fill(stage: &Stage, left: usize) -> TcpStream {
    let mut upload = stage.connect(&upload_head(4 * MIB - left + 1)).await;
    upload.write_all(&vec![b' '; 4 * MIB - left - 1]).await.unwrap();
    wait_until(stage, left + 1, false).await;
    upload
}

async fn send_gzipped(stage: &Stage, export: &Value) -> Answer {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(export.to_string().as_bytes()).unwrap();
    let headers = [("content-type", "application/json"), ("content-encoding", "gzip")];
    stage.send("POST /traces", &headers, encoder.finish().unwrap()).await
}

#[tokio::test]
async fn what_an_export_unpacks_and_parses_to_is_shed_until_there_is_room() {
    let stage = Stage::start(BUDGET, healthy).await;
    let one_call = export(&[span(1, 1, chat(json!({})))]);
    let large_unpacked = padded(one_call.clone(), MIB);
    let large_parsed = export(&vec![json!({}); 5000]);
    let upload = fill(&stage, MIB).await;
    for export in [&large_unpacked, &large_parsed] {
        let shed = send_gzipped(&stage, export).await;
        assert_refused(&shed, 503, "request_buffer_full");
        assert_eq!(shed.header("retry-after"), Some("1"));
    }
    assert_has(&stage.spend().await, json!({"calls": 0}));
    assert_eq!(send_gzipped(&stage, &one_call).await.status, 200);
    drop(upload);
    wait_until(&stage, 4 * MIB, true).await;
    for export in [&large_unpacked, &large_parsed] {
        assert_eq!(send_gzipped(&stage, export).await.status, 200);
    }
    // No retry could help this one, so it is not told to try again.
    let bomb = send_gzipped(&stage, &padded(one_call, 5 * MIB)).await;
    assert_refused(&bomb, 413, "request_too_large");
    wait_until(&stage, 4 * MIB, true).await;
}

#[tokio::test]
async fn exports_that_would_not_fit_together_are_read_in_turn() {
    let stage =
        Stage::start("server.max_body_mib = 4\nserver.request_buffer_mib = 24", healthy).await;
    // Each takes a little over 4 MiB while it is read, so they fit in pairs but not all at once.
    let exports: Vec<_> =
        (1..=12).map(|trace| padded(export(&[span(trace, 1, chat(json!({})))]), 2 * MIB)).collect();
    let answers = join_all(exports.iter().map(|export| send_gzipped(&stage, export))).await;
    assert!(answers.iter().all(|answer| answer.status == 200));
    assert_has(&stage.spend().await, json!({"calls": 12}));
}

#[tokio::test]
async fn the_events_of_a_list_of_reports_count() {
    let stage = Stage::start(BUDGET, healthy).await;
    let outcomes = json!(vec![json!({"task": "job", "success": true}); 2000]);
    let upload = fill(&stage, MIB / 2).await;
    assert_refused(&stage.call("/outcomes", &[], &outcomes).await, 503, "request_buffer_full");
    drop(upload);
    wait_until(&stage, 4 * MIB, true).await;
    assert_eq!(stage.call("/outcomes", &[], &outcomes).await.json()["accepted"], 2000);
}

#[tokio::test]
async fn the_copy_that_a_target_s_edits_make_counts() {
    let edited = "routes.edited.model = { model = 'main/large', remove = ['top_p'] }";
    let stage = Stage::start(&format!("{BUDGET}\n{edited}"), healthy).await;
    let request = |route, bytes| padded(with(plain(), json!({"model": route})), bytes);
    assert_eq!(stage.call(CHAT, &[], &request("edited", 3 * MIB)).await.status, 200, "alone");
    let _upload = fill(&stage, MIB).await;
    assert_eq!(stage.call(CHAT, &[], &request("support", 700 << 10)).await.status, 200);
    let shed = stage.call(CHAT, &[], &request("edited", 700 << 10)).await;
    assert_refused(&shed, 503, "request_buffer_full");
}

#[tokio::test]
async fn a_line_that_outgrows_the_budget_is_passed_on_and_its_stream_still_metered() {
    let (release, line) = (Arc::<Notify>::default(), delta(&"x".repeat(6 * MIB)));
    let whole = line.clone() + &last_events().concat();
    let (start, rest) = whole.split_at(5 * MIB);
    let reply = Reply::sse([start]).wait_for(release.clone()).bytes(rest);
    let stage = Stage::start(BUDGET, in_turn([reply])).await;
    let asks_for_usage = with(streamed(), json!({"stream_options": {"include_usage": true}}));
    let mut stream = stage.open(&task("job"), &asks_for_usage).await;
    let mut received = Vec::new();
    while received.len() < 5 * MIB - 1024 {
        received.extend_from_slice(&stream.frame().await.unwrap().unwrap());
    }
    // The line has not ended, yet none of it is held any longer.
    wait_until(&stage, 4 * MIB, true).await;
    release.notify_one();
    while let Some(frame) = stream.frame().await.unwrap() {
        received.extend_from_slice(&frame);
    }
    assert!(received == whole.as_bytes());
    assert_has(
        &stage.only_call_of("job").await,
        json!({"ending": "complete", "cost_usd": "0.0016"}),
    );
}

#[tokio::test]
async fn an_unfinished_event_or_document_counts_until_the_client_has_it() {
    let document = padded(completion(), 3 * MIB).to_string();
    let stream = delta(&"x".repeat(3 * MIB)) + &last_events().concat();
    for (content_type, body) in [("application/json", document), ("text/event-stream", stream)] {
        let (release, (start, rest)) = (Arc::<Notify>::default(), body.split_at(3 * MIB));
        let reply = Reply::new(200).header("content-type", content_type).chunked();
        let reply = reply.bytes(start).wait_for(release.clone()).bytes(rest);
        let stage = Stage::start(BUDGET, in_turn([reply])).await;
        let meanwhile = async {
            wait_until(&stage, 2 * MIB, false).await;
            release.notify_one();
        };
        let (job, request) = (task("job"), plain());
        let answer = tokio::join!(stage.call(CHAT, &job, &request), meanwhile).0;
        assert!(answer.text() == body, "{content_type}");
        assert_has(&stage.only_call_of("job").await, json!({"cost_usd": "0.0016"}));
        wait_until(&stage, 4 * MIB, true).await;
    }
}

#[tokio::test]
async fn with_the_budget_full_replies_arrive_whole_and_are_metered() {
    let large = padded(completion(), MIB).to_string();
    let usage = json!({"input_tokens": 1000, "output_tokens": 100});
    let response = json!({"output": [{"text": "x".repeat(MIB)}], "usage": usage});
    let completed = event(json!({"type": "response.completed", "response": response}));
    // Nothing but the content says that these two are whole, as they end with their connections.
    let replies = [Reply::json(200, &large).until_close(), Reply::sse([&completed]).until_close()];
    let script = move |request: &Received| match request.json()["user"].as_u64() {
        Some(index) => replies[index as usize].clone(),
        None => healthy(request),
    };
    let stage = Stage::start(BUDGET, script).await;
    let _upload = fill(&stage, 1024).await;

    let small = stage.call(CHAT, &[], &plain()).await;
    assert_eq!(small.header("x-holdgate-cost"), Some("0.0016"));

    let answer = stage.call(CHAT, &task("chat"), &with(plain(), json!({"user": 0}))).await;
    assert!(answer.text() == large && answer.header("x-holdgate-cost").is_none());
    assert_has(
        &stage.only_call_of("chat").await,
        json!({"ending": "complete", "cost_usd": "0.0016"}),
    );

    let request = with(streamed(), json!({"user": 1}));
    assert!(stage.call("/responses", &task("response"), &request).await.text() == completed);
    let call = stage.only_call_of("response").await;
    assert_has(&call, json!({"ending": "complete", "unpriced_reason": "unrated_charge"}));
    assert_has(&call, json!({"input_tokens": 1000, "output_tokens": 100}));
}
