//! Turns a client's request into the one that a particular upstream gets: URL, headers and body.

mod fitting;
mod translated_headers;
mod url;

use std::sync::Arc;

use compact_str::CompactString;
use holdgate_config::{Provider, Upstream};
use holdgate_pricing::MostTokens;
use holdgate_protocol::path::{Routed, asks_for_a_stream};
use holdgate_protocol::{Api, RequestBody, Vendor};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, Request, Response};
use http_body_util::Either;
use hyper::body::Incoming;

pub(crate) use self::fitting::can_take;
use self::url::Place;
use crate::context::RequestContext;
use crate::headers::{self, Trust};
use crate::refusal::Refusal;
use crate::relay::Delivery;
use crate::upstream::OutgoingBody;

/// A request to a model, as its sender wrote it.
pub(crate) struct ModelCall {
    pub(crate) body: RequestBody,
    pub(crate) routed: Routed,
    /// The model that a client asked for. holdgate's own calls name none.
    pub(crate) model: Option<CompactString>,
}

/// The body of a client's request.
pub(crate) enum Payload {
    Json(Arc<ModelCall>),
    /// An upload is streamed to the provider, so it can be sent only once.
    Upload(Incoming),
    /// The body has been sent or dropped, and no further attempt can follow.
    Spent,
}

impl Payload {
    /// Shares a body that can be sent again, and gives away one that cannot.
    pub(crate) fn for_an_attempt(&mut self) -> Self {
        match self {
            Self::Json(asked) => Self::Json(Arc::clone(asked)),
            _ => std::mem::replace(self, Self::Spent),
        }
    }
}

/// Where one attempt goes, and what may go with it.
pub(crate) struct Leg {
    pub(crate) upstream: Arc<Upstream>,
    /// The provider that the client was set up for, and the only one to see its credentials.
    pub(crate) home: Arc<Provider>,
    pub(crate) has_gateway_key: bool,
    /// Whether a client will get the reply, and may send parts of it back.
    pub(crate) is_for_a_client: bool,
    /// Whether sealed state of unknown origin is left out, as a provider has failed to open it.
    pub(crate) distrusts_sealed_state: bool,
}

impl Leg {
    fn is_home(&self) -> bool {
        Arc::ptr_eq(&self.upstream.provider, &self.home)
    }
}

pub(crate) struct Outgoing {
    pub(crate) request: Request<OutgoingBody>,
    /// The API that the provider answers in, or `None` for a request that is not metered.
    pub(crate) metered_as: Option<Api>,
    pub(crate) asks_for_a_stream: bool,
    pub(crate) most_tokens: Option<MostTokens>,
    pub(crate) delivery: Delivery,
}

/// Why an attempt reaches no provider.
pub(crate) enum Unsent {
    Refused(Refusal),
    /// holdgate has answered it itself.
    Answered(Box<Response<Vec<u8>>>),
}

impl<T: Into<Refusal>> From<T> for Unsent {
    fn from(refusal: T) -> Self {
        Self::Refused(refusal.into())
    }
}

pub(crate) fn prepare(
    context: &RequestContext<'_>,
    leg: &Leg,
    payload: &mut Payload,
) -> Result<Outgoing, Unsent> {
    let (head, upstream, provider) = (context.head, &leg.upstream, &leg.upstream.provider);
    let (settings, keys) = (context.settings(), &context.routing.keys);
    let trust =
        Trust { is_home: leg.is_home(), has_gateway_key: leg.has_gateway_key, settings, keys };
    let mut headers = headers::for_provider(&head.headers, provider, trust);
    let mut outgoing = Outgoing {
        request: Request::new(Either::Left(Default::default())),
        metered_as: None,
        asks_for_a_stream: false,
        most_tokens: None,
        delivery: Delivery::default(),
    };
    let place = match std::mem::replace(payload, Payload::Spent) {
        Payload::Json(asked) => add_model_call(context, leg, &asked, &mut headers, &mut outgoing)?,
        Payload::Upload(upload) => {
            headers.extend(head.headers.get(CONTENT_LENGTH).map(|it| (CONTENT_LENGTH, it.clone())));
            *outgoing.request.body_mut() = Either::Right(upload);
            Place::Unread
        }
        Payload::Spent => Place::Unread,
    };
    for name in &upstream.target.remove_headers {
        // The provider's own key has already replaced the client's header of that name.
        if provider.credential.as_ref().is_none_or(|(own, _)| own != name.as_str()) {
            headers.remove(name);
        }
    }
    let (uri, is_for_gemini) = url::at_provider(upstream, head, place, trust)?;
    if is_for_gemini {
        translated_headers::move_key_for_gemini(&mut headers, provider);
    }
    let request = &mut outgoing.request;
    (*request.method_mut(), *request.uri_mut()) = (head.method.clone(), uri);
    *request.headers_mut() = headers;
    Ok(outgoing)
}

fn add_model_call(
    context: &RequestContext<'_>,
    leg: &Leg,
    asked: &ModelCall,
    headers: &mut HeaderMap,
    outgoing: &mut Outgoing,
) -> Result<Place, Unsent> {
    let (upstream, spoken) = (&leg.upstream, asked.routed.spoken());
    let fitted = fitting::fit(context, leg, asked)?;
    let (api, body) = (fitted.api, fitted.body.as_ref().unwrap_or(&asked.body));
    if fitted.translation.is_some() || upstream.provider.vendor == Vendor::Google {
        translated_headers::check_key(headers, &upstream.provider)?;
    }
    let place = match &fitted.translation {
        None if api.names_model_in_path() => Place::Gemini,
        None => Place::AsAsked,
        Some(translation) => {
            translated_headers::rewrite(headers, api, &upstream.provider);
            Place::Translated(
                translation.path.ok_or_else(|| fitting::estimated_count(translation))?,
            )
        }
    };
    let needs_usage = upstream.provider.include_usage
        && asked.routed.api().is_some()
        && body.must_ask_for_usage(api);
    let slices = match api.names_model_in_path() {
        true => body.spliced(&upstream.model_json.replacen('"', "\"models/", 1), false),
        false => body.spliced(&upstream.model_json, needs_usage),
    };
    // The body has been unpacked.
    headers.remove(CONTENT_ENCODING);
    *outgoing.request.body_mut() = Either::Left(slices.into());
    outgoing.metered_as = asked.routed.api().map(|_| api);
    let (model, quirks) = (upstream.target.split().1, upstream.fitting(false).quirks);
    outgoing.most_tokens = outgoing.metered_as.and_then(|api| body.most_tokens(api, model, quirks));
    outgoing.asks_for_a_stream = asked.body.asks_for_a_stream()
        || (spoken.names_model_in_path() && asks_for_a_stream(context.head.uri.path()));
    outgoing.delivery = fitting::delivery(context, leg, asked, &fitted)?;
    outgoing.delivery.hides_usage = needs_usage && api == spoken && !asked.body.asks_for_usage();
    Ok(place)
}
