//! More requests than fit, and clients that read slowly or not at all.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use holdgate_loadtest::{Client, Received, Reply, ScriptedProvider};
use http::Response;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::harness::{Holdgate, eventually, text};
use crate::stage::*;
use crate::tls::{connect, secure_holdgate};

const SMALL_BUFFER: &str = "server.max_body_mib = 1\nserver.request_buffer_mib = 1";

fn of_kib(kib: usize) -> Value {
    with(plain(), json!({"padding": "x".repeat(kib << 10)}))
}

/// A stream of more than any socket buffers.
fn flood(request: &Received) -> Reply {
    match request.json()["stream"] == true {
        true => {
            Reply::sse(vec![delta(&"x".repeat(64 << 10)); 256].into_iter().chain(last_events()))
        }
        false => healthy(request),
    }
}

async fn http2(holdgate: &Holdgate) -> SendRequest<Full<Bytes>> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.initial_stream_window_size(64 << 10);
    let stream = TokioIo::new(connect(holdgate, "h2").await);
    let (sender, driver) = builder.handshake(stream).await.unwrap();
    tokio::spawn(driver);
    sender
}

async fn send(sender: &SendRequest<Full<Bytes>>, body: &Value) -> Response<Incoming> {
    let request = Client::json_request(&format!("https://127.0.0.1/v1{CHAT}"), &[], body);
    sender.clone().send_request(request.unwrap()).await.unwrap()
}

async fn assert_shed(reply: Response<Incoming>, code: &str) {
    assert_eq!(reply.status(), 503);
    assert_eq!(reply.headers()["retry-after"], "1");
    assert!(text(&reply.collect().await.unwrap().to_bytes()).contains(code));
}

/// Holds back the reply to the first request.
fn holding(release: &Arc<Notify>) -> impl Fn(&Received) -> Reply + use<> {
    in_turn([Reply::json(200, completion()).hold_headers(Arc::clone(release))])
}

#[tokio::test]
async fn bodies_past_the_buffer_are_shed_until_one_is_answered() {
    let release = Arc::default();
    let stage = Stage::start(SMALL_BUFFER, holding(&release)).await;
    let large = of_kib(600);
    let meanwhile = async {
        eventually("the first call", async || stage.main.received().pop()).await;
        for path in [CHAT, "/outcomes"] {
            let shed = stage.call(path, &[], &large).await;
            assert_refused(&shed, 503, "request_buffer_full");
            assert_eq!(shed.header("retry-after"), Some("1"));
        }
        let head = "POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\n";
        let chunked = format!("{head}transfer-encoding: chunked\r\n\r\n{:x}\r\n", 600 << 10);
        let mut socket = stage.connect(&chunked).await;
        socket.write_all(&vec![b' '; 600 << 10]).await.unwrap();
        assert!(read_to_close(socket).await.starts_with("HTTP/1.1 503"));
        assert_eq!(stage.call(CHAT, &[], &of_kib(400)).await.status, 200);
        release.notify_one();
    };
    assert_eq!(tokio::join!(stage.call(CHAT, &[], &large), meanwhile).0.status, 200);
    assert_eq!(stage.call(CHAT, &[], &of_kib(1023)).await.status, 200, "all room is back");
    assert_has(&stage.spend().await, json!({"calls": 3}));
    let too_small = stage.reload(&stage.config("server.request_buffer_mib = 63")).await;
    assert!(too_small.unwrap_err().contains("must hold one request"));
}

#[tokio::test]
async fn an_upload_holds_only_what_it_has_sent_and_only_until_it_breaks_off() {
    let stage = Stage::start(SMALL_BUFFER, healthy).await;
    let head = "POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: 1000000\r\n\r\n{";
    let mut upload = stage.connect(head).await;
    let has_status = async |kib, status: u16| {
        (stage.call(CHAT, &[], &of_kib(kib)).await.status == status).then_some(())
    };
    assert!(has_status(40, 200).await.is_some());
    upload.write_all(&vec![b' '; 990_000]).await.unwrap();
    // Whichever of the two finds no room is refused, so the probe must not crowd out the upload.
    eventually("a full buffer", async || {
        let mut probe = stage.connect(head).await;
        probe.shutdown().await.unwrap();
        read_to_close(probe).await.starts_with("HTTP/1.1 503").then_some(())
    })
    .await;
    drop(upload);
    eventually("room", async || has_status(1023, 200).await).await;
}

