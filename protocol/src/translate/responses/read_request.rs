//! Reads a Responses request into the neutral form.

use crate::json::write::Text;
use crate::json::{Json, Object};
use crate::request::{RequestBody, is_a_reference};
use crate::translate::openai::{ContentForm, read_format, read_tool_choice};
use crate::translate::request::{
    Arguments, Content, MALFORMED, NO_TWIN, Part, Refused, Request, Role, STORED, Source,
};
use crate::translate::tools::{Kind, WebSearch, provider_name};

const CONTENT: ContentForm = ContentForm { field: "input.content", read_part };

pub(in crate::translate) fn read_request<'a>(
    body: &'a RequestBody,
    request: &mut Request<'a>,
) -> Result<(), Refused> {
    if body.get("include").items().any(|it| it.is("message.output_text.logprobs")) {
        return Err(Refused::new("include.message.output_text.logprobs", NO_TWIN));
    }
    let (text, reasoning) = (body.get("text").object(), body.get("reasoning").object());
    request.read_sampling(body);
    request.read_effort(reasoning.get("effort"), "reasoning.effort");
    for name in ["summary", "generate_summary", "context", "mode"] {
        if !reasoning.get(name).is_null() {
            request.note_dropped(&format!("reasoning.{name}"));
        }
    }
    request.max_tokens = body.get("max_output_tokens").as_u64();
    request.verbosity = text.get("verbosity").given().map(|it| (it, "text.verbosity"));
    request.format = read_format(text.get("format"), "text.format")?;
    request.tool_choice = read_tool_choice(body.get("tool_choice"))?;
    request.allows_parallel_calls = body.get("parallel_tool_calls").as_bool();
    read_tools(body.get("tools"), None, request)?;
    request.add(Role::System, CONTENT.read(body.get("instructions"))?);
    match body.get("input") {
        input if input.is_array() => {
            input.items().try_for_each(|it| read_item(&it.object(), request))
        }
        input => CONTENT.read(input).map(|parts| request.add(Role::User, parts)),
    }
}

/// Returns the provider's names for the tools.
fn read_tools<'a>(
    tools: Json<'a>,
    namespace: Option<&str>,
    request: &mut Request<'a>,
) -> Result<Vec<String>, Refused> {
    let mut names = Vec::new();
    for tool in tools.items().map(Json::object) {
        let kind = match &*tool.word("type") {
            "function" => Kind::Function,
            "custom" => Kind::FreeForm,
            "tool_search" if tool.get("execution").is("client") => Kind::Search,
            "namespace" if namespace.is_none() => {
                names.extend(read_tools(tool.get("tools"), Some(&tool.word("name")), request)?);
                continue;
            }
            kind if kind.starts_with("web_search") => {
                read_web_search(&tool, request);
                continue;
            }
            _ => return Err(Refused::kind("tools", &tool)),
        };
        names.push(request.tools.add(kind, namespace, &tool, None));
    }
    Ok(names)
}

fn read_web_search<'a>(tool: &Object<'a>, request: &mut Request<'a>) {
    // Codex offers a search of OpenAI's cached pages with every request, unasked. A live search
    // would reach the web, which the client has ruled out.
    if tool.get("external_web_access").as_bool() == Some(false) {
        return request.note_dropped("tools.web_search");
    }
    request.tools.web_search = Some(WebSearch {
        allowed_domains: tool.get("filters").get("allowed_domains").given(),
        user_location: tool.get("user_location").given(),
    });
}

fn read_item<'a>(item: &Object<'a>, request: &mut Request<'a>) -> Result<(), Refused> {
    let name = || provider_name(item.get("namespace").as_str().as_deref(), &item.word("name"));
    let id = item.word("call_id");
    match &*item.word("type") {
        _ if is_a_reference(item) => return Err(Refused::new("input.item_reference", STORED)),
        "message" | "" => {
            let role = match &*item.word("role") {
                "system" | "developer" => Role::System,
                "user" => Role::User,
                "assistant" => Role::Assistant,
                _ => return Err(Refused::new("input.role", MALFORMED)),
            };
            request.add(role, CONTENT.read(item.get("content"))?);
        }
        "reasoning" => request.add_sealed(item.get("encrypted_content")),
        "function_call" => request.add_call(&id, name(), Arguments::of(item.get("arguments"))),
        "custom_tool_call" => {
            let input = Text::of(item.get("input")).unwrap_or_default();
            request.add_call(&id, name(), Arguments::FreeForm(input));
        }
        "function_call_output" | "custom_tool_call_output" => {
            request.add_result(&id, CONTENT.read(item.get("output"))?, None);
        }
        "tool_search_call" if item.get("execution").is("client") => {
            request.add_call(&id, "tool_search".into(), Arguments::of(item.get("arguments")));
        }
        "tool_search_output" | "additional_tools" => read_loaded_tools(item, request)?,
        "configuration_update" => {
            request.read_effort(item.get("reasoning").get("effort"), "reasoning.effort");
        }
        // What came of these searches is in the items that follow them.
        kind @ ("web_search_call" | "tool_search_call") => {
            request.note_dropped(&format!("input.{kind}"))
        }
        _ => return Err(Refused::kind("input", item)),
    }
    Ok(())
}

fn read_loaded_tools<'a>(item: &Object<'a>, request: &mut Request<'a>) -> Result<(), Refused> {
    let names = read_tools(item.get("tools"), None, request)?;
    if item.get("execution").is("client") {
        let found = format!("Tools that can now be called: [{}]", names.join(", "));
        request.add_result(
            &item.word("call_id"),
            vec![Content::Text(Text::plain(&found)).into()],
            None,
        );
    }
    names.into_iter().for_each(|name| request.tools.load(name));
    Ok(())
}

fn read_part<'a>(part: &Object<'a>) -> Result<Part<'a>, Refused> {
    let content = match &*part.word("type") {
        _ if part.get("file_id").is_string() => return Err(Refused::new("file_id", STORED)),
        "input_text" | "output_text" | "text" => Text::of(part.get("text")).map(Content::Text),
        "refusal" => Text::of(part.get("refusal")).map(Content::Text),
        "input_image" => Source::of_url(part.get("image_url"))
            .map(|source| Content::Image { source, detail: part.get("detail").given() }),
        "input_file" => Source::of_file_data(part.get("file_data"))
            .or_else(|| Source::of_url(part.get("file_url")))
            .map(|source| Content::Document { source, name: Text::of(part.get("filename")) }),
        _ => return Err(Refused::kind(CONTENT.field, part)),
    };
    Ok(Part::marked(content.ok_or_else(|| Refused::new(CONTENT.field, MALFORMED))?, part))
}
