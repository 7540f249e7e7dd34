//! Translates one reply as its bytes arrive, however they are split.

mod events;

use self::events::EventSplitter;
use super::reply::{Block, Context, Ending, Failure, Kind, Page, ReadReply, Reply, WriteReply};
use super::tools;
use crate::api::Api;
use crate::json::Object;
use crate::json::write::{Text, put};
use crate::path::Routed;
use crate::reader::ReplyReader;
use crate::reply::EventKind;

/// The most of a reply that is held. A Responses stream ends by repeating all of its output, so
/// even a stream's text is held until its end.
const MOST_HELD: usize = 64 << 20;
/// A block takes about this much memory beside its text.
const BLOCK_OVERHEAD: usize = 256;

/// What the head of the provider's reply says of its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplyShape {
    Document,
    Stream,
    /// An error with this status.
    Error(u16),
}

/// How far the writer of a stream has come.
#[derive(Default)]
struct Cursor {
    has_started: bool,
    block: usize,
    is_open: bool,
    /// How much of the open block's escaped text has gone out.
    written: usize,
}

/// Translates a provider's reply into the client's API.
pub struct Translator {
    client: Routed,
    shape: ReplyShape,
    reader: Box<dyn ReadReply>,
    writer: Box<dyn WriteReply>,
    /// The client gets the same counts as the ledger.
    counter: ReplyReader,
    context: Context,
    reply: Reply,
    splitter: EventSplitter,
    document: Vec<u8>,
    cursor: Cursor,
    /// The memory of the blocks before the cursor.
    passed_bytes: usize,
    has_ended: bool,
}

