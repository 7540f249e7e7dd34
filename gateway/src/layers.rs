//! The request path, as a stack of tower layers.
//!
//! | layer | takes | passes on |
//! |---|---|---|
//! | `authenticate` | [`ClientRequest`] | [`Authenticated`] |
//! | `route` | [`ModelRequest`] | a [`CallRequest`] with its [`Forwarding`] |
//! | `admit` | [`CallRequest`] | the same with its reservation, if no limit stops it |
//! | `retry` | [`CallRequest`] | an [`Attempt`] for each try at each upstream |
//! | `translate` | [`Attempt`] | [`Prepared`], in the upstream's API and with its edits |
//! | `meter` | [`Prepared`] | [`Outbound`] |
//! | `send` | [`Outbound`] | the request itself, to the provider |
//!
//! This module defines what passes between the layers and puts them in order, so no layer imports
//! another. Each layer is a function from the service below it to a service. The services hold no
//! state and their futures are not boxed, so a stack costs nothing to build for each request.

mod admit;
mod authenticate;
mod meter;
mod retry;
mod route;
mod send;
mod translate;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use holdgate_config::{Judge, Mirror, Provider, Routing, Settings, Upstream};
use holdgate_protocol::path::Routed;
use http::request::Parts;
use http::{Request, Response};
use hyper::body::Incoming;
use tower::{Service, ServiceBuilder, ServiceExt, service_fn};

use crate::call::PendingCall;
use crate::context::RequestContext;
use crate::itinerary::Itinerary;
use crate::meter::{Meter, Metering, Receipt};
use crate::outgoing::{Leg, Outgoing, Payload};
use crate::path::Unread;
use crate::refusal::Refusal;
use crate::relay::{Delivery, Reply};
use crate::state::Worker;
use crate::upstream::{OutgoingBody, Pool, SendError, UpstreamBody};

/// A service of the request path, which answers an `R` with a `T` or fails with an `E`.
pub(crate) trait Stage<R, T = Reply, E = Refusal>:
    Service<R, Response = T, Error = E, Future: Send> + Copy + Send
{
}

impl<S, R, T, E> Stage<R, T, E> for S where
    S: Service<R, Response = T, Error = E, Future: Send> + Copy + Send
{
}

/// Calls `next` once it is ready. The return type states `Send`, which the compiler cannot work out
/// for a borrowing request that is held across an `await`.
pub(crate) fn pass_on<R: Send, T, E>(
    next: impl Stage<R, T, E>,
    request: R,
) -> impl Future<Output = Result<T, E>> + Send {
    next.oneshot(request)
}

/// Lets only the requests with a valid key through to `service`.
pub(crate) fn authenticated<'a>(
    service: impl Stage<Authenticated<'a>>,
) -> impl Stage<ClientRequest<'a>> {
    ServiceBuilder::new().layer_fn(authenticate::layer).service(service)
}

/// The stack for a request that names a model in its body.
pub(crate) fn model_calls<'a>() -> impl Stage<ModelRequest<'a>> {
    ServiceBuilder::new().layer_fn(route::by_model).layer_fn(admit::layer).service(forwarding())
}

/// The stack for holdgate's own calls, which already know their upstream.
pub(crate) fn own_calls<'a>() -> impl Stage<CallRequest<'a, Forwarding>> {
    ServiceBuilder::new().layer_fn(admit::layer).service(forwarding())
}

/// Forwards a request as it is. It is admitted before it is routed, because routing may read the
/// ledger or the body.
pub(crate) async fn pass_through(
    context: RequestContext<'_>,
    unread: Unread,
    body: Incoming,
) -> Result<Reply, Refusal> {
    let stack = ServiceBuilder::new()
        .layer_fn(admit::unread)
        .layer_fn(route::by_path)
        .layer_fn(admit::once_read);
    let (call, plan) = (context.new_call(None)?, Upload { unread, body });
    pass_on(stack.service(forwarding()), CallRequest { context, call, plan }).await
}

