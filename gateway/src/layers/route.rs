//! The layers that choose a request's upstreams: by the model in its body, or else by its path.

mod stored_state;
mod upload;

use std::sync::Arc;

use compact_str::CompactString;
use holdgate_config::{Provider, Routing};
use holdgate_protocol::RequestBody;
use holdgate_protocol::path::Routed;
use holdgate_protocol::path::unrouted::Unrouted;
use tower::service_fn;

use super::{CallRequest, Forwarding, ModelRequest, Sender, Stage, Upload, pass_on};
use crate::call::PendingCall;
use crate::context::RequestContext;
use crate::itinerary::Itinerary;
use crate::labels;
use crate::meter::{Metering, UnroutedRequest};
use crate::outgoing::{ModelCall, Payload};
use crate::path::{self, AzureCall};
use crate::refusal::Refusal;

/// This stands for the model of a request that only passes through.
const UNMETERED: &str = "(unmetered)";

/// Reads the body, and sends the call where its `model` says. The body counts against the memory
/// budget until the reply begins to go out.
pub(super) fn by_model<'a>(
    next: impl Stage<CallRequest<'a, Forwarding>>,
) -> impl Stage<ModelRequest<'a>> {
    service_fn(move |ModelRequest { mut context, routed, body }| async move {
        let (bytes, mut reservation) = context.read_unpacked_body(body).await?;
        let answering = {
            let body = RequestBody::parse(bytes, context.settings().server.max_nesting)?;
            let model = model_of(&context, routed, &body)?;
            let body = match completed(&context, routed, &body)? {
                Some(whole) => reservation.grow_or_fill(whole.bytes().len()).map(|()| whole)?,
                None => body,
            };
            context.refresh_routing();
            let (call, itinerary) = choose(&context, routed, model.clone(), &body).await?;
            let metering = metering_of(routed, &body);
            let payload = Payload::Json(ModelCall { body, routed, model }.into());
            let plan =
                Forwarding { itinerary, payload, sender: Sender::Client, metering, upload: None };
            pass_on(next, CallRequest { context, call, plan })
        };
        answering.await
    })
}

fn metering_of(routed: Routed, body: &RequestBody) -> Option<Arc<Metering>> {
    let metering = if routed.runs_in_background(body) {
        Metering {
            is_background: true,
            most_output: routed.most_output(body),
            ..Metering::default()
        }
    } else if routed.may_state_usage() {
        let request =
            UnroutedRequest { has_a_target: true, ..UnroutedRequest::new(Unrouted::Work) };
        Metering { unrouted: Some(request), ..Metering::default() }
    } else {
        return None;
    };
    Some(Arc::new(metering))
}

/// The model that a request asks for. Gemini's and Azure's paths name it, and outrank the body.
fn model_of(
    context: &RequestContext<'_>,
    routed: Routed,
    body: &RequestBody,
) -> Result<Option<CompactString>, Refusal> {
    let in_the_path = match routed.spoken().names_model_in_path() {
        true => path::gemini_model_and_action(context.head.uri.path()).map(|(model, _)| model),
        false => context.head.extensions.get::<AzureCall>().and_then(|it| it.deployment.clone()),
    };
    match in_the_path {
        None => Ok(body.model()?),
        Some(model) if (1..=256).contains(&model.len()) && !model.contains(char::is_control) => {
            Ok(Some(model.into()))
        }
        Some(_) => Err(Refusal::Invalid(
            "the model in the path must be a name of at most 256 bytes".into(),
        )),
    }
}

/// The body with what it leaves to the path or to holdgate's memory, or `None` if it is whole.
fn completed(
    context: &RequestContext<'_>,
    routed: Routed,
    body: &RequestBody,
) -> Result<Option<RequestBody>, Refusal> {
    let (kept, most_bytes) =
        (&context.worker.gateway.kept_replies, context.settings().server.max_body_bytes);
    let continued = match routed.spoken().stores_replies() {
        true => body.with_kept_replies(most_bytes, |id| kept.get(id))?,
        false => None,
    };
    match context.head.extensions.get::<AzureCall>().is_some_and(|it| it.deployment.is_some()) {
        true => Ok(continued.as_ref().unwrap_or(body).with_a_model()?.or(continued)),
        false => Ok(continued),
    }
}

