//! The layer that finds the client's key, and refuses a request that has no valid one.

use std::borrow::Cow;
use std::future::ready;
use std::sync::Arc;

use holdgate_config::{ClientKey, KeyDigest, Keyring, Routing, comes_from_a_web_page};
use http::request::Parts;
use percent_encoding::percent_decode_str;
use tokio_util::either::Either;
use tower::service_fn;

use super::{Authenticated, ClientRequest, Stage, pass_on};
use crate::context::RequestContext;
use crate::cors;
use crate::headers::CREDENTIALS;
use crate::refusal::Refusal;

pub(super) fn layer<'a>(next: impl Stage<Authenticated<'a>>) -> impl Stage<ClientRequest<'a>> {
    service_fn(move |request: ClientRequest<'a>| {
        let ClientRequest { worker, routing, head, is_body_read, body } = request;
        match find_key(routing, head) {
            Ok(key) => {
                let routing = Arc::clone(routing);
                let context = RequestContext { worker, routing, key, head, is_body_read };
                Either::Left(pass_on(next, Authenticated { context, body }))
            }
            Err(refusal) => Either::Right(ready(Err(refusal))),
        }
    })
}

/// Returns the client's key, or `None` for a client without one where the listener asks for none.
fn find_key<'a>(routing: &'a Routing, request: &Parts) -> Result<Option<&'a ClientKey>, Refusal> {
    let (keys, server) = (&routing.keys, &routing.settings.server);
    if !keys.is_empty()
        && let Some(key) = presented_key(keys, request)?
    {
        return Ok(Some(key));
    }
    if keys.is_required {
        return Err(Refusal::UnknownKey);
    }
    let is_web_page = comes_from_a_web_page(request, server.listen.ip().is_loopback())
        && cors::allowed_origin(server, &request.headers).is_none();
    if is_web_page { Err(Refusal::WebPage) } else { Ok(None) }
}

/// The first valid key in the request. It fails if there are only keys that no longer hold.
fn presented_key<'a>(keys: &'a Keyring, request: &Parts) -> Result<Option<&'a ClientKey>, Refusal> {
    let headers = CREDENTIALS.into_iter().filter_map(|name| request.headers.get(name));
    // Google's own examples give the key in the query.
    let in_the_query = request.uri.query().into_iter().filter_map(|query| {
        let key = query.split('&').find_map(|pair| pair.strip_prefix("key="))?;
        Some(KeyDigest::of(Cow::from(percent_decode_str(key))))
    });
    let digests = headers.map(|it| KeyDigest::presented(it.as_bytes())).chain(in_the_query);
    let mut answer = Ok(None);
    for (key, validity) in digests.filter_map(|digest| keys.find(&digest)) {
        if validity.holds() {
            return Ok(Some(key));
        }
        answer = Err(Refusal::RetiredKey);
    }
    answer
}
