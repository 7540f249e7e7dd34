//! TLS and HTTP/2, towards providers and on both listeners.

use std::convert::Infallible;
use std::fs;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::future::join_all;
use h2::Reason;
use holdgate_loadtest::{Client, ScriptedProvider};
use http::{Request, Response, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::harness::{Holdgate, text};
use crate::stage::*;

const TLS_FILES: &str = "{ cert_file = 'cert.pem', key_file = 'key.pem' }";

type Log<T> = Arc<Mutex<Vec<T>>>;

/// Writes `cert.pem` and `key.pem`, and gives a server's settings that use them.
fn issue_certificate(holdgate: &Holdgate) -> ServerConfig {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    fs::write(holdgate.path("cert.pem"), issued.cert.pem()).unwrap();
    fs::write(holdgate.path("key.pem"), issued.signing_key.serialize_pem()).unwrap();
    let key = PrivateKeyDer::try_from(issued.signing_key.serialize_der()).unwrap();
    let trust = holdgate_config::client_tls(None).unwrap();
    let builder = ServerConfig::builder_with_provider(trust.crypto_provider().clone());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    builder.with_single_cert(vec![issued.cert.der().clone()], key).unwrap()
}

/// Serves each connection on a task of its own, and returns `HOST:PORT`.
async fn listen<F: Future<Output: Send> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket));
        }
    });
    address
}

/// Logs each request's HTTP version, and the port it came from.
async fn secure_provider(mut tls: ServerConfig, protocol: &str) -> (String, Log<(Version, u16)>) {
    tls.alpn_protocols = vec![protocol.into()];
    let (acceptor, log) = (TlsAcceptor::from(Arc::new(tls)), Log::default());
    let shared = Arc::clone(&log);
    let address = listen(move |socket| {
        let (port, log) = (socket.peer_addr().unwrap().port(), Arc::clone(&shared));
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            log.lock().unwrap().push((request.version(), port));
            async move {
                let body = text(&request.collect().await.unwrap().to_bytes());
                let (kind, reply) = match body.contains("stream") {
                    true => ("text/event-stream", last_events().concat()),
                    false => ("application/json", completion().to_string()),
                };
                let reply = Response::builder().header("content-type", kind).body(reply);
                Ok::<_, Infallible>(reply.unwrap())
            }
        });
        let handshake = acceptor.accept(socket);
        async move {
            let stream = TokioIo::new(handshake.await.ok()?);
            auto::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await.ok()
        }
    });
    (address.await, log)
}

pub(crate) async fn connect(holdgate: &Holdgate, protocol: &str) -> TlsStream<TcpStream> {
    let mut trust = holdgate_config::client_tls(Some(&holdgate.path("cert.pem"))).unwrap();
    trust.alpn_protocols = vec![protocol.into()];
    let (name, socket) = ("127.0.0.1".try_into().unwrap(), holdgate.connect("").await);
    TlsConnector::from(Arc::new(trust)).connect(name, socket).await.unwrap()
}

fn provider_at(address: &str) -> String {
    format!(
        "server.threads = 1
         prices.large = {{ input = 2, cache_read = 0.5, output = 8 }}
         routes.support.model = 'p/large'
         providers.p.base_url = 'https://{address}/v1'
         providers.p.ca_file = 'cert.pem'\n"
    )
}

#[tokio::test]
async fn a_provider_is_trusted_by_its_ca_file_and_spoken_to_as_it_offers() {
    for (protocol, version) in [("h2", Version::HTTP_2), ("http/1.1", Version::HTTP_11)] {
        let mut holdgate = Holdgate::new("", &[]);
        let (address, log) = secure_provider(issue_certificate(&holdgate), protocol).await;
        holdgate.write_config(&provider_at(&address));
        holdgate.launch().await;
        for request in [plain(), streamed(), plain()] {
            let answer = holdgate.call(CHAT, &[], &request).await;
            assert_eq!(holdgate.record_of(&answer).await["cost_usd"], "0.0016");
        }
        let first = log.lock().unwrap()[0];
        assert_eq!((first.0, first), (version, log.lock().unwrap()[1]), "one connection");
        join_all((0..100).map(|_| holdgate.chat("support", "burst"))).await;
        assert_eq!(holdgate.get("/api/jobs/burst").await["cost_usd"], "0.16");

        let untrusting = provider_at(&address).replace("providers.p.ca_file", "#");
        holdgate.reload(&untrusting).await.unwrap();
        let answer = holdgate.call(CHAT, &[], &plain()).await;
        assert_refused(&answer, 502, "provider_failed");
        assert!(answer.text().contains("certificate"), "{}", answer.text());
        assert_eq!(log.lock().unwrap().len(), 103);
    }
}

/// Resets the next streams for the reasons in `resets`, last first.
async fn resetting_provider(mut tls: ServerConfig, resets: Log<Reason>) -> String {
    tls.alpn_protocols = vec!["h2".into()];
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    listen(move |socket| {
        let (handshake, resets) = (acceptor.accept(socket), Arc::clone(&resets));
        async move {
            let mut connection = h2::server::handshake(handshake.await.unwrap()).await.unwrap();
            while let Some(Ok((request, mut answer))) = connection.accept().await {
                let reset = resets.lock().unwrap().pop();
                tokio::spawn(async move {
                    let body = request.into_body().data().await.unwrap().unwrap();
                    assert!(body.starts_with(b"{"));
                    if let Some(reason) = reset {
                        return answer.send_reset(reason);
                    }
                    let mut reply = answer.send_response(Response::new(()), false).unwrap();
                    reply.send_data(Bytes::from(completion().to_string()), true).unwrap();
                });
            }
        }
    })
    .await
}

