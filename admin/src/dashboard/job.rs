//! One job: its calls, and its outcome to confirm or correct.

use askama::Template;
use axum::http::Method;
use holdgate_control::Control;
use holdgate_economics::Label;
use holdgate_ledger::{Ending, OutcomeReport, Source};
use holdgate_pricing::Usd;
use holdgate_reports::Enrolment;
use serde_json::json;

use super::action::Action;
use super::frame::{Page, Shown};
use super::inline::{Inline, Tone, capitalised, counted, encoded, words as in_words};
use super::table::{Table, number, unit_cost, words};
use crate::calls::{CallView, ChargeView, JobView, OutcomeView};
use crate::guard::Visitor;

const MOST_ROWS: usize = 500;

#[derive(Template)]
#[template(path = "job.html")]
struct Job<'a> {
    task: &'a str,
    link: Option<String>,
    agents: Vec<Inline>,
    arms: Vec<Inline>,
    cost: Inline,
    size: String,
    label: Inline,
    outcome: Inline,
    details: Vec<(&'static str, Inline)>,
    gradings: Vec<Inline>,
    actions: Vec<Action>,
    outcomes: Table,
    calls: Table,
    charges: Table,
    is_abridged: bool,
}

pub(super) fn page(control: &Control, job: &JobView, visitor: Visitor) -> Shown {
    let call_columns = [
        words("Began"),
        words("Target"),
        words("Ending"),
        number("Tokens in"),
        number("Tokens out"),
        number("Time"),
        unit_cost("Cost"),
    ];
    let charge = |it: &ChargeView| {
        [Inline::text(&it.name), Inline::Time(it.at), Inline::cost(it.cost_usd, 0)]
    };
    let reported = |it: &OutcomeView| {
        [Inline::Text(capitalised(&in_words(it.source))), result(it), Inline::Time(it.at)]
    };
    let judged = || job.outcomes.iter().find(|it| it.source == Source::Judge);
    let outcome = job.outcome.as_ref().map(result).or_else(|| {
        Some(
            result(judged()?)
                .and(Inline::Note("by a judge; no person or system has reported".into())),
        )
    });
    let page = Job {
        task: &job.task,
        link: control.reports().link_to(&job.task),
        agents: job.agents.iter().map(|agent| Inline::link("agents", agent)).collect(),
        arms: job.arms.iter().map(enrolment).collect(),
        cost: Inline::cost(job.cost_usd, job.unpriced_calls),
        size: counted(job.call_count, "call"),
        label: Inline::Label(Label::Measured.or_synthetic(control.is_synthetic())),
        outcome: outcome.unwrap_or(Inline::absent("not reported")),
        details: details(job),
        gradings: job.gradings.iter().map(|it| Inline::Prose(it.summary.clone())).collect(),
        actions: if visitor.may_change { actions(job) } else { Vec::new() },
        outcomes: Table::new(
            "Outcomes by source",
            [words("Source"), words("Outcome"), words("At")],
            job.outcomes.iter().map(reported),
        ),
        calls: Table::new(
            "Calls of the job",
            call_columns,
            job.calls.iter().take(MOST_ROWS).map(call),
        ),
        charges: Table::new(
            "Charges of the job",
            [words("Charge"), words("At"), number("Cost")],
            job.charges.iter().take(MOST_ROWS).map(charge),
        ),
        is_abridged: job.calls.len().max(job.charges.len()) > MOST_ROWS,
    };
    Page::live(&job.task, &page)
}

fn enrolment(Enrolment { experiment, arm, .. }: &Enrolment) -> Inline {
    let place = arm.as_ref().map_or("Left out of".into(), |arm| format!("Arm `{arm}` of"));
    Inline::Prose(place).and(Inline::link("experiments", experiment))
}

fn result(outcome: &OutcomeView) -> Inline {
    let confirmed = if outcome.confirmed == Some(true) { ", confirmed" } else { "" };
    match outcome.success {
        Some(true) => Inline::Badge(Tone::Good, format!("Success{confirmed}")),
        Some(false) => Inline::Badge(Tone::Bad, format!("Failure{confirmed}")),
        None => Inline::Badge(Tone::Plain, format!("Score {}{confirmed}", outcome.score)),
    }
}

