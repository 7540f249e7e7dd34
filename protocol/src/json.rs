//! Reads single values out of JSON text where it lies. No tree is built, and nothing is copied.

#[cfg(test)]
mod fuzz;
pub(crate) mod patch;
pub(crate) mod skim;
pub(crate) mod write;

use std::borrow::Cow;
use std::collections::BTreeMap;

use memchr::memmem::Finder;
use smallvec::SmallVec;

/// The text of each item of a valid JSON array, found one at a time so that a caller can stop
/// early.
pub fn array_items(json: &str) -> impl Iterator<Item = &str> {
    skim::items(json.as_bytes()).filter_map(|place| json.get(place))
}

/// Whether `marker` occurs in `json` with anything but `: null` after it.
pub(crate) fn has_value_after(marker: &Finder<'_>, mut json: &[u8]) -> bool {
    while let Some(at) = marker.find(json) {
        json = &json[at + marker.needle().len()..];
        let value = json.trim_ascii_start().strip_prefix(b":");
        if !value.is_some_and(|it| it.trim_ascii_start().starts_with(b"null")) {
            return true;
        }
    }
    false
}

/// The text of one valid value. An absent value reads as null.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Json<'a>(&'a [u8]);

/// The top-level fields of an object. If a name is repeated, the last field counts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object<'a> {
    fields: SmallVec<[(Json<'a>, Json<'a>); 8]>,
    has_escaped_names: bool,
}

impl<'a> Json<'a> {
    pub(crate) const NULL: Self = Self(b"null");

    /// `text` must be one valid value, with no space in front of it.
    pub(crate) const fn new(text: &'a [u8]) -> Self {
        Self(text)
    }

    /// The value, unless it is absent or null.
    pub(crate) fn given(self) -> Option<Self> {
        Some(self).filter(|it| !it.is_null())
    }

    /// The first of the two that is given.
    pub(crate) fn or(self, other: Self) -> Self {
        self.given().unwrap_or(other)
    }

    pub(crate) fn as_bool(self) -> Option<bool> {
        matches!(self.0, b"true" | b"false").then(|| self.is_true())
    }

    pub(crate) fn is_string(self) -> bool {
        self.0.starts_with(b"\"")
    }

    pub(crate) fn text(self) -> &'a [u8] {
        self.0
    }

    pub(crate) fn is_null(self) -> bool {
        self.0.starts_with(b"n")
    }

    pub(crate) fn is_true(self) -> bool {
        self.0.starts_with(b"t")
    }

    pub(crate) fn is_object(self) -> bool {
        self.0.starts_with(b"{")
    }

    pub(crate) fn is_array(self) -> bool {
        self.0.starts_with(b"[")
    }

    pub(crate) fn is(self, text: &str) -> bool {
        self.as_str().as_deref() == Some(text)
    }

    pub(crate) fn as_str(self) -> Option<Cow<'a, str>> {
        let [b'"', within @ .., b'"'] = self.0 else { return None };
        match within.contains(&b'\\') {
            true => serde_json::from_slice::<String>(self.0).ok().map(Cow::Owned),
            false => str::from_utf8(within).ok().map(Cow::Borrowed),
        }
    }

    /// The number as it was written, so that no precision is lost.
    pub(crate) fn as_number(self) -> Option<&'a str> {
        let is_number = matches!(self.0.first(), Some(b'-' | b'0'..=b'9'));
        is_number.then(|| str::from_utf8(self.0).ok()).flatten()
    }

    pub(crate) fn as_u64(self) -> Option<u64> {
        let add = |sum: u64, digit: &u8| {
            sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
        };
        self.0.iter().try_fold(0, add)
    }

    /// The fields of this object. A value of any other type has none.
    pub(crate) fn object(self) -> Object<'a> {
        self.is_object().then(|| Object::parse(self.0)).flatten().unwrap_or_default()
    }

    /// One field of this object. Each call reads the whole value, so use [`Self::object`] for
    /// several.
    pub(crate) fn get(self, name: &str) -> Self {
        if self.is_object() { self.object().get(name) } else { Self::NULL }
    }

    /// The items of this array. A value of any other type has none.
    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        skim::items(self.0).map(move |place| Self(&self.0[place]))
    }
}

impl<'a> Object<'a> {
    /// Returns `None` unless all of `json` is one valid object.
    pub(crate) fn parse(json: &'a [u8]) -> Option<Self> {
        let mut object = Self::default();
        let skimmed = skim::fields(json, usize::MAX, |name, value| {
            object.has_escaped_names |= json[name.clone()].contains(&b'\\');
            object.fields.push((Json(&json[name]), Json(&json[value])));
            Ok(())
        });
        skimmed.ok().map(|()| object)
    }

    #[inline]
    pub(crate) fn get(&self, wanted: &str) -> Json<'a> {
        let is_wanted = |name: Json<'_>| match name.0 {
            [_, within @ .., _] if !self.has_escaped_names => within == wanted.as_bytes(),
            _ => name.is(wanted),
        };
        self.fields.iter().rfind(|(name, _)| is_wanted(*name)).map_or(Json::NULL, |field| field.1)
    }

    /// Each field's name and value, in order.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        self.fields.iter().copied()
    }

    /// A field's text, which is empty unless the field is a string.
    pub(crate) fn word(&self, name: &str) -> Cow<'a, str> {
        self.get(name).as_str().unwrap_or_default()
    }

    /// The text of this object with the fields of `newer` that are not null in place of its own.
    pub(crate) fn updated_with(&self, newer: &Self) -> Vec<u8> {
        let given = newer.fields.iter().filter(|(_, value)| !value.is_null());
        let fields: BTreeMap<_, _> =
            self.fields.iter().chain(given).map(|(name, value)| (name.0, value.0)).collect();
        let pairs: Vec<_> = fields.into_iter().map(|(name, it)| [name, it].join(&b':')).collect();
        [b"{", &pairs.join(&b',')[..], b"}"].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_json_defines_them() {
        let text = br#" {"a": 1, "\u0061" : 2, "s": "caf\u00e9", "o": {"n": -1.5}, "l": [ {"k": "v"} , 7 ] } "#;
        let object = Object::parse(text).unwrap();
        assert_eq!(object.get("a").as_u64(), Some(2));
        assert!(object.get("s").is("café") && object.get("s").as_number().is_none());
        assert_eq!(object.get("o").get("n").as_number(), Some("-1.5"));
        assert!(object.get("o").get("n").as_u64().is_none());
        assert!(object.get("absent").get("n").is_null() && object.get("s").get("n").is_null());
        let items: Vec<_> = object.get("l").items().map(Json::text).collect();
        assert_eq!(items, [&br#"{"k": "v"}"#[..], b"7"]);
        assert_eq!(object.get("o").items().count() + Json(b"[ ]").items().count(), 0);
        assert!(Object::parse(br#"{"a": 1} x"#).is_none() && Object::parse(b"[]").is_none());
    }

    #[test]
    fn an_update_keeps_what_it_leaves_null() {
        let [old, new] = [&br#"{"a":1,"b":2}"#[..], br#"{"a":null,"b":3,"c":[4]}"#];
        let updated = Object::parse(old).unwrap().updated_with(&Object::parse(new).unwrap());
        assert_eq!(updated, br#"{"a":1,"b":3,"c":[4]}"#);
    }
}
