//! Reads a Chat reply, whole or chunk by chunk, into the neutral form.

use std::collections::BTreeMap;

use crate::json::write::{Next, Quoted, put};
use crate::json::{Json, Object};
use crate::translate::reply::{Ending, Failure, Kind, ReadReply, Reply, Sealed};

#[derive(Default)]
pub(in crate::translate) struct Reader {
    /// The block of the latest call with each index.
    calls: BTreeMap<Option<u64>, usize>,
    /// The entries of OpenRouter's `reasoning_details` so far, as an unfinished JSON array.
    details: Vec<u8>,
}

impl ReadReply for Reader {
    fn document(&mut self, fields: &Object<'_>, reply: &mut Reply) {
        if self.read_choice(fields, "message", reply).is_some() {
            reply.ending.get_or_insert(Ending::Natural);
        }
    }

    fn event(&mut self, fields: &Object<'_>, reply: &mut Reply) {
        self.read_choice(fields, "delta", reply);
        if let Some(error) = fields.get("x_groq").get("error").given() {
            reply.fail(error);
        }
    }

    fn finish(&mut self, reply: &mut Reply) {
        if !self.details.is_empty() {
            let details = std::mem::take(&mut self.details);
            reply.add_sealed_item([br#"{"reasoning_details":"#, &details[..], b"]}"].concat());
        }
    }
}

impl Reader {
    /// `field` holds the message, or a piece of it. Returns `None` if there is no choice.
    fn read_choice(&mut self, fields: &Object<'_>, field: &str, reply: &mut Reply) -> Option<()> {
        reply.read_head(fields);
        let choice = fields.get("choices").items().next()?.object();
        let message = choice.get(field).object();
        let reasoning =
            ["reasoning_content", "reasoning"].into_iter().find(|it| message.get(it).is_string());
        if let Some(name) = reasoning {
            reply.add(Kind::Reasoning(Sealed::Field(name)), message.get(name));
        }
        for detail in message.get("reasoning_details").items() {
            let opener = if self.details.is_empty() { "[" } else { "" };
            put!(&mut self.details, opener, Next, detail);
        }
        let (content, mut calls) =
            (message.get("content"), message.get("tool_calls").items().peekable());
        if !self.details.is_empty()
            && (calls.peek().is_some() || !(content.is_null() || content.is("")))
        {
            // The reasoning is over, and its state goes in front of the answer.
            self.finish(reply);
        }
        reply.add_text(content);
        // Mistral gives the content as a list of parts.
        for part in content.items().map(Json::object) {
            reply.add_text(part.get("text"));
            for thought in part.get("thinking").items() {
                reply.add(Kind::Reasoning(Sealed::Nothing), thought.get("text"));
            }
        }
        reply.add(Kind::Refusal, message.get("refusal"));
        for call in calls {
            if field == "message" {
                self.calls.clear();
            }
            self.read_call(&call.object(), reply);
        }
        let ending = match &*choice.word("finish_reason") {
            _ if choice.get("error").is_object() => {
                Ending::Failed(Failure::read(choice.get("error"), None))
            }
            "" => return Some(()),
            "length" | "model_length" => Ending::TokenLimit,
            reason if reason.starts_with("content_filter") => Ending::Filtered,
            reason @ ("error" | "abort" | "insufficient_system_resource") => Ending::Failed(
                Failure::of_translation(&format!("the provider ended with `{reason}`")),
            ),
            _ => Ending::Natural,
        };
        reply.ending = Some(ending);
        Some(())
    }

    fn read_call(&mut self, call: &Object<'_>, reply: &mut Reply) {
        let function = call.get("function").object();
        let (index, id, name) =
            (call.get("index").as_u64(), call.word("id"), function.word("name"));
        // Some servers repeat the id and the name in every piece, and others give every call index 0.
        let known = self.calls.get(&index).copied().filter(|&place| {
            let block = &reply.blocks[place];
            let Kind::Call { id: known, .. } = &block.kind else { return false };
            match id.is_empty() || known.is_empty() {
                true => name.is_empty() || block.arguments().is_none(),
                false => *known == id || name.is_empty(),
            }
        });
        if let Some(extra) = call.get("extra_content").given() {
            let id = match known.map(|place| &reply.blocks[place].kind) {
                Some(Kind::Call { id, .. }) => id,
                _ => &*id,
            };
            let mut item = Vec::new();
            put!(&mut item, r#"{"call":"#, Quoted(id), r#","extra_content":"#, extra, "}");
            reply.add_sealed_item(item);
        }
        let place =
            known.unwrap_or_else(|| reply.open(Kind::Call { id: id.into(), name: String::new() }));
        if let Kind::Call { name: known, .. } = &mut reply.blocks[place].kind
            && known.is_empty()
        {
            *known = name.into();
        }
        self.calls.insert(index, place);
        reply.extend(place, function.get("arguments"));
    }
}
