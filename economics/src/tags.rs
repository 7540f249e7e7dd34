//! Tags say whom a cost belongs to, such as a team or a customer.

use std::collections::BTreeMap;
use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Tags hold no control characters, so these two can separate them in one text.
const AFTER_NAME: char = '\u{1f}';
const BETWEEN_TAGS: char = '\u{1e}';
const USUAL_TAG_BYTES: usize = 32;

/// The tags of a call or a key, in the order of their names. In JSON and TOML they are an object.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tags(CompactString);

impl Tags {
    pub const MOST: usize = 20;
    pub const LONGEST_NAME: usize = 64;
    pub const LONGEST_VALUE: usize = 256;

    /// Checks names and values as people write them. Spaces around either do not count, a tag with
    /// an empty value is left out, and of two with one name the first counts.
    pub fn new<N: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self, String> {
        let mut tags: Vec<(CompactString, V)> = Vec::new();
        for (name, value) in pairs.into_iter().filter(|it| !it.1.as_ref().trim().is_empty()) {
            let (name, text) = (Self::name(name.as_ref())?, value.as_ref().trim());
            if text.len() > Self::LONGEST_VALUE || text.contains(char::is_control) {
                return Err(format!("the tag `{name}` must be one line of at most 256 bytes"));
            }
            if let Err(place) = tags.binary_search_by(|(other, _)| other.cmp(&name)) {
                tags.insert(place, (name, value));
            }
            if tags.len() > Self::MOST {
                return Err(format!("a call may have at most {} tags, with its key's", Self::MOST));
            }
        }
        Ok(Self::from_ordered(tags.iter().map(|(name, value)| (&**name, value.as_ref().trim()))))
    }

    /// A tag's name in lower case, so that `Team` and `team` are one tag.
    pub fn name(written: &str) -> Result<CompactString, String> {
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'.');
        // Every tagged call comes this way, and nearly all names need no Unicode table.
        if (1..=Self::LONGEST_NAME).contains(&written.len()) && written.bytes().all(is_plain) {
            return Ok(written.into());
        }
        let name = written.trim();
        let is_allowed = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
        let lower = (name.len() <= Self::LONGEST_NAME && name.chars().all(is_allowed))
            .then(|| CompactString::from_str_to_lowercase(name));
        let is_name = |it: &CompactString| {
            (1..=Self::LONGEST_NAME).contains(&it.len()) && it.chars().all(is_allowed)
        };
        lower.filter(is_name).ok_or_else(|| {
            let start = name[..name.floor_char_boundary(Self::LONGEST_NAME)].escape_debug();
            format!("`{start}` is no tag's name; use 1 to 64 letters, digits, `_`, `-` and `.`")
        })
    }

    /// Puts together again what [`Self::iter`] gave, with no check.
    pub fn from_ordered<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let pairs = pairs.into_iter();
        let mut text = String::with_capacity(USUAL_TAG_BYTES * pairs.size_hint().0);
        for (name, value) in pairs {
            text.extend((!text.is_empty()).then_some(BETWEEN_TAGS));
            text.push_str(name);
            text.push(AFTER_NAME);
            text.push_str(value);
        }
        Self(text.as_str().into())
    }

    /// These tags, and those of `weaker` that have other names.
    pub fn over(&self, weaker: &Self) -> Result<Self, String> {
        match (self.is_empty(), weaker.is_empty()) {
            (_, true) => Ok(self.clone()),
            (true, _) => Ok(weaker.clone()),
            _ => Self::new(self.iter().chain(weaker.iter())),
        }
    }

    /// Like [`Self::over`], but leaves out those of `weaker` that are past the limit. It is for
    /// money that has been spent already, which must be recorded whatever its tags.
    pub fn filled_from(&self, weaker: &Self) -> Self {
        let further = weaker.iter().filter(|(name, _)| self.get(name).is_none());
        let fitting = || Self::new(self.iter().chain(further).take(Self::MOST));
        self.over(weaker).or_else(|_| fitting()).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(BETWEEN_TAGS).filter_map(|tag| tag.split_once(AFTER_NAME))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|tag| tag.0 == name).map(|tag| tag.1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The length of all names and values together.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

/// Shows the tags as `customer=acme, team=search`.
impl fmt::Display for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tags: Vec<_> = self.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.write_str(&tags.join(", "))
    }
}

impl fmt::Debug for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Tags {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().collect::<Vec<_>>())
    }
}

impl<'de> Deserialize<'de> for Tags {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(BTreeMap::<String, String>::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_case_and_spaces_make_no_difference() {
        let tags = Tags::new([(" Team ", " search "), ("customer", "Acme, Inc."), ("env", " ")]);
        assert_eq!(tags, Tags::new([("customer", "Acme, Inc."), ("team", "search")]));
        assert_eq!(tags.unwrap().to_string(), "customer=Acme, Inc., team=search");
    }

    #[test]
    fn the_stronger_tags_win() {
        let key = Tags::new([("team", "search")]).unwrap();
        let header = Tags::new([("TEAM", "ads"), ("customer", "acme")]).unwrap();
        assert_eq!(key.over(&header).unwrap().to_string(), "customer=acme, team=search");
    }

    #[test]
    fn each_limit_is_refused_by_name() {
        let many = |count| Tags::new((0..count).map(|nth| (format!("t{nth}"), "x")));
        assert_eq!(many(Tags::MOST).unwrap().iter().count(), 20);
        assert!(many(Tags::MOST + 1).unwrap_err().contains("at most 20 tags"));
        let filled = Tags::new([("team", "ads")]).unwrap().filled_from(&many(20).unwrap());
        assert_eq!((filled.iter().count(), filled.get("team")), (20, Some("ads")));
        assert!(Tags::new([("cost center", "x")]).unwrap_err().contains("`cost center` is no"));
        assert!(Tags::new([("n".repeat(65), "x")]).is_err());
        assert!(Tags::new([("a", "v".repeat(257))]).unwrap_err().contains("256 bytes"));
        assert!(Tags::new([("a", "x\u{1e}b\u{1f}y")]).is_err());
    }
}
