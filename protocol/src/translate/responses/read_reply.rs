//! Reads a Responses reply, whole or event by event, into the neutral form.
//!
//! A stream says everything up to three times: in deltas, in the event that closes an item, and in
//! the final response. Servers leave out any of them, so each adds only what is still missing.

use std::collections::HashMap;

use crate::json::write::{Text, put};
use crate::json::{Json, Object};
use crate::translate::reply::{Ending, Failure, Kind, ReadReply, Reply, Sealed};

#[derive(Clone, Copy, Default)]
struct Item {
    /// The neutral block of a call, or of reasoning.
    block: Option<usize>,
    has_streamed_text: bool,
    is_done: bool,
}

#[derive(Default)]
pub(in crate::translate) struct Reader {
    items: Vec<Item>,
    /// Places in `items`. Some servers give an event no `output_index`, and others no stable id.
    by_index: HashMap<u64, usize>,
    by_id: HashMap<String, usize>,
}

impl ReadReply for Reader {
    fn document(&mut self, response: &Object<'_>, reply: &mut Reply) {
        reply.read_head(response);
        for (index, whole) in (0..).zip(response.get("output").items()) {
            // A stream's index may differ from the item's place here, so the id is tried first.
            let known = whole.get("id").as_str().and_then(|id| self.by_id.get(&*id).copied());
            let place = known.unwrap_or_else(|| self.place(Some(index), Json::NULL));
            self.finish_item(place, whole, reply);
        }
        reply.ending = match &*response.word("status") {
            "failed" | "cancelled" => {
                Some(Ending::Failed(Failure::read(response.get("error"), None)))
            }
            "incomplete"
                if response.get("incomplete_details").get("reason").is("content_filter") =>
            {
                Some(Ending::Filtered)
            }
            "incomplete" => Some(Ending::TokenLimit),
            "completed" => Some(Ending::Natural),
            "" if response.get("output").is_array() => Some(Ending::Natural),
            _ => None,
        };
    }

    fn event(&mut self, fields: &Object<'_>, reply: &mut Reply) {
        let (kind, delta, item) = (fields.word("type"), fields.get("delta"), fields.get("item"));
        let response = || fields.get("response").object();
        let mut place = || {
            self.place(
                fields.get("output_index").as_u64(),
                fields.get("item_id").or(item.get("id")),
            )
        };
        match kind.strip_prefix("response.").unwrap_or(&kind) {
            kind @ ("output_text.delta" | "refusal.delta") => {
                let place = place();
                self.items[place].has_streamed_text = true;
                reply.add(
                    if kind == "refusal.delta" { Kind::Refusal } else { Kind::Text(vec![]) },
                    delta,
                );
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                let place = place();
                let block = self.reasoning_block(place, reply);
                reply.extend(block, delta);
            }
            "reasoning_summary_part.added" => {
                let place = place();
                self.items[place].block.into_iter().for_each(|it| reply.extend(it, PARAGRAPH));
            }
            "function_call_arguments.delta" => {
                let place = place();
                self.items[place].block.into_iter().for_each(|it| reply.extend(it, delta));
            }
            "function_call_arguments.done" => {
                let place = place();
                let block = self.items[place].block;
                block.into_iter().for_each(|it| complete(reply, it, fields.get("arguments")));
            }
            "output_item.added" if item.get("type").is("function_call") => {
                let place = place();
                self.call_block(place, &item.object(), reply);
            }
            "output_item.done" => {
                let place = place();
                self.finish_item(place, item, reply);
            }
            "created" | "in_progress" => reply.read_head(&response()),
            "completed" | "incomplete" | "failed" => {
                self.document(&response(), reply);
                match &*kind {
                    "response.completed" => _ = reply.ending.get_or_insert(Ending::Natural),
                    "response.failed" => reply.fail(response().get("error")),
                    _ if reply.ending == Some(Ending::Filtered) => {}
                    _ => reply.ending = Some(Ending::TokenLimit),
                }
            }
            "error" => {
                let mut error = Vec::new();
                put!(
                    &mut error,
                    r#"{"code":"#,
                    fields.get("code"),
                    r#","message":"#,
                    fields.get("message"),
                    "}"
                );
                reply.fail(Json::new(&error));
            }
            _ => {}
        }
    }
}

