//! Whatever the arms hold, figures are finite, intervals have width, and bounds agree with verdicts.

use holdgate_holdout::{
    ArmFigures, ArmSums, Comparison, CostMetric, CostMoments, GateState, Labels, MissingOutcome,
    PairedSums, Rules, UnitRow, Verdict, compare, compare_paired, conclude, cost_gate_units,
    savings,
};
use holdgate_pricing::Usd;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

fn rules() -> impl Strategy<Value = Rules> {
    let missing = vec![MissingOutcome::Exclude, MissingOutcome::Failure, MissingOutcome::Success];
    (
        (
            select(vec![1e-9, 0.05, 0.25]),
            select(vec![0.0, 0.2, 0.999]),
            select(vec![1e-300, 0.05, 0.2]),
        ),
        (select(missing), select(vec![CostMetric::PerJob, CostMetric::PerSuccess]), 1..3usize),
        proptest::option::of(amount().prop_map(|cap| cap + Usd::from_units(1))),
    )
        .prop_map(
            |(
                (margin, min_saving, alpha),
                (missing_outcome, cost_metric, candidates),
                max_job_cost,
            )| {
                Rules {
                    alpha,
                    missing_outcome,
                    cost_metric,
                    max_job_cost,
                    ..Rules::new(margin, min_saving, candidates)
                }
            },
        )
}

fn amount() -> impl Strategy<Value = Usd> {
    select(vec![0.0, 1e-12, 1e-9, 0.01, 0.04, 1e6]).prop_map(Usd::nearest)
}

fn row() -> impl Strategy<Value = UnitRow> {
    (
        select(vec![1, 1, 1, 500]),
        0..5,
        select(vec![0, 1, 500_000, 1_000_000]),
        amount(),
        amount(),
        0..6,
    )
        .prop_map(|(jobs, reporting, score, cost, estimate, pricing)| {
            let outcomes = if reporting == 0 { 0 } else { jobs };
            let estimated_calls = u64::from(pricing == 0);
            UnitRow {
                jobs,
                outcomes,
                score: outcomes * score,
                cost,
                estimate: if pricing == 0 { estimate } else { Usd::ZERO },
                calls: jobs,
                unpriced_calls: estimated_calls,
                estimated_calls,
                ..UnitRow::default()
            }
        })
}

/// One or two kinds of row, so that identical values are common.
fn kinds() -> impl Strategy<Value = Vec<UnitRow>> {
    proptest::collection::vec(row(), 1..3)
}

/// Single jobs, most of them audited.
fn audited_kinds() -> impl Strategy<Value = Vec<UnitRow>> {
    let job = row().prop_filter("an audit needs job units", |row| row.jobs == 1);
    let audited = (job, proptest::option::weighted(0.7, any::<bool>()))
        .prop_map(|(row, human)| human.map_or(row, |human| row.with_audit(Some(human.into()))));
    proptest::collection::vec(audited, 1..4)
}

fn arm(kinds: &[UnitRow], units: usize) -> ArmSums {
    let mut sums = ArmSums::default();
    kinds.iter().cycle().take(units).for_each(|row| sums.add(row));
    sums
}

fn assert_sound(rules: &Rules, control: &ArmSums, comparison: &Comparison) {
    let summary = conclude(rules, control, &[("small", comparison)]).summary;
    let shown = format!("{comparison:?} {summary}");
    assert!(!shown.contains("NaN") && !shown.contains("inf"), "{shown}");
    if let Some(gate) = comparison.quality {
        assert!(
            gate.lower <= gate.diff && gate.diff <= gate.upper && gate.lower < gate.upper,
            "{shown}"
        );
        assert_eq!(gate.state == GateState::Pass, gate.lower > -rules.margin, "{shown}");
    }
    if let Some(gate) = comparison.cost.filter(|gate| gate.saving.is_some()) {
        assert!(
            gate.lower <= gate.saving && gate.saving <= gate.upper && gate.lower < gate.upper,
            "{shown}"
        );
        assert_eq!(gate.state == GateState::Pass, gate.lower > Some(rules.min_saving), "{shown}");
    }
    let states =
        (comparison.quality.map(|gate| gate.state), comparison.cost.map(|gate| gate.state));
    let both_pass = states == (Some(GateState::Pass), Some(GateState::Pass));
    assert_eq!(comparison.verdict == Verdict::Adopt, both_pass, "{shown}");
    assert!(comparison.more_units.is_none() || comparison.verdict == Verdict::InsufficientEvidence);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn independent_arms(
        rules in rules(),
        kinds in [kinds(), kinds()],
        units in select(vec![[0, 0], [1, 0], [1, 1], [20, 20], [45, 40], [150, 150]]),
    ) {
        let [control, candidate] = [0, 1].map(|side| arm(&kinds[side], units[side]));
        let comparison = compare(&rules, &control, &candidate, true);
        assert_sound(&rules, &control, &comparison);
        assert_sound(&rules, &control, &match comparison.closed() {
            closed if closed.more_units.is_none() => closed,
            closed => panic!("a stopped test waits for units: {closed:?}"),
        });
        let figures = ArmFigures::new(&rules, &control);
        assert!(figures.success_rate.is_none_or(|rate| (0.0..=1.0).contains(&rate)));
        assert!(cost_gate_units(&rules, &control, 0.6).is_none_or(|units| units >= 40));
        if let Some(saved) = savings(&CostMoments::of(&control), &CostMoments::of(&candidate)) {
            assert!(saved.lower < saved.saved && saved.saved < saved.upper, "{saved:?}");
        }
    }

    #[test]
    fn audited_arms(
        rules in rules(),
        kinds in [audited_kinds(), audited_kinds()],
        units in select(vec![[0, 0], [20, 20], [45, 40], [150, 150]]),
        audit_rate in select(vec![0.0, 1e-300, 0.5, 1.0]),
    ) {
        let rules = Rules { labels: Labels::AuditedJudge { audit_rate }, ..rules };
        let [control, candidate] = [0, 1].map(|side| arm(&kinds[side], units[side]));
        assert_sound(&rules, &control, &compare(&rules, &control, &candidate, true));
        let figures = ArmFigures::new(&rules, &control);
        assert!(figures.success_rate.is_none_or(|rate| (0.0..=1.0).contains(&rate)));
        assert!(cost_gate_units(&rules, &control, 0.6).is_none_or(|units| units >= 40));
    }

    #[test]
    fn paired_arms(rules in rules(), kinds in [kinds(), kinds()], tasks in select(vec![0, 1, 20, 100])) {
        let mut sums = PairedSums::default();
        for (control, candidate) in kinds[0].iter().cycle().zip(kinds[1].iter().cycle()).take(tasks) {
            sums.add(control, candidate);
        }
        assert_sound(&rules, sums.control(), &compare_paired(&rules, &sums));
    }

    #[test]
    fn sums_do_not_depend_on_how_they_were_reached(rows in proptest::collection::vec(row(), 2..8)) {
        let whole = arm(&rows, rows.len());
        let mut pieced = arm(&rows[1..], rows.len() - 1);
        pieced.add(&rows[1]);
        pieced.merge(&arm(&rows, 1));
        pieced.remove(&rows[1]);
        assert_eq!(pieced, whole);
    }
}
