//! The body that a provider gets: the client's own bytes, with our edits spliced in.

use std::convert::Infallible;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use holdgate_config::Upstream;
use holdgate_holdout::Target;
use http_body::{Body, Frame, SizeHint};
use serde_json::{Value, json};
use smallvec::SmallVec;

use super::JsonBody;
use crate::refusal::Refusal;

/// A body made of slices, most of which share the client's buffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pieces {
    /// Last first.
    rest: SmallVec<[Bytes; 3]>,
}

impl Pieces {
    pub(crate) fn in_order(&self) -> impl Iterator<Item = &Bytes> {
        self.rest.iter().rev()
    }
}

impl From<Bytes> for Pieces {
    fn from(whole: Bytes) -> Self {
        Self { rest: Some(whole).filter(|it| !it.is_empty()).into_iter().collect() }
    }
}

impl Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.rest.pop().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.iter().map(|piece| piece.len() as u64).sum())
    }
}

impl JsonBody {
    pub(crate) fn asks_for_usage(&self) -> bool {
        self.small_field("stream_options").is_some_and(|options| options["include_usage"] == true)
    }

    /// With `needs_usage`, a stream is asked to report it.
    pub(crate) fn for_upstream(
        &self,
        upstream: &Upstream,
        needs_usage: bool,
    ) -> Result<Pieces, Refusal> {
        if upstream.target.has_edits() {
            return Ok(self.edited(&upstream.target)?.spliced(&upstream.model_json, needs_usage));
        }
        Ok(self.spliced(&upstream.model_json, needs_usage))
    }

    fn spliced(&self, model_json: &str, needs_usage: bool) -> Pieces {
        let mut splices = SmallVec::<[(Range<usize>, Bytes); 2]>::new();
        if let Some(model) = self.field("model").filter(|_| self.raw("model").is_some()) {
            splices.push((model.value.clone(), Bytes::copy_from_slice(model_json.as_bytes())));
        }
        splices.extend(needs_usage.then(|| self.usage_splice()).flatten());
        splices.sort_by_key(|(place, _)| place.start);
        let (mut rest, mut end) = (SmallVec::new(), self.bytes.len());
        for (place, replacement) in splices.into_iter().rev() {
            let after = self.bytes.slice(place.end..end);
            rest.extend([after, replacement].into_iter().filter(|piece| !piece.is_empty()));
            end = place.start;
        }
        rest.push(self.bytes.slice(..end));
        Pieces { rest }
    }

    /// Keeps the client's other stream options. One that is no object is the provider's to refuse.
    fn usage_splice(&self) -> Option<(Range<usize>, Bytes)> {
        let Some(field) = self.field("stream_options") else {
            let end = self.fields.last()?.value.end;
            return Some((
                end..end,
                Bytes::from_static(br#","stream_options":{"include_usage":true}"#),
            ));
        };
        let mut options = self
            .raw("stream_options")
            .map_or(Some(json!({})), |_| self.small_field("stream_options"))?;
        let asked = options.as_object_mut()?.insert("include_usage".into(), true.into());
        (asked != Some(true.into())).then(|| (field.value.clone(), options.to_string().into()))
    }

    /// Values keep their bytes, and fields their order.
    fn edited(&self, target: &Target) -> Result<Self, Refusal> {
        let kept = || {
            self.fields.iter().filter(|field| !target.remove.iter().any(|name| field.name == *name))
        };
        let mut json = Vec::with_capacity(self.bytes.len() + 256);
        let mut write = |name: &str, value: &[u8]| {
            json.push(if json.is_empty() { b'{' } else { b',' });
            json.extend(
                [Value::from(name).to_string().as_bytes(), b":", value].into_iter().flatten(),
            );
        };
        for field in kept() {
            let renamed = target.rename.get(field.name.as_str());
            let name = renamed.map_or(field.name.as_str(), String::as_str);
            // The client's own value under the new name was written for that name, so it wins.
            let is_taken = renamed.is_some()
                && kept().any(|it| it.name == name && !target.rename.contains_key(name));
            if !is_taken && !target.set.contains_key(name) {
                write(name, &self.bytes[field.value.clone()]);
            }
        }
        target.set.iter().for_each(|(name, value)| write(name, value.to_string().as_bytes()));
        json.push(b'}');
        Self::parse(json.into(), usize::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(json: &'static str, edits: Value, needs_usage: bool) -> String {
        let mut target = json!({"model": "p/m"});
        target.as_object_mut().unwrap().extend(edits.as_object().unwrap().clone());
        let target: Target = serde_json::from_value(target).unwrap();
        let body = JsonBody::parse(json.into(), 9).unwrap();
        let body = if target.has_edits() { body.edited(&target).unwrap() } else { body };
        let pieces = body.spliced("\"m\"", needs_usage).rest;
        String::from_utf8(pieces.into_iter().rev().flatten().collect()).unwrap()
    }

    #[test]
    fn usage_is_asked_for_beside_the_client_s_options() {
        for (asked, want) in [
            (
                r#"{"z":1.50, "model" : "r" }"#,
                r#"{"z":1.50, "model" : "m","stream_options":{"include_usage":true} }"#,
            ),
            (
                r#"{"stream_options":null,"model":"r"}"#,
                r#"{"stream_options":{"include_usage":true},"model":"m"}"#,
            ),
            (
                r#"{"stream_options":{"x":1,"include_usage":false}}"#,
                r#"{"stream_options":{"x":1,"include_usage":true}}"#,
            ),
            (
                r#"{"stream_options": { "include_usage": true }}"#,
                r#"{"stream_options": { "include_usage": true }}"#,
            ),
            (r#"{"stream_options":7}"#, r#"{"stream_options":7}"#),
        ] {
            assert_eq!(sent(asked, json!({}), true), want);
        }
    }

    #[test]
    fn edits_remove_then_rename_then_set() {
        let edits = json!({"remove": ["top_p"], "rename": {"max_tokens": "most"}, "set": {"n": 2}});
        for (asked, want) in [
            (
                r#"{"model":"r","n":1,"max_tokens":1.50,"top_p":1,"t":{"b":1, "a":2}}"#,
                r#"{"model":"m","most":1.50,"t":{"b":1, "a":2},"n":2}"#,
            ),
            (r#"{"model":"r","max_tokens":1,"most":5}"#, r#"{"model":"m","most":5,"n":2}"#),
        ] {
            assert_eq!(sent(asked, edits.clone(), false), want);
        }
    }
}
