//! The OTLP/HTTP receiver: stores the calls in an export, and answers as that protocol asks.

use std::sync::Arc;

use bytes::Bytes;
use compact_str::CompactString;
use holdgate_ledger::{Event, Reports, now};
use holdgate_protocol::error::ErrorShape;
use http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Response, Version};
use hyper::body::Incoming;
use serde_json::Value;
use tokio::sync::RwLock;

use super::reports::bytes_until_stored;
use crate::context::RequestContext;
use crate::memory::Reservation;
use crate::refusal::Refusal;
use crate::relay::{Reply, whole_reply};
use crate::traces::Traces;

const MOST_BYTES: usize = 64 << 20;

/// Each export shares this lock until it is on disk. One that takes back an earlier export's call
/// waits for the others, as that call may still be on its way.
static IN_FLIGHT: RwLock<()> = RwLock::const_new(());

/// `fixed_agent` outranks any that the spans name.
pub(super) async fn answer(
    context: &RequestContext<'_>,
    fixed_agent: Option<CompactString>,
    body: Incoming,
    mut reservation: Reservation,
) -> Reply {
    let body = context.read_body(body, MOST_BYTES, &mut reservation).await;
    let is_unread = body.is_err();
    let stored = async { store(context, fixed_agent, body?, reservation).await };
    let refusal = match stored.await {
        Ok(answer) => return whole_reply(in_format_of(context.head, Response::new(answer))),
        Err(refusal) => refusal,
    };
    context.worker.gateway.metrics.count_refusal(refusal.status_and_code().1);
    let mut response = as_status(&refusal, context.head);
    // Unread bytes end the connection, and a client that is not told would use it again.
    if is_unread && context.head.version < Version::HTTP_2 {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    whole_reply(response)
}

fn in_format_of<B>(head: &Parts, mut response: Response<B>) -> Response<B> {
    let format = if is_json(head) { "application/json" } else { "application/x-protobuf" };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(format));
    response
}

fn is_json(head: &Parts) -> bool {
    let format = head.headers.get(CONTENT_TYPE).map(|it| it.as_bytes().to_ascii_lowercase());
    format.is_some_and(|it| it.starts_with(b"application/json"))
}

/// Returns the body that acknowledges the export.
async fn store(
    context: &RequestContext<'_>,
    fixed_agent: Option<CompactString>,
    body: Bytes,
    mut reservation: Reservation,
) -> Result<Vec<u8>, Refusal> {
    let encoding = context.head.headers.get(CONTENT_ENCODING);
    let is_gzip = match encoding.map(|it| it.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"identity") => false,
        Some(b"gzip") => true,
        Some(_) => return Err(Refusal::Invalid("send traces plain, or with gzip".into())),
    };
    let (labels, is_json) = (context.new_call(None)?.labels, is_json(context.head));
    let fixed_tags = super::tags_of_key(context);
    let (gateway, settings) = (&context.worker.gateway, Arc::clone(&context.routing.settings));
    let read_traces = Arc::clone(&gateway.read_traces);
    let permit = Arc::clone(&gateway.export_permits).acquire_owned().await;
    let in_flight = IN_FLIGHT.read().await;
    // A large export must not hold up this thread's calls. The reservation goes with the work,
    // which carries on even if the client hangs up.
    let reading = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        let traces = Traces { body: &body, is_json, is_gzip, agent: labels.agent.as_deref() };
        let mut no_room = None;
        let reserve = &mut |bytes| reservation.grow(bytes).map_err(|it| no_room = Some(it)).is_ok();
        let read = read_traces(traces, reserve);
        let (mut calls, answer) = read.map_err(|it| no_room.unwrap_or(Refusal::Invalid(it)))?;
        // The reader has freed what it unpacked and parsed, so only its calls wait for the disk.
        let held_by = |call| bytes_until_stored(call) + 2 * labels.tags.bytes();
        let still_held = body.len() + calls.iter().map(held_by).sum::<usize>();
        drop(reservation.split_off(still_held));
        reservation.grow_to(still_held)?;
        for call in &mut calls {
            call.agent = fixed_agent.clone().or(call.agent.take());
            call.tags = fixed_tags.filled_from(&call.tags).filled_from(&labels.tags);
        }
        let events = Reports { calls, outcomes: Vec::new() }.into_events(&settings.prices, now());
        Ok::<_, Refusal>((events.map_err(Refusal::Invalid)?, answer, reservation))
    });
    let (mut events, answer, _reservation) = reading.await.or(Err(Refusal::Unrecorded))??;
    let withdrawals: Vec<_> =
        events.extract_if(.., |it| matches!(it, Event::Withdrawn(_))).collect();
    gateway.ledger.ingest(events).await.or(Err(Refusal::Unrecorded))?;
    drop(in_flight);
    if !withdrawals.is_empty() {
        drop(IN_FLIGHT.write().await);
        gateway.ledger.ingest(withdrawals).await.or(Err(Refusal::Unrecorded))?;
    }
    Ok(answer)
}

/// A refusal as a `google.rpc.Status` in the request's encoding, which is where exporters look for
/// the reason.
pub(crate) fn as_status(refusal: &Refusal, head: &Parts) -> Response<Vec<u8>> {
    let response = refusal.response(ErrorShape::of(head.uri.path(), &head.headers));
    let code: u8 = match response.status().as_u16() {
        401 => 16,
        403 => 7,
        408 => 4,
        413 | 429 => 8,
        500.. => 14,
        _ => 3,
    };
    let message = refusal.to_string();
    in_format_of(head, response).map(|usual| {
        if is_json(head) {
            // OTLP ignores unknown fields, so holdgate's usual `error` stays beside these two.
            let mut status: serde_json::Map<_, _> =
                serde_json::from_str(&usual).unwrap_or_default();
            status.extend([("code".into(), Value::from(code)), ("message".into(), message.into())]);
            return Value::Object(status).to_string().into_bytes();
        }
        // Field 1 is the code. Field 2 is the message, after its length in groups of seven bits.
        let (mut status, mut length) = (vec![0x08, code, 0x12], message.len());
        while length >= 0x80 {
            status.push(length as u8 | 0x80);
            length >>= 7;
        }
        status.push(length as u8);
        status.extend(message.bytes());
        status
    })
}
