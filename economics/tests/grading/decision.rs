use holdgate_economics::{Assumption, Decision, Grade, JobFacts, Term};
use serde_json::json;

use crate::agent::*;

/// 90% succeed, at $0.10 a job: a net value of $7.10 and a gain of $6.50.
fn good_work() -> Vec<JobFacts> {
    let mut work = jobs(40, "0.1", 36);
    (outcome(&mut work[0]).error_flagged, outcome(&mut work[1]).confirmed) =
        (Some(true), Some(false));
    work
}

#[test]
fn each_term_holds_at_its_limit_and_fails_alone_just_past_it() {
    for (term, at_limit, past_it, decision) in [
        (Term::MinSuccessRate, json!(0.9), json!(0.9001), Decision::Assist),
        (Term::MaxErrorRate, json!(0.025), json!(0.0249), Decision::Assist),
        (Term::MinConfirmedRate, json!(0.975), json!(0.9751), Decision::Assist),
        (Term::MaxCostPerOutcome, json!(0.1), json!("0.099999999999"), Decision::Assist),
        (
            Term::MaxCostPerSuccess,
            json!("0.111111111112"),
            json!("0.111111111111"),
            Decision::Assist,
        ),
        (Term::MaxP95JobCost, json!(0.1), json!(0.0999), Decision::Assist),
        (Term::MinNetValue, json!(7.1), json!("7.100000000001"), Decision::Stop),
        (Term::MinGainOverBaseline, json!(6.5), json!(6.51), Decision::Stop),
        (Term::MaxJobSpend, json!(0.1), json!(0.0999), Decision::Assist),
        (Term::MaxJobCalls, json!(1), json!(0), Decision::Assist),
    ] {
        let card = grade(json!({term.to_string(): at_limit}), &good_work());
        assert_eq!(card.decision, Decision::Scale, "{term}: {}", card.reason);
        let card = grade(json!({term.to_string(): past_it}), &good_work());
        assert_eq!((graded(&card, Grade::Misses), card.decision), (vec![term], decision));
        assert!(card.reason.contains(&term.to_string()), "{}", card.reason);
    }
}

#[test]
fn dropping_a_required_term_is_incomplete_and_names_it() {
    let optional = [Term::MaxErrorRate, Term::MinConfirmedRate, Term::MaxCostPerOutcome];
    for term in graded(&grade(json!({}), &good_work()), Grade::Meets) {
        let card = grade(json!({term.to_string(): null}), &good_work());
        let is_named = card.reason.contains(&term.to_string());
        let expected = if optional.contains(&term) {
            (Decision::Scale, false)
        } else {
            (Decision::Incomplete, true)
        };
        assert_eq!((card.decision, is_named), expected, "{term}");
    }
}

#[test]
fn nineteen_outcomes_are_not_graded_and_twenty_are() {
    let card = grade(json!({}), &jobs(19, "0.1", 19));
    assert!(card.reason.contains("19 of the 20 outcomes"), "{}", card.reason);
    assert_eq!(card.decision, Decision::Incomplete);
    assert_eq!(grade(json!({}), &jobs(20, "0.1", 20)).decision, Decision::Scale);
}

#[test]
fn an_agent_that_never_succeeds_is_stopped() {
    let card = grade(json!({}), &jobs(20, "0.1", 0));
    assert_eq!(
        (card.decision, &figures(&card)["cost_per_success_usd"]),
        (Decision::Stop, &json!(null))
    );
}

#[test]
fn the_sweep_finds_the_value_at_which_the_decision_flips() {
    assert_eq!(grade(json!({}), &good_work()).sensitivity.changed_share, Some(0.0));
    // The gain is 0.9 × value − $0.10 − (0.7 × $8 − the baseline's cost), and must reach $5.
    let sensitivity = grade(json!({"min_gain_over_baseline": 5}), &good_work()).sensitivity;
    let flips: Vec<_> = (sensitivity.assumptions.iter())
        .flat_map(|it| it.flips.iter().map(|flip| (it.assumption, flip.at.as_f64(), flip.decision)))
        .collect();
    let expected = [
        (Assumption::ValuePerSuccess, 6.333, Decision::Stop),
        (Assumption::BaselineCostPerAttempt, 3.5, Decision::Stop),
        (Assumption::BaselineSuccessRate, 0.8875, Decision::Stop),
        (Assumption::BaselineValuePerSuccess, 10.14, Decision::Stop),
    ];
    assert_eq!(flips, expected);
    assert_eq!((sensitivity.scenarios, sensitivity.changed_share), (40, Some(11.0 / 40.0)));
}

#[test]
fn the_hourly_cost_moves_the_tail() {
    let mut work = good_work();
    work[..3].iter_mut().for_each(|job| outcome(job).human_microminutes = 5_000_000);
    let hourly = grade(json!({}), &work).sensitivity.assumptions.remove(0);
    let flips: Vec<_> = hourly.flips.iter().map(|it| (it.at.as_f64(), it.decision)).collect();
    assert_eq!(flips, [(94.8, Decision::Assist)]);
}
