use holdgate_holdout::{ArmFigures, ArmSums, UnitRow, frontier};
use holdgate_pricing::Usd;

use crate::{arm, arm_of, job, rules};

fn figures(sums: ArmSums) -> ArmFigures {
    ArmFigures::new(&rules(), &sums)
}

fn unpriced() -> ArmFigures {
    figures(arm_of(10, |_| UnitRow { unpriced_calls: 1, ..job(true, 0.0) }))
}

#[test]
fn missing_outcomes_do_not_inflate_cost_per_success() {
    let half_reported = arm_of(100, |nth| UnitRow { outcomes: nth % 2, ..job(nth % 4 == 1, 1.0) });
    assert_eq!(figures(half_reported).cost_per_success_usd, Some(Usd::from_dollars(2)));
}

#[test]
fn what_is_unknown_is_never_zero() {
    let (empty, failing) = (figures(ArmSums::default()), figures(arm(10, 0, 1.0)));
    assert_eq!((empty.success_rate, empty.cost_per_job_usd), (None, None));
    assert_eq!((failing.success_rate, failing.cost_per_success_usd), (Some(0.0), None));
    assert_eq!(unpriced().cost_per_job_usd, None);
}

#[test]
fn the_frontier_keeps_ties_and_drops_beaten_or_unpriced_arms() {
    let [best, cheap, beaten] =
        [(9, 3.0), (6, 1.0), (6, 2.0)].map(|(tenths, dollars)| figures(arm(10, tenths, dollars)));
    let arms = [
        ("best", &best),
        ("twin", &cheap),
        ("cheap", &cheap),
        ("beaten", &beaten),
        ("unpriced", &unpriced()),
    ];
    assert_eq!(frontier(&arms), ["cheap", "twin", "best"]);
}
