//! Server-sent events. Each goes out, in its own bytes, as soon as it is whole.

#[cfg(test)]
mod fuzz;

use std::borrow::Cow;

use holdgate_config::Provider;
use holdgate_protocol::{EventKind, ReplyReader};
use memchr::memchr2;

use super::oversized::Oversized;
use super::{Arrived, Released};
use crate::outline::Outline;
use crate::redact::redact;

/// A larger event is never held, however much room the memory budget has.
const LARGEST_HELD: usize = 64 << 20;
/// An event may wrap a whole reply in one more object, so its content lies one level deeper.
const ARRAY_DEPTH: usize = 2;

pub(in crate::relay) struct Events {
    hides_usage: bool,
    splitter: Splitter,
    /// This is set if the last event ended in CR, because an LF that follows belongs to it. It says
    /// whether that event was hidden.
    after_cr: Option<bool>,
    /// The unfinished event, if it is being passed on without being held.
    oversized: Option<Box<Oversized>>,
    has_passed_any_unread: bool,
}

/// Finds the end of the unfinished event at the front of the buffer, searching each byte once.
#[derive(Default)]
struct Splitter {
    searched: usize,
    /// Where the event's last line starts.
    line_start: usize,
    /// A comment in front of an event is a keep-alive, so it goes out alone and at once.
    is_comment: bool,
}

impl Splitter {
    /// Returns the length of the event or comment that `rest` begins with, once it is whole.
    fn find_end(&mut self, rest: &[u8]) -> Option<usize> {
        if self.searched == 0 {
            self.is_comment = rest.starts_with(b":");
        }
        while let Some(found) = memchr2(b'\n', b'\r', &rest[self.searched..]) {
            let at = self.searched + found;
            let ends_earlier_line = rest[..=at].ends_with(b"\r\n");
            if !ends_earlier_line && (at == self.line_start || self.is_comment) {
                return Some(at + 1);
            }
            (self.searched, self.line_start) = (at + 1, at + 1);
        }
        self.searched = rest.len();
        None
    }

    /// Notes that the event's first `length` bytes have left the buffer. Some must remain.
    fn advance(&mut self, length: usize) {
        self.searched -= length;
        self.line_start = self.line_start.saturating_sub(length);
    }
}

/// Joins an event's `data` lines.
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
        Self {
            hides_usage,
            splitter: Splitter::default(),
            after_cr: None,
            oversized: None,
            has_passed_any_unread: false,
        }
    }

    pub(super) fn has_passed_any_unread(&self) -> bool {
        self.has_passed_any_unread
    }

    pub(super) fn release(
        &mut self,
        Arrived { buffer, is_end, most_held }: Arrived<'_>,
        reader: &mut ReplyReader,
        provider: &Provider,
    ) -> Released {
        // The bytes before `kept` go to the client. Those from there to `read` were hidden.
        let (mut kept, mut read, mut is_last, mut has_more) = (0, 0, false, true);
        while has_more && read < buffer.len() {
            let rest = &mut buffer[read..];
            let (length, is_hidden) =
                if let Some(was_hidden) = self.after_cr.take().filter(|_| rest[0] == b'\n') {
                    (1, was_hidden)
                } else if let Some(length) =
                    self.splitter.find_end(rest).or(is_end.then_some(rest.len()))
                {
                    let kind = self.read_event(&mut rest[..length], reader, provider);
                    is_last |= kind == EventKind::Last;
                    let is_hidden = self.hides_usage && kind == EventKind::OnlyUsage;
                    self.after_cr = (rest[length - 1] == b'\r').then_some(is_hidden);
                    (length, is_hidden)
                } else {
                    has_more = false;
                    (self.pass_if_oversized(rest, most_held, provider), false)
                };
            if !is_hidden {
                if kept != read {
                    buffer.copy_within(read..read + length, kept);
                }
                kept += length;
            }
            read += length;
        }
        let mut bytes = buffer.split_to(read);
        bytes.truncate(kept);
        if reader.has_failed() {
            redact(&mut bytes, provider);
        }
        Released { bytes: bytes.freeze(), is_last }
    }

    /// Reads a whole event, or the last piece of an oversized one.
    fn read_event(
        &mut self,
        event: &mut [u8],
        reader: &mut ReplyReader,
        provider: &Provider,
    ) -> EventKind {
        let is_comment = std::mem::take(&mut self.splitter).is_comment;
        let Some(mut oversized) = self.oversized.take() else {
            return data_of(event).map_or(EventKind::Content, |data| reader.event(&data));
        };
        oversized.pass(event, true, provider);
        if is_comment
            || reader.event(oversized.outline.text().unwrap_or_default()) != EventKind::Last
        {
            // Its start has gone out already, so it is too late to hide it.
            return EventKind::Content;
        }
        reader.note_outline();
        EventKind::Last
    }

    /// Returns how much of the unfinished event must go to the client now.
    fn pass_if_oversized(
        &mut self,
        event: &mut [u8],
        most_held: usize,
        provider: &Provider,
    ) -> usize {
        if event.len() > most_held.min(LARGEST_HELD) {
            self.oversized.get_or_insert_with(|| Oversized::new(Outline::new(ARRAY_DEPTH), false));
            self.has_passed_any_unread = true;
        }
        let length = self.oversized.as_mut().map_or(0, |it| it.pass(event, false, provider));
        self.splitter.advance(length);
        length
    }
}
