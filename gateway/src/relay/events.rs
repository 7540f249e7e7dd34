//! Server-sent events: each goes out, in its own bytes, as soon as it is whole.

use std::borrow::Cow;

use bytes::BytesMut;
use holdgate_config::Provider;
use memchr::memchr2;

use super::Released;
use super::redact::redacted;
use crate::meter::{EventKind, Reading};

/// A larger event passes through unread.
const LARGEST_EVENT: usize = 64 << 20;

pub(super) struct Events {
    hides_usage: bool,
    /// Of the unfinished event in the buffer: how much was searched, and where its last line starts.
    searched: usize,
    line_start: usize,
    /// The last line ended in CR, so an LF that follows belongs to it; and whether that was hidden.
    after_cr: Option<bool>,
}

/// An event's `data` lines, joined.
fn data_of(mut event: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut data: Option<Cow<'_, [u8]>> = None;
    while !event.is_empty() {
        let end = memchr2(b'\n', b'\r', event).unwrap_or(event.len());
        if let Some(value) = event[..end].strip_prefix(b"data:") {
            let value = value.strip_prefix(b" ").unwrap_or(value);
            match &mut data {
                None => data = Some(value.into()),
                Some(data) => data.to_mut().extend(b"\n".iter().chain(value)),
            }
        }
        event = event.get(end + 1..).unwrap_or_default();
    }
    data
}

impl Events {
    pub(super) fn new(hides_usage: bool) -> Self {
        Self { hides_usage, searched: 0, line_start: 0, after_cr: None }
    }

    /// The length of the first event in `rest`, or of a comment line in front of it.
    fn next_whole(&mut self, rest: &[u8]) -> Option<usize> {
        while let Some(found) = memchr2(b'\n', b'\r', &rest[self.searched..]) {
            let at = self.searched + found;
            let ends_earlier_line = rest[..=at].ends_with(b"\r\n");
            let is_whole = !ends_earlier_line
                && (at == self.line_start || (self.line_start == 0 && rest[0] == b':'));
            (self.searched, self.line_start) = (at + 1, at + 1);
            if is_whole {
                (self.searched, self.line_start) = (0, 0);
                return Some(at + 1);
            }
        }
        self.searched = rest.len();
        None
    }

    pub(super) fn release(
        &mut self,
        buffer: &mut BytesMut,
        is_end: bool,
        reading: &mut Reading,
        provider: &Provider,
    ) -> Released {
        // Events before `kept` stay; those from there to `read` were hidden.
        let (mut kept, mut read, mut is_last) = (0, 0, false);
        while read < buffer.len() {
            let rest = &buffer[read..];
            let (length, is_hidden) = match self.after_cr.take().filter(|_| rest[0] == b'\n') {
                Some(was_hidden) => (1, was_hidden),
                None => {
                    let is_due = is_end || rest.len() > LARGEST_EVENT;
                    let Some(length) = self.next_whole(rest).or(is_due.then_some(rest.len()))
                    else {
                        break;
                    };
                    (self.searched, self.line_start) = (0, 0);
                    let kind = data_of(&rest[..length]).map(|data| reading.event(&data));
                    is_last |= kind == Some(EventKind::Last);
                    let is_hidden = self.hides_usage && kind == Some(EventKind::OnlyUsage);
                    self.after_cr = (rest[length - 1] == b'\r').then_some(is_hidden);
                    (length, is_hidden)
                }
            };
            if !is_hidden {
                if kept != read {
                    buffer.copy_within(read..read + length, kept);
                }
                kept += length;
            }
            read += length;
        }
        let mut bytes = buffer.split_to(read).freeze();
        bytes.truncate(kept);
        Released {
            bytes: if reading.has_failed() { redacted(bytes, provider) } else { bytes },
            is_last,
        }
    }
}
