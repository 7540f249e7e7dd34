//! Checks a JSON object's syntax and nesting in one pass, and finds its top-level fields.
//!
//! A prompt is mostly strings, which this reads 64 bytes at a time: several times faster than
//! serde_json, against which a property test holds it.

use std::ops::Range;

use smallvec::SmallVec;
use wide::u8x16;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    Syntax,
    TooDeep,
    /// The visitor refused a field, for this reason.
    Refused(String),
}

struct Cursor<'a> {
    json: &'a [u8],
    at: usize,
}

/// Sets a bit for each quote, backslash and control character.
fn special_bytes_of_part(part: &[u8; 16]) -> u64 {
    let (bytes, all) = (u8x16::from_array(*part), u8x16::splat);
    let is_control = bytes.min(all(0x1f)).simd_eq(bytes);
    u64::from((bytes.simd_eq(all(b'"')) | bytes.simd_eq(all(b'\\')) | is_control).to_bitmask())
}

fn special_bytes(block: &[u8; 64]) -> u64 {
    block.as_chunks().0.iter().rev().fold(0, |bits, part| bits << 16 | special_bytes_of_part(part))
}

impl Cursor<'_> {
    fn peek(&self) -> Option<u8> {
        self.json.get(self.at).copied()
    }

    fn take(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<()> {
        self.peek().filter(|byte| is_wanted(*byte)).map(|_| self.at += 1)
    }

    fn skip_space(&mut self) {
        while self.take(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).is_some() {}
    }

    fn token(&mut self, wanted: u8) -> Option<()> {
        self.skip_space();
        self.take(|byte| byte == wanted)
    }

    fn digits(&mut self) -> Option<()> {
        self.take(|byte| byte.is_ascii_digit())?;
        while self.take(|byte| byte.is_ascii_digit()).is_some() {}
        Some(())
    }

    fn number(&mut self) -> Option<()> {
        self.take(|byte| byte == b'-');
        self.take(|byte| byte == b'0').or_else(|| self.digits())?;
        if self.take(|byte| byte == b'.').is_some() {
            self.digits()?;
        }
        if self.take(|byte| matches!(byte, b'e' | b'E')).is_some() {
            self.take(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        Some(())
    }

    fn string(&mut self) -> Option<()> {
        self.take(|byte| byte == b'"')?;
        // Most strings are field names, which end within the first 16 bytes.
        if let Some(special) = self.json[self.at..].first_chunk().map(special_bytes_of_part) {
            let end = self.at + special.trailing_zeros() as usize;
            if special != 0 && self.json[end] == b'"' {
                self.at = end + 1;
                return Some(());
            }
        }
        loop {
            let rest = self.json.get(self.at..)?;
            let mut special = rest.first_chunk().map(special_bytes).unwrap_or_else(|| {
                // Zeros are control characters, so a string that never ends is refused.
                let mut padded = [0; 64];
                padded[..rest.len()].copy_from_slice(rest);
                special_bytes(&padded)
            });
            let mut length = 64;
            while special != 0 {
                let place = special.trailing_zeros() as usize;
                match rest.get(place..)? {
                    [b'"', ..] => {
                        self.at += place + 1;
                        return Some(());
                    }
                    [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => {}
                    [b'\\', b'u', code @ ..]
                        if code.get(..4)?.iter().all(u8::is_ascii_hexdigit) => {}
                    _ => return None,
                }
                special &= !(0b11 << place);
                length = length.max(place + 2);
            }
            self.at += length;
        }
    }

    fn scalar(&mut self) -> Option<()> {
        let word: &[u8] = match self.peek()? {
            b'"' => return self.string(),
            b't' => b"true",
            b'f' => b"false",
            b'n' => b"null",
            _ => return self.number(),
        };
        self.json[self.at..].starts_with(word).then(|| self.at += word.len())
    }

    /// Reads a key and its colon. Returns where the key is, with its quotes.
    fn key(&mut self) -> Option<Range<usize>> {
        self.skip_space();
        let start = self.at;
        self.string()?;
        let key = start..self.at;
        self.token(b':').map(|()| key)
    }

    /// Reads the value that begins here, which may nest `room` levels deep.
    fn value(&mut self, room: usize) -> Result<(), Flaw> {
        if !matches!(self.peek(), Some(b'{' | b'[')) {
            return self.scalar().ok_or(Flaw::Syntax);
        }
        let mut closers = SmallVec::<[u8; 32]>::new();
        loop {
            self.skip_space();
            let closer =
                [(b'{', b'}'), (b'[', b']')].into_iter().find(|it| Some(it.0) == self.peek());
            let mut is_at_an_item = false;
            match closer {
                Some(_) if closers.len() == room => return Err(Flaw::TooDeep),
                Some((_, closer)) => {
                    self.at += 1;
                    is_at_an_item = self.token(closer).is_none();
                    closers.extend(is_at_an_item.then_some(closer));
                }
                None => self.scalar().ok_or(Flaw::Syntax)?,
            }
            while !is_at_an_item {
                let Some(&closer) = closers.last() else { return Ok(()) };
                is_at_an_item = self.token(b',').is_some();
                if !is_at_an_item {
                    self.token(closer).ok_or(Flaw::Syntax)?;
                    closers.pop();
                }
            }
            if closers.last() == Some(&b'}') {
                self.key().ok_or(Flaw::Syntax)?;
            }
        }
    }
}

/// Gives `visit` the place of each top-level key and its value.
pub(crate) fn fields(
    json: &[u8],
    max_nesting: usize,
    mut visit: impl FnMut(Range<usize>, Range<usize>) -> Result<(), String>,
) -> Result<(), Flaw> {
    let mut cursor = Cursor { json, at: 0 };
    cursor.token(b'{').ok_or(Flaw::Syntax)?;
    let mut has_more = cursor.token(b'}').is_none();
    while has_more {
        let key = cursor.key().ok_or(Flaw::Syntax)?;
        cursor.skip_space();
        let start = cursor.at;
        cursor.value(max_nesting.saturating_sub(1))?;
        visit(key, start..cursor.at).map_err(Flaw::Refused)?;
        has_more = cursor.token(b',').is_some();
        if !has_more {
            cursor.token(b'}').ok_or(Flaw::Syntax)?;
        }
    }
    cursor.skip_space();
    cursor.peek().map_or(Ok(()), |_| Err(Flaw::Syntax))
}

/// The place of each item of a valid array.
pub(super) fn items(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let (mut cursor, mut opener) = (Cursor { json, at: 0 }, b'[');
    std::iter::from_fn(move || {
        cursor.token(std::mem::replace(&mut opener, b','))?;
        cursor.skip_space();
        let start = cursor.at;
        cursor.value(usize::MAX).ok().map(|()| start..cursor.at)
    })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use serde::de::IgnoredAny;
    use serde_json::Value;

    use super::*;

    const SAMPLE: &str = r#"{"a": [1, -0.5e+3, true, null, {"b": {}}, [], false], "c" : "PAD\"q\\\n\u00e9é\\", "d":{"e":[[0]]}}"#;
    const BYTES: &[u8] = b"{}[]\",:\\ \n\x01u0-e.1tx";

    #[test]
    fn it_accepts_exactly_what_serde_json_does() {
        let (mut random, mut accepted) = (ChaCha8Rng::seed_from_u64(1), 0);
        for round in 0..30_000 {
            // Moves each escape across a block's edge.
            let mut json = SAMPLE.replace("PAD", &"x".repeat(round % 140)).into_bytes();
            for _ in 0..random.random_range(0..3) {
                let (at, byte) = (
                    random.random_range(1..json.len()),
                    BYTES[random.random_range(0..BYTES.len())],
                );
                match random.random_range(0..10) {
                    0 => json.truncate(at + 1),
                    1..4 if json.len() > 2 => _ = json.remove(at),
                    4..7 => json.insert(at, byte),
                    _ => json[at] = byte,
                }
            }
            let Ok(text) = str::from_utf8(&json) else { continue };
            let mut found = Vec::new();
            let skimmed = fields(&json, 100, |key, value| {
                found.push(format!("{}:{}", &text[key], &text[value]));
                Ok(())
            });
            assert_eq!(skimmed.is_ok(), serde_json::from_str::<IgnoredAny>(text).is_ok(), "{text}");
            if let Ok(whole) = serde_json::from_str::<Value>(text) {
                assert_eq!(format!("{{{}}}", found.join(",")).parse::<Value>().unwrap(), whole);
                accepted += 1;
            }
        }
        assert!((10_000..25_000).contains(&accepted), "{accepted}");
    }
}