#[tokio::test]
async fn only_a_stream_that_the_provider_declined_is_sent_again_or_free() {
    let (mut holdgate, resets) = (Holdgate::new("", &[]), Log::default());
    let address = resetting_provider(issue_certificate(&holdgate), Arc::clone(&resets)).await;
    holdgate.write_config(&provider_at(&address));
    holdgate.launch().await;
    for (task, reasons, status, cost) in [
        ("twice", vec![Reason::REFUSED_STREAM; 2], 200, Some("0.0016")),
        ("thrice", vec![Reason::REFUSED_STREAM; 3], 502, Some("0")),
        ("broken", vec![Reason::INTERNAL_ERROR], 502, None),
    ] {
        *resets.lock().unwrap() = reasons;
        assert_eq!(holdgate.chat("support", task).await.status, status, "{task}");
        assert_eq!(holdgate.only_call_of(task).await["cost_usd"].as_str(), cost, "{task}");
    }
}

#[tokio::test]
async fn https_proxy_carries_calls_in_a_tunnel_unless_no_proxy_says_otherwise() {
    let heads = Log::default();
    let shared = Arc::clone(&heads);
    let proxy = listen(move |socket| {
        let heads = Arc::clone(&shared);
        async move {
            let (mut client, mut head) = (BufReader::new(socket), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            let mut provider = TcpStream::connect(head.split(' ').nth(1).unwrap()).await.unwrap();
            heads.lock().unwrap().push(head);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::io::copy_bidirectional(&mut client, &mut provider).await
        }
    });
    let url = format!("http://user:password@{}", proxy.await);
    for (exempt, tunnels) in [("", 1), ("127.0.0.1", 0)] {
        let mut holdgate = Holdgate::new("", &[("HTTPS_PROXY", &url), ("NO_PROXY", exempt)]);
        let (address, _) = secure_provider(issue_certificate(&holdgate), "h2").await;
        holdgate.write_config(&provider_at(&address));
        holdgate.launch().await;
        assert_eq!(holdgate.chat("support", "job").await.header("x-holdgate-cost"), Some("0.0016"));
        let heads: Vec<String> = std::mem::take(&mut heads.lock().unwrap());
        assert_eq!(heads.len(), tunnels);
        for head in heads {
            assert!(head.starts_with(&format!("CONNECT {address} ")), "{head}");
            assert!(head.contains("Basic dXNlcjpwYXNzd29yZA=="), "{head}");
        }
    }
}

pub(crate) async fn secure_holdgate(provider: &ScriptedProvider, more: &str) -> (Holdgate, String) {
    let config = format!(
        "server.tls = {TLS_FILES}
         server.admin_tls = {TLS_FILES}
         providers.p.base_url = '{}'
         routes.support.model = 'p/large'
         {more}",
        provider.base_url()
    );
    let mut holdgate = Holdgate::new(&config, &[]);
    issue_certificate(&holdgate);
    holdgate.launch().await;
    (holdgate, config)
}

async fn stream_over_http2(holdgate: &Holdgate) -> Incoming {
    let stream = TokioIo::new(connect(holdgate, "h2").await);
    let handshake = http2::handshake::<_, _, Full<Bytes>>(TokioExecutor::new(), stream);
    let (mut sender, driver) = handshake.await.unwrap();
    tokio::spawn(driver);
    let request = Client::json_request(&format!("{}{CHAT}", holdgate.gateway), &[], &streamed());
    sender.send_request(request.unwrap()).await.unwrap().into_body()
}

#[tokio::test]
async fn both_listeners_speak_tls_and_a_reload_takes_a_new_certificate() {
    let provider = ScriptedProvider::start(healthy).await.unwrap();
    let (holdgate, config) = secure_holdgate(&provider, "").await;
    for _ in 0..2 {
        let body = stream_over_http2(&holdgate).await.collect().await.unwrap().to_bytes();
        assert!(body.ends_with(b"[DONE]\n\n"));
        let mut socket = connect(&holdgate, "http/1.1").await;
        socket.write_all(b"GET /v1/models/support HTTP/1.0\r\n\r\n").await.unwrap();
        assert!(read_to_close(socket).await.contains("200 OK"));
        issue_certificate(&holdgate);
        holdgate.reload(&config).await.unwrap();
    }
    for url in [&holdgate.gateway, &holdgate.admin] {
        assert!(holdgate.client.get(&url.replace("https:", "http:")).await.is_err(), "{url}");
    }
    let admin = holdgate.admin.trim_start_matches("https://");
    holdgate.write_config(&format!("server.admin = '{admin}'\n{config}"));
    let output = holdgate.run("spend --json").await;
    let spend: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    assert_eq!(spend["calls"], 2, "{}", text(&output.stderr));
}

#[tokio::test]
async fn a_silent_tls_or_http2_connection_is_closed_but_a_slow_reply_is_not() {
    let release = Arc::default();
    let provider = ScriptedProvider::start(pausing(&release)).await.unwrap();
    let (holdgate, _) = secure_holdgate(&provider, "server.header_timeout = '1s'").await;
    let slow_reply = stream_over_http2(&holdgate).await;
    let (before_tls, before_preface) = (holdgate.connect("").await, connect(&holdgate, "h2").await);
    let stream = TokioIo::new(connect(&holdgate, "h2").await);
    let handshake = http2::handshake::<_, _, Full<Bytes>>(TokioExecutor::new(), stream);
    let (_sender, answering_pings) = handshake.await.unwrap();

    read_to_close(before_tls).await;
    read_to_close(before_preface).await;
    _ = tokio::time::timeout(crate::harness::PATIENCE, answering_pings).await.unwrap();
    release.notify_one();
    assert!(slow_reply.collect().await.unwrap().to_bytes().ends_with(b"[DONE]\n\n"));
}
