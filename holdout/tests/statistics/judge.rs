use holdgate_holdout::{
    ArmFigures, ArmSums, Comparison, CostMetric, JudgeFigures, Labels, MissingOutcome, Reason,
    Rules, Score, UnitRow, Verdict, compare, conclude, cost_gate_units, size,
};
use holdgate_pricing::Usd;

use crate::{arm, arm_of, job, rules};

fn audited(audit_rate: f64) -> Rules {
    Rules { labels: Labels::AuditedJudge { audit_rate }, ..rules() }
}

/// Of each ten jobs `truly` succeed and the judge passes `judged`. Every fourth ten is audited.
fn judged_job(nth: u64, truly: u64, judged: u64, dollars: f64) -> UnitRow {
    let row = job(nth % 10 < judged, dollars);
    if nth % 40 < 10 { row.with_audit(Some((nth % 10 < truly).into())) } else { row }
}

fn judged_arm(units: u64, truly: u64, judged: u64, dollars: f64) -> ArmSums {
    arm_of(units, |nth| judged_job(nth, truly, judged, dollars))
}

fn verdict(rules: &Rules, control: &ArmSums, candidate: &ArmSums) -> (Comparison, String) {
    let comparison = compare(rules, control, candidate, true);
    let conclusion = conclude(rules, control, &[("candidate", &comparison)]);
    assert_eq!(conclusion.labels_needed, comparison.labels_needed);
    (comparison, conclusion.summary)
}

#[test]
fn the_audit_exposes_a_candidate_that_a_trusted_judge_adopts() {
    let (control, flattered) = (judged_arm(4000, 8, 8, 1.0), judged_arm(4000, 6, 8, 0.1));
    let trusting = Rules { labels: Labels::TrustedJudge, ..rules() };
    let (trusted, summary) = verdict(&trusting, &control, &flattered);
    assert_eq!(trusted, compare(&rules(), &arm(4000, 8, 1.0), &arm(4000, 8, 0.1), true));
    assert!(summary.starts_with("Adopt") && summary.contains("an estimate"), "{summary}");
    let (corrected, _) = verdict(&audited(0.25), &control, &flattered);
    assert_eq!((corrected.verdict, corrected.labels_needed), (Verdict::RejectQuality, None));
    assert!((corrected.quality.unwrap().diff + 0.2).abs() < 1e-12);
}

#[test]
fn over_one_percent_of_the_draw_waiting_holds_the_verdict_back() {
    let with_waiting = |waiting| {
        let candidate = arm_of(4000, |nth| match judged_job(nth, 8, 8, 0.1) {
            row if nth % 40 == 0 && nth / 40 < waiting => row.with_audit(None),
            row => row,
        });
        verdict(&audited(0.25), &judged_arm(4000, 8, 8, 1.0), &candidate)
    };
    assert_eq!(with_waiting(10).0.verdict, Verdict::Adopt);
    let (held, summary) = with_waiting(11);
    assert_eq!((held.verdict, held.reason), (Verdict::Incomplete, Reason::JudgeNotAudited));
    assert_eq!((held.labels_needed, held.quality), (Some(11), None));
    assert!(summary.ends_with("needs 11 more human labels."), "{summary}");
}

#[test]
fn without_an_audit_it_says_what_one_takes() {
    let (alone, summary) = verdict(&audited(0.0), &arm(4000, 8, 1.0), &arm(4000, 8, 0.1));
    assert_eq!((alone.verdict, alone.labels_needed), (Verdict::Incomplete, Some(40)));
    assert!(summary.contains("at least 40 jobs"), "{summary}");
}

#[test]
fn each_arm_needs_min_outcomes_from_judge_and_people_whatever_is_missing() {
    let rules = Rules { missing_outcome: MissingOutcome::Success, ..audited(0.25) };
    let (few, summary) = verdict(&rules, &judged_arm(40, 8, 8, 1.0), &judged_arm(40, 8, 8, 0.1));
    assert_eq!((few.verdict, few.reason), (Verdict::InsufficientEvidence, Reason::TooFewOutcomes));
    assert!(summary.contains("control has 40 and 10"), "{summary}");
    let unlabelled = arm_of(400, |_| UnitRow { outcomes: 0, ..job(false, 0.1) });
    let (silent, _) = verdict(&rules, &judged_arm(400, 8, 8, 1.0), &unlabelled);
    assert_eq!(silent.reason, Reason::TooFewOutcomes);
}

