//! Lays a pair out for reading: the request as turns, JSON indented, and what differs marked.

use std::time::Duration;

use askama::Template;
use askama::filters::HtmlSafe;
use holdgate_shadow::{Reply, WaitingPair};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

/// Past this the marks get coarser, so that two long replies do not hold up the page.
const TIME_TO_COMPARE: Duration = Duration::from_millis(100);
/// Replies that have less in common are different throughout, and marks would only hinder reading.
const LEAST_LIKENESS: f32 = 0.4;
/// Replies with this few words between them are always marked.
const FEW_WORDS: f32 = 20.0;
const OPEN_TURNS: usize = 2;

#[derive(Template)]
#[template(path = "parts/pair.html")]
pub(super) struct LaidOut {
    pub(super) id: String,
    task: String,
    /// Each turn's role and text. The earlier ones are folded away.
    earlier: Vec<(&'static str, String)>,
    latest: Vec<(&'static str, String)>,
    tools: Option<String>,
    replies: [Side; 2],
    is_shortened: bool,
}

impl HtmlSafe for LaidOut {}

struct Side {
    title: String,
    /// The reply's text in runs, each with whether the other reply lacks it.
    runs: Vec<(bool, String)>,
    is_cut_off: bool,
}

impl LaidOut {
    pub(super) fn new(pair: WaitingPair, [first, second]: [String; 2]) -> Self {
        let mut earlier: Vec<_> = pair.turns.into_iter().map(|it| (it.role, it.text)).collect();
        let latest = earlier.split_off(earlier.len().saturating_sub(OPEN_TURNS));
        let [of_a, of_b] = marked(&readable(&pair.a), &readable(&pair.b));
        Self {
            id: pair.id,
            task: pair.task,
            earlier,
            latest,
            tools: (!pair.tools.is_empty()).then(|| indented(pair.tools.into())),
            replies: [
                Side { title: first, runs: of_a, is_cut_off: pair.a.cut_off },
                Side { title: second, runs: of_b, is_cut_off: pair.b.cut_off },
            ],
            is_shortened: pair.shortened,
        }
    }
}

fn indented(mut json: Value) -> String {
    json.sort_all_objects();
    format!("{json:#}")
}

/// Both replies get one layout and one order of keys and calls, so that neither shows its model.
fn readable(reply: &Reply) -> String {
    let text = reply.text.trim();
    let fenced = text.strip_prefix("```").and_then(|it| it.strip_suffix("```"));
    let json = serde_json::from_str(fenced.map_or(text, |it| it.trim_start_matches("json"))).ok();
    let json = json.filter(|it: &Value| it.is_object() || it.is_array());
    let calls = reply.tool_calls.iter();
    let mut calls: Vec<_> = calls
        .map(|it| format!("Calls {} with {}", it.name, indented(it.arguments.clone())))
        .collect();
    calls.sort();
    let text = Some(json.map_or_else(|| text.into(), indented)).filter(|it| !it.is_empty());
    text.into_iter().chain(calls).collect::<Vec<_>>().join("\n\n")
}

fn marked(a: &str, b: &str) -> [Vec<(bool, String)>; 2] {
    let diff = TextDiff::configure().timeout(TIME_TO_COMPARE).diff_words(a, b);
    let changes = diff.iter_all_changes().filter(|it| !it.value().trim().is_empty());
    let (mut common, mut all) = (0.0, 0.0);
    for change in changes {
        let is_common = change.tag() == ChangeTag::Equal;
        (common, all) = if is_common { (common + 2.0, all + 2.0) } else { (common, all + 1.0) };
    }
    let is_marked = all <= FEW_WORDS || common >= LEAST_LIKENESS * all;
    [ChangeTag::Insert, ChangeTag::Delete].map(|of_the_other| {
        let mut runs = Vec::<(bool, String)>::new();
        for change in diff.iter_all_changes().filter(|it| it.tag() != of_the_other) {
            let differs = is_marked && change.tag() != ChangeTag::Equal;
            match runs.last_mut().filter(|run| run.0 == differs) {
                Some(run) => run.1 += change.value(),
                None => runs.push((differs, change.value().into())),
            }
        }
        runs
    })
}
