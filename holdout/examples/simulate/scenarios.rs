//! The situations that the simulation runs. `p` is control's success rate and `m` the margin.

use holdgate_holdout::{Labels, MissingOutcome, Rules};
use holdgate_pricing::Usd;

use crate::judge::Judge;
use crate::watch::Change;
use crate::world::{Cost, Design, Feedback, Rest, World};

pub(crate) type Scenario = (String, World);

const CONSTANT: Cost = Cost::Lognormal { sigma: 0.0 };
const NARROW: Cost = Cost::Lognormal { sigma: 0.5 };
const WIDE: Cost = Cost::Lognormal { sigma: 1.0 };
const HEAVY: Cost = Cost::Lognormal { sigma: 2.0 };

pub(crate) const LENIENT: Judge =
    Judge { false_accepts: [0.1, 0.35], false_rejects: [0.04; 2], silent: [0.0; 2] };

/// Equal quality, and a candidate so cheap that the cost gate is no obstacle.
pub(crate) fn base() -> World {
    World {
        rules: Rules::new(0.05, 0.2, 1),
        design: Design::Jobs,
        rate: 0.8,
        drop: 0.0,
        saving: 0.99,
        costs: [CONSTANT; 2],
        observed: Vec::new(),
        feedback: [Feedback::FULL; 2],
        rate_drift: 0.0,
        cost_drift: 0.0,
        cuts_off: false,
        interrupted: 0.0,
        estimate_bias: [1.0; 2],
        lost: 0.0,
        refused: 0.0,
        hides_refusals: false,
        judge: None,
    }
}

fn named<const N: usize>(scenarios: [(&str, World); N]) -> impl Iterator<Item = Scenario> {
    scenarios.into_iter().map(|(name, world)| (name.into(), world))
}

fn with_cap(mut world: World, dollars: f64) -> World {
    world.rules.max_job_cost = Some(Usd::nearest(dollars));
    world
}

fn with_feedback(mut world: World, rest: Rest, [control, candidate]: [(f64, f64); 2]) -> World {
    world.feedback =
        [control, candidate].map(|(failures, successes)| Feedback { failures, successes, rest });
    world.rules.reporting_rate = control.1;
    world
}

/// The cap stands at the 95th percentile of control's costs.
pub(crate) fn cut_off_by_cap(world: World) -> World {
    with_cap(
        World { costs: [WIDE; 2], saving: 0.75, cuts_off: true, ..world },
        (1.645f64 - 0.5).exp(),
    )
}

/// Three jobs in ten have only an estimate, which is off by half in the candidate's favour.
pub(crate) fn badly_estimated(world: World) -> World {
    World { interrupted: 0.3, estimate_bias: [1.5, 0.5], ..world }
}

pub(crate) fn failures_come_late(world: World) -> World {
    with_feedback(world, Rest::Late, [(0.95, 0.95), (0.7, 0.95)])
}

/// Only this share of the failures is reported, and every other job counts as a success.
pub(crate) fn silence_is_success(world: World, reporting_rate: f64) -> World {
    let feedback = Feedback { failures: reporting_rate, successes: 0.0, rest: Rest::Never };
    let stated = Rules { missing_outcome: MissingOutcome::Success, reporting_rate, ..world.rules };
    World { rules: stated.as_reported(), feedback: [feedback; 2], ..world }
}

/// The candidate answers as well as control, but refuses so many requests that it would be one
/// margin worse once promoted.
pub(crate) fn refusing(world: World) -> World {
    World { drop: 0.0, refused: world.rules.margin / world.rate, ..world }
}