async fn choose(
    context: &RequestContext<'_>,
    routed: Routed,
    model: Option<CompactString>,
    body: &RequestBody,
) -> Result<(PendingCall, Itinerary), Refusal> {
    let (api, routing, headers) = (routed.spoken(), &context.routing, &context.head.headers);
    let mut call = context.new_call(routed.api())?;
    let is_for_azure = context.head.extensions.get::<AzureCall>().is_some();
    let route = model.as_ref().and_then(|model| routing.route_for(model, api, is_for_azure));
    let stated = || labels::task_from(route?.task_from.as_ref()?, headers, body);
    call.labels.task =
        call.labels.task.take().or_else(stated).or_else(|| labels::session(headers, body));
    call.is_structured = body.demands_structure();
    let Some(route) = route else {
        let itinerary = Itinerary::direct(routing, model.as_deref(), api, is_for_azure)?;
        let target = itinerary.upstreams.first().map(|it| it.target.model.as_str());
        call.names_provider = target == model.as_deref();
        return Ok((call, itinerary));
    };
    call.route = model;
    let mut itinerary = Itinerary::on_route(route, &mut call);
    if routing.settings.providers.len() > 1 {
        let following = stored_state::follow(context, route, api, body, &mut itinerary);
        call.is_fallback = Box::pin(following).await;
    }
    // Counting tokens is free, so it is no part of a trial.
    call.assignment = call.assignment.filter(|_| routed.api().is_some());
    Ok((call, itinerary))
}

/// Sends an unread request to the provider of the stored reply that it names, or else to one that
/// speaks the client's API.
pub(super) fn by_path<'a>(
    next: impl Stage<CallRequest<'a, Forwarding>>,
) -> impl Stage<CallRequest<'a, Upload>> {
    service_fn(move |request: CallRequest<'a, Upload>| async move {
        let CallRequest { context, call, plan: Upload { unread, body } } = request;
        let settings = context.settings();
        let holder = match unread.stored_reply.filter(|_| settings.providers.len() > 1) {
            Some(id) => context.worker.gateway.affinity.upstream_of(settings, &id).await,
            None => None,
        };
        let (api, azure) =
            (context.error_shape().api(), context.head.extensions.get::<AzureCall>());
        let deployment = azure.and_then(|it| it.deployment.as_deref());
        let provider = match (&holder, azure) {
            (Some(holder), _) => Some(&holder.provider),
            (None, Some(_)) => {
                settings.provider_for_deployment(deployment.unwrap_or_default(), api).ok()
            }
            (None, None) => settings.provider_for_api(api),
        };
        let provider = provider.ok_or_else(|| {
            Refusal::NoDestination(format!(
                "this path names no provider; set `server.default_provider` to one that speaks {api}"
            ))
        })?;
        let mut itinerary = Itinerary::to(provider, UNMETERED);
        if holder.is_some() {
            itinerary.home = home_provider(&context.routing, provider).unwrap_or(itinerary.home);
        }
        let plan = upload::plan(&context, itinerary, unread.kind, body).await?;
        pass_on(next, CallRequest { context, call, plan }).await
    })
}

/// Finds whose key a client holds, where the request itself does not say. The holder of a reply may
/// be a candidate's provider, which must not get that key.
fn home_provider(routing: &Routing, holder: &Provider) -> Option<Arc<Provider>> {
    // A stand-in says nothing of the clients of a provider that it never sent a call to.
    let routes = routing.routes.values().filter(|route| {
        route.stand_in.as_ref().is_none_or(|it| it.other_providers.contains(&holder.name))
    });
    let of_a_route = || routes.map(|it| &it.home.provider).min_by_key(|it| &it.name);
    routing.settings.default_provider.as_ref().or_else(of_a_route).cloned()
}
