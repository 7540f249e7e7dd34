//! A small pooled client for plain HTTP.

use std::error::Error;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use serde_json::Value;

/// Shorter than a server's, which could otherwise close a connection just as it is used again.
const LONGEST_IDLE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the request is not valid: {0}")]
    BadRequest(#[from] http::Error),
    #[error("no reply came: {}", root_cause(.0))]
    NoReply(#[from] legacy::Error),
    #[error("the reply broke off: {}", root_cause(.0))]
    BrokenBody(#[from] hyper::Error),
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client(legacy::Client<HttpConnector, Full<Bytes>>);

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// A reply whose body is still to be read. Dropping it before its end hangs up.
#[derive(Debug)]
pub struct StreamedAnswer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Incoming,
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}

impl Client {
    pub fn new() -> Self {
        Self::with_receive_buffer(None)
    }

    /// With a small buffer, the server soon feels a slow reader.
    pub(crate) fn with_receive_buffer(bytes: Option<usize>) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_recv_buffer_size(bytes);
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(LONGEST_IDLE);
        Self(builder.build(connector))
    }

    /// A POST of `body` with extra headers, for [`Client::send`] or [`Client::open`].
    pub fn json_request(
        url: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> Result<Request<Full<Bytes>>, ClientError> {
        let request = Request::post(url).header(CONTENT_TYPE, "application/json");
        let request = headers.iter().fold(request, |request, &(k, v)| request.header(k, v));
        Ok(request.body(body.to_string().into())?)
    }

    pub async fn get(&self, url: &str) -> Result<Answer, ClientError> {
        self.send(Request::get(url).body(Full::default())?).await
    }

    pub async fn post(&self, url: &str, body: &Value) -> Result<Answer, ClientError> {
        self.send(Self::json_request(url, &[], body)?).await
    }

    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<Answer, ClientError> {
        self.open(request).await?.rest().await
    }

    /// Returns as soon as the reply's headers arrive.
    pub async fn open(&self, request: Request<Full<Bytes>>) -> Result<StreamedAnswer, ClientError> {
        let (head, body) = self.0.request(request).await?.into_parts();
        Ok(StreamedAnswer { status: head.status, headers: head.headers, body })
    }
}

impl Answer {
    /// `Null` if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The `data:` lines of an event stream that each hold JSON.
    pub fn events(&self) -> Vec<Value> {
        let lines = self.body.split(|byte| matches!(byte, b'\n' | b'\r'));
        lines.filter_map(|line| serde_json::from_slice(line.strip_prefix(b"data:")?).ok()).collect()
    }
}

impl StreamedAnswer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The next piece of the body as it arrived, or `None` after a clean end.
    pub async fn frame(&mut self) -> Result<Option<Bytes>, ClientError> {
        while let Some(frame) = self.body.frame().await {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// Reads to the end. The answer's body is what [`StreamedAnswer::frame`] has not yet given.
    pub async fn rest(mut self) -> Result<Answer, ClientError> {
        let mut body = BytesMut::new();
        while let Some(frame) = self.frame().await? {
            body.extend_from_slice(&frame);
        }
        Ok(Answer { status: self.status, headers: self.headers, body: body.freeze() })
    }
}
