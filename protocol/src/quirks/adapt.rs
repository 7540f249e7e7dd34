//! Rewrites the parameters that a model is known to refuse into ones that it takes.

use serde_json::{Value, json};

use super::refusals::forces_a_call;
use super::{Effort, Family, Quirks, Vendor, Version, history};
use crate::api::Api;
use crate::json::Json;
use crate::request::{Edits, InvalidRequest, OwnedEdits, RequestBody, top_level};

/// OpenAI's reasoning models refuse these while they reason.
const SAMPLING: [&str; 5] =
    ["temperature", "top_p", "frequency_penalty", "presence_penalty", "logit_bias"];

struct Adapter<'a> {
    body: &'a RequestBody,
    quirks: &'a Quirks,
    /// What the target's own edits wrote is meant, so it stays.
    own_edits: Edits<'a>,
    edits: OwnedEdits,
}

/// The body as the model takes it, or `None` if it needs no change. The names of the fields that
/// are left out are added to `dropped`.
pub(crate) fn adapted(
    (body, api): (&RequestBody, Api),
    quirks: &Quirks,
    own_edits: Edits<'_>,
    dropped: &mut Vec<String>,
) -> Result<Option<RequestBody>, InvalidRequest> {
    let mut adapter = Adapter { body, quirks, own_edits, edits: OwnedEdits::default() };
    match (api, &quirks.family) {
        (Api::Chat | Api::Responses, Family::PlainGpt) => adapter.plain_gpt(),
        (Api::Chat | Api::Responses, &Family::ReasoningGpt(it)) => adapter.reasoning_gpt(api, it),
        (Api::Messages, &Family::Claude(version)) => adapter.claude(version),
        (Api::Chat, Family::Gemini(_)) => _ = adapter.fit_effort("reasoning_effort"),
        (Api::Chat, _) if quirks.vendor == Vendor::Mistral => {
            adapter.rename("max_completion_tokens", "max_tokens");
        }
        _ => {}
    }
    adapter.fit_token_limit();
    let edits = adapter.edits.borrowed();
    dropped.extend(edits.remove.iter().cloned());
    let edited = (!edits.is_empty()).then(|| body.edited(edits)).transpose()?;
    let fitted = history::fitted(edited.as_ref().unwrap_or(body), api, quirks);
    Ok(fitted.map(RequestBody::rewritten).transpose()?.or(edited))
}

