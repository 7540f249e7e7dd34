//! Spans that follow OpenTelemetry's GenAI conventions, as calls and tool calls.

use std::iter::successors;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_ledger::{CallId, CallReport, MAX_ID_BYTES, Micros};
use holdgate_pricing::Usd;
use jiff::Timestamp;

use super::wire::{Attribute, Export, STATUS_ERROR, Span};

/// This limit also stops a cycle of parents.
const MOST_ANCESTORS: usize = 32;
/// A longer label is cut to this length, at which it is still refused. Otherwise one huge label
/// would be copied whole for every span that inherits it.
const LONGEST_LABEL: usize = 4 * MAX_ID_BYTES;
/// Each list has a count's current name, followed by its older ones.
const INPUT: &[&str] = &["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"];
const OUTPUT: &[&str] = &["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"];
const CACHE_READ: &[&str] = &[
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.input_tokens.cached",
];
const CACHE_WRITE: &[&str] = &[
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
];
const REASONING: &[&str] =
    &["gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"];
const SERVICE_TIER: &[&str] =
    &["openai.response.service_tier", "gen_ai.openai.response.service_tier"];
/// What a span may leave to its ancestors and its resource.
const INHERITED: [&str; 7] = [
    "holdgate.task",
    "gen_ai.conversation.id",
    "holdgate.agent",
    "gen_ai.agent.name",
    "service.name",
    "holdgate.user",
    "holdgate.stratum",
];

type Labels = [Option<CompactString>; INHERITED.len()];

fn find(attributes: &[Attribute], names: &[&str]) -> Option<CompactString> {
    let named =
        |name: &&str| attributes.iter().find(|it| it.key == *name)?.value.as_ref()?.as_text();
    names.iter().find_map(named).map(Into::into)
}

fn labels(attributes: &[Attribute]) -> Labels {
    INHERITED.map(|name| {
        let label = find(attributes, &[name])?;
        Some(label[..label.ceil_char_boundary(LONGEST_LABEL)].into())
    })
}

fn all_spans(exports: &[Export]) -> impl Iterator<Item = &Span> {
    let resources = exports.iter().flat_map(|export| &export.resources);
    resources.flat_map(|it| &it.scopes).flat_map(|scope| &scope.spans)
}

/// Estimates the memory of the index that [`for_each_call`] builds to find each span's ancestors.
pub(super) fn index_bytes(exports: &[Export]) -> usize {
    // An entry is four pointers, and a growing table has up to three times its entries' room.
    all_spans(exports).count() * (size_of::<Labels>() + 3 * 4 * size_of::<usize>())
}

/// Gives `visit` each model or tool span as a call, or why it cannot be one, until `visit` fails.
pub(super) fn for_each_call(
    exports: &[Export],
    agent: Option<&str>,
    now: Micros,
    mut visit: impl FnMut(Result<CallReport, String>) -> Result<(), String>,
) -> Result<(), String> {
    let by_id: HashMap<_, _> = all_spans(exports)
        .map(|span| ((&span.trace_id, &span.span_id), (span, Box::new(labels(&span.attributes)))))
        .collect();
    for resource in exports.iter().flat_map(|export| &export.resources) {
        let shared = labels(resource.resource.as_ref().map_or(&[], |it| &it.attributes));
        for span in resource.scopes.iter().flat_map(|scope| &scope.spans) {
            let line = successors(by_id.get(&(&span.trace_id, &span.span_id)), |(span, _)| {
                by_id.get(&(&span.trace_id, &span.parent_span_id))
            });
            let line: Vec<_> =
                line.take(MOST_ANCESTORS).map(|it| &*it.1).chain([&shared]).collect();
            let inherited = || std::array::from_fn(|at| line.iter().find_map(|it| it[at].clone()));
            if let Some(call) = call(span, inherited, agent).transpose() {
                let checked = call.and_then(|call| call.check(now).map(|_| call));
                let id = &span.span_id[..span.span_id.len().min(16)];
                visit(checked.map_err(|problem| format!("span {}: {problem}", hex::encode(id))))?;
            }
        }
    }
    Ok(())
}

