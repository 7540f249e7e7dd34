//! The usage that a reply states outside the metered APIs: audio, images, reranking and the like.

use compact_str::CompactString;
use holdgate_pricing::Usage;
use memchr::memmem;

use crate::json::{Json, Object};
use crate::reply::name;
use crate::usage::{self, Counted, Counter};

/// The units besides tokens in which providers bill. No price table has a rate for them.
const OTHER_UNITS: [&str; 5] =
    ["seconds", "prompt_audio_seconds", "characters", "search_units", "pages_processed"];

/// What one reply, or one event of it, says that it used.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stated {
    pub model: Option<CompactString>,
    pub counted: Counted,
}

impl Stated {
    /// Returns `None` if `json` states no usage.
    pub fn read(json: &[u8]) -> Option<Self> {
        let fields = Object::parse(json)?;
        let usage = fields.get("usage").or(fields.get("usage_info"));
        let usage = usage.or(fields.get("usageMetadata")).object();
        let is_positive = |it: Json<'_>| it.as_number().and_then(|it| it.parse().ok()) > Some(0.0);
        let has_other_units = OTHER_UNITS.iter().any(|unit| is_positive(usage.get(unit)));
        let is_speech = fields.get("type").is("speech.audio.done");
        let in_other_units = || {
            let usage = Usage::default();
            has_other_units.then_some(Counted { usage, reported: None, is_malformed: false })
        };
        let mut counted = usage::count(&usage, |counter| tokens(counter, &usage, is_speech))
            .or_else(in_other_units)?;
        counted.usage.unrated_charge |= has_other_units;
        Some(Self { model: name(fields.get("model")), counted })
    }
}

fn tokens(counter: &Counter, usage: &Object<'_>, is_speech: bool) -> Usage {
    let first = |names: &[&str]| names.iter().fold(Json::NULL, |it, name| it.or(usage.get(name)));
    let output = counter.or_zero(first(&["output_tokens", "completion_tokens"]));
    let rest = || Some(counter.get(usage.get("total_tokens"))?.saturating_sub(output));
    let input = counter.get(first(&["input_tokens", "prompt_tokens", "promptTokenCount"]));
    let sent = first(&["input_tokens_details", "input_token_details", "prompt_tokens_details"]);
    let made = first(&["output_tokens_details", "completion_tokens_details"]);
    let has = |details: Json<'_>, kind| counter.or_zero(details.get(kind)) > 0;
    Usage {
        input: input.or_else(rest).unwrap_or(0),
        cache_read: counter.or_zero(sent.get("cached_tokens")),
        input_audio: counter.or_zero(sent.get("audio_tokens")),
        output,
        output_audio: if is_speech { output } else { counter.or_zero(made.get("audio_tokens")) },
        // A table has one rate each way, which is for text going in and for images coming out.
        unrated_charge: has(sent, "image_tokens")
            || (has(made, "image_tokens") && has(made, "text_tokens")),
        ..Usage::default()
    }
}

/// The `model` of a request's body, which is JSON or a multipart form.
pub fn model_of_request(body: &[u8]) -> Option<CompactString> {
    let model = match Object::parse(body) {
        Some(fields) => name(fields.get("model")),
        None => model_of_form(body),
    };
    model.filter(|it| (1..=256).contains(&it.len()) && !it.contains(char::is_control))
}

/// A form's first line is its boundary, so the `Content-Type` header is not needed.
fn model_of_form(body: &[u8]) -> Option<CompactString> {
    let body = body.trim_ascii_start();
    let boundary = body.get(..memmem::find(body, b"\r\n")?).filter(|it| it.starts_with(b"--"))?;
    let mut start = 0;
    memmem::find_iter(body, boundary).find_map(|end| {
        let part = body.get(std::mem::replace(&mut start, end + boundary.len())..end)?;
        let (headers, value) = part.split_at(memmem::find(part, b"\r\n\r\n")?);
        let mut parameters = str::from_utf8(headers).ok()?.split([';', '\r']).map(str::trim);
        let is_the_model = parameters.any(|it| matches!(it, "name=\"model\"" | "name=model"));
        is_the_model.then(|| str::from_utf8(value.trim_ascii()).ok().map(Into::into))?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_s_model_is_found_wherever_it_stands_and_nowhere_else() {
        let part = |name: &str, value: &str| {
            format!("--b\r\nContent-Disposition: form-data; {name}\r\n\r\n{value}\r\n")
        };
        let decoy = part("name=\"file\"; filename=\"model\"", "; name=\"model\"\r\n\r\nwrong");
        for (body, want) in [
            (part("name=\"model\"", "m") + &decoy + "--b--", Some("m")),
            (decoy.clone() + &part("name=model", "m") + "--b--\r\n", Some("m")),
            (decoy.clone() + "--b--", None),
            (part("name=model", &"m".repeat(257)) + "--b--", None),
            (r#"{"prompt": {"model": "wrong"}, "model": "m"}"#.into(), Some("m")),
            ("--\r\n----".into(), None),
            (String::new(), None),
        ] {
            assert_eq!(model_of_request(body.as_bytes()).as_deref(), want, "{body}");
        }
    }
}
