//! A server in front of two scripted providers, for tests of the gateway.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use holdgate_loadtest::{Answer, Client, Received, Reply, ScriptedProvider, StreamedAnswer};
use http::Request;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::harness::{Holdgate, eventually, text};

pub(crate) const CHAT: &str = "/chat/completions";
pub(crate) const MAIN_KEY: &str = "sk-main-provider-secret";
pub(crate) const OTHER_KEY: &str = "sk-other-provider-secret";
pub(crate) const APP_KEY: &str = "hg-app-client-secret";
pub(crate) const BATCH_KEY: &str = "hg-batch-client-secret";
/// Splits `support` evenly with `other/small`.
pub(crate) const TRIAL: &str = r#"
[experiments.trial]
route = "support"
candidate = "other/small"
margin = 0.2
min_saving = 0.2
seed = 7
outcome_window = "1h"
"#;

pub(crate) struct Stage {
    pub(crate) holdgate: Holdgate,
    /// The default provider, and that of the route `support`.
    pub(crate) main: ScriptedProvider,
    pub(crate) other: ScriptedProvider,
}

/// $0.0016 on the model `large`, and $0.00016 on `small`.
pub(crate) fn usage() -> Value {
    json!({"prompt_tokens": 1000, "completion_tokens": 100,
           "prompt_tokens_details": {"cached_tokens": 800}})
}

pub(crate) fn completion() -> Value {
    let choice = json!({"message": {"content": "Teal."}, "finish_reason": "stop"});
    json!({"id": "reply-1", "choices": [choice], "usage": usage()})
}

pub(crate) fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

pub(crate) fn delta(content: &str) -> String {
    event(json!({"id": "reply-1", "choices": [{"delta": {"content": content}}]}))
}

/// The finish reason, the usage and `[DONE]`.
pub(crate) fn last_events() -> [String; 3] {
    [
        event(json!({"choices": [{"delta": {}, "finish_reason": "stop"}]})),
        event(json!({"choices": [], "usage": usage()})),
        "data: [DONE]\n\n".into(),
    ]
}

/// A sound reply to a chat, streamed if that was asked.
pub(crate) fn healthy(request: &Received) -> Reply {
    match request.json()["stream"] == true {
        true => Reply::sse([delta("Teal.")].into_iter().chain(last_events())),
        false => Reply::json(200, completion()),
    }
}

/// Like [`healthy`], but a stream stops after its first event until it is released.
pub(crate) fn pausing(release: &Arc<Notify>) -> impl Fn(&Received) -> Reply + use<> {
    let release = Arc::clone(release);
    move |request| match request.json()["stream"] == true {
        true => {
            Reply::sse([delta("Teal.")]).wait_for(release.clone()).bytes(last_events().concat())
        }
        false => healthy(request),
    }
}

/// These replies, and healthy ones after them.
pub(crate) fn in_turn(replies: impl Into<Vec<Reply>>) -> impl Fn(&Received) -> Reply {
    let (replies, turn) = (replies.into(), AtomicUsize::new(0));
    move |request| {
        let reply = replies.get(turn.fetch_add(1, Ordering::SeqCst));
        reply.cloned().unwrap_or_else(|| healthy(request))
    }
}

pub(crate) fn plain() -> Value {
    json!({"model": "support", "messages": [{"role": "user", "content": "Name a colour."}]})
}

pub(crate) fn streamed() -> Value {
    with(plain(), json!({"stream": true}))
}

pub(crate) fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

pub(crate) fn task(id: &str) -> [(&str, &str); 1] {
    [("x-holdgate-task", id)]
}

/// Checks the fields that `wanted` names, and no others.
#[track_caller]
pub(crate) fn assert_has(actual: &Value, wanted: Value) {
    for (name, value) in wanted.as_object().unwrap() {
        assert_eq!(actual.get(name), Some(value), "`{name}` in {actual}");
    }
}

#[track_caller]
pub(crate) fn assert_refused(answer: &Answer, status: u16, code: &str) {
    let error = &answer.json()["error"];
    assert_eq!((answer.status.as_u16(), error["code"].as_str()), (status, Some(code)), "{error}");
}

impl Stage {
    /// `more` goes at the end of the file, which has only dotted keys, so it may add to any table.
    pub(crate) async fn start(
        more: &str,
        main: impl Fn(&Received) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::start_both(more, main, healthy).await
    }

