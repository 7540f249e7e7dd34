//! Codex's session logs. One prompt is one job, with the sub-agents that it starts.
//!
//! Recent versions write a `token_usage_record` for each reply. All versions write running totals
//! in `token_count` events, which they repeat, and copy into the log of a forked session.

use compact_str::CompactString;
use foldhash::HashSet;
use holdgate_ledger::{CallId, CallReport, Micros};
use holdgate_pricing::Usd;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::files::Sink;
use crate::{Report, json};

type Text = Option<CompactString>;

const KINDS: [&str; 5] =
    ["session_meta", "turn_context", "event_msg", "response_item", "token_usage_record"];
/// The providers that Codex knows by name. Any other name is the user's own, and says nothing of
/// the price.
const PROVIDERS: [&str; 7] =
    ["openai", "azure", "openrouter", "amazon-bedrock", "ollama", "lmstudio", "oss"];

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: Text,
    timestamp: Option<Timestamp>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Tagged {
    #[serde(rename = "type")]
    kind: Text,
}

/// The fields of the payloads that are read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    id: Text,
    forked_from_id: Text,
    model_provider: Text,
    model: Text,
    service_tier: Text,
    thread_settings: Option<Box<Payload>>,
    turn_id: Text,
    root_turn_id: Text,
    response_id: Text,
    usage: Option<Tokens>,
    thread_token_usage: Option<Tokens>,
    info: Option<Totals>,
    call_id: Text,
    name: Text,
    action: Option<Tagged>,
}

#[derive(Deserialize)]
struct Totals {
    total_token_usage: Tokens,
    last_token_usage: Tokens,
}

/// As in the Responses API, input includes the cache and output includes reasoning.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
    reasoning_output_tokens: u64,
}

/// What the lines so far say of the next reply.
#[derive(Default)]
struct Session {
    /// The session that this one was forked from, or else its own id.
    origin: CompactString,
    /// The job, provider, model and tier.
    next: CallReport,
    searches: u64,
    has_records: bool,
}

/// The running totals after each recorded reply, whose copy in a fork's log is no new call.
#[derive(Default)]
pub(crate) struct History(HashSet<CallId>);

/// Whether `json` is the `type` of one of Codex's lines.
pub(crate) fn is_a_kind(json: &str) -> bool {
    KINDS.contains(&json.trim_matches('"'))
}

impl History {
    /// Returns the numbers of the lines that were cut short.
    pub(crate) fn read(
        &mut self,
        text: &[u8],
        now: Micros,
        sink: Sink,
    ) -> Result<Vec<usize>, String> {
        let (mut session, mut seen) = (Session::default(), HashSet::default());
        json::each_in_log(text, |value| {
            let Line { kind, timestamp, payload } = json::object(value)?;
            let (kind, payload) = match (kind.as_deref(), payload) {
                (Some("event_msg" | "response_item"), Some(payload)) => {
                    (json::object::<Tagged>(payload)?.kind, payload)
                }
                (_, Some(payload)) => (kind, payload),
                (_, None) => return Ok(()),
            };
            let call = self.follow(&mut session, kind.as_deref().unwrap_or_default(), payload)?;
            if let Some(call) = call.filter(|call| seen.insert(call.id.clone())) {
                let call = CallReport { at: timestamp, ..call };
                call.check(now)?;
                sink(Report::Call(call.into()));
            }
            Ok(())
        })
    }

    /// Takes in one line, and returns the call or tool call that it records.
    fn follow(
        &mut self,
        session: &mut Session,
        kind: &str,
        payload: &RawValue,
    ) -> Result<Option<CallReport>, String> {
        let read = || json::object::<Payload>(payload);
        match kind {
            "session_meta" => {
                let it = read()?;
                session.next.task = session.next.task.take().or(it.id.clone());
                session.origin = it.forked_from_id.or(it.id).unwrap_or_default();
                session.next.provider = it.model_provider.filter(|it| PROVIDERS.contains(&&**it));
            }
            "turn_context" | "task_started" => {
                let (it, next) = (read()?, &mut session.next);
                next.task = it.root_turn_id.or(it.turn_id).or(next.task.take());
                next.model = it.model.or(next.model.take());
                next.service_tier = it.service_tier.or(next.service_tier.take());
            }
            "thread_settings_applied" => {
                session.next.service_tier = read()?.thread_settings.and_then(|it| it.service_tier);
            }
            // Only searching has a fee, and not opening a page.
            "web_search_call" => {
                let action = read()?.action.and_then(|it| it.kind);
                session.searches += u64::from(action.is_none_or(|it| it == "search"));
            }
            "function_call" | "custom_tool_call" => {
                let Payload { call_id, name, .. } = read()?;
                return Ok(call_id.zip(name).map(|(id, name)| CallReport {
                    id: CallId::derived(&[b"codex-tool", id.as_bytes()]).text(),
                    task: session.next.task.clone(),
                    name: Some(name),
                    cost_usd: Some(Usd::ZERO),
                    ..CallReport::default()
                }));
            }
            "token_usage_record" => {
                let it = read()?;
                let Some(usage) = it.usage else { return Ok(None) };
                let place = session.id_at(it.thread_token_usage.unwrap_or(usage));
                let named = it.response_id.as_ref().map(|id| [&b"codex"[..], id.as_bytes()]);
                let call = session.call(named.map_or(place, |it| CallId::derived(&it)), usage);
                session.has_records = true;
                self.0.insert(place);
                return Ok(Some(CallReport {
                    task: it.root_turn_id.or(it.turn_id).or(call.task),
                    model: it.model.or(call.model),
                    response_id: it.response_id,
                    ..call
                }));
            }
            "token_count" if !session.has_records => {
                let Some(totals) = read()?.info else { return Ok(None) };
                let id = session.id_at(totals.total_token_usage);
                let call = session.call(id, totals.last_token_usage);
                return Ok((call.has_usage() && !self.0.contains(&id)).then_some(call));
            }
            _ => {}
        }
        Ok(None)
    }
}

impl Session {
    /// Names a reply by the totals after it, which are the same in every copy of its line.
    fn id_at(&self, totals: Tokens) -> CallId {
        let counts = [totals.input_tokens, totals.cached_input_tokens, totals.output_tokens];
        let counts = counts.map(u64::to_le_bytes);
        CallId::derived(&[b"codex", self.origin.as_bytes(), counts.as_flattened()])
    }

    fn call(&mut self, id: CallId, usage: Tokens) -> CallReport {
        CallReport {
            id: id.text(),
            model: self.next.model.clone().or(Some("unknown".into())),
            input_tokens: Some(usage.input_tokens),
            cache_read_tokens: Some(usage.cached_input_tokens),
            cache_write_tokens: Some(usage.cache_write_input_tokens),
            output_tokens: Some(usage.output_tokens),
            reasoning_tokens: Some(usage.reasoning_output_tokens),
            web_searches: Some(std::mem::take(&mut self.searches)),
            ..self.next.clone()
        }
    }
}
