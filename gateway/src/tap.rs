//! How a judge sees the exchanges of the jobs that it covers, and makes calls of its own.

use std::sync::Arc;

use bytes::Bytes;
use holdgate_config::Judge;
use holdgate_ledger::{Call, Endpoint};
use http::Request;
use http_body_util::{BodyExt, Limited};

use crate::forward::{Exchange, Payload};
use crate::handler::Asked;
use crate::request::JsonBody;
use crate::route::Itinerary;
use crate::server::{Gateway, Worker};

const LARGEST_ANSWER: usize = 1 << 20;

/// It runs on the request path, so it may only copy and queue.
pub trait Tap: Send + Sync {
    /// For each attempt of a call that `judge` covers.
    fn begin(&self, judge: &Arc<Judge>, call: &Call, request: &[u8]) -> Option<Box<dyn Tapped>>;
}

pub trait Tapped: Send + Sync {
    /// The reply's bytes, as they go to the client.
    fn reply(&mut self, bytes: &[u8]);
    fn end(self: Box<Self>, call: &Call);
}

/// Sends judges' own calls, which are metered like a client's. Keep it on one runtime.
pub struct JudgeCaller(Arc<Worker>);

impl Gateway {
    /// Only the first is kept.
    pub fn set_tap(&self, tap: Arc<dyn Tap>) {
        _ = self.tap.set(tap);
    }

    pub fn judge_caller(self: &Arc<Self>) -> JudgeCaller {
        let (gateway, recorder) = (Arc::clone(self), self.ledger.recorder());
        JudgeCaller(Arc::new(Worker { gateway, recorder, pool: Arc::default() }))
    }

    /// `result` is one of a few fixed words.
    pub fn count_judgement(&self, judge: &str, result: &'static str) {
        self.metrics.count_judgement(judge, result);
    }
}

impl JudgeCaller {
    /// The body of a successful reply. `endpoint` is chat completions or Messages.
    pub async fn call(&self, judge: &Judge, endpoint: Endpoint, body: Vec<u8>) -> Option<Bytes> {
        self.call_about(None, judge, endpoint, body).await
    }

    /// The same for a job on `route`, whose cost of testing the call then counts towards.
    pub async fn call_about(
        &self,
        route: Option<&str>,
        judge: &Judge,
        endpoint: Endpoint,
        body: Vec<u8>,
    ) -> Option<Bytes> {
        let request = Request::post(match endpoint {
            Endpoint::Messages => "/v1/messages",
            _ => "/v1/chat/completions",
        });
        let mut request = request.header("content-type", "application/json");
        if endpoint == Endpoint::Messages {
            request = request.header("anthropic-version", "2023-06-01");
        }
        let (head, routing) =
            (request.body(()).ok()?.into_parts().0, self.0.gateway.routing.load_full());
        let is_body_read = &true.into();
        let asked =
            Asked { worker: &self.0, routing: &routing, key: None, head: &head, is_body_read };
        let account = Some(Call::account_of_judge(&judge.name));
        let (agent, route) = (account.clone(), route.map(Into::into));
        let call = Call { agent, key: account, route, ..asked.new_call(endpoint).ok()? };
        self.0.admit(&routing, None, &call).ok()?;
        let itinerary = Itinerary::only(Arc::clone(&judge.upstream));
        let payload = Payload::Json(JsonBody::parse(body.into(), usize::MAX).ok()?);
        let reply = Exchange { asked: &asked, itinerary, call, capped_by: None }.run(payload).await;
        let body =
            reply.status().is_success().then(|| Limited::new(reply.into_body(), LARGEST_ANSWER))?;
        Some(body.collect().await.ok()?.to_bytes())
    }
}
