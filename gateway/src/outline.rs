//! A small copy of a JSON object that is too large to hold, made as its bytes go by.
//!
//! Generated content lies in long strings and in the arrays near the top, and usage lies in
//! neither. So the copy leaves those empty, and is still valid JSON.

/// An outline that would be larger than this is given up.
const MOST_BYTES: usize = 64 << 10;
/// This is longer than any id, model or error code that is read.
const LONGEST_STRING: usize = 1 << 10;

#[derive(Default)]
pub(crate) struct Outline {
    text: Vec<u8>,
    /// Arrays that lie within at most this many objects are emptied.
    array_depth: usize,
    depth: usize,
    /// The depth outside the array that is being emptied.
    emptied_at: Option<usize>,
    string: Option<OpenString>,
    has_ended: bool,
    is_too_large: bool,
}

struct OpenString {
    /// The place in the outline of the string's first character.
    start: usize,
    length: usize,
    is_escaped: bool,
}

impl Outline {
    pub(crate) fn new(array_depth: usize) -> Self {
        Self { array_depth, ..Self::default() }
    }

    /// Takes the next bytes. Whatever precedes or follows the first object is ignored.
    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.depth > 0 || (byte == b'{' && !self.has_ended) {
                self.push(byte);
            }
        }
    }

    /// Whether the object's closing brace has gone by.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub(crate) fn text(&self) -> Option<&[u8]> {
        (self.has_ended && !self.is_too_large).then_some(&self.text)
    }

    fn push(&mut self, byte: u8) {
        let was_in_array = self.emptied_at.is_some();
        match (&mut self.string, byte) {
            (Some(OpenString { is_escaped: false, .. }), b'"') => self.string = None,
            (Some(string), _) => {
                string.is_escaped = !string.is_escaped && byte == b'\\';
                string.length += 1;
                if string.length > LONGEST_STRING {
                    return self.text.truncate(string.start);
                }
            }
            (None, b'"') => {
                let start = self.text.len() + 1;
                self.string = Some(OpenString { start, length: 0, is_escaped: false });
            }
            (None, b'{' | b'[') => {
                if byte == b'[' && self.depth <= self.array_depth {
                    self.emptied_at.get_or_insert(self.depth);
                }
                self.depth += 1;
            }
            (None, b'}' | b']') => {
                self.depth -= 1;
                self.has_ended = self.depth == 0;
                self.emptied_at.take_if(|depth| *depth == self.depth);
            }
            (None, b' ' | b'\t' | b'\n' | b'\r') => return,
            (None, _) => {}
        }
        if !(was_in_array && self.emptied_at.is_some()) {
            self.is_too_large |= self.text.len() == MOST_BYTES;
            self.text.extend((!self.is_too_large).then_some(byte));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn shallow_arrays_and_long_strings_are_emptied() {
        let long = "\\\"é".repeat(LONGEST_STRING);
        let whole =
            json!({"a": [[1], "]", long], "b": {"c": [2], "d": long, "e": "\"} {"}, "f": 1});
        for (array_depth, kept) in [(1, json!([2])), (2, json!([]))] {
            let mut outline = Outline::new(array_depth);
            outline.extend(format!("data: {whole:#} {{}}").as_bytes());
            let read: Value = serde_json::from_slice(outline.text().unwrap()).unwrap();
            assert_eq!(read, json!({"a": [], "b": {"c": kept, "d": "", "e": "\"} {"}, "f": 1}));
        }
    }

    #[test]
    fn an_object_of_endless_fields_is_given_up_but_its_end_is_still_seen() {
        let mut outline = Outline::new(1);
        outline.extend(format!("{{{}\"z\":1}}", "\"a\":1,".repeat(MOST_BYTES)).as_bytes());
        assert!(outline.has_ended() && outline.text().is_none());
        assert_eq!(outline.text.len(), MOST_BYTES);
    }
}
