//! Writes a neutral reply as Messages.

use holdgate_pricing::Usage;

use super::call_id::encoded;
use crate::api::Api;
use crate::json::write::{Next, Quoted, Text, put};
use crate::translate::reply::{Block, Ending, Failure, Kind, Page, WriteReply};

pub(in crate::translate) struct Writer;

fn open_event(out: &mut Vec<u8>, name: &str) {
    put!(out, "event: ", name, "\ndata: {\"type\":\"", name, "\"");
}

fn write_head(page: &mut Page<'_>) {
    let made_up = || format!("msg_{}", page.context.nonce);
    put!(page.out, r#"{"id":"#, Quoted(&page.reply.id.clone().unwrap_or_else(made_up)));
    put!(page.out, r#","type":"message","role":"assistant","model":"#, Quoted(&page.reply.model));
}

fn write_ending(page: &mut Page<'_>) {
    let reason = match page.reply.ending {
        Some(Ending::TokenLimit) => "max_tokens",
        Some(Ending::Filtered) => "refusal",
        _ if page.reply.has_refusal() => "refusal",
        _ if page.reply.has_calls() => "tool_use",
        _ => "end_turn",
    };
    put!(page.out, Next, r#""stop_reason":""#, reason, r#"","stop_sequence":null"#);
}

/// Messages leaves cached tokens out of its input. It demands counts even before there are any.
fn write_usage(page: &mut Page<'_>) {
    let usage = page.reply.usage.clone().unwrap_or_default();
    let Usage { input, cache_read, cache_write, output, reasoning, web_searches, .. } = usage;
    let fresh = input.saturating_sub(cache_read).saturating_sub(cache_write);
    put!(
        page.out,
        r#","usage":{"input_tokens":"#,
        fresh,
        r#","cache_read_input_tokens":"#,
        cache_read
    );
    put!(
        page.out,
        r#","cache_creation_input_tokens":"#,
        cache_write,
        r#","output_tokens":"#,
        output
    );
    if reasoning > 0 {
        put!(page.out, r#","output_tokens_details":{"thinking_tokens":"#, reasoning, "}");
    }
    if web_searches > 0 {
        put!(page.out, r#","server_tool_use":{"web_fetch_requests":0,"web_search_requests":"#);
        put!(page.out, web_searches, "}");
    }
    put!(page.out, "}");
}

/// Writes a block with all of its content, or as a stream opens it, with `input` for a call.
fn write_block(page: &mut Page<'_>, index: usize, block: &Block, is_whole: bool, input: &str) {
    let text = if is_whole { &block.text } else { &Text::default() };
    if let Some(call) = page.context.call(index, block) {
        put!(page.out, r#"{"type":"tool_use","id":"#, Quoted(&encoded(&call.id)));
        put!(page.out, r#","name":"#, Quoted(call.name), r#","input":"#, input, "}");
    } else if matches!(block.kind, Kind::Reasoning(_)) {
        let signature = if is_whole { page.context.sealed(block) } else { String::new() };
        put!(
            page.out,
            r#"{"type":"thinking","thinking":"#,
            text,
            r#","signature":"#,
            Quoted(&signature),
            "}"
        );
    } else {
        put!(page.out, r#"{"type":"text","text":"#, text, "}");
    }
}

fn open_delta(out: &mut Vec<u8>, index: usize) {
    open_event(out, "content_block_delta");
    put!(out, r#","index":"#, index, r#","delta":{"type":"#);
}

impl WriteReply for Writer {
    fn needs_whole_arguments(&self) -> bool {
        true
    }

    fn document(&mut self, page: &mut Page<'_>) {
        write_head(page);
        put!(page.out, r#","content":["#);
        for (index, block) in page.reply.blocks.iter().enumerate() {
            let input =
                matches!(block.kind, Kind::Call { .. }).then(|| block.arguments()).flatten();
            put!(page.out, Next);
            write_block(page, index, block, true, input.as_deref().unwrap_or("{}"));
        }
        put!(page.out, "]");
        write_ending(page);
        write_usage(page);
        put!(page.out, "}");
    }

    fn start(&mut self, page: &mut Page<'_>) {
        open_event(page.out, "message_start");
        put!(page.out, r#","message":"#);
        write_head(page);
        put!(page.out, r#","content":[],"stop_reason":null,"stop_sequence":null"#);
        write_usage(page);
        put!(page.out, "}}\n\n");
    }

    fn open(&mut self, page: &mut Page<'_>, index: usize, block: &Block) {
        open_event(page.out, "content_block_start");
        put!(page.out, r#","index":"#, index, r#","content_block":"#);
        write_block(page, index, block, false, "{}");
        put!(page.out, "}\n\n");
    }

    fn delta(&mut self, page: &mut Page<'_>, index: usize, block: &Block, text: &Text<'_>) {
        let start = match block.kind {
            Kind::Text(_) | Kind::Refusal => r#""text_delta","text":"#,
            Kind::Reasoning(_) => r#""thinking_delta","thinking":"#,
            Kind::Call { .. } => r#""input_json_delta","partial_json":"#,
        };
        open_delta(page.out, index);
        put!(page.out, start, text, "}}\n\n");
    }

    fn close(&mut self, page: &mut Page<'_>, index: usize, block: &Block) {
        if matches!(block.kind, Kind::Reasoning(_)) {
            open_delta(page.out, index);
            put!(
                page.out,
                r#""signature_delta","signature":"#,
                Quoted(&page.context.sealed(block)),
                "}}\n\n"
            );
        }
        open_event(page.out, "content_block_stop");
        put!(page.out, r#","index":"#, index, "}\n\n");
    }

    fn end(&mut self, page: &mut Page<'_>) {
        open_event(page.out, "message_delta");
        put!(page.out, r#","delta":{"#);
        write_ending(page);
        put!(page.out, "}");
        write_usage(page);
        put!(page.out, "}\n\n");
        open_event(page.out, "message_stop");
        put!(page.out, "}\n\n");
    }

    fn fail(&mut self, page: &mut Page<'_>, failure: &Failure) {
        put!(page.out, "event: error\ndata: ", failure.body(Api::Messages).to_string()[..], "\n\n");
    }
}
