//! Writes a neutral request as Responses.

use crate::api::Api;
use crate::json::Json;
use crate::json::write::{Field, Next, Quoted, Text, put};
use crate::quirks::Vendor;
use crate::translate::openai::{
    Markers, write_format, write_sampling_and_hints, write_tool, write_tool_choice,
};
use crate::translate::request::{Content, NO_TWIN, Part, Refused, Request, Role, Source, Turn};

/// OpenAI refuses a lower `max_output_tokens`.
const LEAST_TOKEN_LIMIT: u64 = 16;

pub(in crate::translate) fn write_request(
    request: &mut Request<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Refused> {
    if !request.stop.0.is_empty() {
        return Err(Refused::new(request.stop.1, NO_TWIN));
    }
    let markers = Markers::choose(request);
    put!(out, r#"{"model":"","input":["#);
    write_input(request, markers, out);
    put!(out, "]");
    if !request.tools.is_empty() {
        put!(out, r#","tools":["#);
        request.tools.offered().for_each(|tool| write_tool(out, Api::Responses, tool));
        if let Some(search) = request.tools.web_search {
            put!(
                out,
                Next,
                r#"{"type":"web_search""#,
                Field("user_location", search.user_location)
            );
            if let Some(domains) = search.allowed_domains {
                put!(out, r#","filters":{"allowed_domains":"#, domains, "}");
            }
            put!(out, "}");
        }
        put!(out, "]");
        write_tool_choice(out, request);
    }
    if request.format.is_some() || request.verbosity.is_some() {
        put!(out, r#","text":{"#, Field("verbosity", request.verbosity.map(|it| it.0)));
        if let Some(format) = &request.format {
            put!(out, Next, r#""format":"#);
            write_format(out, Api::Responses, format);
        }
        put!(out, "}");
    }
    if let Some(effort) = request.effort {
        put!(out, r#","reasoning":{"effort":"#, Quoted(effort.name()), "}");
    }
    if !request.is_a_count {
        // The client's API stores nothing, so the reasoning must come back sealed.
        put!(out, r#","store":false,"include":["reasoning.encrypted_content"]"#);
        put!(
            out,
            Field("max_output_tokens", request.max_tokens.map(|it| it.max(LEAST_TOKEN_LIMIT)))
        );
        write_sampling_and_hints(out, request);
    }
    put!(out, "}");
    Ok(())
}

fn write_input(request: &Request<'_>, markers: Markers, out: &mut Vec<u8>) {
    let (opening, turns) = request.split_system();
    write_message("system", opening.iter().flat_map(|turn| &turn.parts), markers, out);
    let late_system = match request.to.quirks {
        quirks if quirks.vendor == Vendor::OpenAi => "developer",
        quirks if quirks.takes_late_system_messages() => "system",
        _ => "user",
    };
    for turn in turns {
        match turn.role {
            Role::System => write_message(late_system, turn.parts.iter(), markers, out),
            Role::User => write_message("user", turn.parts.iter(), markers, out),
            Role::Assistant => write_assistant(turn, out),
        }
        for result in &turn.results {
            put!(out, Next, r#"{"type":"function_call_output","call_id":"#, Quoted(&result.id));
            put!(out, r#","output":"#);
            match result.parts.iter().all(|part| part.as_text().is_some()) {
                true => put!(out, Part::joined(&result.parts)),
                false => write_parts(result.parts.iter(), Markers::Dropped, out),
            }
            put!(out, "}");
        }
    }
}

fn write_message<'p, 'a: 'p>(
    role: &str,
    parts: impl Iterator<Item = &'p Part<'a>> + Clone,
    markers: Markers,
    out: &mut Vec<u8>,
) {
    if parts.clone().next().is_some() {
        put!(out, Next, r#"{"type":"message","role":""#, role, r#"","content":"#);
        write_parts(parts, markers, out);
        put!(out, "}");
    }
}

fn write_parts<'p, 'a: 'p>(
    parts: impl Iterator<Item = &'p Part<'a>>,
    markers: Markers,
    out: &mut Vec<u8>,
) {
    put!(out, "[");
    for part in parts {
        match &part.content {
            Content::Text(text) => put!(out, Next, r#"{"type":"input_text","text":"#, text),
            Content::Image { source, detail } => {
                put!(out, Next, r#"{"type":"input_image","image_url":"#, source);
                put!(out, r#","detail":"#, detail.unwrap_or(Json::new(br#""auto""#)));
            }
            Content::Document { source: source @ Source::Url(_), .. } => {
                put!(out, Next, r#"{"type":"input_file","file_url":"#, source);
            }
            Content::Document { source, name } => {
                let name = name.clone().unwrap_or_else(|| Text::plain("document.pdf"));
                put!(
                    out,
                    Next,
                    r#"{"type":"input_file","filename":"#,
                    name,
                    r#","file_data":"#,
                    source
                );
            }
            Content::Call { .. } | Content::Sealed(_) => continue,
        }
        put!(out, markers.field(part.marker), "}");
    }
    put!(out, "]");
}

fn write_assistant(turn: &Turn<'_>, out: &mut Vec<u8>) {
    // OpenAI refuses reasoning that nothing follows.
    let is_output = |part: &Part<'_>| match &part.content {
        Content::Text(text) => !text.is_empty(),
        content => matches!(content, Content::Call { .. }),
    };
    let length = turn.parts.iter().rposition(is_output).map_or(0, |last| last + 1);
    for part in &turn.parts[..length] {
        match &part.content {
            Content::Sealed(item) => put!(out, Next, item[..]),
            Content::Text(text) if !text.is_empty() => {
                put!(out, Next, r#"{"type":"message","role":"assistant","content":"#, text, "}");
            }
            Content::Call { id, name, arguments } => {
                put!(out, Next, r#"{"type":"function_call","call_id":"#, Quoted(id));
                put!(
                    out,
                    r#","name":"#,
                    Quoted(name),
                    r#","arguments":"#,
                    arguments.as_text(),
                    "}"
                );
            }
            _ => {}
        }
    }
}