impl<'a> Adapter<'a> {
    fn get(&self, path: &str) -> Json<'a> {
        let within = path.split('.').skip(1);
        within.fold(self.body.get(top_level(path)), |value, name| value.get(name))
    }

    fn may_change(&self, path: &str) -> bool {
        self.own_edits.written_fields().all(|field| field != top_level(path))
    }

    fn remove(&mut self, path: &str) {
        if !self.get(path).is_null() && self.may_change(path) {
            self.edits.remove.push(path.into());
        }
    }

    fn rename(&mut self, from: &str, to: &str) {
        if !self.get(from).is_null() && self.may_change(from) {
            self.edits.rename.insert(from.into(), to.into());
        }
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        if self.may_change(path) {
            self.edits.set.insert(path.into(), value.into());
        }
    }

    fn fit_token_limit(&mut self) {
        let Some(longest) = self.quirks.longest_reply else { return };
        for name in ["max_tokens", "max_completion_tokens", "max_output_tokens"] {
            if self.get(name).as_u64().is_some_and(|asked| asked > longest) {
                let name = self.edits.rename.get(name).cloned().unwrap_or_else(|| name.into());
                self.set(&name, longest);
            }
        }
    }

    /// Returns the effort that the model is asked for.
    fn fit_effort(&mut self, path: &str) -> Option<Effort> {
        let wanted = Effort::named(&self.get(path).as_str()?)?;
        let nearest = self.quirks.nearest_effort(wanted);
        match nearest {
            None => self.remove(path),
            Some(nearest) if nearest != wanted => self.set(path, nearest.name()),
            Some(_) => {}
        }
        nearest
    }

    fn plain_gpt(&mut self) {
        for path in ["reasoning_effort", "reasoning", "verbosity", "text.verbosity"] {
            self.remove(path);
        }
        let is_sealed = |it: &Json<'_>| it.is("reasoning.encrypted_content");
        if self.get("include").items().any(|it| is_sealed(&it)) {
            let others = self.get("include").items().filter(|it| !is_sealed(it));
            self.set("include", Value::from_iter(others.filter_map(Json::as_str)));
        }
    }

    fn reasoning_gpt(&mut self, api: Api, version: Version) {
        let path = if api == Api::Chat { "reasoning_effort" } else { "reasoning.effort" };
        let mut effort = self.fit_effort(path);
        self.rename("max_tokens", "max_completion_tokens");
        if effort.is_none() && self.quirks.nearest_effort(Effort::None) == Some(Effort::None) {
            let has_tools = self.get("tools").items().next().is_some();
            if !self.quirks.reasons_unasked() {
                effort = Some(Effort::None);
            } else if api == Api::Chat && has_tools && version >= (5, 6) {
                // These reason by default, and Chat refuses their tools unless that is turned off.
                self.set(path, Effort::None.name());
                effort = Some(Effort::None);
            }
        }
        if effort != Some(Effort::None) {
            SAMPLING.iter().for_each(|name| self.remove(name));
        }
    }

    fn claude(&mut self, version: Version) {
        let thinks = self.fit_thinking(version);
        if version >= (4, 7) || thinks {
            ["temperature", "top_p", "top_k"].iter().for_each(|name| self.remove(name));
        } else if version >= (4, 1) && !self.get("temperature").is_null() {
            self.remove("top_p");
        }
    }

    /// Older models think within a budget, and newer ones adaptively. Returns whether it thinks.
    fn fit_thinking(&mut self, version: Version) -> bool {
        let wanted = self.get("output_config.effort").as_str().and_then(|it| Effort::named(&it));
        self.fit_effort("output_config.effort");
        match self.get("thinking.type").as_str().as_deref() {
            Some("adaptive") if version < (4, 6) => {
                let limit = self.get("max_tokens").as_u64().unwrap_or(u64::MAX);
                let limit = limit.min(self.quirks.longest_reply.unwrap_or(limit));
                // The budget is part of the limit, and must leave room for the answer.
                let budget = wanted.unwrap_or(Effort::Medium).budget().min(limit / 4 * 3);
                let can_think = version >= (3, 7)
                    && budget >= Effort::Minimal.budget()
                    && !forces_a_call(self.body)
                    && !history::lacks_its_thinking(self.body);
                match can_think {
                    true => {
                        self.set("thinking", json!({"type": "enabled", "budget_tokens": budget}))
                    }
                    // The edits that clear thinking are refused without it.
                    false => {
                        ["thinking", "context_management"].iter().for_each(|it| self.remove(it))
                    }
                }
                can_think
            }
            Some("enabled") if version >= (4, 7) => {
                let budget = self.get("thinking.budget_tokens").as_u64().unwrap_or_default();
                self.set("thinking", json!({"type": "adaptive"}));
                if wanted.is_none() {
                    self.set("output_config.effort", Effort::of_budget(budget).name());
                }
                true
            }
            Some("enabled") => {
                // The token limit is lowered to the model's own, and the budget must stay below it.
                let budget = self.get("thinking.budget_tokens").as_u64().unwrap_or_default();
                if let Some(longest) = self.quirks.longest_reply.filter(|it| budget >= *it) {
                    self.set("thinking.budget_tokens", longest / 4 * 3);
                }
                true
            }
            Some("disabled") if self.quirks.nearest_effort(Effort::None) == Some(Effort::Low) => {
                self.remove("thinking");
                if wanted.is_none() {
                    self.set("output_config.effort", Effort::Low.name());
                }
                true
            }
            kind => kind.is_some_and(|kind| kind != "disabled"),
        }
    }
}