#[tokio::test]
async fn http2_requests_share_the_buffer() {
    let release = Arc::default();
    let provider = ScriptedProvider::start(holding(&release)).await.unwrap();
    let (holdgate, _) = secure_holdgate(&provider, SMALL_BUFFER).await;
    let (sender, large) = (http2(&holdgate).await, of_kib(600));
    let meanwhile = async {
        eventually("the first call", async || provider.received().pop()).await;
        assert_shed(send(&sender, &large).await, "request_buffer_full").await;
        release.notify_one();
    };
    assert_eq!(tokio::join!(send(&sender, &large), meanwhile).0.status(), 200);
    assert_eq!(send(&sender, &large).await.status(), 200);
}

#[tokio::test]
async fn http2_requests_count_as_connections() {
    let provider = ScriptedProvider::start(pausing(&Arc::default())).await.unwrap();
    let (holdgate, _) = secure_holdgate(&provider, "server.max_connections = 3").await;
    let (sender, mut open) = (http2(&holdgate).await, Vec::new());
    for _ in 0..3 {
        open.push(send(&sender, &streamed()).await);
    }
    assert!(open.iter().all(|reply| reply.status() == 200));
    assert_shed(send(&sender, &plain()).await, "too_many_connections").await;
    assert_shed(send(&http2(&holdgate).await, &plain()).await, "too_many_connections").await;
    assert_eq!(provider.received().len(), 3);
    open.pop();
    eventually("room", async || (send(&sender, &plain()).await.status() == 200).then_some(()))
        .await;
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off_and_its_call_recorded() {
    let stage = Stage::start("server.send_timeout = '200ms'", flood).await;
    let unread = stage.open(&task("job"), &streamed()).await;
    assert_has(&stage.only_call_of("job").await, json!({"ending": "client_left"}));
    assert!(unread.rest().await.is_err());
}

#[tokio::test]
async fn a_slow_reader_gets_all_of_its_reply() {
    let stage = Stage::start("server.send_timeout = '3s'", flood).await;
    let mut reply = stage.open(&task("job"), &streamed()).await;
    // Too slow for the kernel to wake the writer, and for longer than twice the timeout.
    let mut read = 0;
    while read < 2 << 20 {
        let bytes = reply.frame().await.unwrap().unwrap().len();
        sleep(Duration::from_secs_f64(bytes as f64 / 300e3)).await;
        read += bytes;
    }
    assert!(reply.rest().await.unwrap().text().ends_with("[DONE]\n\n"));
    assert_has(&stage.only_call_of("job").await, json!({"cost_usd": "0.0016"}));
}

#[tokio::test]
async fn an_unread_http2_stream_is_reset_while_a_slow_and_a_waiting_one_go_on() {
    let (release, large) = (Arc::default(), with(completion(), of_kib(2048)));
    let (pausing, reply) = (pausing(&release), Reply::json(200, &large));
    let script = move |request: &Received| match request.json()["user"].as_str() {
        Some("unread") => flood(request),
        Some("slow") => reply.clone(),
        _ => pausing(request),
    };
    let provider = ScriptedProvider::start(script).await.unwrap();
    let (holdgate, _) = secure_holdgate(&provider, "server.send_timeout = '2s'").await;
    let sender = http2(&holdgate).await;
    let waiting = send(&sender, &streamed()).await;
    let unread = send(&sender, &with(streamed(), json!({"user": "unread"}))).await;
    let mut slow = send(&sender, &with(plain(), json!({"user": "slow"}))).await;
    let mut read = 0;
    while let Some(frame) = slow.frame().await {
        let bytes = frame.unwrap().into_data().unwrap().len();
        sleep(Duration::from_secs_f64(bytes as f64 / 500e3)).await;
        read += bytes;
    }
    assert_eq!(read, large.to_string().len());
    eventually("the cancelled call", async || (provider.hangups() == 1).then_some(())).await;
    assert!(unread.collect().await.is_err());
    release.notify_one();
    assert!(waiting.collect().await.unwrap().to_bytes().ends_with(b"[DONE]\n\n"));
}
