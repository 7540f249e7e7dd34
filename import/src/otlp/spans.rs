//! Tells which spans are calls and tool calls, and finds the job, agent, user and tags of each.

use std::iter::successors;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_ledger::{CallId, CallReport, MAX_ID_BYTES, Micros, Tags};
use holdgate_pricing::Usd;
use jiff::Timestamp;

use super::attributes::Attributes;
use super::failure;
use super::model_span::{self, INPUT, MODEL, OUTPUT};
use super::nesting::{Link, MOST_ANCESTORS, ReadSpan};
use super::wire::{Export, Span};

/// A longer label is cut to this length, at which it is still refused. Otherwise one huge label
/// would be copied whole for every span that inherits it.
const LONGEST_LABEL: usize = 4 * MAX_ID_BYTES;
const OPENINFERENCE_KIND: &str = "openinference.span.kind";
/// What a span may leave to its ancestors and its resource, each with OpenInference's name for it.
const INHERITED: [(&str, Option<&str>); 7] = [
    ("holdgate.task", None),
    ("gen_ai.conversation.id", Some("session.id")),
    ("holdgate.agent", None),
    ("gen_ai.agent.name", Some("agent.name")),
    ("service.name", None),
    ("holdgate.user", Some("user.id")),
    ("holdgate.stratum", None),
];

struct Labels {
    named: [Option<CompactString>; INHERITED.len()],
    tags: Tags,
}

