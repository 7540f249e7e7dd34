//! A reply in no particular API's form. A reader adds to it as the provider's events arrive, and a
//! writer follows behind, one block after another.

mod failure;

use std::ops::Range;
use std::sync::Arc;

use holdgate_pricing::Usage;

pub(super) use self::failure::Failure;
use super::tools::{self, ToolNames};
use crate::json::write::{Text, put};
use crate::json::{Json, Object};
use crate::sealed::Seal;

/// Reads one API's replies.
pub(super) trait ReadReply: Send {
    fn document(&mut self, fields: &Object<'_>, reply: &mut Reply);
    fn event(&mut self, fields: &Object<'_>, reply: &mut Reply);
    /// Adds what the reader still holds, once nothing more will come.
    fn finish(&mut self, _reply: &mut Reply) {}
}

/// Writes one API's replies. For a stream, blocks are opened and closed in order and never overlap.
pub(super) trait WriteReply: Send {
    /// Whether a call's arguments must be a JSON object. Otherwise they are text, which the client
    /// checks itself.
    fn needs_whole_arguments(&self) -> bool {
        false
    }
    fn document(&mut self, page: &mut Page<'_>);
    fn start(&mut self, page: &mut Page<'_>);
    fn open(&mut self, page: &mut Page<'_>, index: usize, block: &Block);
    fn delta(&mut self, page: &mut Page<'_>, index: usize, block: &Block, text: &Text<'_>);
    fn close(&mut self, page: &mut Page<'_>, index: usize, block: &Block);
    fn end(&mut self, page: &mut Page<'_>);
    fn fail(&mut self, page: &mut Page<'_>, failure: &Failure);
}

/// What a writer reads from and writes to.
pub(super) struct Page<'a> {
    pub(super) context: &'a Context,
    pub(super) reply: &'a Reply,
    pub(super) out: &'a mut Vec<u8>,
}

/// What a writer must know of the request.
pub(super) struct Context {
    /// The part of every made-up id that is unique to this reply.
    pub(super) nonce: String,
    pub(super) created: u64,
    pub(super) seal: Seal,
    pub(super) tools: Arc<ToolNames>,
    /// Whether a client of Chat asked its stream for usage.
    pub(super) wants_usage: bool,
}

#[derive(Debug, Default)]
pub(super) struct Reply {
    pub(super) id: Option<String>,
    pub(super) model: String,
    pub(super) blocks: Vec<Block>,
    pub(super) ending: Option<Ending>,
    pub(super) usage: Option<Usage>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Ending {
    Natural,
    TokenLimit,
    /// The model refused, or a filter stopped it.
    Filtered,
    Failed(Failure),
}

#[derive(Debug)]
pub(super) struct Block {
    pub(super) kind: Kind,
    /// The text, the visible reasoning, or a call's arguments.
    pub(super) text: Text<'static>,
    pub(super) is_closed: bool,
}

#[derive(Debug)]
pub(super) enum Kind {
    Text(Vec<Citation>),
    Refusal,
    Reasoning(Sealed),
    /// The id is empty if the provider gave none.
    Call {
        id: String,
        name: String,
    },
}

#[derive(Debug)]
pub(super) struct Citation {
    pub(super) url: String,
    pub(super) title: String,
    /// The part of the block's escaped text that it supports.
    pub(super) place: Range<usize>,
}

/// What the provider wants back with the next request.
#[derive(Debug)]
pub(super) enum Sealed {
    Nothing,
    Item(Vec<u8>),
    /// A thinking block of Messages, with the block's text and this signature.
    Thinking(Text<'static>),
    /// The block's text, in this field of a Chat message.
    Field(&'static str),
}

/// A tool call in the terms of the client's request.
pub(super) struct ClientCall<'a> {
    pub(super) id: String,
    pub(super) name: &'a str,
    pub(super) namespace: Option<&'a str>,
    pub(super) kind: tools::Kind,
}

impl Reply {
    pub(super) fn read_head(&mut self, fields: &Object<'_>) {
        if self.id.is_none() {
            self.id = fields.get("id").as_str().filter(|id| !id.is_empty()).map(Into::into);
            if let Some(model) = fields.get("model").as_str().filter(|it| !it.is_empty()) {
                self.model = model.into();
            }
        }
    }

    /// Starts a block, and returns its index.
    pub(super) fn open(&mut self, kind: Kind) -> usize {
        self.blocks.push(Block { kind, text: Text::default(), is_closed: false });
        self.blocks.len() - 1
    }

    /// Adds the text of a JSON string to the last block, or starts one if that is of another kind.
    pub(super) fn add(&mut self, kind: Kind, text: Json<'_>) {
        let Some(text) = Text::of(text).filter(|text| !text.is_empty()) else { return };
        let is_same =
            |last: &Block| std::mem::discriminant(&last.kind) == std::mem::discriminant(&kind);
        let index = match self.blocks.last() {
            Some(last) if !last.is_closed && is_same(last) => self.blocks.len() - 1,
            _ => self.open(kind),
        };
        self.blocks[index].text.append(&text);
    }

    pub(super) fn add_text(&mut self, text: Json<'_>) {
        self.add(Kind::Text(Vec::new()), text);
    }

    /// Adds a piece of a string, or a whole object, to the block at `index`.
    pub(super) fn extend(&mut self, index: usize, more: Json<'_>) {
        let whole = || more.is_object().then(|| Text::plain(&String::from_utf8_lossy(more.text())));
        if let Some((block, more)) = self.blocks.get_mut(index).zip(Text::of(more).or_else(whole)) {
            block.text.append(&more);
        }
    }

    pub(super) fn close(&mut self, index: usize) {
        if let Some(block) = self.blocks.get_mut(index) {
            block.is_closed = true;
        }
    }

    pub(super) fn add_sealed_item(&mut self, item: Vec<u8>) {
        let index = self.open(Kind::Reasoning(Sealed::Item(item)));
        self.close(index);
    }

    pub(super) fn fail(&mut self, error: Json<'_>) {
        self.ending = Some(Ending::Failed(Failure::read(error, None)));
    }

    pub(super) fn has_calls(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block.kind, Kind::Call { .. }))
    }

    pub(super) fn has_refusal(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block.kind, Kind::Refusal))
    }
}

impl Block {
    /// A call's arguments, if they are a whole JSON object.
    pub(super) fn arguments(&self) -> Option<String> {
        self.text.unescaped().filter(|json| Object::parse(json.as_bytes()).is_some())
    }

    /// Whether this is a call with arguments that are no JSON object. Blank ones stand for `{}`.
    pub(super) fn has_broken_arguments(&self) -> bool {
        matches!(self.kind, Kind::Call { .. })
            && !self.text.is_blank()
            && self.arguments().is_none()
    }

    /// The input of a free-form tool. A model that ignores the one argument writes it bare.
    pub(super) fn free_form_input(&self) -> Text<'static> {
        let input = self.arguments().and_then(|json| {
            Some(Text::plain(&Object::parse(json.as_bytes())?.get("input").as_str()?))
        });
        input.unwrap_or_else(|| self.text.clone())
    }
}

impl Context {
    /// Returns `None` unless the block is a tool call.
    pub(super) fn call<'a>(&'a self, index: usize, block: &'a Block) -> Option<ClientCall<'a>> {
        let Kind::Call { id, name } = &block.kind else { return None };
        let made_up = || format!("call_{}{index}", self.nonce.get(..24).unwrap_or_default());
        let tool = self.tools.get(name);
        Some(ClientCall {
            id: if id.is_empty() { made_up() } else { id.clone() },
            name: tool.map_or(name, |tool| &tool.name),
            namespace: tool.and_then(|tool| tool.namespace.as_deref()),
            kind: tool.map(|tool| tool.kind).unwrap_or_default(),
        })
    }

    /// The value that carries a block of reasoning through the client and back.
    pub(super) fn sealed(&self, block: &Block) -> String {
        let mut item = Vec::new();
        match &block.kind {
            Kind::Reasoning(Sealed::Item(whole)) => return self.seal.wrap(whole),
            Kind::Reasoning(Sealed::Thinking(signature)) => {
                put!(&mut item, r#"{"type":"thinking","thinking":"#, block.text);
                put!(&mut item, r#","signature":"#, signature, "}");
            }
            Kind::Reasoning(Sealed::Field(name)) => {
                put!(&mut item, "{\"", name, "\":", block.text, "}")
            }
            _ => put!(&mut item, "{}"),
        }
        self.seal.wrap(&item)
    }
}
