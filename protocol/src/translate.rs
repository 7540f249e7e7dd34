//! Translates between Chat, Responses and Messages.
//!
//! A request is read into the neutral form in `request` and written out in the provider's API. The
//! reply takes the way back through the neutral form in `reply`, event by event. Each API has a
//! folder with its two readers and two writers. Text is copied as it stands in the JSON, so it is
//! never unescaped and escaped again.
//!
//! [`crate::Fitting`] decides whether a request needs translating, and is the way in.

mod chat;
mod content;
mod fields;
mod kept;
mod messages;
mod openai;
mod reply;
mod request;
mod responses;
mod schema;
mod tools;
mod translator;

use std::sync::Arc;

pub(crate) use self::fields::has_field;
pub use self::fields::known_fields;
pub use self::kept::KeptReply;
use self::reply::{ReadReply, WriteReply};
pub(crate) use self::request::Destination;
pub use self::request::Untranslatable;
use self::request::{Refused, Request};
use self::tools::ToolNames;
pub use self::translator::{ReplyShape, Translator};
use crate::api::Api;
use crate::path::Routed;
use crate::request::RequestBody;
use crate::sealed::Seal;

/// The four halves of translation for one API.
struct Dialect {
    read_request: for<'a> fn(&'a RequestBody, &mut Request<'a>) -> Result<(), Refused>,
    write_request: fn(&mut Request<'_>, &mut Vec<u8>) -> Result<(), Refused>,
    reply_reader: fn() -> Box<dyn ReadReply>,
    reply_writer: fn() -> Box<dyn WriteReply>,
}

fn dialect(api: Api) -> Option<Dialect> {
    use self::{chat as c, messages as m, responses as r};
    Some(match api {
        Api::Chat => Dialect {
            read_request: c::read_request,
            write_request: c::write_request,
            reply_reader: || Box::<c::Reader>::default(),
            reply_writer: || Box::<c::Writer>::default(),
        },
        Api::Responses => Dialect {
            read_request: r::read_request,
            write_request: r::write_request,
            reply_reader: || Box::<r::Reader>::default(),
            reply_writer: || Box::<r::Writer>::default(),
        },
        Api::Messages => Dialect {
            read_request: m::read_request,
            write_request: m::write_request,
            reply_reader: || Box::<m::Reader>::default(),
            reply_writer: || Box::new(m::Writer),
        },
        _ => return None,
    })
}

impl Api {
    /// Whether a request in this API can be translated into `other`.
    pub fn translates_into(self, other: Self) -> bool {
        self != other && dialect(self).is_some() && dialect(other).is_some()
    }

    /// Whether a provider that speaks `apis` takes this API as it is. Completions and embeddings
    /// come with either of OpenAI's APIs.
    pub fn is_among(self, apis: &[Self]) -> bool {
        match self {
            Self::Completions | Self::Embeddings => {
                apis.iter().any(|api| matches!(api, Self::Chat | Self::Responses))
            }
            _ => apis.contains(&self),
        }
    }

    /// Whether such a provider can answer this API, with translation if need be.
    pub fn is_served_by(self, apis: &[Self]) -> bool {
        self.is_among(apis) || apis.iter().any(|api| self.translates_into(*api))
    }
}

/// What is left to do for a request that has been translated.
#[derive(Debug)]
#[non_exhaustive]
pub struct Translation {
    /// The path below `/v1/` to send it to. It is `None` for a count of tokens that the provider's
    /// API cannot make, which [`Self::estimated_count`] then answers.
    pub path: Option<&'static str>,
    /// The top-level fields that were dropped because this release does not know them.
    pub unknown_fields: Vec<String>,
    /// Whether the client may continue the reply by naming it, as if a provider had stored it.
    pub is_kept: bool,
    client: Routed,
    provider: Api,
    seal: Seal,
    tools: Arc<ToolNames>,
    wants_usage: bool,
    estimated_tokens: u64,
}

pub(crate) struct Translated {
    pub(crate) body: Vec<u8>,
    pub(crate) dropped: Vec<String>,
    pub(crate) translation: Translation,
}

pub(crate) fn request<'a>(
    body: &'a RequestBody,
    routed: Routed,
    to: Destination<'a>,
) -> Result<Translated, Untranslatable> {
    let from = routed.spoken();
    let (reader, writer) =
        dialect(from).zip(dialect(to.api)).ok_or_else(|| Untranslatable::api(from, ""))?;
    let is_a_count = routed.api().is_none();
    let mut request = Request::new(to, is_a_count);
    let mut json = Vec::with_capacity(body.bytes().len() + 512);
    let unknown_fields = fields::sort(body, from, &mut request)
        .and_then(|unknown| (reader.read_request)(body, &mut request).map(|()| unknown))
        .and_then(|unknown| (writer.write_request)(&mut request, &mut json).map(|()| unknown))
        .map_err(|refused| refused.between(from, to.api))?;
    let paths = if is_a_count { to.api.spec().free_paths } else { to.api.spec().paths };
    let translation = Translation {
        path: paths.first().copied(),
        unknown_fields,
        is_kept: !is_a_count && from.stores_replies() && body.get("store").as_bool() != Some(false),
        client: routed,
        provider: to.api,
        seal: to.seal,
        wants_usage: from == Api::Chat && body.asks_for_usage(),
        estimated_tokens: if is_a_count { request.estimated_tokens() } else { 0 },
        tools: request.tools.into_names().into(),
    };
    Ok(Translated { body: json, dropped: request.dropped, translation })
}

impl Translation {
    /// The client's answer to a count of tokens, from the length of the request alone.
    pub fn estimated_count(&self) -> Vec<u8> {
        translator::count_reply(self.client.spoken(), self.estimated_tokens)
    }

    /// Makes the translator of one reply. `nonce` must be random, as whoever knows a kept reply's id
    /// can continue it. `now` is in seconds since 1970, and `model` stands in if the reply names none.
    pub fn translator(&self, nonce: u128, now: u64, model: &str) -> Option<Translator> {
        let context = reply::Context {
            nonce: format!("{}{nonce:032x}", crate::sealed::MARK),
            created: now,
            seal: self.seal,
            tools: Arc::clone(&self.tools),
            wants_usage: self.wants_usage,
        };
        let reader = (dialect(self.provider)?.reply_reader)();
        let writer = (dialect(self.client.spoken())?.reply_writer)();
        Some(Translator::new((self.provider, reader), (self.client, writer), context, model))
    }
}
