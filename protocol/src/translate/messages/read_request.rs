//! Reads a Messages request into the neutral form.

use super::call_id::decoded;
use crate::json::write::Text;
use crate::json::{Json, Object};
use crate::quirks::Effort;
use crate::request::RequestBody;
use crate::translate::request::{
    Arguments, Content, Format, MALFORMED, Marker, NO_TWIN, Part, Refused, Request, Role, STORED,
    Source, ToolChoice,
};
use crate::translate::schema::is_strict_for_openai;
use crate::translate::tools::{Kind, WebSearch, provider_name};

/// Claude Code opens its system prompt with this note to Anthropic. It is no instruction, and it
/// changes between requests, which would defeat another provider's cache.
const BILLING_NOTE: &[u8] = b"x-anthropic-billing-header:";

pub(in crate::translate) fn read_request<'a>(
    body: &'a RequestBody,
    request: &mut Request<'a>,
) -> Result<(), Refused> {
    let (config, thinking) = (body.get("output_config").object(), body.get("thinking").object());
    request.read_sampling(body);
    request.effort = thinking.get("budget_tokens").as_u64().map(Effort::of_budget);
    request.read_effort(config.get("effort"), "output_config.effort");
    request.max_tokens = body.get("max_tokens").as_u64();
    request.stop = (body.get("stop_sequences").items().collect(), "stop_sequences");
    request.automatic_caching = body.get("cache_control").given();
    request.format = read_format(config.get("format").or(body.get("output_format")))?;
    read_tool_choice(&body.get("tool_choice").object(), request)?;
    body.get("tools").items().try_for_each(|tool| read_tool(&tool.object(), request).map(drop))?;
    let mut system = read_content(body.get("system"), request)?;
    system.retain(|part| !part.as_text().is_some_and(|it| it.escaped().starts_with(BILLING_NOTE)));
    request.add(Role::System, system);
    if !body.get("messages").is_array() {
        return Err(Refused::new("messages", MALFORMED));
    }
    body.get("messages").items().try_for_each(|it| read_message(&it.object(), request))?;
    if thinking.get("type").is("disabled") {
        request.effort = Some(Effort::None);
    } else if request.effort.is_none() && thinking.get("type").is_string() {
        // Anthropic's own default is higher, but every reasoning model takes this.
        request.effort = Some(Effort::Medium);
    }
    Ok(())
}

fn read_format(format: Json<'_>) -> Result<Option<Format<'_>>, Refused> {
    let (object, schema) = (format.object(), format.get("schema"));
    match &*object.word("type") {
        "" => Ok(None),
        "json_schema" if schema.is_object() => {
            let (name, description) = (Json::NULL, Json::NULL);
            Ok(Some(Format::Schema {
                name,
                description,
                schema,
                is_strict: is_strict_for_openai(schema),
            }))
        }
        _ => Err(Refused::kind("output_config.format", &object)),
    }
}

fn read_tool_choice(choice: &Object<'_>, request: &mut Request<'_>) -> Result<(), Refused> {
    request.allows_parallel_calls = choice.get("disable_parallel_tool_use").as_bool().map(|it| !it);
    request.tool_choice = match &*choice.word("type") {
        "" => None,
        "auto" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::None),
        "any" => Some(ToolChoice::Required),
        // A hosted search is no function, and a client that forces it offers nothing else.
        "tool" if choice.get("name").is("web_search") => Some(ToolChoice::Required),
        "tool" => Some(ToolChoice::Tool(provider_name(None, &choice.word("name")))),
        _ => return Err(Refused::kind("tool_choice", choice)),
    };
    Ok(())
}

/// Returns the provider's name for the tool.
fn read_tool<'a>(tool: &Object<'a>, request: &mut Request<'a>) -> Result<String, Refused> {
    match &*tool.word("type") {
        "" | "custom" => Ok(request.tools.add(Kind::Function, None, tool, Marker::of(tool))),
        kind if kind.starts_with("web_search_") => {
            if tool.get("blocked_domains").items().next().is_some() {
                return Err(Refused::new("tools.blocked_domains", NO_TWIN));
            }
            request.tools.web_search = Some(WebSearch {
                allowed_domains: Some(tool.get("allowed_domains"))
                    .filter(|it| it.items().next().is_some()),
                user_location: tool.get("user_location").given(),
            });
            if !tool.get("max_uses").is_null() {
                request.note_dropped("tools.max_uses");
            }
            Ok(String::new())
        }
        _ => Err(Refused::kind("tools", tool)),
    }
}