impl Labels {
    /// What a span has or inherits, from its own labels and its ancestors', nearest first.
    fn inherited(line: &[&Self]) -> Self {
        Self {
            named: std::array::from_fn(|at| line.iter().find_map(|it| it.named[at].clone())),
            tags: line.iter().fold(Tags::default(), |nearer, it| nearer.filled_from(&it.tags)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Model,
    Embedding,
    Tool,
    /// An agent or a workflow, whose span repeats the usage of the calls within it.
    Agent,
    Other,
}

fn kind(attributes: Attributes<'_>) -> Kind {
    let names = ["gen_ai.operation.name", OPENINFERENCE_KIND, "ai.operationId", "llm.request.type"];
    // The Vercel AI SDK names its steps as in `ai.streamText.doStream`.
    let stated = |name| match attributes.borrowed(name)?.rsplit('.').next()? {
        "chat" | "text_completion" | "generate_content" | "completion" => Some(Kind::Model),
        "LLM" | "doGenerate" | "doStream" => Some(Kind::Model),
        "embeddings" | "embedding" | "EMBEDDING" | "doEmbed" => Some(Kind::Embedding),
        "execute_tool" | "TOOL" | "toolCall" => Some(Kind::Tool),
        "invoke_agent" | "create_agent" | "invoke_workflow" | "AGENT" => Some(Kind::Agent),
        _ => None,
    };
    // Other libraries also put their names on the spans around a call, so only these two show one.
    let has = |names: &[&str]| attributes.text(&names[..2]).is_some();
    let has_usage = || has(MODEL) && (has(INPUT) || has(OUTPUT));
    names.into_iter().find_map(stated).unwrap_or(if has_usage() {
        Kind::Model
    } else {
        Kind::Other
    })
}

fn labels(attributes: Attributes<'_>) -> Labels {
    let is_openinference = attributes.borrowed(OPENINFERENCE_KIND).is_some();
    let named = INHERITED.map(|(name, theirs)| {
        let theirs = || attributes.text(&[theirs.filter(|_| is_openinference)?]);
        let label = attributes.text(&[name]).or_else(theirs)?;
        Some(label[..label.ceil_char_boundary(LONGEST_LABEL)].into())
    });
    Labels { named, tags: attributes.tags() }
}

fn all_spans(exports: &[Export]) -> impl Iterator<Item = &Span> {
    let resources = exports.iter().flat_map(|export| &export.resources);
    resources.flat_map(|it| &it.scopes).flat_map(|scope| &scope.spans)
}

/// Estimates the memory of the index that [`for_each`] builds to find each span's ancestors.
pub(super) fn index_bytes(exports: &[Export]) -> usize {
    // An entry is four pointers, and a growing table has up to three times its entries' room.
    all_spans(exports).count() * (size_of::<Labels>() + 3 * 4 * size_of::<usize>())
}

/// Gives `visit` each span that is a call or may lie between two, or why it cannot be read, until
/// `visit` fails.
pub(super) fn for_each(
    exports: &[Export],
    agent: Option<&str>,
    now: Micros,
    mut visit: impl FnMut(Result<ReadSpan, String>) -> Result<(), String>,
) -> Result<(), String> {
    let labelled = |span: &Span| Box::new(labels(Attributes(&span.attributes)));
    let by_id: HashMap<_, _> =
        all_spans(exports).map(|it| ((&it.trace_id, &it.span_id), (it, labelled(it)))).collect();
    for resource in exports.iter().flat_map(|export| &export.resources) {
        let shared =
            labels(Attributes(resource.resource.as_ref().map_or(&[], |it| &it.attributes)));
        for span in resource.scopes.iter().flat_map(|scope| &scope.spans) {
            let inherited = || {
                let line = successors(by_id.get(&(&span.trace_id, &span.span_id)), |(span, _)| {
                    by_id.get(&(&span.trace_id, &span.parent_span_id))
                });
                let line: Vec<_> =
                    line.take(MOST_ANCESTORS).map(|it| &*it.1).chain([&shared]).collect();
                Labels::inherited(&line)
            };
            if let Some(read) = read(span, inherited, agent).transpose() {
                let checked = read.and_then(|read| {
                    read.calls.iter().try_for_each(|call| call.check(now).map(drop)).map(|()| read)
                });
                let id = &span.span_id[..span.span_id.len().min(16)];
                visit(checked.map_err(|problem| format!("span {}: {problem}", hex::encode(id))))?;
            }
        }
    }
    Ok(())
}

fn read(
    span: &Span,
    labels: impl Fn() -> Labels,
    agent: Option<&str>,
) -> Result<Option<ReadSpan>, String> {
    let attributes = Attributes(&span.attributes);
    let (kind, link) = (kind(attributes), Link::of(span));
    let link = match (kind, link) {
        (Kind::Agent, _) | (Kind::Other, None) => return Ok(None),
        (Kind::Other, link) => return Ok(Some(ReadSpan { link, ..ReadSpan::default() })),
        (_, None) => return Err("it needs a trace id of 16 bytes and a span id of 8".into()),
        (_, link) => link,
    };
    let Labels { named, tags } = labels();
    let [task, conversation, stated_agent, agent_name, service, user, stratum] = named;
    let service = service.filter(|name| !name.starts_with("unknown_service"));
    let cost = attributes.text(&["holdgate.cost_usd", "gen_ai.usage.cost", "llm.cost.total"]);
    let cost = cost.map(|it| it.parse::<Usd>());
    let (start, end) = (span.start_time_unix_nano, span.end_time_unix_nano);
    let common = CallReport {
        id: CallId::derived(&[&span.trace_id, &span.span_id]).text(),
        task: task.or(conversation).or_else(|| Some(hex::encode(&span.trace_id).into())),
        agent: stated_agent.or(agent.map(Into::into)).or(agent_name).or(service),
        user,
        stratum,
        tags,
        at: Timestamp::from_nanosecond(start.into()).ok().filter(|_| start > 0),
        duration_ms: (start > 0).then(|| end.saturating_sub(start) as f64 / 1e6),
        cost_usd: cost.transpose().map_err(|_| "its cost is not an amount of 0 or more")?,
        failed: Some(failure::has_failed(span)),
        ..CallReport::default()
    };
    if kind == Kind::Tool {
        let name = attributes.text(&["gen_ai.tool.name", "tool.name", "ai.toolCall.name"]);
        let (name, cost_usd) =
            (name.or(Some("unknown".into())), common.cost_usd.or(Some(Usd::ZERO)));
        // A call that a tool makes is not the call that asked for the tool, so there is no link.
        let calls = vec![CallReport { name, cost_usd, ..common }];
        return Ok(Some(ReadSpan { calls, ..ReadSpan::default() }));
    }
    let (mut calls, has_reply) = model_span::calls(attributes, kind == Kind::Embedding, common)?;
    if let Some(call) = calls.first_mut() {
        call.status = failure::http_status(span, call.has_usage());
    }
    Ok(Some(ReadSpan { link, calls, has_reply }))
}
