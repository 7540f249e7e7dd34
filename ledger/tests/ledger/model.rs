//! What the figures of a mix should be, worked out from the whole list of events at once.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use holdgate_holdout::plan::Unit;
use holdgate_holdout::record::UnitEvidence;
use holdgate_holdout::{Score, UnitRow};
use holdgate_ledger::{
    Call, Cost, Event, GroupBy, Micros, Outcome, Source, Subject, Totals, timestamp,
};

use crate::mix::{Mix, WINDOW};

fn group(call: &Call, by: Option<GroupBy>) -> Option<String> {
    match by? {
        GroupBy::Day => Some(timestamp(call.ended()).to_string()[..10].into()),
        GroupBy::Agent => call.agent.as_deref().map(Into::into),
        GroupBy::Model => Some(call.target.to_string()),
        GroupBy::Provider => call.target.split_once('/').map(|(provider, _)| provider.into()),
        GroupBy::Route => call.route.as_deref().map(Into::into),
        GroupBy::Key => call.key.as_deref().map(Into::into),
    }
}

fn is_metered(call: &Call) -> bool {
    call.cost != Cost::Unmetered
}

/// With no grouping, everything is under `None`.
pub(crate) fn spend(
    mix: &Mix,
    times: &Range<Micros>,
    by: Option<GroupBy>,
) -> BTreeMap<Option<String>, Totals> {
    let (mut groups, mut seen) = (BTreeMap::<_, Totals>::new(), BTreeSet::new());
    for call in &mix.calls {
        // A job that runs past midnight counts on its first day alone.
        let counted_in = group(call, by.filter(|by| *by != GroupBy::Day));
        let is_first = is_metered(call) && seen.insert((call.task_id(), counted_in));
        if times.contains(&call.ended()) {
            let totals = groups.entry(group(call, by)).or_default();
            totals.calls += u64::from(is_metered(call));
            totals.unmetered_calls += u64::from(!is_metered(call));
            totals.unpriced_calls += u64::from(call.cost.unpriced().is_some());
            totals.estimated_calls += u64::from(call.cost.estimate().is_some());
            totals.jobs += u64::from(is_first);
            totals.cost_usd += call.cost.known().unwrap_or_default();
            totals.estimate_usd += call.cost.estimate().unwrap_or_default();
            totals.input_tokens += call.usage.input;
            totals.cache_read_tokens += call.usage.cache_read;
            totals.output_tokens += call.usage.output;
        }
    }
    groups
}

pub(crate) fn tasks(mix: &Mix) -> BTreeSet<String> {
    mix.calls.iter().map(|call| call.task_id().into()).collect()
}

pub(crate) fn calls<'a>(mix: &'a Mix, task: &str) -> Vec<&'a Call> {
    mix.calls.iter().filter(|call| call.task_id() == task).collect()
}

/// Of the outcomes received by `deadline`: a person's latest, else a system's.
pub(crate) fn outcome<'a>(mix: &'a Mix, task: &str, deadline: Micros) -> Option<&'a Outcome> {
    let calls = calls(mix, task);
    let is_own = |subject: &Subject| match subject {
        Subject::Task(named) => named == task,
        Subject::Response(id) => calls.iter().any(|call| call.response_id.as_ref() == Some(id)),
    };
    let outcomes = mix.events.iter().filter_map(|event| match event {
        Event::Outcome(outcome) if is_own(&outcome.subject) => Some(outcome),
        _ => None,
    });
    let counted = outcomes.filter(|it| it.received <= deadline && it.source != Source::Judge);
    counted.max_by_key(|outcome| (outcome.source == Source::Human, outcome.at))
}

/// A trial's units, from the jobs that began before `mature_before`.
pub(crate) fn units(mix: &Mix, id: u32, mature_before: Micros) -> Vec<UnitEvidence> {
    let trial = mix.events.iter().find_map(|event| match event {
        Event::TrialOpened(trial) if trial.id == id => Some(trial),
        _ => None,
    });
    let (trial, mut rows) = (trial.unwrap(), BTreeMap::<(String, u8), UnitRow>::new());
    for task in tasks(mix) {
        let calls: Vec<_> = calls(mix, &task).into_iter().filter(|it| is_metered(it)).collect();
        let takes_part = |call: &&Call| call.assignment.is_some_and(|it| it.trial == id);
        let Some(joined) = calls.iter().position(takes_part) else { continue };
        let (began, first) = (calls[0].started, calls[joined]);
        let Some(arm) = first.assignment.unwrap().arm else { continue };
        if began >= mature_before || (joined > 0 && began < trial.opened) {
            continue;
        }
        let is_capped = (mix.events.iter())
            .skip_while(|event| !matches!(event, Event::Call(call) if call.id == first.id))
            .any(|event| matches!(event, Event::Capped(it) if it.task == task && it.trial == id));
        let [in_time, latest] =
            [began + WINDOW, Micros::MAX].map(|by| outcome(mix, &task, by).map(|it| it.score));
        let is_excused = is_capped && arm == 0;
        let score = if is_excused { Some(Score::PASS) } else { in_time };
        let count = |is: fn(&Call) -> bool| calls.iter().filter(|call| is(call)).count() as u64;
        let unit = match trial.plan.unit {
            Unit::Job => task.clone(),
            Unit::User => first.user.as_deref().unwrap().into(),
        };
        rows.entry((unit, arm)).or_default().add(&UnitRow {
            jobs: 1,
            outcomes: score.is_some().into(),
            score: score.map_or(0, Score::millionths),
            cost: calls.iter().filter_map(|call| call.cost.known()).sum(),
            estimate: calls.iter().filter_map(|call| call.cost.estimate()).sum(),
            calls: calls.len() as u64,
            unpriced_calls: count(|call| call.cost.unpriced().is_some()),
            estimated_calls: count(|call| call.cost.estimate().is_some()),
            late: (!is_excused && latest != in_time).into(),
            capped: is_capped.into(),
            fell_back: count(|call| call.is_fallback).min(1),
            ..UnitRow::default()
        });
    }
    let name = |arm: u8| ["control", "candidate"][usize::from(arm)].into();
    rows.into_iter().map(|((id, arm), row)| UnitEvidence { id, arm: name(arm), row }).collect()
}
