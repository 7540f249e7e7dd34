//! Reads a Messages reply, whole or event by event, into the neutral form.

use std::collections::BTreeMap;

use crate::json::write::Text;
use crate::json::{Json, Object};
use crate::translate::reply::{Citation, Ending, Failure, Kind, ReadReply, Reply, Sealed};

#[derive(Default)]
pub(in crate::translate) struct Reader {
    /// The neutral block of each thinking block and tool call that is open, by its index.
    open: BTreeMap<Option<u64>, usize>,
    /// The sources of the open text block, and where its text begins.
    citations: Vec<(String, String)>,
    text_start: usize,
}

impl ReadReply for Reader {
    fn document(&mut self, fields: &Object<'_>, reply: &mut Reply) {
        reply.read_head(fields);
        for block in fields.get("content").items() {
            self.start_block(None, block, reply);
            self.stop_block(None, reply);
        }
        read_ending(fields, reply);
        if fields.get("content").is_array() {
            reply.ending.get_or_insert(Ending::Natural);
        }
    }

    fn event(&mut self, fields: &Object<'_>, reply: &mut Reply) {
        let index = fields.get("index").as_u64();
        match &*fields.word("type") {
            "content_block_delta" => self.read_delta(index, &fields.get("delta").object(), reply),
            "content_block_start" => self.start_block(index, fields.get("content_block"), reply),
            "content_block_stop" => self.stop_block(index, reply),
            "message_start" => reply.read_head(&fields.get("message").object()),
            "message_delta" => read_ending(&fields.get("delta").object(), reply),
            _ => {}
        }
    }
}

fn read_ending(fields: &Object<'_>, reply: &mut Reply) {
    reply.ending = Some(match &*fields.word("stop_reason") {
        "" => return,
        "end_turn" | "stop_sequence" | "tool_use" => Ending::Natural,
        "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Ending::TokenLimit,
        "refusal" => Ending::Filtered,
        reason => {
            Ending::Failed(Failure::of_translation(&format!("the provider ended with `{reason}`")))
        }
    });
}

impl Reader {
    /// The blocks of hosted tools are passed over, as the text that follows them holds the answer.
    fn start_block(&mut self, index: Option<u64>, whole: Json<'_>, reply: &mut Reply) {
        let block = whole.object();
        let (kind, content) = match &*block.word("type") {
            "text" => {
                let last = reply.blocks.last().filter(|last| matches!(last.kind, Kind::Text(_)));
                self.text_start = last.map_or(0, |last| last.text.escaped().len());
                block.get("citations").items().for_each(|it| self.note_citation(&it.object()));
                return reply.add_text(block.get("text"));
            }
            "redacted_thinking" => return reply.add_sealed_item(whole.text().into()),
            "thinking" => {
                let mut signature = Text::default();
                signature.append(&Text::of(block.get("signature")).unwrap_or_default());
                (Kind::Reasoning(Sealed::Thinking(signature)), block.get("thinking"))
            }
            "tool_use" => {
                // A stream opens a call with an empty input, and some servers with the whole of it.
                let input =
                    Some(block.get("input")).filter(|it| it.object().entries().next().is_some());
                let (id, name) = (block.word("id").into(), block.word("name").into());
                (Kind::Call { id, name }, input.unwrap_or(Json::NULL))
            }
            _ => return,
        };
        let place = reply.open(kind);
        reply.extend(place, content);
        self.open.insert(index, place);
    }

    fn read_delta(&mut self, index: Option<u64>, delta: &Object<'_>, reply: &mut Reply) {
        match (&*delta.word("type"), self.open.get(&index)) {
            ("text_delta", _) => reply.add_text(delta.get("text")),
            ("citations_delta", _) => self.note_citation(&delta.get("citation").object()),
            ("thinking_delta", Some(&place)) => reply.extend(place, delta.get("thinking")),
            ("input_json_delta", Some(&place)) => reply.extend(place, delta.get("partial_json")),
            ("signature_delta", Some(&place)) => {
                if let Kind::Reasoning(Sealed::Thinking(signature)) = &mut reply.blocks[place].kind
                {
                    signature.append(&Text::of(delta.get("signature")).unwrap_or_default());
                }
            }
            _ => {}
        }
    }

    fn note_citation(&mut self, citation: &Object<'_>) {
        let url = citation.get("url").as_str();
        self.citations.extend(url.map(|url| (url.into(), citation.word("title").into())));
    }

    /// Text is left open, as an answer with citations comes in many blocks and is one message.
    fn stop_block(&mut self, index: Option<u64>, reply: &mut Reply) {
        let sources = std::mem::take(&mut self.citations);
        if let Some(place) = self.open.remove(&index) {
            reply.close(place);
        } else if let Some(last) = reply.blocks.last_mut()
            && let Kind::Text(citations) = &mut last.kind
        {
            let place = self.text_start..last.text.escaped().len();
            let cite = |(url, title)| Citation { url, title, place: place.clone() };
            citations.extend(sources.into_iter().map(cite));
        }
    }
}
