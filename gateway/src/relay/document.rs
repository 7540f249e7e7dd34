//! A reply that is no stream: held until it is whole, unless holding it would do harm.

use bytes::BytesMut;
use holdgate_config::Provider;

use super::Released;
use super::redact::redacted;
use crate::meter::Reading;

/// Past this a reply passes through as it comes, and only its outline is kept.
const MOST_HELD: usize = 16 << 20;

pub(super) struct Document {
    is_error: bool,
    /// What has gone to the client already, if any has.
    passed: Option<Vec<u8>>,
    outline: Option<Outline>,
}

/// Copies a JSON object, less the contents of its top-level arrays. Usage is never in those.
#[derive(Default)]
struct Outline {
    depth: usize,
    is_in_array: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl Outline {
    fn keeps(&mut self, byte: u8) -> bool {
        let was_in_array = self.is_in_array;
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' | b'[' => {
                self.is_in_array |= self.depth == 1 && byte == b'[';
                self.depth += 1;
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.is_in_array &= self.depth > 1;
            }
            _ => {}
        }
        !(was_in_array && self.is_in_array)
    }
}

impl Document {
    pub(super) fn new(is_error: bool) -> Self {
        Self { is_error, passed: None, outline: None }
    }

    pub(super) fn release(
        &mut self,
        buffer: &mut BytesMut,
        is_end: bool,
        reading: &mut Reading,
        provider: &Provider,
    ) -> Released {
        // A busy provider sends blank lines to keep the client's timeout from running out.
        let is_keepalive = buffer.trim_ascii_start().is_empty();
        if !(is_end || is_keepalive || buffer.len() > MOST_HELD || self.outline.is_some()) {
            return Released::default();
        }
        let bytes = buffer.split().freeze();
        if !is_end || self.passed.is_some() {
            self.keep(&bytes);
        }
        if is_end {
            let read = if self.outline.is_some() { Reading::outline } else { Reading::document };
            read(reading, self.passed.as_deref().unwrap_or(&bytes));
        }
        let is_error = self.is_error || reading.has_failed();
        Released { bytes: if is_error { redacted(bytes, provider) } else { bytes }, is_last: false }
    }

    fn keep(&mut self, bytes: &[u8]) {
        let passed = self.passed.get_or_insert_default();
        if bytes.len() > MOST_HELD {
            self.outline.get_or_insert_default();
        }
        match &mut self.outline {
            None => passed.extend_from_slice(bytes.trim_ascii_start()),
            Some(_) if passed.len() > MOST_HELD => {}
            Some(outline) => passed.extend(bytes.iter().filter(|byte| outline.keeps(**byte))),
        }
    }
}