#[test]
fn more_units_and_their_labels_do_settle_it() {
    // Quality is the slower gate in the first case, and cost in the second.
    for dollars in [0.1, 0.72] {
        let rules = Rules { max_units: Some(1_000_000), ..audited(0.25) };
        let at = |units: u64| {
            let each = units.div_ceil(80) * 40;
            verdict(&rules, &judged_arm(each, 8, 9, 1.0), &judged_arm(each, 8, 9, dollars))
        };
        let (early, summary) = at(400);
        let more = early.more_units.unwrap();
        assert_eq!(early.labels_needed, Some(more.div_ceil(4)));
        assert!(summary.contains("more human labels"), "{summary}");
        assert_eq!(at(400 + more).0.verdict, Verdict::Adopt);
        assert_eq!(at((400 + more) * 5 / 6).0.verdict, Verdict::InsufficientEvidence);
    }
}

#[test]
fn a_full_audit_gives_peoples_own_bounds() {
    let full = |dollars| {
        arm_of(600, |nth| job(nth % 3 > 0, dollars).with_audit(Some((nth % 10 < 8).into())))
    };
    let [with_judge, alone] =
        [(audited(1.0), full(1.0), full(0.1)), (rules(), arm(600, 8, 1.0), arm(600, 8, 0.1))].map(
            |(rules, control, candidate)| {
                let rules = Rules { cost_metric: CostMetric::PerJob, ..rules };
                compare(&rules, &control, &candidate, true)
            },
        );
    assert!((with_judge.quality.unwrap().lower - alone.quality.unwrap().lower).abs() < 1e-12);
    assert_eq!(with_judge.cost, alone.cost);
}

#[test]
fn figures_are_corrected_and_show_the_judge() {
    let figures = ArmFigures::new(&audited(0.25), &judged_arm(400, 5, 8, 1.0));
    assert_eq!(figures.success_rate, Some(0.5));
    assert_eq!(figures.cost_per_success_usd, Some(Usd::from_dollars(2)));
    let judge = JudgeFigures {
        judged_rate: Some(0.8),
        drawn: 100,
        audited: 100,
        waiting: 0,
        false_accepts: 30,
        false_rejects: 0,
        net_bias: Some(0.3),
    };
    assert_eq!(figures.judge, Some(judge));
    let unaudited = ArmFigures::new(&audited(0.25), &arm(400, 8, 1.0));
    assert_eq!((unaudited.success_rate, unaudited.cost_per_success_usd), (None, None));
    assert_eq!(ArmFigures::new(&rules(), &arm(400, 8, 1.0)).judge, None);
}

#[test]
fn scores_pass_from_a_half_and_no_label_fails() {
    let scored =
        |score: f64| UnitRow { score: Score::new(score).unwrap().millionths(), ..job(true, 1.0) };
    assert_eq!(scored(0.5).with_audit(Score::new(0.499)).audit.pass_fail, 1);
    assert_eq!(scored(0.499).with_audit(Score::new(0.5)).audit.fail_pass, 1);
    let unlabelled = UnitRow { outcomes: 0, ..job(false, 1.0) };
    assert_eq!(unlabelled.with_audit(Some(Score::FAIL)).audit.fail_fail, 1);
    assert_eq!(arm_of(10, |nth| scored(nth as f64 / 10.0)).passed, 5);
}

#[test]
fn labels_can_arrive_and_change_in_any_order() {
    let mut sums = arm_of(80, |_| job(true, 1.0).with_audit(None));
    for nth in (0..80).rev() {
        sums.remove(&job(true, 1.0).with_audit(None));
        sums.add(&judged_job(nth, 5, 8, 1.0));
    }
    let mut merged = judged_arm(40, 5, 8, 1.0);
    merged.merge(&judged_arm(40, 5, 8, 1.0));
    assert_eq!([sums, merged], [(); 2].map(|()| judged_arm(80, 5, 8, 1.0)));
}

#[test]
fn the_planner_counts_only_audited_jobs() {
    let alone = size(&rules()).expected_units;
    assert!(size(&audited(0.2)).expected_units.abs_diff(5 * alone) < 5);
    assert_eq!(size(&audited(0.0)), size(&rules()));
    let cost_units = |rate| cost_gate_units(&audited(rate), &arm(100, 8, 1.0), 0.4).unwrap();
    assert!(cost_units(0.1) > 4 * cost_units(0.5));
}
