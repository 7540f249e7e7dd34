//! Writes a neutral reply as Responses. Each block becomes one item of the output.

use serde_json::Value;

use crate::api::Api;
use crate::json::write::{Field, Next, Quoted, Text, put};
use crate::translate::reply::{Block, Citation, Ending, Failure, Kind, Page, WriteReply};
use crate::translate::tools;

#[derive(Default)]
pub(in crate::translate) struct Writer {
    sequence_number: u64,
    /// The fields that name the open item in each of its events.
    item: Vec<u8>,
    /// The kind of tool that the open item calls, if it is a call.
    tool: Option<tools::Kind>,
    has_summary: bool,
}

/// An item's id names its reply and its place there, so that a reference to it can be resolved.
fn item_id(page: &Page<'_>, index: usize, block: &Block) -> String {
    let prefix = match (&block.kind, page.context.call(index, block).map(|call| call.kind)) {
        (_, Some(tools::Kind::Function)) => "fc",
        (_, Some(tools::Kind::FreeForm)) => "ctc",
        (_, Some(tools::Kind::Search)) => "tsc",
        (Kind::Reasoning(_), _) => "rs",
        _ => "msg",
    };
    format!("{prefix}_{}_{index}", page.context.nonce)
}

fn write_citations(out: &mut Vec<u8>, text: &Text<'_>, citations: &[Citation]) {
    let characters_before = |end: usize| {
        let before = Text::from_escaped(text.escaped().get(..end).unwrap_or_default());
        before.unescaped().map_or(0, |before| before.chars().count())
    };
    for Citation { url, title, place } in citations {
        put!(
            out,
            Next,
            r#"{"type":"url_citation","url":"#,
            Quoted(url),
            r#","title":"#,
            Quoted(title)
        );
        put!(out, r#","start_index":"#, characters_before(place.start));
        put!(out, r#","end_index":"#, characters_before(place.end), "}");
    }
}

/// Writes the one part of a message or of a summary, with its text or as a stream opens it.
fn write_part(out: &mut Vec<u8>, block: &Block, is_whole: bool) {
    let text = if is_whole { &block.text } else { &Text::default() };
    match &block.kind {
        Kind::Text(citations) => {
            put!(
                out,
                r#"{"type":"output_text","text":"#,
                text,
                r#","logprobs":[],"annotations":["#
            );
            write_citations(out, text, if is_whole { citations } else { &[] });
            put!(out, "]}");
        }
        Kind::Refusal => put!(out, r#"{"type":"refusal","refusal":"#, text, "}"),
        _ => put!(out, r#"{"type":"summary_text","text":"#, text, "}"),
    }
}

fn write_item(page: &mut Page<'_>, index: usize, block: &Block, is_whole: bool) {
    let is_cut = index + 1 == page.reply.blocks.len()
        && page.reply.ending.as_ref().is_some_and(|ending| *ending != Ending::Natural);
    let status = match (is_whole, is_cut) {
        (false, _) => "in_progress",
        (true, true) => "incomplete",
        (true, false) => "completed",
    };
    let (id, empty) = (item_id(page, index, block), Text::default());
    put!(page.out, r#"{"id":"#, Quoted(&id));
    if let Some(call) = page.context.call(index, block) {
        put!(page.out, r#","status":""#, status, r#"","call_id":"#, Quoted(&call.id));
        if call.kind == tools::Kind::Search {
            put!(page.out, r#","type":"tool_search_call","execution":"client","arguments":"#);
            return put!(page.out, block.arguments().as_deref().unwrap_or("{}"), "}");
        }
        put!(
            page.out,
            r#","name":"#,
            Quoted(call.name),
            Field("namespace", call.namespace.map(Quoted))
        );
        if call.kind == tools::Kind::FreeForm {
            let input = if is_whole { block.free_form_input() } else { empty };
            return put!(page.out, r#","type":"custom_tool_call","input":"#, input, "}");
        }
        let arguments = if is_whole { &block.text } else { &empty };
        return put!(page.out, r#","type":"function_call","arguments":"#, arguments, "}");
    }
    if matches!(block.kind, Kind::Reasoning(_)) {
        let sealed = is_whole.then(|| page.context.sealed(block));
        put!(
            page.out,
            r#","type":"reasoning""#,
            Field("encrypted_content", sealed.as_deref().map(Quoted))
        );
        put!(page.out, r#","summary":["#);
    } else {
        put!(
            page.out,
            r#","type":"message","status":""#,
            status,
            r#"","role":"assistant","content":["#
        );
    }
    if is_whole && !block.text.is_empty() {
        write_part(page.out, block, true);
    }
    put!(page.out, "]}");
}

pub(in crate::translate) fn write_output(page: &mut Page<'_>) {
    put!(page.out, "[");
    for (index, block) in page.reply.blocks.iter().enumerate() {
        put!(page.out, Next);
        write_item(page, index, block, true);
    }
    put!(page.out, "]");
}

/// The status of a reply that has ended, and the reason if that is `incomplete`.
fn status(ending: Option<&Ending>) -> (&'static str, Option<&'static str>) {
    match ending {
        None => ("in_progress", None),
        Some(Ending::Natural) => ("completed", None),
        Some(Ending::TokenLimit) => ("incomplete", Some("max_output_tokens")),
        Some(Ending::Filtered) => ("incomplete", Some("content_filter")),
        Some(Ending::Failed(_)) => ("failed", None),
    }
}

/// A failed response has one of a fixed list of codes.
fn error_of(failure: &Failure) -> Value {
    let mut error = failure.body(Api::Responses)["error"].take();
    if error["code"] != "context_length_exceeded" {
        error["code"] = match failure.status {
            429 => "rate_limit_exceeded",
            400 => "invalid_prompt",
            _ => "server_error",
        }
        .into();
    }
    error
}

/// Without an `ending`, it writes the response as a stream opens with it.
fn write_response(page: &mut Page<'_>, ending: Option<&Ending>) {
    let (status, reason) = status(ending);
    put!(page.out, r#"{"id":"resp_"#, page.context.nonce[..], r#"","object":"response""#);
    put!(page.out, r#","created_at":"#, page.context.created, r#","status":""#, status, "\"");
    put!(page.out, r#","model":"#, Quoted(&page.reply.model), r#","incomplete_details":"#);
    match reason {
        Some(reason) => put!(page.out, r#"{"reason":""#, reason, r#""}"#),
        None => put!(page.out, "null"),
    }
    put!(page.out, r#","parallel_tool_calls":true,"tool_choice":"auto","tools":[],"error":"#);
    match ending {
        Some(Ending::Failed(failure)) => {
            put!(page.out, error_of(failure).to_string()[..], r#","output":[]"#)
        }
        None => put!(page.out, r#"null,"output":[]"#),
        Some(_) => {
            put!(page.out, r#"null,"output":"#);
            write_output(page);
        }
    }
    let Some(usage) = page.reply.usage.as_ref().filter(|_| ending.is_some()) else {
        return put!(page.out, r#","usage":null}"#);
    };
    put!(
        page.out,
        r#","usage":{"input_tokens":"#,
        usage.input,
        r#","output_tokens":"#,
        usage.output
    );
    put!(page.out, r#","total_tokens":"#, usage.input.saturating_add(usage.output));
    put!(page.out, r#","input_tokens_details":{"cached_tokens":"#, usage.cache_read);
    put!(page.out, r#","cache_write_tokens":"#, usage.cache_write);
    put!(page.out, r#"},"output_tokens_details":{"reasoning_tokens":"#, usage.reasoning, "}}}");
}

impl Writer {
    /// The event's name is `response.`, then the two parts of `name`.
    fn open_event(&mut self, out: &mut Vec<u8>, (subject, step): (&str, &str)) {
        put!(
            out,
            "event: response.",
            subject,
            step,
            "\ndata: {\"type\":\"response.",
            subject,
            step
        );
        put!(out, r#"","sequence_number":"#, self.sequence_number);
        self.sequence_number += 1;
    }

    fn response_event(&mut self, page: &mut Page<'_>, name: &str, ending: Option<&Ending>) {
        self.open_event(page.out, (name, ""));
        put!(page.out, r#","response":"#);
        write_response(page, ending);
        put!(page.out, "}\n\n");
    }

    fn item_event(&mut self, page: &mut Page<'_>, index: usize, block: &Block, is_done: bool) {
        self.open_event(page.out, ("output_item", if is_done { ".done" } else { ".added" }));
        put!(page.out, r#","output_index":"#, index, r#","item":"#);
        write_item(page, index, block, is_done);
        put!(page.out, "}\n\n");
    }

    fn part_event(&mut self, out: &mut Vec<u8>, block: &Block, is_done: bool) {
        let is_summary = matches!(block.kind, Kind::Reasoning(_));
        let subject = if is_summary { "reasoning_summary_part" } else { "content_part" };
        self.open_event(out, (subject, if is_done { ".done" } else { ".added" }));
        put!(out, self.item[..], r#","part":"#);
        write_part(out, block, is_done);
        put!(out, "}\n\n");
    }

    /// Writes a piece of the open item's text, or with `is_done` the whole of it.
    fn text_event(&mut self, out: &mut Vec<u8>, block: &Block, text: &Text<'_>, is_done: bool) {
        let (subject, field, more) = match (&block.kind, self.tool) {
            (_, Some(tools::Kind::Search)) => return,
            (_, Some(tools::Kind::FreeForm)) => ("custom_tool_call_input", "input", ""),
            (_, Some(tools::Kind::Function)) => ("function_call_arguments", "arguments", ""),
            (Kind::Reasoning(_), _) => ("reasoning_summary_text", "text", ""),
            (Kind::Refusal, _) => ("refusal", "refusal", ""),
            _ => ("output_text", "text", r#","logprobs":[]"#),
        };
        self.open_event(out, (subject, if is_done { ".done" } else { ".delta" }));
        put!(
            out,
            self.item[..],
            more,
            ",\"",
            if is_done { field } else { "delta" },
            "\":",
            text,
            "}\n\n"
        );
    }
}

impl WriteReply for Writer {
    fn document(&mut self, page: &mut Page<'_>) {
        write_response(page, page.reply.ending.as_ref());
    }

    fn start(&mut self, page: &mut Page<'_>) {
        self.response_event(page, "created", None);
        self.response_event(page, "in_progress", None);
    }

    fn open(&mut self, page: &mut Page<'_>, index: usize, block: &Block) {
        let call = page.context.call(index, block);
        (self.tool, self.has_summary) = (call.as_ref().map(|call| call.kind), false);
        self.item.clear();
        put!(
            &mut self.item,
            r#","item_id":"#,
            Quoted(&item_id(page, index, block)),
            r#","output_index":"#,
            index
        );
        match (call, &block.kind) {
            (Some(call), _) => put!(&mut self.item, r#","name":"#, Quoted(call.name)),
            (_, Kind::Reasoning(_)) => put!(&mut self.item, r#","summary_index":0"#),
            _ => put!(&mut self.item, r#","content_index":0"#),
        }
        self.item_event(page, index, block, false);
        if matches!(block.kind, Kind::Text(_) | Kind::Refusal) {
            self.part_event(page.out, block, false);
        }
    }

    fn delta(&mut self, page: &mut Page<'_>, _: usize, block: &Block, text: &Text<'_>) {
        if matches!(block.kind, Kind::Reasoning(_))
            && !std::mem::replace(&mut self.has_summary, true)
        {
            self.part_event(page.out, block, false);
        }
        let input = (self.tool == Some(tools::Kind::FreeForm)).then(|| block.free_form_input());
        self.text_event(page.out, block, input.as_ref().unwrap_or(text), false);
    }

    fn close(&mut self, page: &mut Page<'_>, index: usize, block: &Block) {
        if !block.text.is_empty() {
            let input = (self.tool == Some(tools::Kind::FreeForm)).then(|| block.free_form_input());
            self.text_event(page.out, block, input.as_ref().unwrap_or(&block.text), true);
            if self.tool.is_none() {
                self.part_event(page.out, block, true);
            }
        }
        self.item_event(page, index, block, true);
    }

    fn end(&mut self, page: &mut Page<'_>) {
        let ending = page.reply.ending.as_ref();
        self.response_event(page, status(ending).0, ending);
    }

    /// OpenAI's SDKs raise on the first of the two events, and Codex reads the second.
    fn fail(&mut self, page: &mut Page<'_>, failure: &Failure) {
        let error = error_of(failure);
        let event = serde_json::json!({
            "type": "error", "sequence_number": self.sequence_number, "code": error["code"],
            "message": error["message"], "param": null, "error": error,
        });
        put!(page.out, "event: error\ndata: ", event.to_string()[..], "\n\n");
        self.sequence_number += 1;
        self.end(page);
    }
}
