//! Claude Code transcripts. One prompt is one job, with the sub-agents that it starts; one message
//! id is one call, however many lines repeat it.

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_ledger::{CallId, CallReport, Micros};
use holdgate_pricing::Usd;
use holdgate_protocol::{Api, SavedReply};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::files::Sink;
use crate::{Report, json, reply};

type Text = Option<CompactString>;

#[derive(Deserialize)]
struct Head {
    #[serde(rename = "type")]
    kind: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line<'a> {
    uuid: Text,
    session_id: Text,
    prompt_id: Text,
    timestamp: Option<Timestamp>,
    is_sidechain: bool,
    is_meta: bool,
    is_compact_summary: bool,
    #[serde(borrow)]
    message: Message<'a>,
}

#[derive(Default, Deserialize)]
struct Message<'a> {
    id: Text,
    model: Text,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

/// A line's message as the API gave it.
#[derive(Deserialize)]
struct Unparsed<'a> {
    #[serde(borrow)]
    message: &'a RawValue,
}

#[derive(Deserialize)]
struct Block {
    #[serde(rename = "type")]
    kind: Text,
    id: Text,
    name: Text,
}

/// Each session's prompts and their times, for the sub-agent files that are read after it.
#[derive(Default)]
pub(crate) struct Sessions(HashMap<Text, HashMap<CompactString, Option<Timestamp>>>);

impl Message<'_> {
    fn blocks(&self, kind: &str) -> Vec<Block> {
        let blocks = self.content.and_then(|it| serde_json::from_str(it.get()).ok());
        let mut blocks: Vec<Block> = blocks.unwrap_or_default();
        blocks.retain(|block| block.kind.as_deref() == Some(kind));
        blocks
    }
}

/// Derives a call's id. It does not depend on the job, as a resumed session copies its lines into a
/// new file.
fn id_of(id: &str) -> CompactString {
    CallId::derived(&[b"claude-code", id.as_bytes()]).text()
}

impl Sessions {
    /// Returns the numbers of the lines that were cut short.
    pub(crate) fn read(
        &mut self,
        text: &[u8],
        now: Micros,
        sink: Sink,
    ) -> Result<Vec<usize>, String> {
        let (mut job, mut has_own_prompts) = (None, false);
        // A reply takes a line for each of its blocks, and each line has the usage so far.
        let (mut calls, mut places) = (Vec::<(CallReport, Vec<&[u8]>)>::new(), HashMap::default());
        let cut_lines = json::each_in_log(text, |value| {
            let kind = json::object::<Head>(value)?.kind;
            if !matches!(kind.as_deref(), Some("user" | "assistant")) {
                return Ok(());
            }
            let line: Line = json::object(value)?;
            has_own_prompts |= !line.is_sidechain;
            if kind.as_deref() == Some("user") && line.is_prompt() {
                match line.is_sidechain {
                    false => job = self.note_prompt(&line),
                    true if has_own_prompts => {}
                    true => job = self.prompt_behind(&line),
                }
            }
            let task = job.clone().or_else(|| self.prompt_behind(&line));
            for call in
                line.calls(task).into_iter().filter(|_| kind.as_deref() == Some("assistant"))
            {
                call.check(now)?;
                let (place, is_a_reply) =
                    (*places.entry(call.id.clone()).or_insert(calls.len()), call.model.is_some());
                if place == calls.len() {
                    calls.push((call, Vec::new()));
                }
                if is_a_reply {
                    calls[place].1.push(json::object::<Unparsed>(value)?.message.get().as_bytes());
                }
            }
            job = job.take().or_else(|| calls.last()?.0.task.clone());
            Ok(())
        })?;
        for (call, copies) in calls {
            let response = call.response_id.clone().unwrap_or_default();
            for call in reply::calls(call, &SavedReply::read(Api::Messages, &copies)) {
                call.check(now)
                    .map_err(|it| format!("reply `{}`: {it}", response.escape_debug()))?;
                sink(Report::Call(call.into()));
            }
        }
        Ok(cut_lines)
    }

    fn note_prompt(&mut self, line: &Line) -> Text {
        let id = line.prompt_id.clone().or_else(|| line.uuid.clone())?;
        self.0
            .entry(line.session_id.clone())
            .or_default()
            .entry(id.clone())
            .or_insert(line.timestamp);
        Some(id)
    }

    /// The prompt that a sub-agent's line names, or else its session's latest before it.
    fn prompt_behind(&self, line: &Line) -> Text {
        let in_session = self.0.get(&line.session_id).and_then(|prompts| {
            let named = line.prompt_id.as_ref().filter(|id| prompts.contains_key(*id));
            let earlier = prompts.iter().filter(|(_, at)| **at <= line.timestamp);
            named.or_else(|| Some(earlier.max_by_key(|(id, at)| (**at, *id))?.0))
        });
        in_session.or(line.prompt_id.as_ref()).or(line.uuid.as_ref()).cloned()
    }
}

impl Line<'_> {
    fn is_prompt(&self) -> bool {
        !self.is_meta && !self.is_compact_summary && self.message.blocks("tool_result").is_empty()
    }

    /// The model call of an assistant's line, still without its usage, then its tool calls.
    fn calls(&self, task: Text) -> Vec<CallReport> {
        let message = &self.message;
        // Claude Code writes its own notices under this name.
        let model = message.model.clone().filter(|model| model != "<synthetic>");
        let (Some(id), Some(_)) = (message.id.as_ref().or(self.uuid.as_ref()), &model) else {
            return Vec::new();
        };
        let common = CallReport { task, at: self.timestamp, ..CallReport::default() };
        let call = CallReport {
            id: id_of(id),
            model,
            provider: Some("anthropic".into()),
            response_id: message.id.clone(),
            ..common.clone()
        };
        let tools =
            message.blocks("tool_use").into_iter().filter_map(|Block { id, name, .. }| {
                let (id, name, cost_usd) = (id_of(&id?), Some(name?), Some(Usd::ZERO));
                Some(CallReport { id, name, cost_usd, ..common.clone() })
            });
        [call].into_iter().chain(tools).collect()
    }
}