    pub(crate) async fn start_both(
        more: &str,
        main: impl Fn(&Received) -> Reply + Send + Sync + 'static,
        other: impl Fn(&Received) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let env = [
            ("MAIN_KEY", MAIN_KEY),
            ("OTHER_KEY", OTHER_KEY),
            ("APP_KEY", APP_KEY),
            ("BATCH_KEY", BATCH_KEY),
            // It has the form of a webhook's secret, so that it serves as that too.
            ("TEXT_KEY", "whsec_YSBzZWNyZXQgdGhhdCBzaWducyBhbmQgZW5jcnlwdHM="),
        ];
        let mut stage = Self {
            holdgate: Holdgate::new("", &env),
            main: ScriptedProvider::start(main).await.unwrap(),
            other: ScriptedProvider::start(other).await.unwrap(),
        };
        stage.write_config(&stage.config(more));
        stage.launch().await;
        stage
    }

    pub(crate) fn config(&self, more: &str) -> String {
        format!(
            r#"
server.threads = 1
server.default_provider = "main"
providers.main.base_url = "{}"
providers.other.base_url = "{}"
prices.large = {{ input = 2, cache_read = 0.5, cache_write = 2.5, output = 8 }}
prices.small = {{ input = 0.2, cache_read = 0.05, output = 0.8 }}
routes.support.model = "main/large"
{more}"#,
            self.main.base_url(),
            self.other.base_url()
        )
    }

    /// A job that [`TRIAL`] puts in `arm`. The search makes unmetered calls, which enrol nobody.
    pub(crate) async fn job_in(&self, arm: &str) -> String {
        for job in (0..64).map(|number| format!("job-{number}")) {
            let answer = self.call("/messages/count_tokens", &task(&job), &plain()).await;
            if answer.header("x-holdgate-arm") == Some(arm) {
                return job;
            }
        }
        panic!("no job is in the arm {arm}");
    }

    /// An arm's figures in the verdict, once one of its units has matured.
    pub(crate) async fn arm_with_a_unit(&self, arm: &str) -> Value {
        eventually("a unit to mature", async || {
            let figures = self.get("/api/experiments/trial/verdict").await["arms"][arm].take();
            (figures["units"] != 0).then_some(figures)
        })
        .await
    }
}

/// What tests of the gateway ask of any server.
impl Holdgate {
    /// Returns once the headers of a chat's reply have come.
    pub(crate) async fn open(&self, headers: &[(&str, &str)], body: &Value) -> StreamedAnswer {
        let request = Client::json_request(&format!("{}{CHAT}", self.gateway), headers, body);
        self.client.open(request.unwrap()).await.unwrap()
    }

    /// `line` is a method and a path that follows `/v1`.
    pub(crate) async fn send(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("{}{path}", self.gateway));
        let request = headers.iter().fold(request, |request, &(k, v)| request.header(k, v));
        self.client.send(request.body(body.into().into()).unwrap()).await.unwrap()
    }

    pub(crate) async fn record_of(&self, answer: &Answer) -> Value {
        self.get(&format!("/api/calls/{}", answer.header("x-holdgate-call").unwrap())).await
    }

    /// A job's metered calls, once there are any.
    pub(crate) async fn calls_of(&self, task: &str) -> Vec<Value> {
        eventually("a job's calls", async || {
            let job = self.ask(&format!("/api/jobs/{task}"), None).await.json();
            let mut calls = job["calls"].as_array()?.clone();
            calls.retain(|call| call["endpoint"] != "other");
            Some(calls).filter(|calls| !calls.is_empty())
        })
        .await
    }

    pub(crate) async fn only_call_of(&self, task: &str) -> Value {
        let [call] = self.calls_of(task).await.try_into().unwrap();
        call
    }

    pub(crate) async fn spend(&self) -> Value {
        self.get("/api/spend").await
    }

    /// The clients' listener, as `HOST:PORT`.
    pub(crate) fn address(&self) -> &str {
        self.gateway.split('/').nth(2).unwrap()
    }

    /// A bare connection that has sent `start`.
    pub(crate) async fn connect(&self, start: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.address()).await.unwrap();
        socket.write_all(start.as_bytes()).await.unwrap();
        socket
    }
}

/// What arrives until the peer closes the connection.
pub(crate) async fn read_to_close(mut socket: impl AsyncReadExt + Unpin) -> String {
    let mut bytes = Vec::new();
    let reading = tokio::time::timeout(crate::harness::PATIENCE, socket.read_to_end(&mut bytes));
    _ = reading.await.expect("the connection stayed open");
    text(&bytes)
}

impl Deref for Stage {
    type Target = Holdgate;

    fn deref(&self) -> &Holdgate {
        &self.holdgate
    }
}

impl DerefMut for Stage {
    fn deref_mut(&mut self) -> &mut Holdgate {
        &mut self.holdgate
    }
}
