//! Builds the events that tests record. A new field of a call or an outcome is added here alone.

use holdgate_holdout::Score;
use holdgate_holdout::plan::PlanSpec;
use holdgate_ledger::{
    Assignment, Call, Capped, Cost, Ending, Event, Micros, Outcome, Repriced, Source, Subject,
    Trial, TrialKind,
};
use holdgate_pricing::{Unpriced, Usage, Usd};
use serde_json::{Value, json};

pub(crate) const SECOND: Micros = 1_000_000;
pub(crate) const MINUTE: Micros = 60 * SECOND;
pub(crate) const HOUR: Micros = 60 * MINUTE;
pub(crate) const DAY: Micros = 24 * HOUR;
/// 2025-01-01T00:00:00Z.
pub(crate) const START: Micros = 20_089 * DAY;

pub(crate) fn cents(count: u64) -> Usd {
    Usd::from_units(u128::from(count) * Usd::UNITS_PER_DOLLAR / 100)
}

pub(crate) fn unknown(why: Unpriced) -> Cost {
    Cost::Unknown { why, estimate: None }
}

/// A complete call that takes no time and costs a cent. `number` makes its id.
pub(crate) fn call(number: u64, task: &str, started: Micros) -> Call {
    Call {
        id: format!("{number:016x}00000000").parse().unwrap(),
        started,
        task: Some(task.into()),
        target: "mock/large".into(),
        status: Some(200),
        usage: Usage { input: 100, output: 10, ..Usage::default() },
        cost: Cost::Listed(cents(1)),
        ..Call::default()
    }
}

/// The same, in an arm of trial 1.
pub(crate) fn call_in_arm(arm: u8, number: u64, task: &str, started: Micros) -> Call {
    let assignment = Some(Assignment { trial: 1, arm: Some(arm) });
    Call { assignment, ..call(number, task, started) }
}

pub(crate) fn failed(call: Call) -> Call {
    Call { status: Some(503), ending: Ending::Failed, cost: Cost::Unbilled, ..call }
}

pub(crate) fn outcome(task: &str, score: impl Into<Score>, received: Micros) -> Outcome {
    Outcome::new(Subject::Task(task.into()), score.into(), received)
}

pub(crate) fn outcome_of_response(id: &str, score: impl Into<Score>, received: Micros) -> Outcome {
    Outcome::new(Subject::Response(id.into()), score.into(), received)
}

pub(crate) fn from_source(source: Source, outcome: Outcome) -> Outcome {
    Outcome { source, ..outcome }
}

pub(crate) fn capped(task: &str, trial: u32, at: Micros) -> Event {
    Event::Capped(Capped { task: task.into(), trial, at })
}

pub(crate) fn repriced(call: &Call, cost: Cost, at: Micros) -> Event {
    Event::Repriced(Repriced { call: Call { cost, ..call.clone() }, was: call.cost, at })
}

/// One candidate and an outcome window of an hour, unless `changes` says otherwise.
pub(crate) fn trial(id: u32, opened: Micros, changes: Value) -> Trial {
    let mut spec = json!({
        "route": "support", "candidate": "mock/small", "margin": 0.05, "min_saving": 0.2,
        "outcome_window": "1h",
    });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let spec: PlanSpec = serde_json::from_value(spec).unwrap();
    let control = serde_json::from_value(json!("mock/large")).unwrap();
    let plan = spec.freeze(&format!("trial-{id}"), control, 7).unwrap();
    Trial { id, kind: TrialKind::Test, plan: plan.into(), opened }
}

pub(crate) fn decisions(texts: &[&str]) -> Vec<Event> {
    texts.iter().map(|text| Event::Decision(text.to_string())).collect()
}

/// Opens trial 1 as a shadow test named `copy`, with a window of a minute and pairs kept for a day.
pub(crate) fn shadow_test(opened: Micros) -> Event {
    let keys = serde_json::json!({
        "mode": "shadow", "route": "r", "candidate": "p/small", "margin": 0.05, "min_saving": 0.2,
        "differences": "review", "spend_limit_usd": 20, "outcome_window": "1m", "keep_text": "1d",
    });
    let spec: holdgate_holdout::plan::PlanSpec = serde_json::from_value(keys).unwrap();
    let plan = spec.freeze("copy", holdgate_holdout::Target::new("p/large"), 7).unwrap().into();
    Event::TrialOpened(Trial { id: 1, kind: TrialKind::Test, plan, opened })
}
