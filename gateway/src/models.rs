//! `GET /v1/models`: the routes, then the default provider's own models.

use holdgate_protocol::models::{entry, is_later_page, list_with_routes};
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::admission::may_use;
use crate::context::RequestContext;
use crate::layers::pass_through;
use crate::memory::Reservation;
use crate::path::Unread;
use crate::refusal::Refusal;
use crate::relay::{Reply, json_reply};

const LARGEST_LIST: usize = 16 << 20;
/// A list of models takes about this many times its length once it is parsed into a tree.
const PARSED_SIZE_FACTOR: usize = 16;

fn visible_routes<'a>(context: &'a RequestContext<'_>) -> Vec<&'a str> {
    // The provider describes a stand-in's model, as it did before, to whoever may ask it.
    let may_ask_the_provider = may_use(context.key, None);
    let routes = context.routing.routes.iter();
    let routes = routes.filter(|(_, route)| route.stand_in.is_none() || !may_ask_the_provider);
    let mut names: Vec<_> = routes.map(|(name, _)| name.as_str()).collect();
    names.retain(|name| may_use(context.key, Some(name)));
    names.sort_unstable();
    names
}

pub(crate) async fn describe(
    context: RequestContext<'_>,
    name: &str,
    body: Incoming,
) -> Result<Reply, Refusal> {
    if visible_routes(&context).contains(&name) {
        return Ok(json_reply(&entry(name)));
    }
    pass_through(context, Unread::default(), body).await
}

pub(crate) async fn list(context: RequestContext<'_>, body: Incoming) -> Result<Reply, Refusal> {
    let routes = visible_routes(&context);
    let from_provider = pass_through(context.clone(), Unread::default(), body).await;
    if routes.is_empty() || context.head.uri.query().is_some_and(is_later_page) {
        return from_provider;
    }
    let mut reservation = context.reservation();
    let listed = match from_provider {
        // Clients list models to test their key.
        Ok(reply) if reply.status() == StatusCode::UNAUTHORIZED => return Ok(reply),
        Ok(reply) if reply.status().is_success() => read_list(reply, &mut reservation).await?,
        _ => Vec::new(),
    };
    Ok(json_reply(&list_with_routes(&listed, &routes)))
}

/// Reads the provider's list, and reserves room to parse it. One that breaks off or is too large
/// reads as empty, so that the routes are still listed.
async fn read_list(mut reply: Reply, reservation: &mut Reservation) -> Result<Vec<u8>, Refusal> {
    let mut list = Vec::new();
    while let Some(frame) = reply.frame().await {
        match frame.map(|frame| frame.into_data().unwrap_or_default()) {
            Ok(data) if list.len() + data.len() <= LARGEST_LIST => {
                reservation.grow_or_fill(data.len() * PARSED_SIZE_FACTOR)?;
                list.extend_from_slice(&data);
            }
            _ => return Ok(Vec::new()),
        }
    }
    Ok(list)
}
