//! Replies and errors, and their bytes on the wire.

use std::io;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use serde_json::{Value, json};

pub(super) type HttpReply = Response<BoxBody<Bytes, io::Error>>;

pub(super) enum Output {
    Json(Value),
    /// Unnamed events, then `[DONE]`.
    Chunks(Vec<Value>),
    /// Events named by their `type`.
    Events(Vec<Value>),
}

impl Output {
    pub(super) fn into_reply(self) -> HttpReply {
        self.into_reply_broken_after(None)
    }

    /// A stream fails after `break_after` events, which drops its connection.
    pub(super) fn into_reply_broken_after(self, break_after: Option<usize>) -> HttpReply {
        let events: Vec<String> = match self {
            Self::Json(value) => {
                let body = Full::from(value.to_string()).map_err(|never| match never {});
                return typed("application/json", BoxBody::new(body));
            }
            Self::Chunks(chunks) => chunk_events(&chunks).collect(),
            Self::Events(events) => {
                let name = |event: &Value| event["type"].as_str().unwrap_or_default().to_owned();
                events.iter().map(|it| format!("event: {}\ndata: {it}\n\n", name(it))).collect()
            }
        };
        let sent = events.into_iter().take(break_after.unwrap_or(usize::MAX));
        let frames = stream::iter(sent.map(|event| Ok(Frame::data(Bytes::from(event)))));
        let fault = stream::iter(break_after).then(|_| async {
            // hyper flushes only when the body has nothing ready, and not at all after an error.
            tokio::task::yield_now().await;
            Err(io::ErrorKind::ConnectionAborted.into())
        });
        event_stream(BoxBody::new(StreamBody::new(frames.chain(fault))))
    }
}

pub(super) fn chunk_events(chunks: &[Value]) -> impl Iterator<Item = String> {
    chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).chain(["data: [DONE]\n\n".into()])
}

pub(super) fn event_stream(body: BoxBody<Bytes, io::Error>) -> HttpReply {
    typed("text/event-stream; charset=utf-8", body)
}

fn typed(content_type: &'static str, body: BoxBody<Bytes, io::Error>) -> HttpReply {
    let mut reply = Response::new(body);
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

/// `base` with the fields of `extra` added or replaced.
pub(super) fn with(base: &Value, extra: Value) -> Value {
    let mut merged = base.clone();
    if let (Some(fields), Value::Object(extra)) = (merged.as_object_mut(), extra) {
        fields.extend(extra);
    }
    merged
}

/// Two pieces, so that a client has deltas to join.
pub(super) fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) code: Option<&'static str>,
    pub(super) message: String,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, code: None, message: message.to_string() }
    }

    pub(super) fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn into_reply(self, is_anthropic: bool) -> HttpReply {
        let Self { status, code, message } = self;
        let kind = match (status.is_server_error(), is_anthropic) {
            (true, true) => "api_error",
            (true, false) => "server_error",
            (false, true) if status == StatusCode::NOT_FOUND => "not_found_error",
            (false, _) => "invalid_request_error",
        };
        let body = match is_anthropic {
            true => json!({"type": "error", "error": {"type": kind, "message": message}}),
            false => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
            }
        };
        let mut reply = Output::Json(body).into_reply();
        *reply.status_mut() = status;
        reply
    }
}
