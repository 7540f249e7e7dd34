use holdgate_economics::{Decision, Grade, Label, Measure, Term};
use serde_json::{Value, json};

use crate::agent::*;

#[test]
fn spend_and_flags_are_shared_among_outcomes() {
    let mut work = jobs(200, "0.24", 200);
    work[..6].iter_mut().for_each(|job| outcome(job).error_flagged = Some(true));
    let figures = figures(&grade(json!({}), &work));
    let money = ["spend_usd", "cost_per_outcome_usd", "cost_per_1000_usd"].map(|it| &figures[it]);
    assert_eq!(money, ["48", "0.24", "240"]);
    assert_eq!(figures["error_rate"], 0.03);
}

#[test]
fn failures_stay_in_the_cost_of_a_success() {
    let figures = figures(&grade(json!({}), &jobs(10, "10", 7)));
    assert_eq!(figures["cost_per_success_usd"], "14.285714285715");
    // (7 × $8 − $100) ÷ 10, and less the baseline's 0.7 × $8 − $5.
    assert_eq!([&figures["net_value_usd"], &figures["gain_over_baseline_usd"]], ["-4.4", "-5"]);
    assert_eq!([&figures["profit_usd"], &figures["baseline_cost_usd"]], ["-44", "50"]);
}

#[test]
fn effective_cost_adds_time_and_losses_and_says_how_sure_it_is() {
    let mut work = jobs(2, "0.1", 1);
    (outcome(&mut work[1]).human_microminutes, outcome(&mut work[1]).losses) =
        (6_000_000, usd("0.5"));
    outcome(&mut work[0]).value = Some(usd("20"));
    let card = grade(json!({}), &work);
    let figures = figures(&card);
    let money = ["effective_cost_usd", "max_job_cost_usd", "value_usd"].map(|it| &figures[it]);
    assert_eq!(money, ["6.7", "6.6", "20"]);
    let labels = [
        Measure::SpendUsd,
        Measure::EffectiveCostUsd,
        Measure::ProfitUsd,
        Measure::BaselineCostUsd,
    ];
    let expected = [Label::Measured, Label::Estimate, Label::Attributed, Label::Estimate];
    assert_eq!(labels.map(|it| card.labels[&it]), expected);
    let demo = grade_in(&holdgate_economics::Scope { synthetic: true, ..scope(json!({})) }, &work);
    assert!(demo.labels.values().all(|label| *label == Label::Synthetic));
}

#[test]
fn p95_is_the_nearest_rank_and_under_20_jobs_no_second_finding() {
    for (count, p95, is_shown) in
        [(19, "19", false), (20, "19", true), (100, "95", true), (101, "96", true)]
    {
        let mut work: Vec<_> = (1..=count).map(|cost| job(&cost.to_string(), Some(true))).collect();
        // Every other job's cost is a person's time, at a dollar a minute.
        for (minutes, job) in (1..).zip(&mut work).step_by(2) {
            (job.spend, outcome(job).human_microminutes) = (usd("0"), minutes * 1_000_000);
        }
        let card = grade(json!({}), &work);
        assert_eq!(figures(&card)["p95_job_cost_usd"], p95);
        assert_eq!(card.rows().any(|row| row.0.starts_with("95th")), is_shown);
        assert_eq!(card.notes.iter().any(|note| note.contains("under 20 jobs")), !is_shown);
    }
}

#[test]
fn a_call_of_unknown_cost_makes_costs_and_profit_read_as_bounds() {
    let mut work = [job("1", Some(true))];
    (work[0].calls, work[0].unpriced) = (2, 1);
    let rows: Vec<_> = grade(json!({}), &work).rows().collect();
    let shown = |title: &str| rows.iter().find(|row| row.0.starts_with(title)).unwrap().1.clone();
    assert_eq!((shown("Spend"), shown("Jobs")), ("≥\u{a0}$1.00".into(), "1".into()));
    assert!(shown("Profit").starts_with('≤'), "{rows:?}");
}

#[test]
fn a_free_call_among_unpriced_ones_does_not_make_the_spend_known() {
    let mut work = [job("0", Some(true))];
    (work[0].calls, work[0].unpriced) = (51, 50);
    assert_eq!(figures(&grade(json!({}), &work))["spend_usd"], Value::Null);
}

#[test]
fn an_absent_signal_is_never_a_zero() {
    let silent = grade(json!({}), &[]);
    assert_eq!(graded(&silent, Grade::NotGraded).len(), 10);
    assert_eq!(figures(&silent)["spend_usd"], Value::Null);

    let unreported = grade(json!({}), &[job("0.1", None)]);
    assert_eq!(
        graded(&unreported, Grade::Meets),
        [Term::MaxP95JobCost, Term::MaxJobSpend, Term::MaxJobCalls]
    );
    for name in ["cost_per_outcome_usd", "success_rate", "net_value_usd"] {
        assert_eq!(figures(&unreported)[name], Value::Null, "{name}");
    }

    let mut work = jobs(20, "0.1", 20);
    work.iter_mut().for_each(|job| outcome(job).error_flagged = None);
    let card = grade(json!({"value_per_success": null}), &work);
    let expected = [Term::MaxErrorRate, Term::MinNetValue, Term::MinGainOverBaseline];
    assert_eq!(graded(&card, Grade::NotGraded), expected);
}

#[test]
fn a_lower_bound_can_miss_a_limit_but_not_meet_one() {
    let mut work = jobs(20, "0.1", 20);
    (work[0].spend, work[1].unpriced) = (usd("0.2"), 1);
    let card = grade(json!({}), &work);
    assert_eq!(graded(&card, Grade::Misses), [Term::MaxJobSpend]);
    let costless =
        [Term::MinSuccessRate, Term::MaxErrorRate, Term::MinConfirmedRate, Term::MaxJobCalls];
    assert_eq!(
        (graded(&card, Grade::Meets), card.decision),
        (costless.into(), Decision::Incomplete)
    );

    let mut work = jobs(20, "0.1", 20);
    let behind = holdgate_economics::Scope { unrecorded_calls: 1, ..scope(json!({})) };
    assert_eq!(graded(&grade_in(&behind, &work), Grade::Meets), costless);
    outcome(&mut work[0]).human_microminutes = 1;
    let card = grade(json!({"human_hourly_cost": null}), &work);
    assert!(card.reason.contains("human_hourly_cost"), "{}", card.reason);
}