pub(crate) fn worse_quality() -> Vec<Scenario> {
    let plans = [
        (0.5, 0.5, 0.05),
        (0.8, 0.5, 0.05),
        (0.95, 0.5, 0.05),
        (1.0, 0.5, 0.05),
        (0.8, 0.1, 0.05),
        (0.95, 0.1, 0.05),
        (0.9, 0.1, 0.02),
        (0.3, 0.5, 0.1),
        (0.98, 0.5, 0.01),
        (0.8, 0.02, 0.1),
        (0.6, 0.8, 0.05),
        (0.9, 0.3, 0.03),
    ]
    .map(|(rate, share, margin)| {
        // The default guess would let tests with a narrow margin run very long.
        let base_rate = if margin < 0.05 { rate } else { 0.5 };
        let rules = Rules { share, margin, base_rate, ..base().rules };
        (
            format!("p {rate}, share {share}, m {margin}"),
            World { rules, rate, drop: margin, ..base() },
        )
    });
    let worse = || World { drop: 0.05, ..base() };
    let much_worse = || World { drop: 0.1, ..base() };
    let paired =
        |rate, discordant| World { rate, design: Design::Paired { discordant }, ..worse() };
    let others = named([
        ("p drifts by 10 points", World { rate_drift: 0.1, ..worse() }),
        ("Any of three candidates", World { rules: Rules::new(0.05, 0.2, 3), ..worse() }),
        ("`alpha` 0.01", World { rules: Rules { alpha: 0.01, ..base().rules }, ..worse() }),
        ("Paired, 5% of tasks discordant", paired(0.8, 0.05)),
        ("Paired, 45% discordant, p 0.6", paired(0.6, 0.45)),
        ("Scores", World { design: Design::Scores, ..worse() }),
        ("Returning users as units", World { design: Design::Users, ..worse() }),
        ("A cap cuts off 5% of control's jobs", cut_off_by_cap(worse())),
        (
            "A quarter of candidate failures unreported",
            with_feedback(worse(), Rest::Never, [(1.0, 1.0), (0.75, 1.0)]),
        ),
        (
            "20% feedback, 10% on candidate failures; two margins worse",
            with_feedback(much_worse(), Rest::Never, [(0.2, 0.2), (0.1, 0.2)]),
        ),
        (
            "Lost failure reports offset by extra success reports; two margins worse",
            with_feedback(much_worse(), Rest::Never, [(0.5, 0.5), (0.1 / 0.3, 0.4 / 0.7)]),
        ),
        (
            "Silence counts as success, and 8% of failures are reported",
            silence_is_success(worse(), 0.08),
        ),
        (
            "The same, with p 0.86 against 0.70",
            silence_is_success(World { rate: 0.86, drop: 0.16, ..base() }, 0.08),
        ),
        ("Control answers the 6.25% of jobs that the candidate refuses", refusing(base())),
        ("5% of outcomes late", with_feedback(worse(), Rest::Late, [(0.95, 0.95); 2])),
        ("5% late, but 30% of candidate failures", failures_come_late(worse())),
        (
            "A fifth of candidate failures pass for successes until after the window",
            with_feedback(worse(), Rest::Corrected, [(1.0, 1.0), (0.8, 1.0)]),
        ),
    ]);
    plans.into_iter().chain(others).collect()
}

pub(crate) fn small_saving() -> Vec<Scenario> {
    let costing = |control, candidate| World { saving: 0.2, costs: [control, candidate], ..base() };
    let runaways = |chance, times| costing(NARROW, Cost::Spiky { sigma: 0.0, chance, times });
    let cascade = Cost::Spiky { sigma: 0.5, chance: 0.15, times: 10.0 };
    let paired = Design::Paired { discordant: 0.16 };
    named([
        ("Constant costs", costing(CONSTANT, CONSTANT)),
        ("Lognormal, σ 0.5", costing(NARROW, NARROW)),
        ("Lognormal, σ 1", costing(WIDE, WIDE)),
        ("Lognormal, σ 2", costing(HEAVY, HEAVY)),
        ("Lognormal, paired", World { design: paired, ..costing(NARROW, NARROW) }),
        ("Job size drifts by half", World { cost_drift: 0.5, ..costing(WIDE, WIDE) }),
        ("Estimates off by half on 30% of jobs", badly_estimated(costing(WIDE, WIDE))),
        ("1 candidate job in 100 costs 30×, capped", with_cap(runaways(0.01, 30.0), 19.0)),
        ("1 in 500 costs 150×, capped", with_cap(runaways(0.002, 150.0), 93.0)),
        (
            "Pareto tail in the candidate, capped",
            with_cap(costing(NARROW, Cost::Pareto { shape: 1.5, limit: 100.0 }), 29.0),
        ),
        ("1 in 500 costs 150×, no cap", runaways(0.002, 150.0)),
        ("Candidate σ 2, no cap", costing(NARROW, HEAVY)),
        (
            "Cascade escalates 15% of jobs, share 0.3, no cap",
            World { rules: Rules { share: 0.3, ..base().rules }, ..costing(NARROW, cascade) },
        ),
    ])
    .collect()
}

pub(crate) fn observed_costs(observed: Vec<[f64; 2]>) -> impl Iterator<Item = Scenario> {
    let world = World { saving: 0.2, observed, ..base() };
    let paired = World { design: Design::Paired { discordant: 0.16 }, ..world.clone() };
    named([("Costs from the file", world), ("Costs from the file, paired", paired)])
}

pub(crate) fn with_judge(world: World, judge: Judge, audit_rate: f64) -> World {
    let rules = Rules { labels: Labels::AuditedJudge { audit_rate }, ..world.rules };
    World { rules, judge: Some(judge), ..world }
}

