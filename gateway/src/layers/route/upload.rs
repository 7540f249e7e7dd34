//! The body of a request that passes through. It is streamed, unless only it can name the model
//! that prices the reply.

use std::sync::Arc;

use holdgate_protocol::path::unrouted::{BatchStatus, Unrouted, model_of_request};
use http::Version;
use http::header::{CONTENT_TYPE, HOST};
use http::uri::Authority;
use http_body::Body;
use hyper::body::Incoming;

use crate::context::RequestContext;
use crate::itinerary::Itinerary;
use crate::layers::{Forwarding, Sender};
use crate::meter::{Metering, UnroutedRequest};
use crate::outgoing::Payload;
use crate::path::AzureCall;
use crate::refusal::Refusal;

/// Outside audio and images, a longer body is likely to be a batch or a file.
const LARGEST_READ_JSON: u64 = 1 << 20;

pub(super) async fn plan(
    context: &RequestContext<'_>,
    itinerary: Itinerary,
    kind: Option<Unrouted>,
    body: Incoming,
) -> Result<Forwarding, Refusal> {
    let (payload, upload) = match kind.as_ref().is_some_and(|it| is_read(context, it, &body)) {
        true => {
            let (mut memory, most) =
                (context.reservation(), context.settings().server.max_body_bytes);
            let bytes = context.read_body(body, most, &mut memory).await?;
            (Payload::Spent, Some(memory.attach_to(bytes)))
        }
        false => (Payload::Upload(body), None),
    };
    let metering = kind.map(|kind| {
        let azure = context.head.extensions.get::<AzureCall>();
        let deployment = azure.and_then(|it| it.deployment.as_deref()).filter(|it| it.len() <= 256);
        let request = UnroutedRequest {
            model: deployment.map(Into::into).or_else(|| model_of_request(upload.as_ref()?)),
            results_origin: matches!(kind, Unrouted::MessageBatch(_))
                .then(|| own_origin(context))
                .flatten(),
            ..UnroutedRequest::new(kind)
        };
        Arc::new(Metering { unrouted: Some(request), ..Metering::default() })
    });
    Ok(Forwarding { itinerary, payload, sender: Sender::Client, metering, upload })
}

/// The start of a URL by which the client reaches holdgate, or `None` if a guess could break it.
///
/// A proxy may hide the scheme, the host or a prefix. A client with one of holdgate's keys could not
/// use the provider's address anyway, so its SDK then gets a bare path.
fn own_origin(context: &RequestContext<'_>) -> Option<String> {
    let (head, has_tls) = (context.head, context.settings().server.tls.is_some());
    let is_from_a_proxy = head.version == Version::HTTP_10
        || head.headers.keys().map(|name| name.as_str()).any(|name| {
            name.starts_with("x-forwarded-") || matches!(name, "forwarded" | "via" | "x-real-ip")
        });
    let host = || Authority::try_from(head.headers.get(HOST)?.as_bytes()).ok();
    // With no port, a balancer may have taken the TLS off.
    let direct = head.uri.authority().cloned().or_else(host);
    let direct = direct.filter(|it| !is_from_a_proxy && (has_tls || it.port().is_some()));
    let takes_a_path = context.key.is_some() && BatchStatus::takes_a_bare_path(&head.headers);
    direct
        .map(|host| format!("{}://{host}", if has_tls { "https" } else { "http" }))
        .or_else(|| takes_a_path.then(String::new))
}

fn is_read(context: &RequestContext<'_>, kind: &Unrouted, body: &Incoming) -> bool {
    let (size, most) = (body.size_hint(), context.settings().server.max_body_bytes as u64);
    let media_type = context.head.headers.get(CONTENT_TYPE);
    let is_json = media_type.is_some_and(|it| it.as_bytes().starts_with(b"application/json"));
    match kind {
        Unrouted::Media => size.lower() <= most,
        Unrouted::Work => is_json && size.exact().is_some_and(|it| it <= LARGEST_READ_JSON),
        _ => false,
    }
}
