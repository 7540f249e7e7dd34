//! Gathers the JSON objects of a reply from its pieces: a document, a file's lines or events.

use memchr::memchr;

use crate::memory::{Reservation, UNCOUNTED_BYTES};
use crate::outline::Outline;

/// Of a larger object only an outline is kept, however much room the memory budget has.
const LARGEST_HELD: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Document,
    /// Server-sent events, each with its JSON on one `data` line.
    Events,
    Lines,
}

pub(super) struct Record<'a> {
    pub(super) json: &'a [u8],
    pub(super) shape: Shape,
    /// Whether its arrays were emptied, as there was no room to hold it.
    pub(super) is_outline: bool,
}

/// Takes a record, and returns whether it wants more.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Record<'_>) -> bool;

pub(super) struct Records {
    shape: Shape,
    /// The unfinished record, unless it has gone into `outline`.
    held: Vec<u8>,
    outline: Option<Outline>,
    memory: Reservation,
    has_begun: bool,
    is_over: bool,
}

impl Records {
    pub(super) fn new(shape: Shape, memory: Reservation) -> Self {
        Self { shape, held: Vec::new(), outline: None, memory, has_begun: false, is_over: false }
    }

    pub(super) fn push(&mut self, mut bytes: &[u8], visit: Visit<'_>) {
        if !self.has_begun {
            bytes = bytes.trim_ascii_start();
            let Some(first) = bytes.first() else { return };
            // Audio and other files are thus never copied.
            (self.has_begun, self.is_over) = (true, self.shape != Shape::Events && *first != b'{');
        }
        while !self.is_over {
            let end = if self.shape == Shape::Document { None } else { memchr(b'\n', bytes) };
            let Some(end) = end else { return self.hold(bytes) };
            self.hold(&bytes[..end]);
            self.end_record(visit);
            bytes = &bytes[end + 1..];
        }
    }

    fn hold(&mut self, bytes: &[u8]) {
        let length = self.held.len() + bytes.len();
        if self.outline.is_none()
            && length <= LARGEST_HELD
            && self.memory.grow_to(length.saturating_sub(UNCOUNTED_BYTES)).is_ok()
        {
            return self.held.extend_from_slice(bytes);
        }
        // An event wraps its reply in one object, and a batch's line in two.
        let array_depth = match self.shape {
            Shape::Document => 1,
            Shape::Events => 2,
            Shape::Lines => 3,
        };
        let outline = self.outline.get_or_insert_with(|| Outline::new(array_depth));
        outline.extend(&std::mem::take(&mut self.held));
        outline.extend(bytes);
    }

    /// Visits what has been gathered since the last record, if anything has.
    pub(super) fn end_record(&mut self, visit: Visit<'_>) {
        let outline = self.outline.take();
        let json = match (&outline, self.shape) {
            (Some(outline), _) => outline.text(),
            (None, Shape::Events) => self.held.strip_prefix(b"data:"),
            (None, _) => Some(&self.held[..]),
        };
        if let Some(json) = json.map(<[u8]>::trim_ascii).filter(|it| !it.is_empty()) {
            self.is_over |=
                !visit(Record { json, shape: self.shape, is_outline: outline.is_some() });
        }
        self.held.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::memory::MemoryBudget;

    fn gathered(shape: Shape, reply: &str, piece: usize) -> Vec<String> {
        let mut records = Records::new(shape, Arc::<MemoryBudget>::default().reservation(0));
        let mut found = Vec::new();
        let visit: Visit<'_> = &mut |record| {
            found.push(String::from_utf8_lossy(record.json).into());
            true
        };
        reply.as_bytes().chunks(piece).for_each(|piece| records.push(piece, visit));
        records.end_record(visit);
        found
    }

    #[test]
    fn records_are_the_same_wherever_the_pieces_end() {
        let large = format!("{{\"a\":[\"{}\"],\"b\":1}}\n{{}}", "x".repeat(UNCOUNTED_BYTES));
        for (shape, reply, want) in [
            (Shape::Document, "\n {\n}\n", &["{\n}"][..]),
            (Shape::Document, "ID3{}", &[]),
            (Shape::Lines, "{\"a\":1}\r\n\n{}", &["{\"a\":1}", "{}"]),
            (Shape::Lines, &large, &["{\"a\":[],\"b\":1}", "{}"]),
            (Shape::Events, ": hi\nevent: e\ndata: {}\r\n\r\ndata:[DONE]", &["{}", "[DONE]"]),
        ] {
            for piece in [1, 2, 3, 7, usize::MAX] {
                assert_eq!(gathered(shape, reply, piece), want, "{piece}");
            }
        }
    }
}
