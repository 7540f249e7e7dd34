//! Reads a reply that a log or a trace has saved, by the rules that meter a live one.
//!
//! One Messages reply can hold the work of several models: an advisor that was consulted, or a
//! model that declined before a fallback answered. Each has its own price, so each is given apart.

use compact_str::CompactString;
use holdgate_pricing::Tier;

use crate::api::Api;
use crate::json::{Json, Object};
use crate::reader::ReplyReader;
use crate::reply::name;
use crate::usage::{Counted, is_free_refusal};

/// A reply that names more models than this is left whole, and so has no known cost.
const MOST_MODELS: usize = 64;

/// What one model used for a reply.
#[derive(Debug)]
#[non_exhaustive]
pub struct ModelUsage {
    pub model: Option<CompactString>,
    pub counted: Counted,
    /// Whether the model refused before any output, for a reason that the provider does not bill.
    pub is_unbilled: bool,
}

/// What a saved reply says of itself, without its text.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct SavedReply {
    pub id: Option<CompactString>,
    /// The model that answered, and then any others. It is empty if the reply counts nothing.
    pub models: Vec<ModelUsage>,
}

impl SavedReply {
    /// Reads a reply of whichever API its shape shows.
    pub fn of_any_api(json: &[u8]) -> Option<Self> {
        let fields = Object::parse(json)?;
        let shapes = [
            (Api::Chat, fields.get("choices").is_array()),
            (Api::Responses, fields.get("output").is_array()),
            (Api::Messages, fields.get("content").is_array()),
            (Api::Gemini, fields.get("usageMetadata").is_object()),
            (Api::Embeddings, fields.get("data").is_array()),
        ];
        let (api, _) = shapes.into_iter().find(|(_, is_it)| *is_it)?;
        Some(Self::read(api, &[json]))
    }

    /// Reads the copies of one reply that were saved while it streamed. The last of those with the
    /// most output counts.
    pub fn read(api: Api, copies: &[&[u8]]) -> Self {
        let read = copies.iter().map(|json| {
            let mut reader = ReplyReader::new(Some(api));
            reader.document(json);
            (reader.counted(), reader, *json)
        });
        let latest = read.max_by_key(|(counted, ..)| counted.as_ref().map(|it| it.usage.output));
        let Some((counted, reader, json)) = latest else { return Self::default() };
        let answered = counted.map(|counted| ModelUsage {
            model: reader.model().cloned(),
            is_unbilled: reader.is_free_refusal() && counted.usage.output == 0,
            counted,
        });
        let mut models = Vec::from_iter(answered);
        if api == Api::Messages {
            split_iterations(&mut models, Json::new(json.trim_ascii()).get("usage"), copies);
        }
        Self { id: reader.id().cloned(), models }
    }
}

/// Adds the entries of `usage.iterations` that the top-level counts leave to other models.
fn split_iterations(models: &mut Vec<ModelUsage>, usage: Json<'_>, copies: &[&[u8]]) {
    let usage = usage.object();
    let entries = || usage.get("iterations").items();
    let fallback = entries().filter(|it| it.get("type").is("fallback_message")).last();
    let served_by = fallback.and_then(|it| name(it.get("model")));
    let is_advice = |entry: Json<'_>| entry.get("type").is("advisor_message");
    let has_declined = |entry: Json<'_>| {
        fallback.is_some()
            && entry.get("type").is("message")
            && name(entry.get("model")) != served_by
    };
    let others: Vec<_> =
        entries().filter(|it| is_advice(*it) || has_declined(*it)).take(MOST_MODELS).collect();
    let is_too_tangled = others.len() == MOST_MODELS || (fallback.is_some() && served_by.is_none());
    let Some(answered) = models.first_mut().filter(|_| !is_too_tangled) else { return };
    if others.is_empty() && fallback.is_none() {
        return;
    }
    // Every model now has its price, which leaves only a regional premium without a rate.
    let has_premium = usage.get("inference_geo").is("us");
    answered.counted.usage.unrated_charge = has_premium;
    // A stream opens under the name of the model that went on to decline.
    answered.model = served_by.clone().or(answered.model.take());
    let (tier, handovers) = (answered.counted.usage.tier.clone(), handovers(copies));
    for entry in others {
        let mut reader = ReplyReader::new(Some(Api::Messages));
        reader.document(&[br#"{"usage":"#, entry.text(), b"}"].concat());
        let Some(mut counted) = reader.counted() else { continue };
        let model = name(entry.get("model"));
        let is_unbilled = match &handovers[..] {
            _ if is_advice(entry) || counted.usage.output > 0 => Some(false),
            [(_, is_free)] => Some(*is_free),
            all => all.iter().find(|(from, _)| *from == model).map(|(_, is_free)| *is_free),
        };
        counted.usage.unrated_charge = has_premium || is_unbilled.is_none();
        // `speed` is a setting of the model that was asked, and not of its advisor.
        counted.usage.tier =
            if is_advice(entry) { Tier::new(&usage.word("service_tier")) } else { tier.clone() };
        models.push(ModelUsage { model, counted, is_unbilled: is_unbilled == Some(true) });
    }
}

/// Each model that declined, and whether its reason is one that is not billed.
fn handovers(copies: &[&[u8]]) -> Vec<(Option<CompactString>, bool)> {
    let blocks = copies.iter().flat_map(|it| Json::new(it.trim_ascii()).get("content").items());
    let explained =
        blocks.filter(|it| it.get("type").is("fallback") && it.get("trigger").is_object());
    let read = |block: Json<'_>| {
        let category = block.get("trigger").get("category").as_str();
        (name(block.get("from").get("model")), is_free_refusal(category.as_deref()))
    };
    explained.map(read).take(MOST_MODELS).collect()
}
