use holdgate_holdout::Reason::*;
use holdgate_holdout::Verdict::*;
use holdgate_holdout::{ArmSums, Comparison, GateState, Rules, UnitRow, compare, conclude};
use holdgate_pricing::Usd;

use crate::{arm, arm_of, job, rules};

fn against_control(candidate: &ArmSums) -> Comparison {
    compare(&rules(), &arm(candidate.units, 8, 1.0), candidate, true)
}

/// Every other job's cost is known only as an estimate.
fn half_estimated(dollars: f64) -> ArmSums {
    arm_of(2000, |nth| match job(nth % 10 < 8, dollars) {
        row if nth % 2 == 0 => row,
        row => UnitRow {
            cost: Usd::ZERO,
            estimate: row.cost,
            unpriced_calls: 1,
            estimated_calls: 1,
            ..row
        },
    })
}

#[test]
fn a_gate_must_hold_with_estimates_doubled_and_halved() {
    use GateState::{Fail, Open, Pass};
    // The stress makes a half-estimated arm 1.5 or 0.75 times as dear.
    for (case, control, candidate, want) in [
        ("known costs pass", arm(2000, 8, 1.0), arm(2000, 8, 0.65), Pass),
        ("candidate's doubled", arm(2000, 8, 1.0), half_estimated(0.65), Open),
        ("control's halved", half_estimated(1.0), arm(2000, 8, 0.65), Open),
        ("passes regardless", half_estimated(1.0), half_estimated(0.3), Pass),
        ("known costs fail", arm(2000, 8, 1.0), arm(2000, 8, 1.0), Fail),
        ("candidate's halved", arm(2000, 8, 1.0), half_estimated(1.0), Open),
        ("control's doubled", half_estimated(1.0), arm(2000, 8, 1.0), Open),
        ("fails regardless", half_estimated(1.0), half_estimated(2.0), Fail),
    ] {
        assert_eq!(
            compare(&rules(), &control, &candidate, true).cost.unwrap().state,
            want,
            "{case}"
        );
    }
    let saving = against_control(&half_estimated(0.65)).cost.unwrap().saving.unwrap();
    assert!((saving - 0.35).abs() < 1e-9, "the estimate itself is at face value: {saving}");
}

#[test]
fn more_than_one_call_in_a_hundred_without_price_or_estimate_is_incomplete() {
    for (unpriced, want) in [(20, BothGatesPass), (21, UnpricedCalls)] {
        let row =
            |nth| UnitRow { unpriced_calls: u64::from(nth < unpriced), ..job(nth % 10 < 8, 0.1) };
        assert_eq!(against_control(&arm_of(2000, row)).reason, want);
    }
}

#[test]
fn late_outcomes_in_either_arm_hold_back_an_adoption_but_no_rejection() {
    let late = |late, tenths, dollars| {
        arm_of(2000, |nth| UnitRow {
            late: u64::from(nth < late),
            ..job(nth % 10 < tenths, dollars)
        })
    };
    assert_eq!(against_control(&late(200, 8, 0.1)).verdict, Adopt);
    assert_eq!(against_control(&late(201, 8, 0.1)).reason, LateOutcomes);
    assert_eq!(compare(&rules(), &late(201, 8, 1.0), &late(0, 8, 0.1), true).verdict, Incomplete);
    assert_eq!(against_control(&late(201, 5, 0.1)).verdict, RejectQuality);
}

#[test]
fn min_duration_holds_back_all_but_rejections() {
    let rules = Rules { max_units: Some(200), ..rules() };
    for (units, tenths, want) in
        [(2000, 8, MinDuration), (100, 8, MinDuration), (100, 3, QualityWorse)]
    {
        let comparison = compare(&rules, &arm(units, 8, 1.0), &arm(units, tenths, 0.1), false);
        assert_eq!(
            (comparison.reason, comparison.verdict.is_final()),
            (want, want == QualityWorse)
        );
    }
}

#[test]
fn stopping_never_adopts_and_keeps_what_was_decided() {
    let early = compare(&rules(), &arm(2000, 8, 1.0), &arm(2000, 8, 0.1), false);
    let one_sided = compare(&rules(), &arm(500, 8, 1.0), &ArmSums::default(), true);
    for (open, want) in [
        (against_control(&arm(100, 8, 0.1)), (Inconclusive, QualityOpen)),
        (against_control(&arm(5, 8, 0.1)), (InsufficientEvidence, TooFewOutcomes)),
        (against_control(&arm(100, 3, 0.1)), (RejectQuality, QualityWorse)),
        (early, (Inconclusive, MinDuration)),
        (one_sided, (Incomplete, SampleRatioMismatch)),
    ] {
        let closed = open.clone().closed();
        assert_eq!((closed.verdict, closed.reason), want);
        assert_eq!(
            (closed.quality, closed.cost, closed.more_units),
            (open.quality, open.cost, None)
        );
    }
}

#[test]
fn as_many_more_units_as_it_says_decide_the_test() {
    let more = against_control(&arm(300, 8, 0.1)).more_units.unwrap();
    let each = (300 + more / 2).next_multiple_of(10);
    assert_eq!(against_control(&arm(each, 8, 0.1)).verdict, Adopt);
    assert_eq!(against_control(&arm(each * 8 / 100 * 10, 8, 0.1)).verdict, InsufficientEvidence);
}

#[test]
fn sparse_feedback_lengthens_a_test_unless_its_length_was_fixed() {
    let sparse = arm_of(1000, |nth| UnitRow { outcomes: nth % 2, ..job(nth % 4 == 1, 1.0) });
    let max_units = |rules| compare(&rules, &sparse, &sparse, true).max_units;
    assert_eq!(
        max_units(rules()),
        holdgate_holdout::size(&Rules { reporting_rate: 0.5, ..rules() }).max_units
    );
    assert_eq!(max_units(Rules { max_units: Some(5000), ..rules() }), 5000);
}

#[test]
fn the_best_bound_wins_and_otherwise_the_least_settled_candidate_speaks() {
    let [cheap, cheaper, open, dear, poor] =
        [(2000, 8, 0.5), (2000, 8, 0.1), (100, 8, 0.1), (2000, 8, 2.0), (2000, 3, 0.1)]
            .map(|(units, tenths, dollars)| against_control(&arm(units, tenths, dollars)));
    let overall =
        |first, second| conclude(&rules(), &arm(2000, 8, 1.0), &[("a", first), ("b", second)]);
    assert_eq!(overall(&cheap, &cheaper).winner.as_deref(), Some("b"));
    assert_eq!(overall(&cheap, &open).winner.as_deref(), Some("a"));
    assert_eq!(overall(&poor, &open).verdict, InsufficientEvidence);
    assert_eq!((overall(&poor, &dear).verdict, overall(&poor, &dear).winner), (RejectCost, None));
}