const PARAGRAPH: Json<'static> = Json::new(br#""\n\n""#);

/// Adds what a call's deltas have left out of its whole `arguments`.
fn complete(reply: &mut Reply, block: usize, arguments: Json<'_>) {
    let known = &mut reply.blocks[block].text;
    match Text::of(arguments) {
        Some(whole) => {
            let rest = whole.escaped().strip_prefix(known.escaped()).unwrap_or_default();
            known.append(&Text::from_escaped(rest));
        }
        None if known.is_empty() => reply.extend(block, arguments),
        None => {}
    }
}

impl Reader {
    fn place(&mut self, index: Option<u64>, id: Json<'_>) -> usize {
        if let Some(&place) = index.and_then(|index| self.by_index.get(&index)) {
            return place;
        }
        let id = id.as_str();
        let known = match (&id, index) {
            (Some(id), _) => self.by_id.get(&**id).copied(),
            // Without an index or an id, an event is about the latest item.
            (None, None) => self.items.len().checked_sub(1),
            (None, Some(index)) => {
                Some(index as usize).filter(|it| self.by_index.is_empty() && *it < self.items.len())
            }
        };
        if let Some(place) = known {
            return place;
        }
        let place = self.items.len();
        self.items.push(Item::default());
        self.by_index.extend(index.map(|index| (index, place)));
        self.by_id.extend(id.map(|id| (id.into(), place)));
        place
    }

    fn reasoning_block(&mut self, place: usize, reply: &mut Reply) -> usize {
        *self.items[place].block.get_or_insert_with(|| reply.open(Kind::Reasoning(Sealed::Nothing)))
    }

    fn call_block(&mut self, place: usize, item: &Object<'_>, reply: &mut Reply) -> usize {
        let call =
            || Kind::Call { id: item.word("call_id").into(), name: item.word("name").into() };
        *self.items[place].block.get_or_insert_with(|| reply.open(call()))
    }

    /// The items of hosted tools are passed over, as the message that follows them holds the answer.
    fn finish_item(&mut self, place: usize, whole: Json<'_>, reply: &mut Reply) {
        let (item, known) = (whole.object(), self.items[place]);
        self.items[place].is_done = true;
        match &*item.word("type") {
            _ if known.is_done => return,
            "message" if !known.has_streamed_text => {
                for part in item.get("content").items().map(Json::object) {
                    reply.add_text(part.get("text"));
                    reply.add(Kind::Refusal, part.get("refusal"));
                }
            }
            "function_call" => {
                let block = self.call_block(place, &item, reply);
                complete(reply, block, item.get("arguments"));
            }
            "custom_tool_call" => {
                let (block, mut arguments) = (self.call_block(place, &item, reply), Vec::new());
                put!(&mut arguments, r#"{"input":"#, item.get("input"), "}");
                reply.extend(block, Json::new(&arguments));
            }
            "reasoning" => {
                let parts = item.get("summary").items().chain(item.get("content").items());
                for (number, part) in parts.enumerate().filter(|_| known.block.is_none()) {
                    let block = self.reasoning_block(place, reply);
                    reply.extend(block, if number > 0 { PARAGRAPH } else { Json::NULL });
                    reply.extend(block, part.get("text"));
                }
                // Without this, the item would only name something that was never stored.
                if Text::of(item.get("encrypted_content")).is_some_and(|it| !it.is_empty()) {
                    let block = self.reasoning_block(place, reply);
                    reply.blocks[block].kind = Kind::Reasoning(Sealed::Item(whole.text().into()));
                }
            }
            _ => {}
        }
        self.items[place].block.into_iter().for_each(|block| reply.close(block));
    }
}
