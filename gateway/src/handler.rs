//! Answers one request: authenticates it, and hands it to whatever its path asks for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use holdgate_protocol::error::ErrorShape;
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Method, Request, Version};
use http_body::Body;
use hyper::body::Incoming;
use tower::service_fn;

use crate::layers::{self, Authenticated, ClientRequest, ModelRequest, pass_on};
use crate::path::{self, Intake, Purpose};
use crate::refusal::Refusal;
use crate::relay::{Reply, whole_reply};
use crate::state::Worker;
use crate::turn::let_others_catch_up;
use crate::{cors, intake, models};

pub(crate) async fn handle(worker: &Arc<Worker>, request: Request<Incoming>) -> Reply {
    let (mut head, body) = request.into_parts();
    path::normalise(&mut head);
    let routing = worker.gateway.routing.load_full();
    let origin = cors::allowed_origin(&routing.settings.server, &head.headers);
    let is_body_read = &AtomicBool::new(body.is_end_stream());
    let request = ClientRequest { worker, routing: &routing, head: &head, is_body_read, body };
    let answered = match (cors::is_a_preflight(&head), origin) {
        (false, _) => pass_on(layers::authenticated(service_fn(dispatch)), request).await,
        (true, Some(_)) => Ok(whole_reply(cors::preflight_answer(&head.headers))),
        (true, None) => Err(Refusal::UnlistedOrigin),
    };
    let mut reply = answered.unwrap_or_else(|refusal| {
        worker.gateway.metrics.count_refusal(refusal.status_and_code().1);
        worker.gateway.latest_refusal.note(&refusal);
        // The method is left aside, as it may be what was refused.
        let mut reply = match Purpose::of(&Method::POST, head.uri.path()) {
            Ok(Purpose::Intake(Intake::Traces)) => intake::otlp::as_status(&refusal, &head),
            _ => refusal
                .response(ErrorShape::of(head.uri.path(), &head.headers))
                .map(String::into_bytes),
        };
        // Unread bytes end the connection, and a client that is not told would use it again.
        if head.version < Version::HTTP_2 && !is_body_read.load(Ordering::Relaxed) {
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        whole_reply(reply)
    });
    if let Some(origin) = origin {
        cors::allow(origin, reply.headers_mut());
    }
    let_others_catch_up().await;
    reply
}

/// The rarer paths are boxed, to keep the future of a model call small.
async fn dispatch(Authenticated { context, body }: Authenticated<'_>) -> Result<Reply, Refusal> {
    let upgrade = context.head.headers.get(UPGRADE);
    if upgrade.is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        return Err(Refusal::Upgrade);
    }
    match Purpose::of(&context.head.method, context.head.uri.path())? {
        Purpose::Routed(routed) => {
            pass_on(layers::model_calls(), ModelRequest { context, routed, body }).await
        }
        Purpose::Intake(kind) => Box::pin(intake::take(context, kind, body)).await,
        Purpose::Models => Box::pin(models::list(context, body)).await,
        Purpose::Model(name) => Box::pin(models::describe(context, &name, body)).await,
        Purpose::PassThrough(unread) => Box::pin(layers::pass_through(context, unread, body)).await,
    }
}
