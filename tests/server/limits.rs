//! Requests that are malformed, too large, too slow or too many, and limits on spend.

mod alerts;
mod reservations;

use std::sync::Arc;

use holdgate_loadtest::Client;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::harness::eventually;
use crate::stage::*;

const HEAD: &str = "POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\n";

#[tokio::test]
async fn a_bad_request_is_refused_with_its_cause_and_never_sent() {
    let stage = Stage::start("", healthy).await;
    let (post, long) = ("POST /chat/completions", "x".repeat(257));
    for (line, headers, body, status, cause) in [
        (post, &[][..], &b"{\"model\": "[..], 400, "line 1 column"),
        (post, &[], b"[]", 400, "must be an object"),
        (post, &[], b"{\"a\": \"\xff\"}", 400, "not UTF-8"),
        (post, &[], br#"{"model": 7}"#, 400, "`model` must be a name"),
        (post, &[], br#"{"model": "small", "model": "large"}"#, 400, "appears twice"),
        (post, &task(&long), b"{}", 400, "at most 256 bytes"),
        (post, &[("content-encoding", "br")], b"{}", 415, "gzip, zstd or no"),
        (post, &[("content-encoding", "gzip")], b"{}", 400, "cannot be unpacked"),
        ("GET /files/%2e%2e/x", &[], b"", 400, "`..`"),
        ("POST /v1/messages", &[], b"{}", 404, "drop /v1 from the base URL"),
        ("GET /outcomes", &[], b"", 405, "only POST"),
        ("GET /realtime", &[("upgrade", "websocket")], b"", 426, "WebSockets"),
    ] {
        let answer = stage.send(line, headers, body).await;
        assert_eq!(answer.status, status, "{cause}");
        assert!(answer.json()["error"]["message"].as_str().unwrap().contains(cause), "{answer:?}");
        assert_eq!(answer.header("x-should-retry"), Some("false"));
    }
    let outside = stage.client.post(&stage.gateway.replace("/v1", CHAT), &plain()).await.unwrap();
    assert_refused(&outside, 404, "unknown_path");
    let anthropic = stage.send("POST /messages", &[], "{").await.json();
    assert_eq!(anthropic["type"], "error");
    assert_eq!(anthropic["error"]["type"], "invalid_request_error");
    assert!(stage.main.received().is_empty());
}

#[tokio::test]
async fn size_and_nesting_are_allowed_up_to_their_limits() {
    let stage = Stage::start("server.max_body_mib = 1\nserver.max_nesting = 8", healthy).await;
    let sized = |bytes: usize| format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes - 8));
    let nested =
        |depth: usize| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    for (body, status) in [
        (sized(1 << 20), 200),
        (sized((1 << 20) + 1), 413),
        (nested(8), 200),
        (nested(9), 400),
        (nested(500_000), 400),
    ] {
        let answer = stage.send("POST /chat/completions", &[], body).await;
        assert_eq!(answer.status, status);
        assert_eq!(answer.header("connection"), (status == 413).then_some("close"));
    }
    assert_eq!(stage.main.received().len(), 2);
}

#[tokio::test]
async fn a_client_that_sends_all_before_it_reads_still_learns_why_it_was_refused() {
    let stage = Stage::start("server.max_body_mib = 1", healthy).await;
    let length = 32 << 20;
    for (headers, status) in [
        (format!("content-length: {length}\r\n\r\n"), "413"),
        (format!("transfer-encoding: chunked\r\n\r\n{length:x}\r\n"), "413"),
        (format!("origin: null\r\ncontent-length: {length}\r\n\r\n"), "403"),
    ] {
        let mut socket = stage.connect(&format!("{HEAD}{headers}")).await;
        socket.write_all(&vec![b' '; length]).await.unwrap();
        assert_eq!(&read_to_close(socket).await[9..12], status);
    }
}

#[tokio::test]
async fn a_request_that_stalls_is_closed_but_a_slow_reply_is_not() {
    let release = Arc::default();
    let stage = Stage::start("", pausing(&release)).await;
    stage.reload(&stage.config("server.header_timeout = '1s'")).await.unwrap();
    let slow_reply = stage.open(&[], &streamed()).await;
    let (silent, in_headers) = (stage.connect("").await, stage.connect(HEAD).await);
    let in_body = stage.connect(&format!("{HEAD}content-length: 9\r\n\r\n{{")).await;
    for socket in [silent, in_headers] {
        assert_eq!(read_to_close(socket).await, "");
    }
    assert!(read_to_close(in_body).await.starts_with("HTTP/1.1 408"));
    release.notify_one();
    assert!(slow_reply.rest().await.unwrap().text().ends_with("[DONE]\n\n"));
}

#[tokio::test]
async fn connections_past_the_limit_are_told_so_until_one_closes() {
    let stage = Stage::start("server.max_connections = 2", healthy).await;
    let open = [stage.connect("").await, stage.connect("").await];
    let url = format!("{}{CHAT}", stage.gateway);
    let attempt = async || Client::new().post(&url, &plain()).await.unwrap();
    assert_refused(&attempt().await, 503, "too_many_connections");
    drop(open);
    eventually("room", async || (attempt().await.status == 200).then_some(())).await;
    assert_has(&stage.spend().await, json!({"calls": 1}));
}
