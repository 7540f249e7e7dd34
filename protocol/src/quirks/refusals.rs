//! What a model is known to refuse and the answer depends on, so that it cannot be adapted away.

use super::{Effort, Family, Quirks};
use crate::api::Api;
use crate::json::Json;
use crate::request::RequestBody;

/// A part of a request that its model would answer with an error.
#[derive(Clone, Copy)]
pub(crate) enum Unsupported {
    StopSequences,
    BlankStopSequence,
    ForcedToolCall,
}

impl Unsupported {
    /// The field that asks for it in `api`.
    pub(crate) fn field(self, api: Api) -> &'static str {
        match self {
            Self::ForcedToolCall => "tool_choice",
            _ if api == Api::Messages => "stop_sequences",
            _ => "stop",
        }
    }

    pub(crate) fn why(self) -> &'static str {
        match self {
            Self::StopSequences => "it takes no stop sequence while it reasons",
            Self::BlankStopSequence => "it takes no stop sequence that is only white space",
            Self::ForcedToolCall => "it cannot be forced to call a tool",
        }
    }
}

impl Quirks {
    /// Everything in an adapted request that the model refuses.
    pub(crate) fn unsupported(
        &self,
        body: &RequestBody,
        api: Api,
    ) -> impl Iterator<Item = Unsupported> {
        let stop = body.get(Unsupported::StopSequences.field(api));
        let mut sequences = stop.items().chain([stop]).filter_map(Json::as_str);
        let of_stop = match (api, &self.family) {
            (Api::Chat, Family::ReasoningGpt(_)) if self.refuses_stop_sequences => {
                (sequences.next().is_some() && self.reasons_on(body))
                    .then_some(Unsupported::StopSequences)
            }
            (Api::Messages, Family::Claude(_)) => {
                sequences.any(|it| it.trim().is_empty()).then_some(Unsupported::BlankStopSequence)
            }
            _ => None,
        };
        let is_forced = api == Api::Messages && self.refuses_forced_calls && forces_a_call(body);
        of_stop.into_iter().chain(is_forced.then_some(Unsupported::ForcedToolCall))
    }

    fn reasons_on(&self, chat: &RequestBody) -> bool {
        match chat.get("reasoning_effort").as_str() {
            Some(effort) => effort != Effort::None.name(),
            None => self.reasons_unasked(),
        }
    }
}

/// Whether a request in Messages demands a tool call.
pub(super) fn forces_a_call(body: &RequestBody) -> bool {
    let kind = body.get("tool_choice").get("type");
    kind.is("any") || kind.is("tool")
}
