//! Turns a Responses stream that opens by saying that the prompt is too long into the refusal that
//! it is. OpenAI says so after status 200, when no other target could be tried any more.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use serde_json::{Value, json};

use super::transfer::Source;

/// A prompt is measured before the model starts, so a stream that is still quiet has passed.
const LONGEST_HOLD: Duration = Duration::from_secs(2);
/// The opening events repeat the request's instructions and tools.
const MOST_HELD_BYTES: usize = 1 << 20;

/// The first event that says more than that the reply has begun.
fn first_news(lines: &[u8]) -> Option<Value> {
    let data = lines.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
    data.map(|it| serde_json::from_slice::<Value>(it).unwrap_or_default()).find(|event| {
        let kind = event["type"].as_str().unwrap_or_default();
        !matches!(kind, "response.created" | "response.queued" | "response.in_progress")
    })
}

/// Returns the stream with every byte that it had, or else the refusal's body, with `head` to match.
pub(super) async fn as_a_refusal(head: &mut Parts, mut source: Source) -> Source {
    let (mut frames, mut unread, mut held) = (Vec::new(), Vec::new(), 0);
    let reading = async {
        while held < MOST_HELD_BYTES {
            frames.push(source.frame().await?);
            let data = frames.last()?.as_ref().ok()?.data_ref()?;
            held += data.len();
            unread.extend_from_slice(data);
            if let Some(rest) = data.iter().rev().position(|byte| *byte == b'\n') {
                let lines: Vec<_> = unread.drain(..unread.len() - rest).collect();
                if let Some(news) = first_news(&lines) {
                    return Some(news);
                }
            }
        }
        None
    };
    let news = tokio::time::timeout(LONGEST_HOLD, reading).await.ok().flatten().unwrap_or_default();
    let errors = [&news["response"]["error"], &news["error"], &news];
    let Some(error) = errors.into_iter().find(|it| it["code"] == "context_length_exceeded") else {
        return StreamBody::new(stream::iter(frames).chain(BodyStream::new(source))).boxed_unsync();
    };
    let error = json!({"message": error["message"], "type": "invalid_request_error", "code": error["code"]});
    head.status = StatusCode::BAD_REQUEST;
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let body = Full::new(Bytes::from(json!({"error": error}).to_string()));
    body.map_err(|never| match never {}).boxed_unsync()
}
