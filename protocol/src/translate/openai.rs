//! What requests of Chat and Responses have in common.

use super::request::{Content, Format, MALFORMED, Marker, Part, Refused, Request, ToolChoice};
use super::tools::{Parameters, Tool, provider_name};
use crate::api::Api;
use crate::json::write::{Field, Next, Piece, Quoted, Text, put};
use crate::json::{Json, Object};
use crate::quirks::Vendor;

/// How an API writes a message's content, which is a text or a list of parts.
pub(super) struct ContentForm {
    /// The field that a refusal names.
    pub(super) field: &'static str,
    pub(super) read_part: for<'a> fn(&Object<'a>) -> Result<Part<'a>, Refused>,
}

impl ContentForm {
    pub(super) fn read<'a>(&self, content: Json<'a>) -> Result<Vec<Part<'a>>, Refused> {
        match Text::of(content) {
            Some(text) => Ok(vec![Content::Text(text).into()]),
            None if content.is_array() || content.is_null() => {
                content.items().map(|part| (self.read_part)(&part.object())).collect()
            }
            None => Err(Refused::new(self.field, MALFORMED)),
        }
    }
}

/// Chat nests a definition under its own `type`, and Responses puts it beside that.
pub(super) fn definition_in<'a>(object: &Object<'a>) -> Object<'a> {
    let nested = object.get(&object.word("type"));
    if nested.is_object() { nested.object() } else { object.clone() }
}

pub(super) fn read_tool_choice(choice: Json<'_>) -> Result<Option<ToolChoice>, Refused> {
    let object = choice.object();
    Ok(Some(match (choice.as_str().as_deref(), &*object.word("type")) {
        _ if choice.is_null() => return Ok(None),
        (Some("auto"), _) => ToolChoice::Auto,
        (Some("none"), _) => ToolChoice::None,
        (Some("required" | "any"), _) => ToolChoice::Required,
        (Some(_), _) => return Err(Refused::new("tool_choice", MALFORMED)),
        (_, "function" | "custom") => {
            let (tool, namespace) = (definition_in(&object), object.get("namespace").as_str());
            ToolChoice::Tool(provider_name(namespace.as_deref(), &tool.word("name")))
        }
        _ => return Err(Refused::kind("tool_choice", &object)),
    }))
}

pub(super) fn read_format<'a>(
    format: Json<'a>,
    field: &'static str,
) -> Result<Option<Format<'a>>, Refused> {
    let object = format.object();
    let definition = definition_in(&object);
    match &*object.word("type") {
        "text" | "" => Ok(None),
        "json_schema" if definition.get("schema").is_object() => Ok(Some(Format::Schema {
            name: definition.get("name"),
            description: definition.get("description"),
            schema: definition.get("schema"),
            is_strict: definition.get("strict").is_true(),
        })),
        "json_object" | "json_schema" => Ok(Some(Format::AnyObject(field))),
        _ => Err(Refused::kind(field, &object)),
    }
}

/// Writes `{"type": KIND, …}` around a definition's fields, nested or not as the API wants.
fn write_typed(out: &mut Vec<u8>, api: Api, kind: &str, fields: impl FnOnce(&mut Vec<u8>)) {
    put!(out, r#"{"type":""#, kind, "\"");
    if api == Api::Chat {
        put!(out, ",\"", kind, "\":{");
    }
    fields(out);
    put!(out, if api == Api::Chat { "}}" } else { "}" });
}

pub(super) fn write_tool(out: &mut Vec<u8>, api: Api, tool: &Tool<'_>) {
    // Responses takes a tool as strict unless it is told otherwise.
    let is_strict = tool.is_strict && super::schema::is_strict_for_openai(tool.parameters);
    put!(out, Next);
    write_typed(out, api, "function", |out| {
        put!(out, Next, r#""name":"#, Quoted(&tool.name));
        put!(out, Field("description", Some(&tool.description).filter(|it| !it.is_empty())));
        put!(out, r#","parameters":"#, Parameters(tool.parameters));
        put!(out, Field("strict", (is_strict || api == Api::Responses).then_some(is_strict)));
    });
}

pub(super) fn write_tool_choice(out: &mut Vec<u8>, request: &Request<'_>) {
    put!(out, Field("parallel_tool_calls", request.allows_parallel_calls));
    let Some(choice) = &request.tool_choice else { return };
    put!(out, r#","tool_choice":"#);
    match choice {
        ToolChoice::Auto => put!(out, r#""auto""#),
        ToolChoice::None => put!(out, r#""none""#),
        ToolChoice::Required => put!(out, r#""required""#),
        ToolChoice::Tool(name) => write_typed(out, request.to.api, "function", |out| {
            put!(out, Next, r#""name":"#, Quoted(name));
        }),
    }
}

pub(super) fn write_format(out: &mut Vec<u8>, api: Api, format: &Format<'_>) {
    let &Format::Schema { name, description, schema, is_strict } = format else {
        return put!(out, r#"{"type":"json_object"}"#);
    };
    write_typed(out, api, "json_schema", |out| {
        put!(out, Next, r#""name":"#, name.or(Json::new(br#""response""#)));
        put!(out, Field("description", description.given()));
        put!(out, r#","schema":"#, schema, r#","strict":"#, is_strict);
    });
}

pub(super) fn write_sampling_and_hints(out: &mut Vec<u8>, request: &Request<'_>) {
    put!(out, Field("temperature", request.temperature), Field("top_p", request.top_p));
    put!(out, Field("stream", request.is_streamed.then_some(true)));
    for (name, value) in &request.hints {
        put!(out, ",", Quoted(name), ":", value);
    }
}

/// Whether the provider takes cache markers, and if so in whose form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Markers {
    Dropped,
    Breakpoints,
    Controls,
}

impl Markers {
    /// Notes the client's markers as dropped where the provider caches without them.
    pub(super) fn choose(request: &mut Request<'_>) -> Self {
        let markers = match request.to.quirks {
            quirks if quirks.takes_cache_breakpoints() && !request.is_a_count => Self::Breakpoints,
            quirks if quirks.vendor == Vendor::OpenRouter => Self::Controls,
            _ => Self::Dropped,
        };
        // A tool's result is written as one text, which has no place for a marker.
        let mut results = request.turns.iter().flat_map(|turn| &turn.results);
        let is_lost = markers == Self::Dropped
            || results
                .any(|it| it.marker.is_some() || it.parts.iter().any(|part| part.marker.is_some()));
        if let Some(name) = request.marker_name().filter(|_| is_lost) {
            request.note_dropped(name);
        }
        if request.automatic_caching.is_some() {
            request.note_dropped("cache_control");
        }
        markers
    }

    /// The field for a part's marker.
    pub(super) fn field(self, marker: Option<Marker<'_>>) -> impl Piece {
        match self {
            Self::Dropped => Field("", None),
            Self::Controls => Field("cache_control", marker.map(Marker::as_control)),
            Self::Breakpoints => Field(
                "prompt_cache_breakpoint",
                marker.map(|_| Json::new(br#"{"mode":"explicit"}"#)),
            ),
        }
    }
}