pub(super) fn count_reply(client: Api, tokens: u64) -> Vec<u8> {
    let object = if client == Api::Responses { r#""object":"response.input_tokens","# } else { "" };
    let mut out = Vec::new();
    put!(&mut out, "{", object, r#""input_tokens":"#, tokens, "}");
    out
}

fn size_of_block(block: &Block) -> usize {
    BLOCK_OVERHEAD + block.text.escaped().len()
}

impl Translator {
    pub(super) fn new(
        (provider, reader): (Api, Box<dyn ReadReply>),
        (client, writer): (Routed, Box<dyn WriteReply>),
        context: Context,
        model: &str,
    ) -> Self {
        Self {
            client,
            shape: ReplyShape::Document,
            reader,
            writer,
            counter: ReplyReader::new(Some(provider)),
            context,
            reply: Reply { model: model.into(), ..Reply::default() },
            splitter: EventSplitter::default(),
            document: Vec::new(),
            cursor: Cursor::default(),
            passed_bytes: 0,
            has_ended: false,
        }
    }

    /// Call this before the first bytes.
    pub fn expect(&mut self, shape: ReplyShape) {
        self.shape = shape;
    }

    /// The id that the client gets in place of the provider's, where its API needs one of ours.
    pub fn reply_id(&self) -> Option<String> {
        self.client.api()?.stores_replies().then(|| format!("resp_{}", self.context.nonce))
    }

    /// About how much memory the reply takes so far.
    pub fn held_bytes(&self) -> usize {
        let open: usize = self.reply.blocks.iter().skip(self.cursor.block).map(size_of_block).sum();
        self.document.len() + self.splitter.held_bytes() + self.passed_bytes + open
    }

    /// The status for a reply that has turned out to be an error.
    pub fn failure_status(&self) -> Option<u16> {
        if let Some(Ending::Failed(failure)) = &self.reply.ending {
            Some(failure.status)
        } else {
            None
        }
    }

    /// The items of a Responses reply that has ended well, as a JSON array.
    pub fn output_items(&self) -> Option<Vec<u8>> {
        (self.has_ended && self.failure_status().is_none()).then_some(())?;
        let mut out = Vec::new();
        super::responses::write_output(&mut Page {
            context: &self.context,
            reply: &self.reply,
            out: &mut out,
        });
        Some(out)
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Takes the next bytes, and returns what may go to the client now.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        if self.has_ended {
            return out;
        } else if self.shape == ReplyShape::Stream {
            out.reserve(2 * bytes.len());
            let mut splitter = std::mem::take(&mut self.splitter);
            splitter.push(bytes, |data| self.read_event(data, &mut out));
            self.splitter = splitter;
        } else if self.document.is_empty() && bytes.trim_ascii().is_empty() {
            // A busy provider sends blank lines to keep the client's timeout from running out.
            out.extend_from_slice(bytes);
        } else {
            self.document.extend_from_slice(bytes);
        }
        if self.held_bytes() > MOST_HELD {
            let problem = "the reply is larger than the 64 MiB that can be translated";
            self.reply.ending = Some(Ending::Failed(Failure::of_translation(problem)));
            self.end(&mut out);
        }
        out
    }

    /// Returns the rest, once the provider's reply has stopped. One that stopped early ends in an
    /// error.
    pub fn finish(&mut self) -> Vec<u8> {
        let (mut out, document) = (Vec::new(), std::mem::take(&mut self.document));
        match self.shape {
            _ if self.has_ended => {}
            ReplyShape::Stream => {
                std::mem::take(&mut self.splitter).finish(|data| self.read_event(data, &mut out))
            }
            ReplyShape::Error(status) => {
                self.reply.ending = Some(Ending::Failed(Failure::of_body(&document, status)));
            }
            ReplyShape::Document => self.read_document(&document, &mut out),
        }
        self.end(&mut out);
        out
    }

    fn read_document(&mut self, document: &[u8], out: &mut Vec<u8>) {
        let is_text = simdutf8::basic::from_utf8(document).is_ok();
        let Some(fields) = Object::parse(document).filter(|_| is_text) else { return };
        if !fields.get("error").is_null() {
            self.reply.fail(fields.get("error"));
        } else if self.client.api().is_some() {
            self.counter.document(document);
            self.reader.document(&fields, &mut self.reply);
        } else if let Some(tokens) = fields.get("input_tokens").as_u64() {
            out.extend(count_reply(self.client.spoken(), tokens));
            self.has_ended = true;
        }
    }

    /// `data` is `None` for a comment.
    fn read_event(&mut self, data: Option<&[u8]>, out: &mut Vec<u8>) {
        let Some(data) = data.filter(|_| !self.has_ended) else {
            return put!(out, if self.has_ended { "" } else { ": keep-alive\n\n" });
        };
        let is_last = self.counter.event(data) == EventKind::Last;
        match Object::parse(data) {
            Some(fields) if !fields.get("error").is_null() => self.reply.fail(fields.get("error")),
            Some(fields) if fields.get("type").is("ping") => return self.read_event(None, out),
            Some(fields) => self.reader.event(&fields, &mut self.reply),
            None if is_last && self.counter.progress() == crate::Progress::Complete => {
                self.reply.ending.get_or_insert(Ending::Natural);
            }
            None if is_last || data.trim_ascii().is_empty() => {}
            None => {
                let failure =
                    Failure::of_translation("the provider sent an event that is not JSON");
                self.reply.ending = Some(Ending::Failed(failure));
            }
        }
        if is_last || self.failure_status().is_some() {
            self.end(out);
        } else if self.reply.id.is_some() || !self.reply.blocks.is_empty() {
            self.write_blocks(out);
        }
    }

    /// Writes all that can go out in order. A block waits only while an earlier call is unfinished.
    fn write_blocks(&mut self, out: &mut Vec<u8>) {
        let Self { writer, context, reply, cursor, .. } = self;
        if !std::mem::replace(&mut cursor.has_started, true) {
            reply.usage = self.counter.counted().map(|counted| counted.usage);
            writer.start(&mut Page { context, reply, out });
        }
        while let Some(block) = reply.blocks.get(cursor.block) {
            let (index, is_followed) = (cursor.block, cursor.block + 1 < reply.blocks.len());
            let call = if cursor.is_open { None } else { context.call(index, block) };
            let is_a_call = matches!(block.kind, Kind::Call { .. });
            let has_all_arguments =
                || block.text.escaped().ends_with(b"}") && block.arguments().is_some();
            // A client may run a tool as soon as its block is closed, so a broken call stays open
            // unless the ending explains it.
            let is_held_open = || {
                writer.needs_whole_arguments()
                    && !matches!(reply.ending, Some(Ending::TokenLimit | Ending::Filtered))
                    && block.has_broken_arguments()
            };
            let is_finished = match block.is_closed {
                true => !is_held_open(),
                false => is_followed && (!is_a_call || has_all_arguments()),
            };
            // Such a call cannot be written until all of it is known.
            if !is_finished
                && call.is_some_and(|it| it.kind != tools::Kind::Function || it.name.is_empty())
            {
                return;
            }
            if is_finished && is_a_call && block.text.is_blank() {
                reply.blocks[index].text.append(&Text::plain("{}"));
            }
            let (block, page) = (&reply.blocks[index], &mut Page { context, reply, out });
            if !std::mem::replace(&mut cursor.is_open, true) {
                writer.open(page, index, block);
            }
            let text = block.text.escaped();
            if let Some(news) = text.get(cursor.written..).filter(|news| !news.is_empty()) {
                writer.delta(page, index, block, &Text::from_escaped(news));
                cursor.written = text.len();
            }
            if !is_finished {
                return;
            }
            writer.close(page, index, block);
            self.passed_bytes += size_of_block(block);
            (cursor.block, cursor.is_open, cursor.written) = (index + 1, false, 0);
        }
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        if std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        self.reader.finish(&mut self.reply);
        let problem = match self.shape {
            ReplyShape::Stream => "the provider's stream stopped before its end",
            _ => "the provider's reply is not one that its API defines",
        };
        self.reply.ending.get_or_insert_with(|| Ending::Failed(Failure::of_translation(problem)));
        // The client would run the tool with no arguments, or with some of them.
        if self.reply.ending == Some(Ending::Natural)
            && self.writer.needs_whole_arguments()
            && self.reply.blocks.iter().any(Block::has_broken_arguments)
        {
            let failure = Failure::of_translation("a tool call's arguments are no JSON object");
            self.reply.ending = Some(Ending::Failed(failure));
        }
        if self.failure_status().is_none() {
            self.reply.blocks.iter_mut().for_each(|block| block.is_closed = true);
        }
        if self.shape == ReplyShape::Stream {
            self.write_blocks(out);
        }
        self.reply.usage = self.counter.counted().map(|counted| counted.usage);
        if self.shape != ReplyShape::Stream {
            return self.write_document(out);
        }
        let page = &mut Page { context: &self.context, reply: &self.reply, out };
        match &self.reply.ending {
            Some(Ending::Failed(failure)) => self.writer.fail(page, failure),
            _ => self.writer.end(page),
        }
    }

    fn write_document(&mut self, out: &mut Vec<u8>) {
        if let Some(Ending::Failed(failure)) = &self.reply.ending {
            return put!(out, failure.body(self.client.spoken()).to_string()[..]);
        }
        let calls = self.reply.blocks.iter_mut().filter(|it| matches!(it.kind, Kind::Call { .. }));
        calls.filter(|call| call.text.is_blank()).for_each(|call| call.text = Text::plain("{}"));
        self.writer.document(&mut Page { context: &self.context, reply: &self.reply, out });
    }
}
