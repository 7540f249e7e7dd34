use holdgate_economics::{
    Decision, Grade, JobFacts, Judged, Label, Leaning, Measure, Reported, Scope, Term,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::agent::*;

fn audited(audit_rate: f64) -> Scope {
    scope(json!({
        "audit_rate": audit_rate, "audit_rates": {"hard": audit_rate.max(0.5)},
        "max_error_rate": null, "min_confirmed_rate": null,
    }))
}

/// Jobs with a judge's label, and their true success rate. `passes` gives the chance of a pass
/// from the truth and whether the job is hard; `is_labelled` from the draw and the truth.
fn judged(
    scope: &Scope,
    (seed, count, rate): (u64, usize, f64),
    passes: impl Fn(bool, bool) -> f64,
    is_labelled: impl Fn(bool, bool) -> bool,
) -> (Vec<JobFacts>, f64) {
    let (mut random, mut successes) = (ChaCha8Rng::seed_from_u64(seed), 0);
    let mut one = || {
        let (truth, is_hard) = (random.random_bool(rate), random.random_bool(0.2));
        successes += usize::from(truth);
        let (passed, key) = (random.random_bool(passes(truth, is_hard)), random.random());
        let judged = Judged { passed, key, stratum: is_hard.then(|| "hard".into()) };
        let is_drawn = scope.version.as_ref().unwrap().draws(&judged);
        let outcome = is_labelled(is_drawn, truth).then(|| Reported::new(truth.into()));
        JobFacts { judged: Some(judged), outcome, ..job("0.1", None) }
    };
    let work = (0..count).map(|_| one()).collect();
    (work, successes as f64 / count as f64)
}

/// It passes most failures among hard jobs, which are sampled five times as often.
fn lenient(truth: bool, is_hard: bool) -> f64 {
    match (truth, is_hard) {
        (true, _) => 0.98,
        (false, true) => 0.9,
        (false, false) => 0.4,
    }
}

#[test]
fn an_audit_catches_a_judge_whose_word_would_scale_the_agent() {
    let scope = audited(0.1);
    let (work, _) = judged(&scope, (1, 5000, 0.7), lenient, |is_drawn, _| is_drawn);
    let card = grade_in(&scope, &work);
    let judge = card.judge.as_ref().unwrap();
    assert!(judge.error.judged_rate > 0.8);
    assert_eq!(judge.error.direction, Some(Leaning::Lenient));
    assert_eq!(
        (graded(&card, Grade::Misses), card.decision),
        (vec![Term::MinSuccessRate], Decision::Assist)
    );
    assert!(judge.judged_cost_per_success_usd < judge.cost_per_success_lower_usd);
    assert_eq!(card.labels[&Measure::CostPerSuccessUsd], Label::Estimate);
}

#[test]
fn the_reweighted_interval_holds_the_true_rate() {
    let (scope, mut bias) = (audited(0.1), 0.0);
    let misses = (0..200).filter(|seed| {
        let (work, truth) = judged(&scope, (*seed, 1500, 0.7), lenient, |is_drawn, _| is_drawn);
        let rate = grade_in(&scope, &work).judge.unwrap().error.corrected_rate.unwrap();
        bias += (rate.value - truth) / 200.0;
        !(rate.lower..=rate.upper).contains(&truth)
    });
    assert!(misses.count() <= 10);
    assert!(bias.abs() < 0.005, "{bias}");
}

#[test]
fn a_limit_inside_the_interval_asks_for_labels() {
    let scope = audited(0.1);
    let (work, _) = judged(&scope, (2, 2000, 0.8), lenient, |is_drawn, _| is_drawn);
    let card = grade_in(&scope, &work);
    assert_eq!(
        (graded(&card, Grade::NotGraded), card.decision),
        (vec![Term::MinSuccessRate], Decision::Incomplete)
    );
    assert!(
        card.terms[0].labels_needed > Some(100) && card.terms[0].tolerable_net_bias < Some(0.05)
    );
}

#[test]
fn no_audit_a_coin_flip_and_chosen_labels_grade_nothing() {
    let coin: fn(bool, bool) -> f64 = |_, _| 0.9;
    let drawn: fn(bool, bool) -> bool = |is_drawn, _| is_drawn;
    for (case, passes, is_labelled) in [
        (
            "nobody has audited",
            lenient as fn(bool, bool) -> f64,
            (|_, _| false) as fn(bool, bool) -> bool,
        ),
        ("nobody has audited", lenient, |is_drawn, truth| !is_drawn && truth),
        ("coin flip", lenient, |_, truth| truth),
        ("coin flip", coin, drawn),
    ] {
        let scope = audited(0.1);
        let card = grade_in(&scope, &judged(&scope, (3, 2000, 0.7), passes, is_labelled).0);
        assert!(
            card.decision == Decision::Incomplete && card.reason.contains(case),
            "{}",
            card.reason
        );
        assert_eq!(card.figure(Measure::SuccessRate), None);
    }
}

#[test]
fn labels_that_are_still_waiting_widen_the_interval() {
    let scope = audited(0.1);
    let (mut work, truth) = judged(&scope, (4, 5000, 0.7), lenient, |is_drawn, _| is_drawn);
    // The auditor skips the failures that the judge passed.
    let is_awkward = |job: &&mut JobFacts| {
        job.judged.as_ref().unwrap().passed
            && job.outcome.as_ref().is_some_and(|it| it.score == false.into())
    };
    work.iter_mut().filter(is_awkward).for_each(|job| job.outcome = None);
    let error = grade_in(&scope, &work).judge.unwrap().error;
    let rate = error.corrected_rate.unwrap();
    assert!(error.waiting > 100 && rate.value > 0.8 && rate.lower < truth, "{error:?}");
}

#[test]
fn a_label_on_every_job_needs_no_sample() {
    let scope = audited(0.0);
    let (work, truth) = judged(&scope, (5, 100, 0.9), lenient, |_, _| true);
    let rate = grade_in(&scope, &work).judge.unwrap().error.corrected_rate.unwrap();
    assert!((rate.lower - truth).abs() < 1e-9 && rate.lower == rate.upper);
}

#[test]
fn the_draw_is_a_format() {
    let job = Judged { passed: true, key: Judged::key_of("ticket-1"), stratum: None };
    assert_eq!(
        (job.key, audited(0.1).version.unwrap().draw(&job)),
        (266763379, 0.17169341178726238)
    );
}
