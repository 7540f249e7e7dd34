//! Looks up a span's attributes, each of which has several names across conventions and versions.

use compact_str::CompactString;
use holdgate_ledger::Tags;

use super::wire::{Attribute, Scalar};
use crate::tags::tag_named_by;

#[derive(Clone, Copy)]
pub(super) struct Attributes<'a>(pub(super) &'a [Attribute]);

impl<'a> Attributes<'a> {
    fn value(self, name: &str) -> Option<&'a Scalar> {
        self.0.iter().find(|it| it.key == name)?.value.as_ref()
    }

    /// A string attribute, which may be too long to copy.
    pub(super) fn borrowed(self, name: &str) -> Option<&'a str> {
        self.value(name)?.as_str()
    }

    /// The first of `names` that has a value, as text.
    pub(super) fn text(self, names: &[&str]) -> Option<CompactString> {
        names.iter().find_map(|name| self.value(name)?.as_text()).map(Into::into)
    }

    /// The tags that the attributes `holdgate.tag.NAME` give. No exporter sends a refused span
    /// again, so a bad tag is left out and does not lose its call.
    pub(super) fn tags(self) -> Tags {
        let stated = self
            .0
            .iter()
            .filter_map(|it| Some((tag_named_by(&it.key)?, it.value.as_ref()?.as_text()?)));
        let valid = stated.filter(|(name, value)| Tags::new([(name, value)]).is_ok());
        Tags::new(valid.take(Tags::MOST)).unwrap_or_default()
    }

    pub(super) fn count(self, names: &[&str]) -> Result<Option<u64>, String> {
        let found = names.iter().find_map(|name| Some((name, self.value(name)?.as_text()?)));
        // JavaScript libraries write a count that they lack as NaN.
        let parsed = found.filter(|(_, text)| text != "NaN").map(|(name, text)| {
            text.parse().map_err(|_| format!("`{name}` is not a whole number of 0 or more"))
        });
        parsed.transpose()
    }
}
