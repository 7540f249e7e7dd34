//! Changes a few values within JSON text, and leaves every other byte as it was.

use std::ops::Range;

use super::{Json, Object};

/// Changes to `json`. Every value that they name must be a slice of it.
pub(crate) struct Patch<'a> {
    json: &'a [u8],
    /// A change without a replacement removes an item or a field, with its comma.
    changes: Vec<(Range<usize>, Option<Vec<u8>>)>,
}

impl<'a> Patch<'a> {
    pub(crate) fn new(json: &'a [u8]) -> Self {
        Self { json, changes: Vec::new() }
    }

    /// Returns `None` for an absent value, which lies outside the text.
    fn place_of(&self, value: Json<'_>) -> Option<Range<usize>> {
        let start = value.text().as_ptr().addr().checked_sub(self.json.as_ptr().addr())?;
        Some(start..start + value.text().len()).filter(|place| place.end <= self.json.len())
    }

    pub(crate) fn replace(&mut self, value: Json<'_>, replacement: impl Into<Vec<u8>>) {
        self.changes.extend(self.place_of(value).map(|it| (it, Some(replacement.into()))));
    }

    /// Replaces the first `length` bytes within a string, or within an object's braces.
    pub(crate) fn replace_start(&mut self, value: Json<'_>, length: usize, replacement: &[u8]) {
        let start = self.place_of(value).map(|place| place.start + 1);
        self.changes.extend(start.map(|at| (at..at + length, Some(replacement.into()))));
    }

    pub(crate) fn remove_item(&mut self, item: Json<'_>) {
        self.changes.extend(self.place_of(item).map(|place| (place, None)));
    }

    pub(crate) fn remove_field(&mut self, object: &Object<'_>, name: &str) {
        for (key, value) in object.entries().filter(|(key, _)| key.is(name)) {
            let places = self.place_of(key).zip(self.place_of(value));
            self.changes.extend(places.map(|(key, value)| (key.start..value.end, None)));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The changed text, or `None` if nothing changes. A change within a removed value is moot.
    pub(crate) fn applied(mut self) -> Option<Vec<u8>> {
        self.changes.sort_by_key(|(place, _)| place.start);
        let mut out = (!self.is_empty()).then(|| Vec::with_capacity(self.json.len() + 64))?;
        let mut copied = 0;
        for (place, replacement) in self.changes {
            let Some(before) = self.json.get(copied..place.start) else { continue };
            out.extend_from_slice(before);
            copied = place.end;
            let after = self.json[copied..].trim_ascii_start();
            match replacement {
                Some(replacement) => out.extend(replacement),
                None if after.starts_with(b",") => copied = self.json.len() - after.len() + 1,
                None => {
                    let kept = out.trim_ascii_end();
                    out.truncate(kept.strip_suffix(b",").unwrap_or(kept).len());
                }
            }
        }
        out.extend_from_slice(&self.json[copied..]);
        Some(out)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn any_set_of_removals_leaves_valid_json() {
        let json = br#"{"l": [0 , 1,2 ] , "x":1.50}"#;
        for chosen in 1..16 {
            let (object, mut patch) = (Object::parse(json).unwrap(), Patch::new(json));
            let is_chosen = |place: &usize| chosen >> place & 1 == 1;
            let items = object.get("l").items().enumerate();
            items.filter(|it| is_chosen(&it.0)).for_each(|it| patch.remove_item(it.1));
            let mut wanted = json!({"l": Vec::from_iter((0..3).filter(|it| !is_chosen(it)))});
            match is_chosen(&3) {
                true => patch.remove_field(&object, "x"),
                false => wanted["x"] = 1.5.into(),
            }
            patch.replace(object.get("absent"), "1");
            assert_eq!(serde_json::from_slice::<Value>(&patch.applied().unwrap()).unwrap(), wanted);
        }
    }
}