fn call(
    span: &Span,
    labels: impl Fn() -> Labels,
    agent: Option<&str>,
) -> Result<Option<CallReport>, String> {
    let text = |names: &[&str]| find(&span.attributes, names);
    let count = |names: &[&str]| {
        let count = text(names).map(|it| it.parse::<u64>()).transpose();
        count.map_err(|_| format!("`{}` is not a whole number of 0 or more", names[0]))
    };
    let (operation, model) = (
        text(&["gen_ai.operation.name"]),
        text(&["gen_ai.request.model", "gen_ai.response.model"]),
    );
    let is_tool = match operation.as_deref() {
        Some("execute_tool") => true,
        Some("chat" | "text_completion" | "generate_content" | "embeddings") => false,
        // An agent's or a workflow's span repeats the usage of the calls within it.
        Some("invoke_agent" | "create_agent" | "invoke_workflow") => return Ok(None),
        _ if model.is_some() && text(INPUT).or(text(OUTPUT)).is_some() => false,
        _ => return Ok(None),
    };
    if span.trace_id.len() != 16 || span.span_id.len() != 8 {
        return Err("it needs a trace id of 16 bytes and a span id of 8".into());
    }
    let [task, conversation, stated_agent, agent_name, service, user, stratum] = labels();
    let service = service.filter(|name| !name.starts_with("unknown_service"));
    let cost = text(&["holdgate.cost_usd", "gen_ai.usage.cost"]).map(|it| it.parse::<Usd>());
    let (start, end) = (span.start_time_unix_nano, span.end_time_unix_nano);
    let common = CallReport {
        id: CallId::derived(&[&span.trace_id, &span.span_id]).text(),
        task: task.or(conversation).or_else(|| Some(hex::encode(&span.trace_id).into())),
        agent: stated_agent.or(agent.map(Into::into)).or(agent_name).or(service),
        user,
        stratum,
        at: Timestamp::from_nanosecond(start.into()).ok().filter(|_| start > 0),
        duration_ms: (start > 0).then(|| end.saturating_sub(start) as f64 / 1e6),
        cost_usd: cost.transpose().map_err(|_| "its cost is not an amount of 0 or more")?,
        failed: Some(span.status.as_ref().is_some_and(|status| status.code == STATUS_ERROR)),
        ..CallReport::default()
    };
    if is_tool {
        let name = text(&["gen_ai.tool.name"]).or(Some("unknown".into()));
        return Ok(Some(CallReport {
            name,
            cost_usd: common.cost_usd.or(Some(Usd::ZERO)),
            ..common
        }));
    }
    let (cache_read_tokens, cache_write_tokens) = (count(CACHE_READ)?, count(CACHE_WRITE)?);
    let cached = cache_read_tokens.unwrap_or(0).saturating_add(cache_write_tokens.unwrap_or(0));
    // The conventions count cached tokens as input; older libraries for Anthropic do not.
    let with_cached =
        |input: u64| if input < cached { input.saturating_add(cached) } else { input };
    Ok(Some(CallReport {
        model: model.or(Some("unknown".into())),
        provider: text(&["gen_ai.provider.name", "gen_ai.system"]).map(provider),
        reply_model: text(&["gen_ai.response.model"]),
        response_id: text(&["gen_ai.response.id"]),
        service_tier: text(SERVICE_TIER),
        input_tokens: count(INPUT)?.map(with_cached),
        cache_read_tokens,
        cache_write_tokens,
        output_tokens: count(OUTPUT)?.or((operation.as_deref() == Some("embeddings")).then_some(0)),
        reasoning_tokens: count(REASONING)?,
        ..common
    }))
}

/// Turns the conventions' name for a provider into holdgate's.
fn provider(name: CompactString) -> CompactString {
    let name = name.to_lowercase();
    match name.split(['.', '/']).next().unwrap_or_default() {
        "az" => "azure",
        "gcp" | "vertex_ai" => "gemini",
        "mistral_ai" => "mistral",
        "x_ai" => "xai",
        first => first,
    }
    .into()
}
