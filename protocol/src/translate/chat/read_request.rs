//! Reads a Chat request into the neutral form.

use crate::json::write::Text;
use crate::json::{Json, Object};
use crate::request::RequestBody;
use crate::translate::openai::{ContentForm, definition_in, read_format, read_tool_choice};
use crate::translate::request::{
    Arguments, Content, MALFORMED, Marker, NO_TWIN, Part, Refused, Request, Role, STORED, Source,
};
use crate::translate::tools::{Kind, provider_name};

const CONTENT: ContentForm = ContentForm { field: "messages.content", read_part };

pub(in crate::translate) fn read_request<'a>(
    body: &'a RequestBody,
    request: &mut Request<'a>,
) -> Result<(), Refused> {
    request.read_sampling(body);
    request.read_effort(body.get("reasoning_effort"), "reasoning_effort");
    request.max_tokens = body.get("max_completion_tokens").or(body.get("max_tokens")).as_u64();
    request.verbosity = body.get("verbosity").given().map(|it| (it, "verbosity"));
    request.automatic_caching = body.get("cache_control").given();
    request.format = read_format(body.get("response_format"), "response_format")?;
    request.tool_choice = read_tool_choice(body.get("tool_choice"))?;
    request.allows_parallel_calls = body.get("parallel_tool_calls").as_bool();
    let stop = body.get("stop");
    request.stop.0 = stop.items().chain([stop]).filter(|it| it.is_string()).collect();
    for tool in body.get("tools").items().map(Json::object) {
        let kind = match &*tool.word("type") {
            "function" => Kind::Function,
            "custom" => Kind::FreeForm,
            _ => return Err(Refused::kind("tools", &tool)),
        };
        let definition = definition_in(&tool);
        request.tools.add(kind, None, &definition, Marker::of(&tool).or(Marker::of(&definition)));
    }
    if !body.get("messages").is_array() {
        return Err(Refused::new("messages", MALFORMED));
    }
    body.get("messages").items().try_for_each(|message| read_message(&message.object(), request))
}

fn read_message<'a>(message: &Object<'a>, request: &mut Request<'a>) -> Result<(), Refused> {
    let mut parts = CONTENT.read(message.get("content"))?;
    if let Some(last) = parts.last_mut() {
        last.marker = last.marker.or(Marker::of(message));
    }
    match &*message.word("role") {
        "system" | "developer" => request.add(Role::System, parts),
        "user" => request.add(Role::User, parts),
        "assistant" => return read_assistant(message, parts, request),
        "tool" => {
            let marker = parts.iter_mut().filter_map(|part| part.marker.take()).last();
            request.add_result(&message.word("tool_call_id"), parts, marker);
        }
        _ => return Err(Refused::new("messages.role", NO_TWIN)),
    }
    Ok(())
}

fn read_assistant<'a>(
    message: &Object<'a>,
    parts: Vec<Part<'a>>,
    request: &mut Request<'a>,
) -> Result<(), Refused> {
    if let Some(name) = ["audio", "function_call"].iter().find(|it| !message.get(it).is_null()) {
        return Err(Refused::new(&format!("messages.{name}"), NO_TWIN));
    }
    message.get("reasoning_details").items().for_each(|it| request.add_sealed(it.get("data")));
    let refusal = Text::of(message.get("refusal")).map(|text| Content::Text(text).into());
    request.add(Role::Assistant, parts.into_iter().chain(refusal));
    for call in message.get("tool_calls").items().map(Json::object) {
        let (function, custom) = (call.get("function").object(), call.get("custom").object());
        let (name, arguments) = match Text::of(custom.get("input")) {
            Some(input) => (custom.word("name"), Arguments::FreeForm(input)),
            None => (function.word("name"), Arguments::of(function.get("arguments"))),
        };
        request.add_call(&call.word("id"), provider_name(None, &name), arguments);
    }
    Ok(())
}

fn read_part<'a>(part: &Object<'a>) -> Result<Part<'a>, Refused> {
    let kind = part.word("type");
    let (value, within) = (part.get(&kind), part.get(&kind).object());
    let content = match &*kind {
        "text" | "refusal" => Text::of(value).map(Content::Text),
        "image_url" => Source::of_url(within.get("url").or(value))
            .map(|source| Content::Image { source, detail: within.get("detail").given() }),
        "file" if within.get("file_id").is_string() => return Err(Refused::new("file_id", STORED)),
        "file" => Source::of_file_data(within.get("file_data"))
            .map(|source| Content::Document { source, name: Text::of(within.get("filename")) }),
        _ => return Err(Refused::kind(CONTENT.field, part)),
    };
    Ok(Part::marked(content.ok_or_else(|| Refused::new(CONTENT.field, MALFORMED))?, part))
}
