//! All experiments, open ones first.

use std::cmp::Reverse;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use holdgate_reports::{ExperimentView, Reports};

use super::experiment::has_failed;
use super::frame::{Page, Shown};
use super::inline::{Inline, Tone, capitalised, counted, words as in_words};
use super::table::{Table, number, words};
use crate::Admin;
use crate::error::ApiError;
use crate::guard::Visitor;

#[derive(Template)]
#[template(path = "experiments.html")]
struct Experiments {
    table: Table,
    may_change: bool,
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
) -> Shown {
    let reports = admin.control.all_reviewed().await?;
    let table = table(&reports, reports.experiments().await?, usize::MAX).await?;
    Page::live("Experiments", &Experiments { table, may_change: visitor.may_change })
}

pub(super) async fn table(
    reports: &Reports,
    mut all: Vec<ExperimentView>,
    most: usize,
) -> Result<Table, ApiError> {
    let is_over = |it: &ExperimentView| {
        matches!(it.state, holdgate_registry::State::Ended | holdgate_registry::State::RolledBack)
    };
    all.sort_by_key(|it| (is_over(it), Reverse(it.started_at)));
    let mut rows = Vec::new();
    for experiment in all.iter().take(most) {
        rows.push(row(reports, experiment).await?);
    }
    let columns = [
        words("Experiment"),
        words("Verdict"),
        number("Quality"),
        number("Saving"),
        words("State"),
        words("Label"),
    ];
    Ok(Table::new("Experiments", columns, rows))
}

async fn row(reports: &Reports, experiment: &ExperimentView) -> Result<[Inline; 6], ApiError> {
    let (report, rules) = (reports.verdict(&experiment.name).await?, experiment.plan.rules());
    let candidates = &experiment.plan.candidates;
    let only = candidates.keys().next().filter(|_| candidates.len() == 1);
    let arm = report.conclusion.winner.as_ref().or(only).and_then(|name| report.arms.get(name));
    let tried =
        arm.map_or(counted(candidates.len() as u64, "candidate"), |it| it.target.model.clone());
    let tried = if experiment.mode.is_live() { tried } else { format!("{tried} (shadow)") };
    let comparison = arm.and_then(|it| it.comparison.as_ref());
    let gate = |described: Option<[String; 2]>| match described {
        Some([value, interval]) => Inline::Text(value).and(Inline::Note(interval)),
        None => Inline::absent(if arm.is_some() { "not judged" } else { "several" }),
    };
    Ok([
        Inline::link("experiments", &experiment.name)
            .and(Inline::Note(format!("{} → {tried}", experiment.plan.control.model))),
        match has_failed(experiment) {
            true => Inline::Badge(Tone::Bad, "The candidate's calls failed".into()),
            false => report.conclusion.verdict.into(),
        },
        gate(comparison.and_then(|it| Some(it.quality?.value_and_interval(&rules)))),
        gate(comparison.and_then(|it| it.cost?.value_and_interval(&rules))),
        Inline::Text(capitalised(&in_words(report.state))),
        Inline::label_of_test(report.label, report.is_final),
    ])
}