fn read_message<'a>(message: &Object<'a>, request: &mut Request<'a>) -> Result<(), Refused> {
    let role = match &*message.word("role") {
        "system" => Role::System,
        "user" => Role::User,
        "assistant" => Role::Assistant,
        _ => return Err(Refused::new("messages.role", MALFORMED)),
    };
    request.read_effort(message.get("output_config").get("effort"), "output_config.effort");
    let content = message.get("content");
    if role != Role::Assistant || !content.is_array() {
        let parts = read_content(content, request)?;
        request.add(role, parts);
        return Ok(());
    }
    for block in content.items().map(Json::object) {
        match &*block.word("type") {
            "thinking" => request.add_sealed(block.get("signature")),
            "redacted_thinking" => request.add_sealed(block.get("data")),
            "tool_use" => {
                let name = provider_name(None, &block.word("name"));
                request.add_call(
                    &decoded(block.word("id")),
                    name,
                    Arguments::of(block.get("input")),
                );
            }
            // What came of a search is in the text that follows it.
            "server_tool_use" if block.get("name").is("web_search") => {}
            "web_search_tool_result" => request.note_dropped("messages.web_search_tool_result"),
            _ => {
                let parts = read_block(&block, request)?;
                request.add(role, parts);
            }
        }
    }
    Ok(())
}

/// Reads the content of the system prompt or of a message, and hands its tool results to `request`.
fn read_content<'a>(
    content: Json<'a>,
    request: &mut Request<'a>,
) -> Result<Vec<Part<'a>>, Refused> {
    read_blocks(content, request, |block, request| {
        if !block.get("type").is("tool_result") {
            return read_block(block, request);
        }
        let mut parts = read_blocks(block.get("content"), request, read_block)?;
        if block.get("is_error").is_true() {
            parts.insert(0, Content::Text(Text::plain("The tool failed.")).into());
        }
        request.add_result(&decoded(block.word("tool_use_id")), parts, Marker::of(block));
        Ok(Vec::new())
    })
}

fn read_blocks<'a>(
    content: Json<'a>,
    request: &mut Request<'a>,
    read: impl Fn(&Object<'a>, &mut Request<'a>) -> Result<Vec<Part<'a>>, Refused>,
) -> Result<Vec<Part<'a>>, Refused> {
    let mut parts = Vec::from_iter(Text::of(content).map(|text| Content::Text(text).into()));
    if !(content.is_string() || content.is_array() || content.is_null()) {
        return Err(Refused::new("messages.content", MALFORMED));
    }
    for block in content.items() {
        parts.extend(read(&block.object(), request)?);
    }
    Ok(parts)
}

fn read_block<'a>(block: &Object<'a>, request: &mut Request<'a>) -> Result<Vec<Part<'a>>, Refused> {
    let content = match &*block.word("type") {
        "text" => Text::of(block.get("text")).map(Content::Text),
        "image" => read_source(block)?.map(|source| Content::Image { source, detail: None }),
        "document" => read_document(block)?,
        "tool_reference" => {
            let name = provider_name(None, &block.word("tool_name"));
            let note = Text::plain(&format!("The tool {name} can now be called."));
            request.tools.load(name);
            Some(Content::Text(note))
        }
        "tool_addition" | "tool_removal" => {
            return read_tool_change(block, request).map(|()| vec![]);
        }
        _ => return Err(Refused::kind("messages.content", block)),
    };
    Ok(vec![Part::marked(
        content.ok_or_else(|| Refused::new("messages.content", MALFORMED))?,
        block,
    )])
}

fn read_tool_change<'a>(block: &Object<'a>, request: &mut Request<'a>) -> Result<(), Refused> {
    let tool = block.get("tool").object();
    let name = match &*tool.word("type") {
        "tool_reference" => provider_name(None, &tool.word("name")),
        "tool_definition" => read_tool(&tool.get("definition").object(), request)?,
        _ => return Err(Refused::kind("messages.content.tool", &tool)),
    };
    match block.get("type").is("tool_addition") {
        true => request.tools.load(name),
        false => request.tools.unload(&name),
    }
    Ok(())
}

fn read_source<'a>(block: &Object<'a>) -> Result<Option<Source<'a>>, Refused> {
    let source = block.get("source").object();
    match &*source.word("type") {
        "url" => Ok(Text::of(source.get("url")).map(Source::Url)),
        "base64" => {
            let both = Text::of(source.get("media_type")).zip(Text::of(source.get("data")));
            Ok(both.map(|(media_type, data)| Source::Base64 { media_type, data }))
        }
        "file" => Err(Refused::new("file_id", STORED)),
        _ => Err(Refused::kind("messages.content.source", &source)),
    }
}

fn read_document<'a>(block: &Object<'a>) -> Result<Option<Content<'a>>, Refused> {
    if block.get("citations").get("enabled").is_true() {
        return Err(Refused::new("messages.content.citations", NO_TWIN));
    }
    let source = block.get("source").object();
    if !source.get("type").is("text") {
        // OpenAI tells a file's kind from its name.
        let name = Text::of(block.get("title")).map(|mut name| {
            if !name.escaped().ends_with(b".pdf") {
                name.append(&Text::plain(".pdf"));
            }
            name
        });
        return Ok(read_source(block)?.map(|source| Content::Document { source, name }));
    }
    let mut text = Text::default();
    let paragraphs = [block.get("title"), block.get("context"), source.get("data")];
    paragraphs.into_iter().filter_map(Text::of).for_each(|it| text.add_paragraph(&it));
    Ok(Some(Content::Text(text)))
}
