//! The tools of a request. The provider gets each as a plain function with a name that every API
//! takes, and its calls are mapped back to the tool that the client offered.

use std::collections::{HashMap, HashSet};

use super::content::Marker;
use crate::json::write::{Piece, Text, put};
use crate::json::{Json, Object};

const LONGEST_NAME: usize = 64;
/// OpenAI puts the tools that have no namespace in this one.
const DEFAULT_NAMESPACE: &str = "functions";

const NO_PARAMETERS: &[u8] = br#"{"type":"object","properties":{}}"#;
const FREE_FORM_PARAMETERS: &[u8] = br#"{"type":"object","properties":{"input":{"type":"string","description":"The tool's whole input, as raw text."}},"required":["input"],"additionalProperties":false}"#;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Function,
    /// A `custom` tool, whose input is any text.
    FreeForm,
    /// A `tool_search` that the client runs.
    Search,
}

/// A tool as the client knows it.
#[derive(Debug)]
pub(super) struct ClientTool {
    pub(super) name: String,
    pub(super) namespace: Option<String>,
    pub(super) kind: Kind,
}

/// The client's tools by the provider's names for them, where those are not plain functions of the
/// same name.
pub(super) type ToolNames = HashMap<String, ClientTool>;

pub(super) struct Tool<'a> {
    /// The provider's name for it.
    pub(super) name: String,
    pub(super) description: Text<'a>,
    pub(super) parameters: Json<'a>,
    pub(super) is_strict: bool,
    pub(super) marker: Option<Marker<'a>>,
    /// Whether the model must not see it until the conversation loads it.
    is_deferred: bool,
}

/// The one hosted tool that Responses and Messages both have.
#[derive(Clone, Copy)]
pub(super) struct WebSearch<'a> {
    pub(super) allowed_domains: Option<Json<'a>>,
    pub(super) user_location: Option<Json<'a>>,
}

#[derive(Default)]
pub(super) struct Tools<'a> {
    all: Vec<Tool<'a>>,
    places: HashMap<String, usize>,
    loaded: HashSet<String>,
    names: ToolNames,
    pub(super) web_search: Option<WebSearch<'a>>,
}

/// The provider's name for a tool. It depends on nothing else, so it is the same in every turn.
pub(super) fn provider_name(namespace: Option<&str>, name: &str) -> String {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
    let whole = match namespace.filter(|it| !it.is_empty() && *it != DEFAULT_NAMESPACE) {
        Some(namespace) => format!("{}__{name}", namespace.trim_end_matches('_')),
        None => name.into(),
    };
    if (1..=LONGEST_NAME).contains(&whole.len()) && whole.chars().all(is_allowed) {
        return whole;
    }
    // The end of a long name says most about the tool.
    let surplus = whole.chars().count().saturating_sub(LONGEST_NAME - 9);
    let kept: String =
        whole.chars().skip(surplus).map(|it| if is_allowed(it) { it } else { '_' }).collect();
    format!("{kept}_{:08x}", crc32fast::hash(whole.as_bytes()))
}

impl<'a> Tools<'a> {
    /// Adds a tool from its definition, in any API, and returns the provider's name for it. A later
    /// definition replaces an earlier one.
    pub(super) fn add(
        &mut self,
        kind: Kind,
        namespace: Option<&str>,
        definition: &Object<'a>,
        marker: Option<Marker<'a>>,
    ) -> String {
        let own_name =
            if kind == Kind::Search { "tool_search".into() } else { definition.word("name") };
        let name = provider_name(namespace, &own_name);
        let mut description = Text::of(definition.get("description")).unwrap_or_default();
        let format = definition.get("format");
        if let Some(grammar) = Text::of(format.get("grammar").or(format).get("definition")) {
            description.add_paragraph(&Text::plain("The input must follow this grammar:"));
            description.add_paragraph(&grammar);
        }
        let parameters = match kind {
            Kind::FreeForm => Json::new(FREE_FORM_PARAMETERS),
            _ => definition.get("parameters").or(definition.get("input_schema")),
        };
        let tool = Tool {
            name: name.clone(),
            description,
            parameters: if parameters.is_object() { parameters } else { Json::new(NO_PARAMETERS) },
            is_strict: definition.get("strict").is_true(),
            marker,
            is_deferred: definition.get("defer_loading").is_true(),
        };
        match self.places.get(&name).and_then(|place| self.all.get_mut(*place)) {
            Some(earlier) => *earlier = tool,
            None => {
                self.places.insert(name.clone(), self.all.len());
                self.all.push(tool);
            }
        }
        if kind != Kind::Function || namespace.is_some() || name != own_name {
            let (own_name, namespace) = (own_name.into(), namespace.map(Into::into));
            self.names.insert(name.clone(), ClientTool { name: own_name, namespace, kind });
        }
        name
    }

    /// Lets the model see a deferred tool.
    pub(super) fn load(&mut self, name: String) {
        self.loaded.insert(name);
    }

    /// Hides a tool that the conversation has taken away.
    pub(super) fn unload(&mut self, name: &str) {
        self.loaded.remove(name);
        if let Some(tool) = self.places.get(name).and_then(|place| self.all.get_mut(*place)) {
            tool.is_deferred = true;
        }
    }

    pub(super) fn offered(&self) -> impl Iterator<Item = &Tool<'a>> {
        self.all.iter().filter(|tool| !tool.is_deferred || self.loaded.contains(&tool.name))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.web_search.is_none() && self.offered().next().is_none()
    }

    pub(super) fn into_names(self) -> ToolNames {
        self.names
    }
}

/// A tool's parameters, with the `type` that Messages demands and the `properties` that OpenAI does.
pub(super) struct Parameters<'a>(pub(super) Json<'a>);

impl Piece for Parameters<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        let schema = self.0.object();
        let has_a_shape = ["properties", "$ref", "anyOf", "oneOf", "allOf"]
            .iter()
            .any(|it| !schema.get(it).is_null());
        if has_a_shape && !schema.get("type").is_null() {
            return put!(out, self.0);
        }
        put!(out, r#"{"type":"object""#, if has_a_shape { "" } else { r#","properties":{}"# });
        for (name, value) in schema.entries().filter(|(name, _)| !name.is("type")) {
            put!(out, ",", name, ":", value);
        }
        put!(out, "}");
    }
}
