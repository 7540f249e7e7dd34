//! What holdgate has no reason to change crosses it unchanged.

use holdgate_loadtest::Reply;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::{Holdgate, PATIENCE, text};
use crate::stage::*;

#[tokio::test]
async fn the_body_keeps_every_byte_but_the_model() {
    let stage = Stage::start("", healthy).await;
    let body = r#"{ "zeta": 1.50, "model" : "support", "big": 123456789012345678901234567890,
        "tools": [{"parameters": {"z": {}, "a": {"model": "support"}}}], "text": "caf\u00e9 🦀" }"#;
    let answer = stage.send("POST /chat/completions", &[], body).await;
    assert_eq!(answer.text(), completion().to_string());
    assert_eq!(stage.main.received()[0].text(), body.replacen("support", "large", 1));
}

#[tokio::test]
async fn headers_and_the_query_pass_but_for_ours_and_one_hop_s() {
    let reply = Reply::json(200, completion())
        .header("x-request-id", "req-1")
        .header("x-holdgate-arm", "forged")
        .header("keep-alive", "timeout=5");
    let stage = Stage::start("", in_turn([reply])).await;
    let passed = [
        ("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"),
        ("tracestate", "vendor=1"),
        ("anthropic-version", "2023-06-01"),
        ("x-unheard-of", "1"),
    ];
    let stopped = [
        ("x-holdgate-task", "ticket-1"),
        ("x-holdgate-agent", "helper"),
        ("x-holdgate-user", "ada"),
        ("x-holdgate-stratum", "refund"),
        ("connection", "x-one-hop"),
        ("x-one-hop", "1"),
        ("proxy-authorization", "Basic eA=="),
    ];
    let headers = [&passed[..], &stopped].concat();
    let answer = stage.call("/chat/completions?beta=true", &headers, &plain()).await;

    let sent = &stage.main.received()[0];
    assert_eq!(sent.path, "/v1/chat/completions?beta=true");
    assert_eq!(sent.header("host"), Some(stage.main.address().to_string().as_str()));
    passed.iter().for_each(|(name, value)| assert_eq!(sent.header(name), Some(*value)));
    stopped.iter().for_each(|(name, _)| assert_eq!(sent.header(name), None, "{name}"));
    assert_eq!(answer.header("x-request-id"), Some("req-1"));
    assert_eq!((answer.header("x-holdgate-arm"), answer.header("keep-alive")), (None, None));
    assert_has(
        &stage.record_of(&answer).await,
        json!({"task": "ticket-1", "agent": "helper", "user": "ada", "stratum": "refund"}),
    );
}

#[tokio::test]
async fn a_provider_s_error_passes_once_and_only_a_refusal_is_free() {
    let cases = [(400, Some("0")), (429, Some("0")), (529, Some("0")), (500, None), (504, None)];
    let page = |status| Reply::new(status).header("retry-after", "7").bytes("<h1>No</h1>");
    let stage = Stage::start("", in_turn(cases.map(|(status, _)| page(status)))).await;
    for (status, cost) in cases {
        let answer = stage.call(CHAT, &[], &streamed()).await;
        assert_eq!((answer.status.as_u16(), answer.text().as_str()), (status, "<h1>No</h1>"));
        assert_eq!(answer.header("retry-after"), Some("7"));
        assert_has(&stage.record_of(&answer).await, json!({"ending": "failed", "cost_usd": cost}));
    }
    assert_eq!(stage.main.received().len(), cases.len());
}

#[tokio::test]
async fn other_paths_pass_through_and_show_as_unmetered() {
    let cases = [
        ("POST /chat/completions/id", Reply::json(200, completion()), completion().to_string()),
        ("GET /files/file-1/content?x=1", Reply::new(200).bytes("\0\x01"), "\0\x01".into()),
        ("GET /files/file-2/content", Reply::new(200).content_length(), String::new()),
        ("HEAD /files/file-1", Reply::json(200, "{}"), String::new()),
        ("DELETE /files/file-1", Reply::new(204), String::new()),
    ];
    let stage = Stage::start("", in_turn(cases.clone().map(|(_, reply, _)| reply))).await;
    for (line, _, body) in cases {
        let answer = stage.send(line, &[], "").await;
        let sent = stage.main.received().pop().unwrap();
        assert_eq!(format!("{} {}", sent.method, sent.path), line.replacen('/', "/v1/", 1));
        assert_eq!(answer.text(), body);
        assert_has(
            &stage.record_of(&answer).await,
            json!({"endpoint": "other", "ending": "complete", "cost_usd": null}),
        );
    }
    assert_has(
        &stage.spend().await,
        json!({"calls": 0, "unpriced_calls": 0, "unmetered_calls": 5}),
    );
}

#[tokio::test]
async fn an_upload_may_be_larger_than_a_call() {
    let stage = Stage::start("server.max_body_mib = 1", |_| Reply::json(200, "{}")).await;
    let file: Vec<u8> = (0..3 << 20).map(|place| (place % 251) as u8).collect();
    let form = [("content-type", "multipart/form-data; boundary=b")];
    assert_eq!(stage.send("POST /files", &form, file.clone()).await.status, 200);
    let sent = &stage.main.received()[0];
    assert!(sent.body == file);
    assert_eq!(sent.header("content-length"), Some("3145728"));
}

async fn read_until(socket: &mut TcpStream, wanted: &str) {
    let mut seen = Vec::new();
    while !text(&seen).contains(wanted) {
        let read = tokio::time::timeout(PATIENCE, socket.read_buf(&mut seen)).await;
        assert_ne!(read.expect(wanted).unwrap(), 0);
    }
}

#[tokio::test]
async fn an_upload_reaches_the_provider_before_it_ends_and_outlasts_an_early_answer() {
    let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = format!("providers.p.base_url = 'http://{}/v1'", provider.local_addr().unwrap());
    let holdgate = Holdgate::start(&config).await;
    let head = "POST /v1/files HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\
                transfer-encoding: chunked\r\n\r\n";
    let answer = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 6\r\n\r\nstored";
    for (early, late) in [("", answer), answer.split_at(answer.len() - 3)] {
        let mut client = holdgate.connect(head).await;
        client.write_all(b"5\r\nfirst\r\n").await.unwrap();
        let mut upstream = provider.accept().await.unwrap().0;
        read_until(&mut upstream, "first").await;
        if !early.is_empty() {
            upstream.write_all(early.as_bytes()).await.unwrap();
            read_until(&mut client, "sto").await;
        }
        client.write_all(b"4\r\nlast\r\n0\r\n\r\n").await.unwrap();
        read_until(&mut upstream, "last\r\n0\r\n\r\n").await;
        upstream.write_all(late.as_bytes()).await.unwrap();
        read_until(&mut client, "red").await;
    }
}

#[tokio::test]
async fn the_model_list_has_the_routes_first_even_when_the_provider_has_none() {
    let listed = json!({"object": "list", "data": [{"id": "large"}, {"id": "support"}]});
    let replies = [Reply::json(200, listed), Reply::json(404, "{}"), Reply::json(401, "{}")];
    let stage = Stage::start("", in_turn(replies)).await;
    for wanted in [&["support", "large"][..], &["support"]] {
        let list = stage.send("GET /models", &[], "").await.json();
        let ids: Vec<_> = list["data"].as_array().unwrap().iter().map(|it| &it["id"]).collect();
        assert_eq!(ids, wanted);
    }
    assert_eq!(stage.send("GET /models", &[], "").await.status, 401);
    assert_eq!(stage.send("GET /models/support", &[], "").await.json()["owned_by"], "holdgate");
}
