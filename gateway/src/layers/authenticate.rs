//! The layer that finds the client's key, and refuses a request that has no valid one.

use std::borrow::Cow;
use std::future::ready;
use std::sync::Arc;

use holdgate_config::{ClientKey, KeyDigest, Settings, comes_from_a_web_page};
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
        match find_key(&routing.settings, head) {
            Ok(key) => {
                let routing = Arc::clone(routing);
                let context = RequestContext { worker, routing, key, head, is_body_read };
                Either::Left(pass_on(next, Authenticated { context, body }))
            }
            Err(refusal) => Either::Right(ready(Err(refusal))),
        }
    })
}

/// Returns the client's key, or `None` where the listener asks for none.
fn find_key<'a>(settings: &'a Settings, request: &Parts) -> Result<Option<&'a ClientKey>, Refusal> {
    if settings.keys.is_empty() {
        let is_web_page = comes_from_a_web_page(request, settings.server.listen.ip().is_loopback())
            && cors::allowed_origin(&settings.server, &request.headers).is_none();
        return if is_web_page { Err(Refusal::WebPage) } else { Ok(None) };
    }
    let presented = CREDENTIALS.into_iter().filter_map(|name| request.headers.get(name));
    let mut keys =
        presented.filter_map(|it| settings.keys.get(&KeyDigest::presented(it.as_bytes())));
    // Google's own examples give the key in the query.
    let in_the_query = || {
        let key = request.uri.query()?.split('&').find_map(|pair| pair.strip_prefix("key="))?;
        settings.keys.get(&KeyDigest::of(Cow::from(percent_decode_str(key))))
    };
    keys.next().or_else(in_the_query).map(Some).ok_or(Refusal::UnknownKey)
}
