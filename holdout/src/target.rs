//! A target: `provider/model`, with optional edits to request parameters.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

/// Written as a string, or as a table where it has edits. Edits apply in the order `remove`,
/// `rename`, `set`, and a dotted name reaches into objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Target {
    pub model: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rename: BTreeMap<String, String>,
    /// The client's headers that the provider must not get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_headers: Vec<String>,
    /// The API to call the provider in, whatever the client spoke.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api: Option<String>,
}

impl Target {
    pub const MAX_NAME_BYTES: usize = 256;
    const MOST_DOTTED_PARTS: usize = 16;

    pub fn new(model: &str) -> Self {
        Self { model: model.into(), ..Self::default() }
    }

    /// The provider, and the model as the provider calls it.
    pub fn split(&self) -> (&str, &str) {
        self.model.split_once('/').unwrap_or(("", &self.model))
    }

    pub fn has_edits(&self) -> bool {
        !(self.set.is_empty() && self.remove.is_empty() && self.rename.is_empty())
            || self.is_newer_than_format_1()
    }

    /// Whether it has a key that the first release cannot read.
    pub fn is_newer_than_format_1(&self) -> bool {
        self.api.is_some() || !self.remove_headers.is_empty()
    }

    fn check(self) -> Result<Self, String> {
        let (provider, model) = self.split();
        if self.model.len() > Self::MAX_NAME_BYTES || self.model.contains(char::is_control) {
            return Err("a target is at most 256 bytes, with no control characters".into());
        }
        if provider.is_empty() || model.is_empty() {
            return Err(format!(
                "`{}` is no target; write `provider/model`, such as `openai/gpt-6-luna`",
                self.model
            ));
        }
        let renamed = self.rename.iter().flat_map(|(from, to)| [from, to]);
        // The client reads the reply according to these, and the meter does too.
        let is_fixed = |name: &&String| matches!(name.split('.').next(), Some("model" | "stream"));
        let names: Vec<_> = self.set.keys().chain(&self.remove).chain(renamed).collect();
        if let Some(field) = names.iter().copied().find(is_fixed) {
            return Err(format!("a target cannot set, remove or rename `{field}`"));
        }
        if names.iter().any(|name| name.split('.').count() > Self::MOST_DOTTED_PARTS) {
            return Err("a dotted name has at most 16 parts".into());
        }
        let is_a_header = |name: &String| {
            !name.is_empty()
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
        };
        if let Some(name) = self.remove_headers.iter().find(|name| !is_a_header(name)) {
            return Err(format!("`{name}` in `remove_headers` is no header's name"));
        }
        Ok(self)
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.has_edits() {
            Self::serialize(self, serializer)
        } else {
            serializer.serialize_str(&self.model)
        }
    }
}

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrTable;

        impl<'de> de::Visitor<'de> for NameOrTable {
            type Value = Target;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("\"provider/model\", or a table with `model` and any of `set`, `remove`, `rename`, `remove_headers`, `api`")
            }

            fn visit_str<E: de::Error>(self, model: &str) -> Result<Target, E> {
                Target::new(model).check().map_err(E::custom)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Target, A::Error> {
                Target::deserialize(de::value::MapAccessDeserializer::new(table))?
                    .check()
                    .map_err(de::Error::custom)
            }
        }

        deserializer.deserialize_any(NameOrTable)
    }
}
