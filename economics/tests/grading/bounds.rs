//! Failed or cut calls make a figure a range, and any other unknown cost makes it a bound.

use holdgate_economics::record::{JobEvidence, Record};
use holdgate_economics::{
    BudgetUse, Decision, FailedCalls, Grade, JobFacts, Measure, Scope, Scorecard, Sums, Term,
    UnknownSpend,
};
use serde_json::{Value, json};

use crate::agent::*;
use crate::record::{verify, with_fresh_digests};

/// Twenty jobs at $0.10, of which the first also has a failed call.
fn work(successes: usize, ceiling: Option<&str>) -> Vec<(JobFacts, FailedCalls)> {
    let none = FailedCalls::default();
    let mut work: Vec<_> = jobs(20, "0.1", successes).into_iter().map(|it| (it, none)).collect();
    (work[0].0.calls, work[0].0.unpriced, work[0].1) = (2, 1, FailedCalls::one(ceiling.map(usd)));
    work
}

fn card(scope: &Scope, work: &[(JobFacts, FailedCalls)]) -> Scorecard {
    let mut sums = Sums::default();
    for (job, failed) in work {
        sums.add_with_failed_calls(job, *failed, scope.version.as_ref());
    }
    sums.set_unknown_in_budget(UnknownSpend::new(usd("0"), work[0].1));
    Scorecard::new(scope, sums)
}

fn shown(card: &Scorecard, measure: Measure) -> String {
    card.shown().find(|row| row.0 == measure).unwrap().1.replace('\u{a0}', " ")
}

#[test]
fn a_failed_call_makes_each_figure_that_it_can_change_a_range() {
    let card = card(&scope(json!({})), &work(20, Some("0.04")));
    let range = |lower: &str, upper: &str| json!({"lower": lower, "upper": upper});
    let wanted = json!({
        "spend_usd": range("2", "2.04"), "cost_per_outcome_usd": range("0.1", "0.102"),
        "cost_per_1000_usd": range("100", "102"), "effective_cost_usd": range("2", "2.04"),
        "cost_per_success_usd": range("0.1", "0.102"), "max_job_cost_usd": range("0.1", "0.14"),
        "max_job_spend_usd": range("0.1", "0.14"), "profit_usd": range("157.96", "158"),
        "net_value_usd": range("7.898", "7.9"), "gain_over_baseline_usd": range("7.298", "7.3"),
    });
    assert_eq!((json!(card.bounds), card.decision), (wanted, Decision::Scale));
    assert_eq!(shown(&card, Measure::SpendUsd), "$2.00 to $2.04");
    assert!(card.notes[0].contains("from nothing up to $0.0400"), "{:?}", card.notes);
    assert_eq!(card.notes.len(), 1);
}

#[test]
fn a_decision_stands_only_if_both_ends_of_the_range_agree() {
    use Decision::{Assist, Incomplete, Scale, Stop};
    for (successes, ceiling, decision, reason) in [
        (20, Some("0.05"), Scale, "misses no term"),
        (
            20,
            Some("0.050000000001"),
            Incomplete,
            "SCALE if its failed or cut calls cost nothing, and ASSIST",
        ),
        (
            20,
            Some("1"),
            Incomplete,
            "`max_job_spend` ($0.100 is at most $0.150, but it is $1.10 with",
        ),
        (20, None, Incomplete, "and STOP at worst"),
        (15, Some("1"), Assist, "whatever its failed or cut calls cost"),
        (15, Some("200"), Incomplete, "ASSIST if its failed or cut calls cost nothing, and STOP"),
        (1, Some("1"), Stop, "min_gain_over_baseline"),
        (1, None, Stop, "whatever its failed or cut calls cost"),
    ] {
        let card = card(&scope(json!({})), &work(successes, ceiling));
        assert_eq!(card.decision, decision, "{successes}, {ceiling:?}: {}", card.reason);
        assert!(card.reason.contains(reason), "{}", card.reason);
    }
}

#[test]
fn a_ceiling_does_not_hide_an_unpriced_call() {
    let mut work = work(20, Some("0.01"));
    work[1].0.unpriced = 1;
    let card = card(&scope(json!({})), &work);
    assert_eq!(
        (card.decision, shown(&card, Measure::SpendUsd)),
        (Decision::Incomplete, "≥ $2.00".into())
    );
    assert!(card.reason.contains("calls of unknown cost (1)"), "{}", card.reason);
}

#[test]
fn a_failed_call_to_a_free_model_costs_nothing() {
    let mut work = work(20, Some("0"));
    work.iter_mut().for_each(|(job, _)| job.spend = usd("0"));
    let card = card(&scope(json!({})), &work);
    assert_eq!((card.decision, shown(&card, Measure::SpendUsd)), (Decision::Scale, "$0.00".into()));
}

