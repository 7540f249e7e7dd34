//! Writes JSON from pieces, most of which are copied from other JSON without being unescaped.

use std::borrow::Cow;

use super::Json;

/// Appends each piece to a `Vec<u8>`. A `&str` is JSON text, and is written as it is.
macro_rules! put {
    ($out:expr, $($piece:expr),+ $(,)?) => {{
        $($crate::json::write::Piece::put(&$piece, &mut *$out);)+
    }};
}
pub(crate) use put;

pub(crate) trait Piece {
    fn put(&self, out: &mut Vec<u8>);
}

/// A comma, unless this is the first item of its object or array.
pub(crate) struct Next;

/// Plain text, which is written as a JSON string.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

/// A field that is written only if it has a value.
pub(crate) struct Field<T>(pub(crate) &'static str, pub(crate) Option<T>);

/// What stands between the quotes of a JSON string, still escaped.
#[derive(Clone, Debug, Default)]
pub(crate) struct Text<'a>(Cow<'a, [u8]>);

impl<'a> Text<'a> {
    /// Returns `None` unless `value` is a string.
    pub(crate) fn of(value: Json<'a>) -> Option<Self> {
        let [b'"', within @ .., b'"'] = value.text() else { return None };
        Some(Self(within.into()))
    }

    pub(crate) fn plain(text: &str) -> Self {
        let quoted = serde_json::to_vec(text).unwrap_or_default();
        Self(quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default().to_vec().into())
    }

    /// `escaped` must not begin or end within an escape.
    pub(crate) fn from_escaped(escaped: impl Into<Cow<'a, [u8]>>) -> Self {
        Self(escaped.into())
    }

    pub(crate) fn escaped(&self) -> &[u8] {
        &self.0
    }

    /// Returns `None` if the text holds half of a surrogate pair.
    pub(crate) fn unescaped(&self) -> Option<String> {
        serde_json::from_slice(&[b"\"", self.escaped(), b"\""].concat()).ok()
    }

    pub(crate) fn append(&mut self, more: &Text<'_>) {
        self.0.to_mut().extend_from_slice(more.escaped());
    }

    /// Appends `more` as a paragraph of its own.
    pub(crate) fn add_paragraph(&mut self, more: &Text<'a>) {
        if self.is_empty() {
            self.clone_from(more);
        } else if !more.is_empty() {
            self.0.to_mut().extend_from_slice(br"\n\n");
            self.append(more);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn is_blank(&self) -> bool {
        let mut rest = self.escaped();
        while let [b' ', after @ ..] | [b'\\', b'n' | b'r' | b't', after @ ..] = rest {
            rest = after;
        }
        rest.is_empty()
    }
}

impl<T: Piece + ?Sized> Piece for &T {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }
}

impl Piece for [u8] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

impl Piece for str {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }
}

impl Piece for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        itoa::Buffer::new().format(*self).put(out);
    }
}

impl Piece for usize {
    fn put(&self, out: &mut Vec<u8>) {
        (*self as u64).put(out);
    }
}

impl Piece for bool {
    fn put(&self, out: &mut Vec<u8>) {
        (if *self { "true" } else { "false" }).put(out);
    }
}

impl Piece for Json<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        self.text().put(out);
    }
}

impl Piece for Text<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, "\"", self.escaped(), "\"");
    }
}

impl Piece for Quoted<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        _ = serde_json::to_writer(out, self.0);
    }
}

impl Piece for Next {
    fn put(&self, out: &mut Vec<u8>) {
        if !matches!(out.last(), Some(b'{' | b'[')) {
            out.push(b',');
        }
    }
}

impl<T: Piece> Piece for Field<T> {
    fn put(&self, out: &mut Vec<u8>) {
        if let Some(value) = &self.1 {
            put!(out, Next, "\"", self.0, "\":", value);
        }
    }
}
