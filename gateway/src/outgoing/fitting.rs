//! Gives `holdgate_protocol` what it needs to fit a request to an upstream, and plans the way back.

use holdgate_config::Upstream;
use holdgate_protocol::sealed::Seal;
use holdgate_protocol::translate::Translation;
use holdgate_protocol::{Fitted, Fitting, Unfit};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Response};

use super::{Leg, ModelCall, Unsent};
use crate::context::RequestContext;
use crate::headers;
use crate::refusal::Refusal;
use crate::relay::{Delivery, Rewrite};

/// Whether the request can be sent to `upstream`, with translation if need be.
pub(crate) fn can_take(upstream: &Upstream, asked: &ModelCall, head: &Parts) -> bool {
    let fitting = fitting_for(upstream, asked);
    (asked.routed.spoken().is_among(&upstream.apis) && !fitting.adapts)
        || fitting.fit(&asked.body, asked.routed, head.uri.path()).is_ok()
}

fn fitting_for<'a>(upstream: &'a Upstream, asked: &ModelCall) -> Fitting<'a> {
    upstream.fitting(asked.model.as_deref() == Some(upstream.target.split().1))
}

pub(super) fn fit(
    context: &RequestContext<'_>,
    leg: &Leg,
    asked: &ModelCall,
) -> Result<Fitted, Refusal> {
    let (target, origins) = (&leg.upstream.target, &context.worker.gateway.origins);
    let origin = |value: &[u8]| match origins.maker_of(value) {
        Some(maker) => maker.seal,
        None if leg.distrusts_sealed_state => {
            origins.note_as_foreign(value);
            Seal::NOBODY
        }
        None => Seal::new(&leg.home.name, asked.routed.spoken()),
    };
    let mut fitting = fitting_for(&leg.upstream, asked);
    if leg.distrusts_sealed_state || origins.are_needed(context.settings()) {
        fitting.origin = Some(&origin);
    }
    fitting.fit(&asked.body, asked.routed, context.head.uri.path()).map_err(|unfit| match unfit {
        Unfit::Untranslatable(why) => Refusal::Untranslatable { target: target.model.clone(), why },
        other => Refusal::Invalid(other.to_string()),
    })
}

/// Answers a count of tokens for a provider whose API cannot make one.
pub(super) fn estimated_count(translation: &Translation) -> Unsent {
    let mut reply = Response::new(translation.estimated_count());
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply.headers_mut().insert(headers::ESTIMATED, HeaderValue::from_static("true"));
    Unsent::Answered(reply.into())
}

pub(super) fn delivery(
    context: &RequestContext<'_>,
    leg: &Leg,
    asked: &ModelCall,
    fitted: &Fitted,
) -> Result<Delivery, Refusal> {
    let (gateway, target) = (&context.worker.gateway, &leg.upstream.target);
    let mut delivery = Delivery::default();
    delivery.name_dropped(&fitted.dropped);
    if let Some(copy) = &fitted.body {
        // A request of the largest size must succeed when nothing else is open.
        let room =
            context.settings().server.request_buffer_bytes.saturating_sub(asked.body.bytes().len());
        delivery.reservation.insert(context.reservation()).grow(copy.bytes().len().min(room))?;
    }
    if let Some(translation) = &fitted.translation {
        let tally = gateway.ledger.tally();
        translation
            .unknown_fields
            .iter()
            .for_each(|it| tally.note_unknown_field(&target.model, it));
        let seconds = u64::try_from(holdgate_ledger::now() / 1_000_000).unwrap_or_default();
        let translator = translation.translator(rand::random(), seconds, target.split().1);
        let input =
            (translation.is_kept && leg.is_for_a_client).then(|| asked.body.input_to_keep());
        delivery.rewrite = translator.map(|it| Rewrite::translation(fitted.api, it, input));
    } else if leg.is_for_a_client
        && asked.routed.api().is_some_and(|api| api.generates_text())
        && gateway.origins.are_needed(context.settings())
    {
        delivery.rewrite =
            Some(Rewrite::SealedState { api: fitted.api, adds_seals: !leg.is_home() });
    }
    Ok(delivery)
}
