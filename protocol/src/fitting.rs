//! Fits a client's request to one target: its API, the sealed state that it can open, its own
//! edits, and what its model is known to refuse.

use crate::api::Api;
use crate::path::Routed;
use crate::quirks::{Quirks, adapted, lacks_its_thinking};
use crate::request::{Edits, InvalidRequest, OwnedEdits, RequestBody, top_level};
use crate::sealed::{self, Origin, Seal};
use crate::translate::{self, Destination, Translation, Untranslatable, has_field};

/// A target, as far as it decides what a request must look like.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Fitting<'a> {
    pub provider: &'a str,
    /// The APIs that it speaks, with the best one for a translation first.
    pub apis: &'a [Api],
    pub quirks: &'a Quirks,
    pub edits: Edits<'a>,
    /// Whether a request that is not translated is adapted to the model's quirks.
    pub adapts: bool,
    /// Without this, every sealed value that has no seal is taken to be the provider's own.
    pub origin: Option<Origin<'a>>,
}

/// A request that its target can take.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fitted {
    /// The new body, or `None` if the client's own will do.
    pub body: Option<RequestBody>,
    /// The API to call the provider in.
    pub api: Api,
    /// The fields that were left out, apart from those that the target's own edits remove.
    pub dropped: Vec<String>,
    pub translation: Option<Box<Translation>>,
}

/// Why a request cannot go to a target.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unfit {
    #[error(transparent)]
    Invalid(#[from] InvalidRequest),
    #[error(transparent)]
    Untranslatable(#[from] Untranslatable),
}

impl<'a> Fitting<'a> {
    pub fn new(provider: &'a str, apis: &'a [Api], quirks: &'a Quirks, edits: Edits<'a>) -> Self {
        Self { provider, apis, quirks, edits, adapts: false, origin: None }
    }

    /// `routed` says what the client asks for at `path`.
    pub fn fit(&self, body: &RequestBody, routed: Routed, path: &str) -> Result<Fitted, Unfit> {
        let spoken = routed.spoken();
        if spoken.is_among(self.apis) {
            return self.in_its_own_api(body, spoken);
        }
        let mut apis: Vec<_> =
            self.apis.iter().copied().filter(|api| spoken.translates_into(*api)).collect();
        // Edits that were written for one of the provider's APIs choose that API.
        apis.sort_by_key(|api| {
            self.edits.written_fields().filter(|it| !has_field(*api, it)).count()
        });
        apis.retain(|_| routed.api().is_none() || spoken.answers_at(&path.to_ascii_lowercase()));
        let mut first_problem = None;
        for api in apis {
            match self.translated(body, routed, api) {
                Ok(fitted) => return Ok(fitted),
                Err(problem) => _ = first_problem.get_or_insert(problem),
            }
        }
        Err(first_problem.unwrap_or_else(|| Untranslatable::api(spoken, path).into()))
    }

    fn in_its_own_api(&self, body: &RequestBody, api: Api) -> Result<Fitted, Unfit> {
        let mut fitted = Fitted { body: None, api, dropped: Vec::new(), translation: None };
        if sealed::may_hold_any(body, api, self.origin.is_none()) {
            let seal = Seal::new(self.provider, api);
            let sorted = sealed::for_provider(body, api, seal, self.origin.unwrap_or(&|_| seal));
            fitted.body = sorted.map(RequestBody::rewritten).transpose()?;
        }
        let sorted = fitted.body.as_ref().unwrap_or(body);
        if api == Api::Messages
            && (fitted.body.is_some() || (self.adapts && self.origin.is_some()))
            && body.get("thinking").get("type").is("enabled")
            && lacks_its_thinking(sorted)
        {
            // The edits that clear thinking are refused without it.
            let names = ["thinking", "context_management"].into_iter();
            let remove = names.filter(|it| !body.get(it).is_null()).map(Into::into).collect();
            let edits = OwnedEdits { remove, ..OwnedEdits::default() };
            (fitted.body, fitted.dropped) = (Some(sorted.edited(edits.borrowed())?), edits.remove);
        }
        self.finish((body, api), fitted, self.edits, self.adapts)
    }

    fn translated(&self, body: &RequestBody, routed: Routed, api: Api) -> Result<Fitted, Unfit> {
        let (before, after) = self.edits_around_translation(routed.spoken(), api);
        let before = before.borrowed();
        let edited = (!before.is_empty()).then(|| body.edited(before)).transpose()?;
        let to = Destination { api, seal: Seal::new(self.provider, api), quirks: self.quirks };
        let translated = translate::request(edited.as_ref().unwrap_or(body), routed, to)?;
        let fitted = Fitted {
            body: Some(RequestBody::rewritten(translated.body)?),
            api,
            dropped: translated.dropped,
            translation: Some(translated.translation.into()),
        };
        self.finish((body, routed.spoken()), fitted, after.borrowed(), true)
    }

    /// `remove` applies on both sides. A field is written afterwards, unless only the client's API
    /// has it.
    fn edits_around_translation(&self, from: Api, to: Api) -> (OwnedEdits, OwnedEdits) {
        let is_before =
            |name: &str| has_field(from, top_level(name)) && !has_field(to, top_level(name));
        // Chat has two names for the token limit, and the translation picks the one that a model takes.
        let is_set_before =
            |name: &str| is_before(name) || (from == Api::Messages && name == "max_tokens");
        let [before, mut after] = [true, false].map(|side| {
            let (rename, set) = (self.edits.rename.clone(), self.edits.set.clone());
            OwnedEdits {
                remove: self.edits.remove.to_vec(),
                rename: rename.into_iter().filter(|it| is_before(&it.1) == side).collect(),
                set: set.into_iter().filter(|it| is_set_before(&it.0) == side).collect(),
            }
        });
        for (set, other) in
            [("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens")]
        {
            if to == Api::Chat && after.set.contains_key(set) && !after.set.contains_key(other) {
                after.remove.push(other.into());
            }
        }
        (before, after)
    }

    fn finish(
        &self,
        (original, spoken): (&RequestBody, Api),
        mut fitted: Fitted,
        edits: Edits<'_>,
        adapts: bool,
    ) -> Result<Fitted, Unfit> {
        if !edits.is_empty() {
            fitted.body = Some(fitted.body.as_ref().unwrap_or(original).edited(edits)?);
        }
        if adapts {
            let body = (fitted.body.as_ref().unwrap_or(original), fitted.api);
            fitted.body = adapted(body, self.quirks, edits, &mut fitted.dropped)?.or(fitted.body);
            // What the target's own edits wrote is meant, so it goes to the provider.
            let is_the_client_s = |field| edits.written_fields().all(|it| it != field);
            let sent = fitted.body.as_ref().unwrap_or(original);
            let mut unsupported = self.quirks.unsupported(sent, fitted.api);
            if let Some(it) = unsupported.find(|it| is_the_client_s(it.field(fitted.api))) {
                return Err(Untranslatable::for_the_model(it.field(spoken), it.why()).into());
            }
        }
        Ok(fitted)
    }
}
