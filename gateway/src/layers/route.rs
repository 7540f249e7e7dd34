//! The layers that choose a request's upstreams: by the model in its body, or else by its path.

mod stored_state;

use std::sync::Arc;

use holdgate_config::{Provider, Routing};
use holdgate_protocol::{Api, RequestBody};
use tower::service_fn;

use super::{CallRequest, Forwarding, ModelRequest, Sender, Stage, Upload, pass_on};
use crate::call::PendingCall;
use crate::context::RequestContext;
use crate::itinerary::Itinerary;
use crate::labels;
use crate::outgoing::Payload;
use crate::refusal::Refusal;

/// This stands for the model of a request that only passes through.
const UNMETERED: &str = "(unmetered)";

/// Reads the body, and sends the call where its `model` says. The body counts against the memory
/// budget until the reply begins to go out.
pub(super) fn by_model<'a>(
    next: impl Stage<CallRequest<'a, Forwarding>>,
) -> impl Stage<ModelRequest<'a>> {
    service_fn(move |ModelRequest { mut context, api, body }| async move {
        context.require_plain_body()?;
        let mut reservation = context.reservation();
        let answering = {
            let server = &context.settings().server;
            let bytes = context.read_body(body, server.max_body_bytes, &mut reservation).await?;
            let body = RequestBody::parse(bytes, server.max_nesting)?;
            context.refresh_routing();
            let (call, itinerary) = choose(&context, api, &body).await?;
            // A target's edits are made in a copy of the body.
            if itinerary.upstreams.iter().chain(&itinerary.control).any(|it| it.target.has_edits())
            {
                reservation.grow_or_fill(body.bytes().len())?;
            }
            let plan =
                Forwarding { itinerary, payload: Payload::Json(body), sender: Sender::Client };
            pass_on(next, CallRequest { context, call, plan })
        };
        answering.await
    })
}

async fn choose(
    context: &RequestContext<'_>,
    api: Option<Api>,
    body: &RequestBody,
) -> Result<(PendingCall, Itinerary), Refusal> {
    let (model, mut call) = (body.model()?, context.new_call(api)?);
    let routing = &context.routing;
    let Some(route) = model.as_ref().and_then(|model| routing.routes.get(model.as_str())) else {
        return Ok((call, Itinerary::direct(routing, model.as_deref())?));
    };
    call.route = model;
    let stated = || labels::task_from(route.task_from.as_ref()?, &context.head.headers, body);
    call.labels.task = call.labels.task.take().or_else(stated);
    let mut itinerary = Itinerary::on_route(route, &mut call);
    if routing.settings.providers.len() > 1 {
        let following = stored_state::follow(context, route, api, body, &mut itinerary);
        call.is_fallback = Box::pin(following).await;
    }
    // Counting tokens is free, so it is no part of a trial.
    call.assignment = call.assignment.filter(|_| api.is_some());
    Ok((call, itinerary))
}

/// Sends an unread request to the provider of the stored reply that it names, or else to the
/// default provider.
pub(super) fn by_path<'a>(
    next: impl Stage<CallRequest<'a, Forwarding>>,
) -> impl Stage<CallRequest<'a, Upload>> {
    service_fn(move |request: CallRequest<'a, Upload>| async move {
        let CallRequest { context, call, plan: Upload { stored_reply, body } } = request;
        let settings = context.settings();
        let holder = match stored_reply.filter(|_| settings.providers.len() > 1) {
            Some(id) => context.worker.gateway.affinity.upstream_of(settings, &id).await,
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
            itinerary.home = home_provider(&context.routing).unwrap_or(itinerary.home);
        }
        let plan = Forwarding { itinerary, payload: Payload::Upload(body), sender: Sender::Client };
        pass_on(next, CallRequest { context, call, plan }).await
    })
}

/// Finds whose key a client holds, where the request itself does not say. The holder of a reply may
/// be a candidate's provider, which must not get that key.
fn home_provider(routing: &Routing) -> Option<Arc<Provider>> {
    let of_a_route =
        || routing.routes.values().map(|it| &it.home.provider).min_by_key(|it| &it.name);
    routing.settings.default_provider.as_ref().or_else(of_a_route).cloned()
}
