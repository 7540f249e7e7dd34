use holdgate_holdout::describe::dollars;
use holdgate_holdout::{
    ArmSums, GateState, MissingOutcome, QualityGate, Rules, UnitRow, Verdict, compare, conclude,
    conclude_on_true_outcomes,
};
use holdgate_pricing::Usd;

use crate::{arm, arm_of, job, rules};

fn summary(rules: &Rules, control: &ArmSums, candidate: &ArmSums) -> String {
    conclude(rules, control, &[("candidate", &compare(rules, control, candidate, true))]).summary
}

#[test]
fn it_says_what_decided_or_what_is_missing() {
    let silent = || arm_of(50, |_| UnitRow { outcomes: 0, ..job(false, 1.0) });
    for (control, candidate, want) in [
        (arm(2000, 8, 1.0), arm(2000, 8, 0.1), "Adopt the candidate: quality, at +0.0 points"),
        (arm(200, 8, 1.0), arm(200, 4, 0.1), "worse than control's and beyond the 5-point margin"),
        (arm(200, 8, 1.0), arm(200, 8, 2.0), "is below the required 20%"),
        (arm(200, 8, 0.0), arm(200, 8, 0.0), "control costs nothing"),
        (arm(20, 0, 1.0), arm(20, 0, 0.1), "an arm has no success"),
        (arm(200, 8, 1.0), arm(200, 8, 0.1), "if current rates hold, a verdict needs about 1,"),
        (arm(200, 8, 1.0), arm(200, 8, 0.78), "beyond `max_units` (7,539)"),
        (arm(200, 8, 1.0), arm(200, 8, 0.8), "even a thousand times the units"),
        (arm(5, 8, 1.0), arm(5, 8, 0.1), "control has 5; if the plan's rates hold"),
        (silent(), silent(), "check that outcomes are reported"),
        (arm(500, 8, 1.0), ArmSums::default(), "planned share of 50%"),
    ] {
        let got = summary(&rules(), &control, &candidate);
        assert!(got.contains(want), "{want}: {got}");
    }
}

#[test]
fn an_adoption_without_a_cap_says_so() {
    let capped = Rules { max_job_cost: Some(Usd::from_dollars(5)), ..rules() };
    let warns =
        |rules| summary(&rules, &arm(2000, 8, 1.0), &arm(2000, 8, 0.1)).contains("uncapped");
    assert_eq!([warns(rules()), warns(capped)], [true, false]);
}

#[test]
fn rounding_never_puts_a_bound_on_its_threshold() {
    let gate = QualityGate {
        diff: -1e-5,
        variance: 0.0,
        lower: -0.049_96,
        upper: 2e-4,
        state: GateState::Pass,
    };
    assert_eq!(gate.describe(&rules()), "+0.0 points [-4.996, +0.02]");
}

#[test]
fn small_amounts_keep_their_digits() {
    for (amount, want) in [(0.0, "$0.00"), (0.000_421_7, "$0.000422"), (1234.567, "$1,234.57")] {
        assert_eq!(dollars(Some(Usd::nearest(amount))), want);
    }
}

#[test]
fn a_figure_on_its_threshold_is_not_padded_with_zeros() {
    let (diff, state) = (0.77 - 0.8, GateState::Open);
    let gate = QualityGate { diff, variance: 0.0, lower: -0.06, upper: 0.01, state };
    assert_eq!(gate.describe(&Rules::new(0.03, 0.2, 1)), "-3.0 points [-6.0, +1.0]");
}

#[test]
fn late_outcomes_are_named_and_no_size_is_promised_without_outcomes() {
    let silent = |late| arm_of(50, |_| UnitRow { outcomes: 0, late, ..job(false, 1.0) });
    let [missing, late] = [0, 1].map(|late| summary(&rules(), &silent(late), &silent(late)));
    assert!(late.contains("50 of control's outcomes came after `outcome_window`"), "{late}");
    assert!(!late.contains("check that outcomes are reported"), "{late}");
    assert!(!missing.contains("more units") && !late.contains("more units"), "{missing}");
}

#[test]
fn a_drop_inside_the_margin_that_cannot_pass_names_the_margin_that_would() {
    let control = arm(3000, 8, 1.0);
    let candidate = arm_of(3000, |nth| job(nth % 100 < 76, 0.1));
    let said = summary(&rules(), &control, &candidate);
    assert!(said.contains("0.4 × `margin`, so a drop of 3 points or more cannot pass"), "{said}");
    let (_, rest) = said.split_once("`margin = ").unwrap();
    let advised: f64 = rest.split_once('`').unwrap().0.parse().unwrap();
    let state = |margin| {
        compare(&Rules { margin, ..rules() }, &control, &candidate, true).quality.unwrap().state
    };
    assert_eq!([state(advised), state(advised - 0.002)], [GateState::Pass, GateState::Open]);
}

#[test]
fn a_margin_on_true_outcomes_shrinks_with_the_share_that_is_reported() {
    let stated =
        Rules { missing_outcome: MissingOutcome::Success, reporting_rate: 0.08, ..rules() };
    // True success is 86% and 70%, and 8% of the failures are reported.
    let [control, candidate] = [(112, 1.0), (240, 0.1)].map(|(failures, dollars)| {
        arm_of(10_000, |nth| UnitRow { outcomes: (nth < failures).into(), ..job(false, dollars) })
    });
    assert_eq!(compare(&stated, &control, &candidate, true).verdict, Verdict::Adopt);
    let scaled = compare(&stated.as_reported(), &control, &candidate, true);
    let said = conclude_on_true_outcomes(&stated, &control, &[("candidate", &scaled)]);
    assert_eq!(said.verdict, Verdict::RejectQuality);
    assert!(said.summary.contains("5 points in true outcomes is 0.4"), "{}", said.summary);
}
