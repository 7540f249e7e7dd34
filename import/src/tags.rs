//! The name under which spans and files state a tag.

const PREFIX: &str = "holdgate.tag.";

/// The tag that an attribute or a column `holdgate.tag.NAME` stands for, in any letter case.
pub(crate) fn tag_named_by(key: &str) -> Option<&str> {
    let (start, name) = key.split_at_checked(PREFIX.len())?;
    start.eq_ignore_ascii_case(PREFIX).then_some(name)
}
