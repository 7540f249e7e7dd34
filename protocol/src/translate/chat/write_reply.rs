//! Writes a neutral reply as Chat.

use holdgate_pricing::Usage;

use crate::api::Api;
use crate::json::Json;
use crate::json::write::{Field, Next, Piece, Quoted, Text, put};
use crate::translate::reply::{Block, ClientCall, Ending, Failure, Kind, Page, WriteReply};
use crate::translate::tools;

#[derive(Default)]
pub(in crate::translate) struct Writer {
    /// What every chunk begins with.
    head: Vec<u8>,
    /// Tool calls are numbered apart from other blocks, and so are the entries of sealed state.
    calls: usize,
    details: usize,
    is_in_free_form_call: bool,
}

fn write_head(page: &Page<'_>, object: &str, out: &mut Vec<u8>) {
    let made_up = || format!("chatcmpl-{}", page.context.nonce);
    put!(out, r#"{"id":"#, Quoted(&page.reply.id.clone().unwrap_or_else(made_up)));
    put!(out, r#","object":""#, object, r#"","created":"#, page.context.created);
    put!(out, r#","model":"#, Quoted(&page.reply.model), r#","choices":["#);
}

fn finish_reason(page: &Page<'_>) -> &'static str {
    match page.reply.ending {
        Some(Ending::TokenLimit) => "length",
        Some(Ending::Filtered) => "content_filter",
        _ if page.reply.has_calls() => "tool_calls",
        _ => "stop",
    }
}

fn write_usage(usage: &Usage, out: &mut Vec<u8>) {
    put!(
        out,
        r#","usage":{"prompt_tokens":"#,
        usage.input,
        r#","completion_tokens":"#,
        usage.output
    );
    put!(out, r#","total_tokens":"#, usage.input.saturating_add(usage.output));
    put!(out, r#","prompt_tokens_details":{"cached_tokens":"#, usage.cache_read);
    put!(out, Field("cache_write_tokens", Some(usage.cache_write).filter(|it| *it > 0)));
    put!(out, r#"},"completion_tokens_details":{"reasoning_tokens":"#, usage.reasoning, "}}");
}

/// Writes the fields of a call. `arguments` is not used for a free-form tool.
fn write_call(call: &ClientCall<'_>, block: &Block, arguments: &Text<'_>, out: &mut Vec<u8>) {
    put!(out, Next, r#""id":"#, Quoted(&call.id));
    if call.kind == tools::Kind::FreeForm {
        put!(out, r#","type":"custom","custom":{"name":"#, Quoted(call.name));
        put!(out, r#","input":"#, block.free_form_input(), "}");
    } else {
        put!(out, r#","type":"function","function":{"name":"#, Quoted(call.name));
        put!(out, r#","arguments":"#, arguments, "}");
    }
}

impl Writer {
    /// Chat has no place for sealed state, so it gets the one that OpenRouter gave it.
    fn write_detail(&mut self, page: &mut Page<'_>, block: &Block) {
        put!(page.out, Next, r#"{"type":"reasoning.encrypted","index":"#, self.details);
        put!(page.out, r#","data":"#, Quoted(&page.context.sealed(block)), "}");
        self.details += 1;
    }

    fn open_chunk(&self, out: &mut Vec<u8>) {
        put!(out, self.head[..], r#"{"index":0,"delta":{"#);
    }

    fn close_chunk(out: &mut Vec<u8>, finish_reason: impl Piece) {
        put!(out, r#"},"finish_reason":"#, finish_reason, "}]}\n\n");
    }
}

impl WriteReply for Writer {
    fn document(&mut self, page: &mut Page<'_>) {
        let (blocks, mut head) = (&page.reply.blocks, Vec::new());
        let joined = |is_wanted: fn(&Kind) -> bool| {
            let mut text = Text::default();
            blocks.iter().filter(|it| is_wanted(&it.kind)).for_each(|it| text.append(&it.text));
            Some(text).filter(|text| !text.is_empty())
        };
        let is_reasoning = |kind: &Kind| matches!(kind, Kind::Reasoning(_));
        write_head(page, "chat.completion", &mut head);
        put!(page.out, head[..], r#"{"index":0,"message":{"role":"assistant","content":"#);
        match joined(|kind| matches!(kind, Kind::Text(_))) {
            None if page.reply.has_calls() || page.reply.has_refusal() => {
                put!(page.out, Json::NULL)
            }
            text => put!(page.out, text.unwrap_or_default()),
        }
        put!(page.out, Field("refusal", joined(|kind| matches!(kind, Kind::Refusal))));
        put!(page.out, Field("reasoning_content", joined(is_reasoning)));
        if blocks.iter().any(|block| is_reasoning(&block.kind)) {
            put!(page.out, r#","reasoning_details":["#);
            blocks
                .iter()
                .filter(|it| is_reasoning(&it.kind))
                .for_each(|it| self.write_detail(page, it));
            put!(page.out, "]");
        }
        if page.reply.has_calls() {
            put!(page.out, r#","tool_calls":["#);
            for (index, block) in blocks.iter().enumerate() {
                let Some(call) = page.context.call(index, block) else { continue };
                put!(page.out, Next, "{");
                write_call(&call, block, &block.text, page.out);
                put!(page.out, "}");
            }
            put!(page.out, "]");
        }
        let reason = finish_reason(page);
        put!(page.out, r#"},"logprobs":null,"finish_reason":""#, reason, r#""}]"#);
        page.reply.usage.iter().for_each(|usage| write_usage(usage, page.out));
        put!(page.out, "}");
    }

    fn start(&mut self, page: &mut Page<'_>) {
        self.head.extend(b"data: ");
        write_head(page, "chat.completion.chunk", &mut self.head);
        self.open_chunk(page.out);
        put!(page.out, r#""role":"assistant","content":"""#);
        Self::close_chunk(page.out, Json::NULL);
    }

    fn open(&mut self, page: &mut Page<'_>, index: usize, block: &Block) {
        let Some(call) = page.context.call(index, block) else { return };
        self.is_in_free_form_call = call.kind == tools::Kind::FreeForm;
        self.open_chunk(page.out);
        put!(page.out, r#""tool_calls":[{"index":"#, self.calls);
        write_call(&call, block, &Text::default(), page.out);
        put!(page.out, "}]");
        Self::close_chunk(page.out, Json::NULL);
    }

    fn delta(&mut self, page: &mut Page<'_>, _: usize, block: &Block, text: &Text<'_>) {
        if self.is_in_free_form_call {
            return;
        }
        self.open_chunk(page.out);
        match block.kind {
            Kind::Text(_) => put!(page.out, r#""content":"#, text),
            Kind::Refusal => put!(page.out, r#""refusal":"#, text),
            Kind::Reasoning(_) => put!(page.out, r#""reasoning_content":"#, text),
            Kind::Call { .. } => {
                put!(page.out, r#""tool_calls":[{"index":"#, self.calls);
                put!(page.out, r#","function":{"arguments":"#, text, "}}]");
            }
        }
        Self::close_chunk(page.out, Json::NULL);
    }

    fn close(&mut self, page: &mut Page<'_>, _: usize, block: &Block) {
        match block.kind {
            Kind::Call { .. } => (self.calls, self.is_in_free_form_call) = (self.calls + 1, false),
            Kind::Reasoning(_) => {
                self.open_chunk(page.out);
                put!(page.out, r#""reasoning_details":["#);
                self.write_detail(page, block);
                put!(page.out, "]");
                Self::close_chunk(page.out, Json::NULL);
            }
            Kind::Text(_) | Kind::Refusal => {}
        }
    }

    fn end(&mut self, page: &mut Page<'_>) {
        let reason = finish_reason(page);
        self.open_chunk(page.out);
        Self::close_chunk(page.out, Quoted(reason));
        if let Some(usage) = page.reply.usage.as_ref().filter(|_| page.context.wants_usage) {
            put!(page.out, self.head[..], "]");
            write_usage(usage, page.out);
            put!(page.out, "}\n\n");
        }
        put!(page.out, "data: [DONE]\n\n");
    }

    fn fail(&mut self, page: &mut Page<'_>, failure: &Failure) {
        put!(page.out, "data: ", failure.body(Api::Chat).to_string()[..], "\n\n");
    }
}
