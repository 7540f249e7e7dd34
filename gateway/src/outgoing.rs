//! Turns a client's request into the one that a particular upstream gets: URL, headers and body.

mod url;

use std::sync::Arc;

use holdgate_config::{Provider, Upstream};
use holdgate_protocol::{Api, Edits, RequestBody};
use http::Request;
use http::header::CONTENT_LENGTH;
use http_body_util::Either;
use hyper::body::Incoming;

use crate::context::RequestContext;
use crate::headers::{self, Trust};
use crate::refusal::Refusal;
use crate::upstream::OutgoingBody;

/// The body of a client's request.
pub(crate) enum Payload {
    Json(RequestBody),
    /// An upload is streamed to the provider, so it can be sent only once.
    Upload(Incoming),
    /// The body has been sent or dropped, and no further attempt can follow.
    Spent,
}

pub(crate) struct Outgoing {
    pub(crate) request: Request<OutgoingBody>,
    /// Whether holdgate asked for usage on its own account, so the client must not see that event.
    pub(crate) hides_usage: bool,
}

/// `home` is the provider that the client was set up for, and the only one to see its credentials.
pub(crate) fn prepare(
    context: &RequestContext<'_>,
    api: Option<Api>,
    upstream: &Upstream,
    (home, has_gateway_key): (&Arc<Provider>, bool),
    payload: &mut Payload,
) -> Result<Outgoing, Refusal> {
    let (head, provider, target) = (context.head, &upstream.provider, &upstream.target);
    let trust = Trust {
        is_home: Arc::ptr_eq(provider, home),
        has_gateway_key,
        settings: context.settings(),
    };
    let mut headers = headers::for_provider(&head.headers, provider, trust);
    let (body, hides_usage) = if let Payload::Json(body) = payload {
        let needs_usage =
            provider.include_usage && api.is_some_and(|api| body.must_ask_for_usage(api));
        let edits = Edits::new(&target.remove, &target.rename, &target.set);
        let edited = target.has_edits().then(|| body.edited(edits)).transpose()?;
        let slices = edited.as_ref().unwrap_or(body).spliced(&upstream.model_json, needs_usage);
        (Either::Left(slices.into()), needs_usage && !body.asks_for_usage())
    } else if let Payload::Upload(upload) = std::mem::replace(payload, Payload::Spent) {
        headers.extend(head.headers.get(CONTENT_LENGTH).map(|it| (CONTENT_LENGTH, it.clone())));
        (Either::Right(upload), false)
    } else {
        (Either::Left(Default::default()), false)
    };
    let mut request = Request::new(body);
    *request.uri_mut() = url::at_provider(provider, target.split().1, &head.uri, trust)?;
    (*request.method_mut(), *request.headers_mut()) = (head.method.clone(), headers);
    Ok(Outgoing { request, hides_usage })
}
