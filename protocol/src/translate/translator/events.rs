//! Splits a stream of server-sent events into the data of each.

use memchr::memchr2;

#[derive(Default)]
pub(super) struct EventSplitter {
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    /// The `data` lines of the unfinished event, each followed by LF.
    data: Vec<u8>,
    /// Whether the last line ended in CR, so that an LF which follows belongs to it.
    is_after_cr: bool,
}

impl EventSplitter {
    pub(super) fn held_bytes(&self) -> usize {
        self.line.len() + self.data.len()
    }

    /// Gives `take` the data of each event that is now whole, and `None` for each comment.
    pub(super) fn push(&mut self, mut bytes: &[u8], mut take: impl FnMut(Option<&[u8]>)) {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.is_after_cr) && bytes[0] == b'\n' {
                bytes = &bytes[1..];
            }
            let Some(end) = memchr2(b'\n', b'\r', bytes) else {
                return self.line.extend_from_slice(bytes);
            };
            let mut line = &bytes[..end];
            if !self.line.is_empty() {
                self.line.extend_from_slice(line);
                line = &self.line;
            }
            if let Some(value) = line.strip_prefix(b"data:") {
                self.data.extend_from_slice(value.trim_ascii_start());
                self.data.push(b'\n');
            } else if line.starts_with(b":") {
                take(None);
            } else if line.is_empty() && !self.data.is_empty() {
                take(Some(&self.data));
                self.data.clear();
            }
            self.line.clear();
            (self.is_after_cr, bytes) = (bytes[end] == b'\r', &bytes[end + 1..]);
        }
    }

    /// Takes a last event that lacks its blank line.
    pub(super) fn finish(mut self, take: impl FnMut(Option<&[u8]>)) {
        self.is_after_cr = false;
        self.push(b"\n\n", take);
    }
}