fn forwarding<'a>() -> impl Stage<CallRequest<'a, Forwarding>> {
    ServiceBuilder::new()
        .layer_fn(retry::layer)
        .layer_fn(translate::layer)
        .layer_fn(meter::layer)
        .service(service_fn(send::send))
}

/// A request as it comes off the connection.
pub(crate) struct ClientRequest<'a> {
    pub(crate) worker: &'a Arc<Worker>,
    pub(crate) routing: &'a Arc<Routing>,
    pub(crate) head: &'a Parts,
    pub(crate) is_body_read: &'a AtomicBool,
    pub(crate) body: Incoming,
}

pub(crate) struct Authenticated<'a> {
    pub(crate) context: RequestContext<'a>,
    pub(crate) body: Incoming,
}

/// A request that names a model. Its body is still unread.
pub(crate) struct ModelRequest<'a> {
    pub(crate) context: RequestContext<'a>,
    pub(crate) routed: Routed,
    pub(crate) body: Incoming,
}

/// A call that has its labels and its arm. `plan` says what is to be sent, and where.
pub(crate) struct CallRequest<'a, P> {
    pub(crate) context: RequestContext<'a>,
    pub(crate) call: PendingCall,
    pub(crate) plan: P,
}

/// The plan of a request that passes through, before its provider is known.
struct Upload {
    unread: Unread,
    body: Incoming,
}

/// The plan of a request that has been routed.
pub(crate) struct Forwarding {
    pub(crate) itinerary: Itinerary,
    pub(crate) payload: Payload,
    pub(crate) sender: Sender,
    pub(crate) metering: Option<Arc<Metering>>,
    /// The body of a request that passes through, if it was read to find its model. It then goes
    /// in place of `payload`.
    pub(crate) upload: Option<Bytes>,
}

/// Whose call it is.
pub(crate) enum Sender {
    Client,
    /// Taps never see holdgate's own calls, or they would feed on them.
    Holdgate {
        receipt: Receipt,
        is_retried: bool,
        /// Whether it copies a request that came with one of holdgate's keys.
        has_gateway_key: bool,
    },
}

/// Who follows an attempt, and what its meter must know.
enum Audience<'a> {
    /// The request passes through. `upload` is its body, if that has been read.
    Nobody {
        metering: Option<Arc<Metering>>,
        upload: Option<Bytes>,
    },
    Taps {
        metering: Option<Arc<Metering>>,
        /// The client's own body.
        body: Bytes,
        judge: Option<Arc<Judge>>,
        /// The shadow test that covers the call, and the provider that the client's key is for.
        mirror: Option<(Arc<Mirror>, Arc<Provider>)>,
        head: &'a Parts,
        has_gateway_key: bool,
    },
    Sender(Receipt),
}

/// One try at one upstream, which the ledger records as a call of its own.
struct Attempt<'a> {
    context: RequestContext<'a>,
    call: PendingCall,
    leg: Leg,
    payload: Payload,
    audience: Audience<'a>,
}

/// An attempt whose request has been made ready for its upstream.
struct Prepared<'a> {
    worker: &'a Arc<Worker>,
    settings: Arc<Settings>,
    call: PendingCall,
    upstream: Arc<Upstream>,
    outgoing: Outgoing,
    audience: Audience<'a>,
}

/// The head of a provider's reply, or why there is none.
type Sent = Result<Response<UpstreamBody>, SendError>;

/// An attempt that has been made. Dropping its meter records the call, whatever becomes of it.
struct Attempted {
    sent: Sent,
    meter: Box<Meter>,
    delivery: Delivery,
}

/// A request that is ready for the wire.
struct Outbound<'a> {
    pool: &'a Arc<Pool>,
    provider: &'a Arc<Provider>,
    request: &'a mut Request<OutgoingBody>,
    /// This is kept true while the provider may have processed the request, so that a call which
    /// is dropped midway is not recorded as free.
    was_sent: &'a mut bool,
}