/// What else was reported, with a person's word over a system's.
fn details(job: &JobView) -> Vec<(&'static str, Inline)> {
    let from = |source| job.outcomes.iter().find(|it| it.source == source);
    let stated = |detail: fn(&OutcomeView) -> Option<Inline>| {
        [Source::Human, Source::System].into_iter().filter_map(from).find_map(detail)
    };
    fn amount(usd: Option<Usd>) -> Option<Inline> {
        usd.map(|usd| Inline::cost(Some(usd), 0))
    }
    let details = [
        (
            "Error flagged",
            stated(|it| Some(Inline::text(if it.error_flagged? { "yes" } else { "no" }))),
        ),
        ("Human minutes", stated(|it| it.human_minutes.map(Inline::text))),
        ("Remediation", stated(|it| amount(it.remediation_usd))),
        ("Incident", stated(|it| amount(it.incident_usd))),
        ("Value", stated(|it| amount(it.value_usd))),
    ];
    details.into_iter().filter_map(|(title, value)| Some((title, value?))).collect()
}

fn call(call: &CallView) -> [Inline; 7] {
    let tokens = |count: Option<u64>| count.map_or(Inline::absent("unknown"), Inline::count);
    let tone = if call.ending == Ending::Complete { Tone::Good } else { Tone::Bad };
    let status = call.status.filter(|_| tone == Tone::Bad).map(|it| format!(" ({it})"));
    let fallback = call.fallback.then(|| Inline::Note("as a fallback".into()));
    [
        Inline::Time(call.started_at),
        Inline::Code(call.target.clone()).and(fallback.into()),
        Inline::Badge(tone, capitalised(&in_words(call.ending)) + &status.unwrap_or_default()),
        tokens(call.input_tokens),
        tokens(call.output_tokens),
        call.duration_ms.map_or(Inline::absent("unknown"), |it| {
            Inline::count(it.round() as u64).and(Inline::text("ms"))
        }),
        Inline::cost(call.cost_usd, 0),
    ]
}

fn actions(job: &JobView) -> Vec<Action> {
    // A person's new outcome replaces their last one whole, so its details are sent again.
    let earlier = job.outcomes.iter().find(|it| it.source == Source::Human);
    let post = |verb, consequence: &str, score: f64, confirmed| {
        let report = OutcomeReport {
            task: Some(job.task.as_str().into()),
            score: Some(score),
            source: Some(Source::Human),
            confirmed,
            error_flagged: earlier.and_then(|it| it.error_flagged),
            value_usd: earlier.and_then(|it| it.value_usd),
            human_minutes: earlier.and_then(|it| it.human_minutes),
            remediation_usd: earlier.and_then(|it| it.remediation_usd),
            incident_usd: earlier.and_then(|it| it.incident_usd),
            ..OutcomeReport::default()
        };
        let mut body = json!(report);
        body["if_version"] = job.outcome_version.into();
        let consequence =
            format!("{consequence} It is kept as a person's outcome, which outranks a system's.");
        // The same choice on the same state is the same label, however often it is sent.
        let path =
            format!("/api/labels/{}", encoded(&format!("{verb} at {}", job.outcome_version)));
        Action::new(verb, consequence, path, body).by(Method::PUT).noting(job.label_counts.clone())
    };
    let current = job.outcome.as_ref();
    let confirm = current.filter(|it| it.confirmed != Some(true)).map(|it| {
        post("Confirm", "You have checked this outcome, and it is right.", it.score, Some(true))
            .primary()
    });
    let corrections = [
        (true, "Mark as a success", "You say that this job succeeded."),
        (false, "Mark as a failure", "You say that this job failed."),
    ];
    let differing =
        corrections.into_iter().filter(|it| current.and_then(|it| it.success) != Some(it.0));
    let corrections = differing.map(|(success, verb, consequence)| {
        post(verb, consequence, success.into(), current.map(|_| false))
    });
    let withdrawal = job.label_id.as_ref().map(|id| {
        let consequence =
            "The person's outcome is removed, with its details. A system's or a judge's stays.";
        let path = format!("/api/labels/{id}?task={}", encoded(&job.task));
        Action::new("Withdraw the label", consequence.into(), path, json!({})).by(Method::DELETE)
    });
    confirm.into_iter().chain(corrections).chain(withdrawal).collect()
}
