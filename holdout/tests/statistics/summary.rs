use holdgate_holdout::describe::dollars;
use holdgate_holdout::{ArmSums, GateState, QualityGate, Rules, UnitRow, compare, conclude};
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
