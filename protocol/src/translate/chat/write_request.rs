//! Writes a neutral request as Chat.

use crate::api::Api;
use crate::json::write::{Field, Next, Quoted, Text, put};
use crate::json::{Json, Object};
use crate::quirks::Vendor;
use crate::translate::openai::{
    Markers, write_format, write_sampling_and_hints, write_tool, write_tool_choice,
};
use crate::translate::request::{Content, NO_TWIN, Part, Refused, Request, Role, Source, Turn};

/// The fields of an assistant's message in which servers hand out their reasoning.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_details"];

pub(in crate::translate) fn write_request(
    request: &mut Request<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Refused> {
    if request.tools.web_search.is_some() {
        return Err(Refused::new("tools.web_search", NO_TWIN));
    }
    let is_openai = request.to.quirks.vendor == Vendor::OpenAi;
    if let Some((_, field)) = request.verbosity.take_if(|_| !is_openai) {
        request.note_dropped(field);
    }
    let markers = Markers::choose(request);
    put!(out, r#"{"model":"","messages":["#);
    write_messages(request, markers, out)?;
    put!(out, "]");
    if !request.tools.is_empty() {
        put!(out, r#","tools":["#);
        request.tools.offered().for_each(|tool| write_tool(out, Api::Chat, tool));
        put!(out, "]");
        write_tool_choice(out, request);
    }
    if let Some(format) = &request.format {
        put!(out, r#","response_format":"#);
        write_format(out, Api::Chat, format);
    }
    if !request.stop.0.is_empty() {
        put!(out, r#","stop":["#);
        request.stop.0.iter().for_each(|sequence| put!(out, Next, sequence));
        put!(out, "]");
    }
    // Many other servers know only the older name.
    let limit = if is_openai { "max_completion_tokens" } else { "max_tokens" };
    put!(out, Field(limit, request.max_tokens));
    put!(out, Field("reasoning_effort", request.effort.map(|it| Quoted(it.name()))));
    put!(out, Field("verbosity", request.verbosity.map(|it| it.0)));
    write_sampling_and_hints(out, request);
    put!(out, "}");
    Ok(())
}

fn write_messages(
    request: &Request<'_>,
    markers: Markers,
    out: &mut Vec<u8>,
) -> Result<(), Refused> {
    let (opening, turns) = request.split_system();
    // Many chat templates take only one system message.
    write_message("system", opening.iter().flat_map(|turn| &turn.parts), markers, out)?;
    let late_system =
        if request.to.quirks.takes_late_system_messages() { "system" } else { "user" };
    for turn in turns {
        match turn.role {
            Role::System => write_message(late_system, turn.parts.iter(), markers, out)?,
            Role::User => write_message("user", turn.parts.iter(), markers, out)?,
            Role::Assistant => write_assistant(turn, out),
        }
        for result in &turn.results {
            put!(out, Next, r#"{"role":"tool","tool_call_id":"#, Quoted(&result.id));
            let mut text = Part::joined(&result.parts);
            if result.parts.iter().any(|part| part.as_text().is_none()) {
                text.add_paragraph(&Text::plain("The attachment follows in the next message."));
            }
            put!(out, r#","content":"#, text, "}");
        }
        // A tool's message holds only text, so what else it returned follows as the user's.
        let parts = turn.results.iter().flat_map(|result| &result.parts);
        write_message("user", parts.filter(|part| part.as_text().is_none()), markers, out)?;
    }
    Ok(())
}

fn write_message<'p, 'a: 'p>(
    role: &str,
    parts: impl Iterator<Item = &'p Part<'a>> + Clone,
    markers: Markers,
    out: &mut Vec<u8>,
) -> Result<(), Refused> {
    if parts.clone().next().is_none() {
        return Ok(());
    }
    put!(out, Next, r#"{"role":""#, role, r#"","content":"#);
    // Every server takes a string, and not all take a list.
    let is_plain = |part: &Part<'_>| {
        part.as_text().is_some() && (part.marker.is_none() || markers == Markers::Dropped)
    };
    if parts.clone().all(is_plain) {
        put!(out, Part::joined(parts), "}");
        return Ok(());
    }
    put!(out, "[");
    for part in parts {
        match &part.content {
            Content::Text(text) => put!(out, Next, r#"{"type":"text","text":"#, text),
            Content::Image { source, detail } => {
                put!(out, Next, r#"{"type":"image_url","image_url":{"url":"#, source);
                put!(out, Field("detail", detail.filter(|it| !it.is("original"))), "}");
            }
            Content::Document { source: Source::Url(_), .. } => {
                return Err(Refused::new("file_url", "Chat takes a document's data, and no `url`"));
            }
            Content::Document { source, name } => {
                let name = name.clone().unwrap_or_else(|| Text::plain("document.pdf"));
                put!(out, Next, r#"{"type":"file","file":{"filename":"#, name);
                put!(out, r#","file_data":"#, source, "}");
            }
            Content::Call { .. } | Content::Sealed(_) => continue,
        }
        put!(out, markers.field(part.marker), "}");
    }
    put!(out, "]}");
    Ok(())
}

fn write_assistant(turn: &Turn<'_>, out: &mut Vec<u8>) {
    let sealed = turn.parts.iter().filter_map(|part| match &part.content {
        Content::Sealed(item) => Object::parse(item),
        _ => None,
    });
    let sealed: Vec<_> = sealed.collect();
    let calls = turn.parts.iter().filter_map(|part| match &part.content {
        Content::Call { id, name, arguments } => Some((id, name, arguments)),
        _ => None,
    });
    let (text, has_calls) = (Part::joined(&turn.parts), calls.clone().next().is_some());
    if text.is_empty() && !has_calls {
        return;
    }
    put!(out, Next, r#"{"role":"assistant","content":"#);
    if text.is_empty() {
        put!(out, Json::NULL)
    } else {
        put!(out, text)
    }
    for name in REASONING_FIELDS {
        put!(out, Field(name, sealed.iter().find_map(|item| item.get(name).given())));
    }
    if has_calls {
        put!(out, r#","tool_calls":["#);
        for (id, name, arguments) in calls {
            put!(out, Next, r#"{"id":"#, Quoted(id), r#","type":"function","function":{"name":"#);
            put!(out, Quoted(name), r#","arguments":"#, arguments.as_text(), "}");
            let signed = sealed.iter().find(|item| item.get("call").is(id));
            put!(
                out,
                Field("extra_content", signed.and_then(|it| it.get("extra_content").given())),
                "}"
            );
        }
        put!(out, "]");
    }
    put!(out, "}");
}
