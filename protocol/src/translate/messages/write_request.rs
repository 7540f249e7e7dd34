//! Writes a neutral request as Messages.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::json::Json;
use crate::json::write::{Field, Next, Quoted, Text, put};
use crate::quirks::{Effort, Vendor};
use crate::translate::request::{
    Content, Format, Marker, Part, Refused, Request, Role, Source, ToolChoice, Turn,
};
use crate::translate::schema::closed;
use crate::translate::tools::Parameters;

/// The API requires a limit. This one is for a model whose own is not known.
const USUAL_TOKEN_LIMIT: u64 = 8192;

pub(in crate::translate) fn write_request(
    request: &mut Request<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Refused> {
    if let Some((_, field)) = request.verbosity {
        request.note_dropped(field);
    }
    put!(out, r#"{"model":"""#);
    write_conversation(request, out)?;
    if !request.tools.is_empty() {
        write_tools(request, out);
    }
    write_output_config(request, out)?;
    if request.is_a_count {
        put!(out, "}");
        return Ok(());
    }
    // OpenAI caches unasked, so a client that was written for it sets no marker.
    let automatic = request.marker_name().is_none().then(|| Marker::Breakpoint.as_control());
    put!(out, Field("cache_control", request.automatic_caching.or(automatic)));
    let limit = request.max_tokens.or(request.to.quirks.longest_reply);
    put!(out, r#","max_tokens":"#, limit.unwrap_or(USUAL_TOKEN_LIMIT));
    // OpenAI's temperatures go up to 2.
    let is_above_one = |it: &Json<'_>| it.as_number().and_then(|it| it.parse().ok()) > Some(1.0);
    let temperature =
        request.temperature.map(|it| if is_above_one(&it) { Json::new(b"1") } else { it });
    put!(out, Field("temperature", temperature), Field("top_p", request.top_p));
    if !request.stop.0.is_empty() {
        put!(out, r#","stop_sequences":["#);
        request.stop.0.iter().for_each(|sequence| put!(out, Next, sequence));
        put!(out, "]");
    }
    put!(out, Field("stream", request.is_streamed.then_some(true)), "}");
    Ok(())
}

fn write_output_config(request: &Request<'_>, out: &mut Vec<u8>) -> Result<(), Refused> {
    let schema = match request.format {
        Some(Format::AnyObject(field)) => {
            return Err(Refused::new(field, "Messages enforces JSON only with a `json_schema`"));
        }
        Some(Format::Schema { schema, .. }) => Some(schema),
        None => None,
    };
    let effort = request.effort.filter(|it| *it != Effort::None).map(|it| it.max(Effort::Low));
    if request.effort.is_some() {
        let kind = if effort.is_some() { "adaptive" } else { "disabled" };
        put!(out, r#","thinking":{"type":""#, kind, r#""}"#);
    }
    if effort.is_some() || schema.is_some() {
        put!(out, r#","output_config":{"#, Field("effort", effort.map(|it| Quoted(it.name()))));
        if let Some(schema) = schema {
            let closed =
                (request.to.quirks.vendor == Vendor::Anthropic).then(|| closed(schema)).flatten();
            put!(out, Next, r#""format":{"type":"json_schema","schema":"#);
            put!(out, closed.as_deref().unwrap_or(schema.text()), "}");
        }
        put!(out, "}");
    }
    Ok(())
}

fn write_tools(request: &Request<'_>, out: &mut Vec<u8>) {
    put!(out, r#","tools":["#);
    for tool in request.tools.offered() {
        put!(out, Next, r#"{"name":"#, Quoted(&tool.name));
        put!(out, Field("description", Some(&tool.description).filter(|it| !it.is_empty())));
        put!(out, r#","input_schema":"#, Parameters(tool.parameters));
        put!(out, Field("strict", tool.is_strict.then_some(true)), marker_field(tool.marker), "}");
    }
    if let Some(search) = request.tools.web_search {
        put!(out, Next, r#"{"type":"web_search_20250305","name":"web_search""#);
        put!(out, Field("allowed_domains", search.allowed_domains));
        put!(out, Field("user_location", search.user_location), "}");
    }
    put!(out, "]");
    let is_serial = request.allows_parallel_calls == Some(false);
    let (kind, name) = match &request.tool_choice {
        None if !is_serial => return,
        None | Some(ToolChoice::Auto) => ("auto", None),
        Some(ToolChoice::None) => ("none", None),
        Some(ToolChoice::Required) => ("any", None),
        Some(ToolChoice::Tool(name)) => ("tool", Some(Quoted(name))),
    };
    put!(out, r#","tool_choice":{"type":""#, kind, "\"", Field("name", name));
    put!(
        out,
        Field("disable_parallel_tool_use", (is_serial && kind != "none").then_some(true)),
        "}"
    );
}

fn marker_field(marker: Option<Marker<'_>>) -> Field<Json<'_>> {
    Field("cache_control", marker.map(Marker::as_control))
}

/// Messages refuses a text block that is empty or all spaces.
fn says_something(part: &&Part<'_>) -> bool {
    part.as_text().is_none_or(|text| !text.is_blank())
}

fn write_conversation(request: &Request<'_>, out: &mut Vec<u8>) -> Result<(), Refused> {
    let (mut opening, mut turns) = request.split_system();
    if turns.is_empty() {
        // There must be a message.
        std::mem::swap(&mut opening, &mut turns);
    }
    let mut system = opening.iter().flat_map(|turn| &turn.parts).filter(says_something).peekable();
    if system.peek().is_some() {
        put!(out, r#","system":["#);
        system.try_for_each(|part| write_block(part, out))?;
        put!(out, "]");
    }
    put!(out, r#","messages":["#);
    let mut open_role = None;
    for turn in turns {
        write_turn(turn, &mut open_role, out)?;
    }
    put!(out, if open_role.is_some() { "]}]" } else { "]" });
    Ok(())
}

/// Blocks of one role in a row share a message. A later system message is given as the user's, as
/// only the newest models take it as it is.
fn write_turn(
    turn: &Turn<'_>,
    open_role: &mut Option<&'static str>,
    out: &mut Vec<u8>,
) -> Result<(), Refused> {
    let mut speak_as = |role, out: &mut Vec<u8>| match open_role.replace(role) {
        Some(open) if open == role => {}
        open => put!(
            out,
            if open.is_some() { "]}," } else { "" },
            r#"{"role":""#,
            role,
            r#"","content":["#
        ),
    };
    for part in turn.parts.iter().filter(says_something) {
        speak_as(if turn.role == Role::Assistant { "assistant" } else { "user" }, out);
        write_block(part, out)?;
    }
    for result in &turn.results {
        speak_as("user", out);
        put!(out, Next, r#"{"type":"tool_result","tool_use_id":"#, Quoted(&result.id));
        let mut parts = result.parts.iter().filter(says_something).peekable();
        if parts.peek().is_some() {
            put!(out, r#","content":["#);
            parts.try_for_each(|part| write_block(part, out))?;
            put!(out, "]");
        }
        put!(out, marker_field(result.marker), "}");
    }
    Ok(())
}

fn write_block(part: &Part<'_>, out: &mut Vec<u8>) -> Result<(), Refused> {
    put!(out, Next);
    match &part.content {
        Content::Sealed(item) => {
            put!(out, item[..]);
            return Ok(());
        }
        Content::Text(text) => put!(out, r#"{"type":"text","text":"#, text),
        Content::Call { id, name, arguments } => {
            put!(out, r#"{"type":"tool_use","id":"#, Quoted(id), r#","name":"#, Quoted(name));
            put!(out, r#","input":"#, arguments.as_object()[..]);
        }
        Content::Image { source, .. } => {
            put!(out, r#"{"type":"image","source":"#);
            write_source(source, out);
        }
        Content::Document { source, name } => {
            put!(out, r#"{"type":"document""#, Field("title", name.as_ref()), r#","source":"#);
            match source {
                Source::Base64 { media_type, data } if !media_type.escaped().ends_with(b"pdf") => {
                    let why = "Messages takes only PDFs and text as documents";
                    let text = text_in(data).ok_or_else(|| Refused::new("file_data", why))?;
                    put!(
                        out,
                        r#"{"type":"text","media_type":"text/plain","data":"#,
                        Quoted(&text),
                        "}"
                    );
                }
                _ => write_source(source, out),
            }
        }
    }
    put!(out, marker_field(part.marker), "}");
    Ok(())
}

fn text_in(base64: &Text<'_>) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64.unescaped()?).ok()?).ok()
}

fn write_source(source: &Source<'_>, out: &mut Vec<u8>) {
    match source {
        Source::Url(url) => put!(out, r#"{"type":"url","url":"#, url, "}"),
        Source::Base64 { media_type, data } => {
            put!(out, r#"{"type":"base64","media_type":"#, media_type, r#","data":"#, data, "}");
        }
    }
}