/// Each candidate sits on a bar.
pub(crate) fn judged() -> Vec<Scenario> {
    let worse = || World { drop: 0.05, ..base() };
    let lenient = |world| with_judge(world, LENIENT, 0.2);
    let audits = [20, 5, 50].map(|percent| {
        (
            format!("Lenient, {percent}% audit"),
            with_judge(worse(), LENIENT, f64::from(percent) / 100.0),
        )
    });
    let errs = |false_accepts, false_rejects| Judge { false_accepts, false_rejects, ..LENIENT };
    let judged_by = |judge| with_judge(worse(), judge, 0.2);
    let fair = errs([0.02; 2], [0.01; 2]);
    let paired = |rate, discordant| {
        lenient(World { rate, design: Design::Paired { discordant }, ..worse() })
    };
    let others = named([
        ("Lenient, p 0.5", lenient(World { rate: 0.5, ..worse() })),
        ("Lenient, p 0.95", lenient(World { rate: 0.95, ..worse() })),
        (
            "Lenient, share 0.1",
            lenient(World { rules: Rules { share: 0.1, ..base().rules }, ..worse() }),
        ),
        ("Lenient, paired, 16% discordant", paired(0.8, 0.16)),
        ("Lenient, paired, 70% discordant, p 0.5", paired(0.5, 0.7)),
        (
            "Lenient, saving exactly `min_saving`",
            lenient(World { saving: 0.2, costs: [NARROW; 2], ..base() }),
        ),
        ("Fair and accurate", judged_by(fair)),
        ("Fair and accurate, 5% audit", with_judge(worse(), fair, 0.05)),
        ("Silent on 30% of candidate failures", judged_by(Judge { silent: [0.0, 0.3], ..fair })),
        ("Passes every candidate job", judged_by(errs([0.1, 1.0], [0.04, 0.0]))),
        ("Tosses a coin", judged_by(errs([0.5; 2], [0.5; 2]))),
    ]);
    audits.into_iter().chain(others).collect()
}

pub(crate) fn speed() -> Vec<Scenario> {
    let planned = |rate, share| World {
        rate,
        rules: Rules { base_rate: rate, share, ..base().rules },
        ..base()
    };
    let equal = [(0.5, 0.5), (0.8, 0.5), (0.95, 0.5), (0.8, 0.1)].map(|(rate, share)| {
        (format!("Equal quality, p {rate}, share {share}"), planned(rate, share))
    });
    let sparse = with_feedback(planned(0.8, 0.5), Rest::Never, [(0.5, 0.5); 2]);
    let worse = [2.5, 10.0, 20.0].map(|points| {
        (format!("{points} points worse"), World { drop: points / 100.0, ..planned(0.8, 0.5) })
    });
    let saving = |percent: f64| World { saving: percent / 100.0, costs: [WIDE; 2], ..base() };
    let savings = [60.0, 40.0, 30.0, 20.0, 0.0, -100.0, -700.0]
        .map(|percent| (format!("Saving {percent}%, σ 1"), saving(percent)));
    let paired = |discordant| World { design: Design::Paired { discordant }, ..base() };
    let others = named([
        ("Saving 20%, control σ 2, no cap", World { costs: [HEAVY, NARROW], ..saving(20.0) }),
        ("Saving 60%, cap 50× the mean job", with_cap(saving(60.0), 50.0)),
        ("Saving 60%, cap 500×", with_cap(saving(60.0), 500.0)),
        ("Paired, 4% discordant", paired(0.04)),
        ("Paired, 16% discordant", paired(0.16)),
        ("20% of outcomes late", with_feedback(base(), Rest::Late, [(0.8, 0.8); 2])),
        ("Saving 20%, a tenth of candidate jobs lost", World { lost: 0.1, ..saving(20.0) }),
    ]);
    let sparse = named([("Equal quality, 50% feedback", sparse)]);
    equal.into_iter().chain(sparse).chain(worse).chain(savings).chain(others).collect()
}

pub(crate) fn promoted() -> Vec<(String, World, Change)> {
    let equal = [0.2, 0.8, 0.98]
        .map(|rate| (format!("Equal quality, p {rate}"), World { rate, ..base() }, Change::NONE));
    let tolerable = ("2.5 points worse".into(), World { drop: 0.025, ..base() }, Change::NONE);
    let drops = [10.0, 20.0, 40.0].map(|points| {
        let change = Change { after: 200_000, drop: points / 100.0 };
        (format!("Drops {points} points after 200,000 jobs"), base(), change)
    });
    equal.into_iter().chain([tolerable]).chain(drops).collect()
}
