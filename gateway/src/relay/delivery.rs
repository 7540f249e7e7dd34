//! What must be done to a provider's reply, after it is metered, before its client can have it.

use std::sync::Arc;

use bytes::Bytes;
use compact_str::CompactString;
use holdgate_protocol::Api;
use holdgate_protocol::sealed::{Seal, made_in, with_seals};
use holdgate_protocol::translate::{KeptReply, ReplyShape, Translator};
use http::header::CONTENT_TYPE;
use http::response::Parts;
use http::{HeaderValue, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::headers;
use crate::memory::{Reservation, UNCOUNTED_BYTES};
use crate::meter::Meter;
use crate::origins::Maker;

/// Clients name the fields, and refuse a reply whose headers are too long.
const MOST_DROPPED_NAMES: usize = 32;
const LONGEST_DROPPED_NAME: usize = 64;
const NOT_IN_A_NAME: &AsciiSet = &CONTROLS.add(b',').add(b' ').add(b'%');

#[derive(Default)]
pub(crate) struct Delivery {
    /// Whether holdgate asked for usage on its own account, so the client must not see that event.
    pub(crate) hides_usage: bool,
    /// Whether another target could take the call if its stream opens by refusing the prompt's length.
    pub(crate) looks_for_an_overflow: bool,
    pub(crate) rewrite: Option<Rewrite>,
    /// The memory of the request's rewritten copy, which is held until the reply begins.
    pub(crate) reservation: Option<Reservation>,
    dropped: Option<HeaderValue>,
}

pub(crate) enum Rewrite {
    Translation(Box<Translating>),
    /// The sealed state in the reply is noted, and gets a seal unless it is from the client's own
    /// provider.
    SealedState {
        api: Api,
        adds_seals: bool,
    },
}

pub(crate) struct Translating {
    /// The provider's API.
    api: Api,
    translator: Translator,
    /// The request's input, if the client may continue this reply by its id.
    input: Option<Bytes>,
    reservation: Option<Reservation>,
}

impl Delivery {
    pub(crate) fn name_dropped(&mut self, names: &[String]) {
        if names.is_empty() {
            return;
        }
        let names = names.iter().take(MOST_DROPPED_NAMES).map(|name| {
            let start: String = name.chars().take(LONGEST_DROPPED_NAME).collect();
            utf8_percent_encode(&start, NOT_IN_A_NAME).to_string()
        });
        self.dropped = HeaderValue::try_from(names.collect::<Vec<_>>().join(", ")).ok();
    }

    /// The id that the client gets in place of the provider's.
    pub(crate) fn reply_id(&self) -> Option<CompactString> {
        let Some(Rewrite::Translation(it)) = &self.rewrite else { return None };
        it.translator.reply_id().map(Into::into)
    }

    /// Tells the client what was done to its request, and returns what is to be done to the body.
    pub(super) fn begin(self, head: &mut Parts, is_stream: bool) -> Option<Rewrite> {
        let (headers, status) = (&mut head.headers, head.status.as_u16());
        headers.extend(self.dropped.map(|names| (headers::DROPPED, names)));
        let mut rewrite = self.rewrite?;
        let Rewrite::Translation(translating) = &mut rewrite else { return Some(rewrite) };
        let shape = match status {
            300.. => ReplyShape::Error(status),
            _ if is_stream => ReplyShape::Stream,
            _ => ReplyShape::Document,
        };
        translating.translator.expect(shape);
        if shape != ReplyShape::Stream {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        headers.insert(headers::API, HeaderValue::from_static(translating.api.name()));
        // Each vendor's SDK shows the request's id from a header of its own.
        if let Some(id) = headers.get("request-id").or(headers.get("x-request-id")).cloned() {
            headers.insert("request-id", id.clone());
            headers.insert("x-request-id", id);
        }
        Some(rewrite)
    }
}

impl Rewrite {
    pub(crate) fn translation(api: Api, translator: Translator, input: Option<Bytes>) -> Self {
        Self::Translation(Translating { api, translator, input, reservation: None }.into())
    }

    pub(super) fn is_a_translation(&self) -> bool {
        matches!(self, Self::Translation(_))
    }

    /// The status for a reply that came with 200, and has turned out to be an error.
    pub(super) fn failure_status(&self) -> Option<StatusCode> {
        let Self::Translation(it) = self else { return None };
        StatusCode::from_u16(it.translator.failure_status()?).ok()
    }

    /// `bytes` are a whole document or whole events, unless those were too large to hold.
    pub(super) fn apply(&mut self, bytes: Bytes, is_end: bool, meter: &Meter) -> Bytes {
        let (api, adds_seals) = match self {
            Self::Translation(translating) => return translating.apply(&bytes, is_end, meter),
            &mut Self::SealedState { api, adds_seals } => (api, adds_seals),
        };
        let (seal, mut maker) = (|| Seal::new(&meter.provider().name, api), None);
        made_in(api, &bytes, |value| {
            let target = || meter.upstream.target.model.as_str().into();
            let maker =
                maker.get_or_insert_with(|| Arc::new(Maker { seal: seal(), target: target() }));
            meter.worker.gateway.origins.note(value, Arc::clone(maker));
        });
        let sealed = maker.filter(|_| adds_seals).and_then(|it| with_seals(api, &bytes, it.seal));
        sealed.map_or(bytes, Bytes::from)
    }
}

impl Translating {
    fn apply(&mut self, bytes: &[u8], is_end: bool, meter: &Meter) -> Bytes {
        let mut translated = self.translator.push(bytes);
        if is_end {
            translated.extend(self.translator.finish());
        }
        // The provider has charged for the reply, so a full budget refuses new requests and not this.
        let counted = self.translator.held_bytes().saturating_sub(UNCOUNTED_BYTES);
        if counted > 0 {
            _ = self.reservation.get_or_insert_with(|| meter.reservation()).grow_to(counted);
        }
        if let Some(input) = self.input.take_if(|_| self.translator.has_ended())
            && let Some((id, output)) =
                self.translator.reply_id().zip(self.translator.output_items())
        {
            meter.worker.gateway.kept_replies.insert(id, KeptReply::new(input, output));
        }
        translated.into()
    }
}
