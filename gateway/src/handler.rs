//! A request's way through the gateway: authenticate, read, route, admit, forward.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use holdgate_config::{ClientKey, Routing};
use holdgate_ledger::{Call, Endpoint};
use http::header::{CONNECTION, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Request, Version};
use http_body::Body;
use hyper::body::Incoming;

use crate::forward::{Exchange, Payload};
use crate::path::{Dialect, Purpose};
use crate::refusal::Refusal;
use crate::request::JsonBody;
use crate::route::Itinerary;
use crate::server::Worker;
use crate::{Reply, admit, labels};

/// Stands for the model of a request that only passes through.
const UNMETERED: &str = "(unmetered)";

/// A request that has been authenticated.
pub(crate) struct Asked<'a> {
    pub(crate) worker: &'a Arc<Worker>,
    pub(crate) routing: &'a Routing,
    pub(crate) key: Option<&'a ClientKey>,
    pub(crate) head: &'a Parts,
    pub(crate) is_body_read: &'a AtomicBool,
}

impl Worker {
    pub(crate) async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let (head, body) = request.into_parts();
        let (routing, is_body_read) =
            (self.gateway.routing.load_full(), &body.is_end_stream().into());
        let answered = async {
            let key = admit::authenticate(&routing.settings, &head)?;
            Asked { worker: &self, routing: &routing, key, head: &head, is_body_read }
                .answer(body)
                .await
        };
        answered.await.unwrap_or_else(|refusal| {
            self.gateway.metrics.count_refusal(refusal.status_and_code().1);
            let mut reply = refusal.reply(Dialect::of(head.uri.path(), &head.headers));
            // Unread bytes end the connection, and a client that is not told would use it again.
            if head.version < Version::HTTP_2 && !is_body_read.load(Ordering::Relaxed) {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            reply
        })
    }
}

impl Asked<'_> {
    /// The rarer ways are boxed, to keep the common one's future small.
    async fn answer(&self, body: Incoming) -> Result<Reply, Refusal> {
        if self
            .head
            .headers
            .get(UPGRADE)
            .is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"))
        {
            return Err(Refusal::Upgrade);
        }
        match Purpose::of(&self.head.method, self.head.uri.path())? {
            Purpose::Routed(endpoint) => self.call(endpoint, body).await,
            Purpose::Intake(intake) => Box::pin(self.take(intake, body)).await,
            Purpose::Models => Box::pin(self.list_models(body)).await,
            Purpose::Model(name) => Box::pin(self.describe_model(&name, body)).await,
            Purpose::Stored(id) => Box::pin(self.pass_through(Some(&id), body)).await,
            Purpose::PassThrough => Box::pin(self.pass_through(None, body)).await,
        }
    }

    pub(crate) fn new_call(&self, endpoint: Endpoint) -> Result<Call, Refusal> {
        let (id, started) = (self.worker.recorder.next_call_id(), holdgate_ledger::now());
        let mut call = Call { id, started, endpoint, ..Call::default() };
        labels::label(&mut call, &self.head.headers, self.key)?;
        Ok(call)
    }

    async fn call(&self, endpoint: Endpoint, body: Incoming) -> Result<Reply, Refusal> {
        let (server, headers) = (&self.routing.settings.server, &self.head.headers);
        let mut share = self.worker.gateway.request_buffer.share();
        let bytes = self.read_body(headers, body, server.max_body_bytes, &mut share).await?;
        let body = JsonBody::parse(bytes, server.max_nesting)?;
        // A slow upload must not outlast a rollback.
        let routing = self.worker.gateway.routing.load_full();
        let (model, mut call) = (body.model()?, self.new_call(endpoint)?);
        let itinerary = match model.as_ref().and_then(|model| routing.routes.get(model.as_str())) {
            None => Itinerary::direct(&routing, model.as_deref())?,
            Some(route) => {
                call.route = model;
                let stated = || labels::task_from(route.task_from.as_ref()?, headers, &body);
                call.task = call.task.or_else(stated);
                let mut itinerary = Itinerary::on_route(route, &mut call);
                if routing.settings.providers.len() > 1 {
                    let gateway = &self.worker.gateway;
                    let following = gateway.follow_stored_state(
                        &routing.settings,
                        route,
                        endpoint,
                        &body,
                        &mut itinerary,
                    );
                    call.is_fallback = Box::pin(following).await;
                }
                itinerary
            }
        };
        // Counting tokens is free, so it is no part of a trial.
        call.assignment = call.assignment.filter(|_| endpoint != Endpoint::Other);
        let capped_by = self.worker.admit(&routing, self.key, &call)?;
        let asked = Asked { routing: &routing, ..*self };
        Ok(Exchange { asked: &asked, itinerary, call, capped_by }.run(Payload::Json(body)).await)
    }

    pub(crate) async fn pass_through(
        &self,
        response_id: Option<&str>,
        body: Incoming,
    ) -> Result<Reply, Refusal> {
        let (settings, call) = (&self.routing.settings, self.new_call(Endpoint::Other)?);
        let capped_by = self.worker.admit(self.routing, self.key, &call)?;
        let holder = match response_id.filter(|_| settings.providers.len() > 1) {
            Some(id) => self.worker.gateway.holder(settings, id).await,
            None => None,
        };
        let provider =
            holder.as_ref().map(|it| &it.provider).or(settings.default_provider.as_ref());
        let provider = provider.ok_or_else(|| {
            Refusal::NoDestination(
                "this path names no provider; set `server.default_provider`".into(),
            )
        })?;
        let mut itinerary = Itinerary::to(provider, UNMETERED);
        if holder.is_some() {
            itinerary.home = self.home_provider().unwrap_or(itinerary.home);
        }
        Ok(Exchange { asked: self, itinerary, call, capped_by }
            .run(Payload::Upload(Some(body)))
            .await)
    }

    /// Whose key a client holds, where the request itself does not say. The holder of a reply may
    /// be a candidate's provider, which must not get that key.
    fn home_provider(&self) -> Option<Arc<holdgate_config::Provider>> {
        let of_a_route =
            || self.routing.routes.values().map(|it| &it.home.provider).min_by_key(|it| &it.name);
        self.routing.settings.default_provider.as_ref().or_else(of_a_route).cloned()
    }
}
