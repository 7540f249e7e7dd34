use holdgate_holdout::{
    ArmSums, GateState, Rules, UnitRow, compare, cost_gate_units, size, smallest_margin,
};
use holdgate_pricing::Usd;

use crate::{arm, arm_of, job, rules};

#[test]
fn whatever_thins_the_evidence_needs_more_units() {
    let usual = size(&rules()).expected_units;
    for harder in [
        Rules { margin: 0.04, ..rules() },
        Rules { share: 0.1, ..rules() },
        Rules { alpha: 0.01, ..rules() },
        Rules { reporting_rate: 0.5, ..rules() },
        Rules::new(0.05, 0.2, 2),
    ] {
        assert!(size(&harder).expected_units > usual, "{harder:?}");
    }
    assert_eq!(size(&Rules { margin: 1e-300, ..rules() }).max_units, (1 << 53) - 1);
}

#[test]
fn the_smallest_margin_is_the_last_that_fits() {
    let margin = smallest_margin(&rules(), 1000).unwrap();
    let needs = |margin| size(&Rules { margin, ..rules() }).expected_units;
    assert!(needs(margin) <= 1000 && needs(margin * 0.999) > 1000, "{margin}");
    assert_eq!(smallest_margin(&rules(), 39), None);
}

#[test]
fn the_cost_gate_passes_about_when_history_says() {
    let varied =
        |units, price: f64| arm_of(units, |nth| job(nth % 5 > 0, price * (1 + nth % 4) as f64));
    let each = cost_gate_units(&rules(), &varied(200, 1.0), 0.3).unwrap() / 2;
    let gate = |units| {
        compare(&rules(), &varied(units, 1.0), &varied(units, 0.7), true).cost.unwrap().state
    };
    assert_eq!([gate(each * 9 / 10), gate(each * 11 / 10)], [GateState::Open, GateState::Pass]);
}

#[test]
fn a_high_cap_slows_the_cost_gate_and_too_small_a_saving_never_passes() {
    let history = arm(200, 8, 1.0);
    let capped = Rules { max_job_cost: Some(Usd::from_dollars(500)), ..rules() };
    assert!(cost_gate_units(&capped, &history, 0.6) > cost_gate_units(&rules(), &history, 0.6));
    assert_eq!(cost_gate_units(&rules(), &history, 0.2), None);
    assert_eq!(cost_gate_units(&rules(), &ArmSums::default(), 0.6), None);
}

#[test]
fn a_history_without_outcomes_uses_the_guessed_rate() {
    let silent = arm_of(200, |_| UnitRow { outcomes: 0, ..job(false, 1.0) });
    let [guessed, seen] =
        [silent, arm(200, 5, 1.0)].map(|history| cost_gate_units(&rules(), &history, 0.4));
    assert!(guessed.unwrap().abs_diff(seen.unwrap()) <= 1, "{guessed:?} {seen:?}");
}