#[test]
fn a_budget_is_met_only_with_room_for_the_ceiling() {
    let contract_age = 30 * 86_400_000_000;
    let budget_use = BudgetUse { spent: usd("2"), calls: 21, unpriced: 1, contract_age };
    for (limit, grade, decision, reason) in [
        ("2.04", Grade::Meets, Decision::Scale, "$2.00 to $2.04 of $2.04"),
        ("2.03", Grade::NotGraded, Decision::Incomplete, "$2.00 to $2.04 of $2.03"),
        ("1.99", Grade::Misses, Decision::Assist, "$2.00 to $2.04 of $1.99"),
    ] {
        let terms = json!({"budget": {"usd": limit, "period": "30d"}});
        let card = card(&Scope { budget_use, ..scope(terms) }, &work(20, Some("0.04")));
        let term = card.terms.last().unwrap();
        assert_eq!((term.term, term.grade, card.decision), (Term::Budget, grade, decision));
        assert!(term.reason.contains(reason), "{}", term.reason);
    }
}

#[test]
fn time_with_no_hourly_cost_and_unrecorded_calls_make_bounds() {
    use Measure::{EffectiveCostUsd, ProfitUsd, SpendUsd, ValueUsd};
    let mut work = jobs(20, "0.1", 20);
    let all = |card| [SpendUsd, EffectiveCostUsd, ProfitUsd, ValueUsd].map(|it| shown(&card, it));
    let behind = Scope { unrecorded_calls: 1, ..scope(json!({})) };
    assert_eq!(all(grade_in(&behind, &work)), ["≥ $2.00", "≥ $2.00", "≤ $158.00", "$160.00"]);
    outcome(&mut work[0]).human_microminutes = 3_000_000;
    let unpriced = grade(json!({"human_hourly_cost": null}), &work);
    assert_eq!(all(unpriced), ["$2.00", "≥ $2.00", "≤ $158.00", "$160.00"]);
    assert_eq!(all(grade(json!({}), &work)), ["$2.00", "$5.00", "$155.00", "$160.00"]);
}

fn record(work: Vec<(JobFacts, FailedCalls)>) -> Value {
    let began = "2026-01-01T00:00:00Z".parse().unwrap();
    let jobs = (0..).zip(work).map(|(nth, (facts, failed))| {
        (JobEvidence { task: format!("job-{nth:02}"), began, facts }, failed)
    });
    json!(Record::with_failed_calls(scope(json!({})), UnknownSpend::default(), jobs))
}

#[test]
fn a_record_holds_the_ceilings_and_a_changed_one_is_found() {
    let honest = record(work(20, Some("0.04")));
    assert_eq!(honest["format"], "holdgate-scorecard/2");
    assert_eq!(verify(&honest, None), Ok(Decision::Scale));
    for (place, value, complaint) in [
        ("/evidence/0/failed_calls/ceiling_usd", json!("0.03"), "bounds.spend_usd.upper"),
        ("/evidence/0/failed_calls/calls", json!(2), "more failed calls"),
        ("/format", json!("holdgate-scorecard/1"), "has the format"),
    ] {
        let mut changed = honest.clone();
        *changed.pointer_mut(place).unwrap() = value;
        let problem = verify(&with_fresh_digests(changed), None).unwrap_err();
        assert!(problem.contains(complaint), "{place}: {problem}");
    }
}

#[test]
fn a_record_of_format_1_keeps_the_result_that_it_had() {
    // The first release gave these jobs a known spend of $0, as one of their calls was free.
    let mut free = job("0", None);
    free.calls = 2;
    let mut then = record(vec![(free.clone(), FailedCalls::default())]);
    assert_eq!(
        (&then["format"], then["result"].get("bounds")),
        (&json!("holdgate-scorecard/1"), None)
    );
    then["evidence"][0]["facts"]["unpriced_calls"] = 1.into();
    then["result"]["figures"]["unpriced_calls"] = 1.into();
    for term in then["result"]["terms"].as_array_mut().unwrap() {
        if term["grade"] == "meets" && term["term"] != "max_job_calls" {
            term["grade"] = "not_graded".into();
        }
    }
    assert_eq!(then["result"]["figures"]["spend_usd"], "0");
    assert_eq!(verify(&with_fresh_digests(then), None), Ok(Decision::Incomplete));
    let now = record(vec![(JobFacts { unpriced: 1, ..free }, FailedCalls::default())]);
    assert_eq!(now["result"]["figures"]["spend_usd"], Value::Null);
    assert_eq!(verify(&now, None), Ok(Decision::Incomplete));
}
