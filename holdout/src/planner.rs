//! How many units a test needs, before it starts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::bounds::{Variance, guard};
use crate::cost::{CostEvidence, CostView, Spend};
use crate::moments::{Moments, Quantity};
use crate::rules::{CostMetric, MissingOutcome, Rules};
use crate::sums::ArmSums;
use crate::verdict::GateState;

/// The largest count that every JSON reader holds exactly.
const MOST_UNITS: u64 = (1 << 53) - 1;
pub(crate) const WIDEST_MARGIN: f64 = 0.25;

/// Units of one comparison: control's and one candidate's together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Size {
    /// The mean number of units that an equally good candidate needs to pass the quality gate.
    pub expected_units: u64,
    /// The plan's own `max_units`, or three times `expected_units`.
    pub max_units: u64,
}

pub fn size(rules: &Rules) -> Size {
    let expected_units = expected_units(rules, rules.margin, rules.reporting_rate);
    Size { expected_units, max_units: rules.max_units.unwrap_or(limit(expected_units)) }
}

/// The units at which a test ends. Fewer outcomes than the plan guessed lengthen it, unless the
/// plan fixed its length or there are none at all.
pub(crate) fn max_units(rules: &Rules, units: u64, reported: u64) -> u64 {
    let observed = if reported == 0 { 1.0 } else { reported as f64 / units as f64 };
    let reporting_rate = rules.reporting_rate.min(observed);
    rules.max_units.unwrap_or_else(|| limit(expected_units(rules, rules.margin, reporting_rate)))
}

/// The smallest margin whose `expected_units` is at most `units`; none if even 0.25 needs more.
pub fn smallest_margin(rules: &Rules, units: u64) -> Option<f64> {
    let fits = |margin| expected_units(rules, margin, rules.reporting_rate) <= units;
    fits(WIDEST_MARGIN).then(|| least(0.0, WIDEST_MARGIN, fits))
}

/// The units at which the cost gate would pass if control's jobs cost like those of `history` and
/// the candidate's `expected_saving` less; none if it never would.
pub fn cost_gate_units(rules: &Rules, history: &ArmSums, expected_saving: f64) -> Option<u64> {
    if history.units == 0 || !(expected_saving > rules.min_saving && expected_saving <= 1.0) {
        return None;
    }
    let (moments, share, price) = (Moments::of(history), rules.pair_share(), 1.0 - expected_saving);
    let one_unit = |cost| {
        let spend = match (rules.cost_metric, planned_audit(rules)) {
            (CostMetric::PerSuccess, Some(rate)) => spend_under_audit(rules, &moments, cost, rate),
            (CostMetric::PerSuccess, None) if history.reported < rules.min_outcomes => {
                spend_at_base_rate(rules, &moments, cost)
            }
            _ => moments.ratio(cost, Quantity::output(rules)).into(),
        };
        spend.grown(1.0 / history.units as f64)
    };
    let evidence = CostEvidence::new(rules, [&moments; 2], |control, candidate| {
        let spend @ Spend { cost, squares, .. } = one_unit(candidate).grown(share);
        CostView {
            control: one_unit(control).grown(1.0 - share),
            candidate: Spend { cost: cost * price, squares: squares * price * price, ..spend },
            cross: 0.0,
        }
    });
    let passes = |units| evidence.gate(rules, units).state == GateState::Pass;
    let fewest = units_for_min_outcomes(rules, rules.reporting_rate);
    passes(MOST_UNITS as f64)
        .then(|| whole_units(least(0.0, MOST_UNITS as f64, passes).max(fewest)))
}

/// Spend per success if each job succeeded at the plan's guess, whatever it cost.
fn spend_at_base_rate(rules: &Rules, history: &Moments, cost: Quantity) -> Spend {
    let counted = match rules.missing_outcome {
        MissingOutcome::Success => 1.0 - rules.reporting_rate * (1.0 - rules.base_rate),
        MissingOutcome::Exclude | MissingOutcome::Failure => rules.reporting_rate * rules.base_rate,
    };
    let per_job = history.ratio(cost, Quantity::JOBS);
    let from_outcomes = per_job.mean * per_job.total * (1.0 - counted) / counted;
    Spend {
        output: per_job.count * counted,
        squares: per_job.squares + from_outcomes,
        ..per_job.into()
    }
}

/// Like [`spend_at_base_rate`], where only the audited jobs tell the success rate.
fn spend_under_audit(rules: &Rules, history: &Moments, cost: Quantity, audit_rate: f64) -> Spend {
    let (per_job, rate) = (Spend::from(history.ratio(cost, Quantity::JOBS)), rules.base_rate);
    let sampling = rate * (1.0 - rate) / (audit_rate * per_job.output);
    per_job.per_success(rate, Variance { sampling, guard: 0.0 })
}

/// The audit rate, if it is above 0. The planner takes a judge to be useless, so only the audited
/// share of units counts.
fn planned_audit(rules: &Rules) -> Option<f64> {
    rules.audit_rate().filter(|rate| *rate > 0.0)
}

fn expected_units(rules: &Rules, margin: f64, reporting_rate: f64) -> u64 {
    let (rate, counted) = (rules.base_rate, counted_rate(rules, reporting_rate));
    let (candidate, control) = (rules.pair_share(), 1.0 - rules.pair_share());
    // The gate passes when sampling/N + guarded/N² has fallen to `target`.
    let target = 0.48 * margin * margin / rules.evidence_needed();
    let hits = if planned_audit(rules).is_some() { rate } else { counted * rate };
    let sampling = rate * (1.0 - hits) / counted * (1.0 / candidate + 1.0 / control);
    let guarded =
        guard(candidate, control) * (candidate.powi(-2) + control.powi(-2)) / counted.powi(2);
    let units = (sampling + (sampling.powi(2) + 4.0 * target * guarded).sqrt()) / (2.0 * target);
    whole_units(units).max(whole_units(units_for_min_outcomes(rules, reporting_rate)))
}

fn units_for_min_outcomes(rules: &Rules, reporting_rate: f64) -> f64 {
    let smaller_arm = rules.pair_share().min(1.0 - rules.pair_share());
    rules.min_outcomes as f64 / (counted_rate(rules, reporting_rate) * smaller_arm)
}

fn counted_rate(rules: &Rules, reporting_rate: f64) -> f64 {
    let excluded = rules.missing_outcome == MissingOutcome::Exclude;
    planned_audit(rules).unwrap_or(if excluded { reporting_rate } else { 1.0 })
}

fn limit(expected_units: u64) -> u64 {
    (3 * expected_units).min(MOST_UNITS)
}

/// Rounds up; a count that overflowed on the way becomes the largest.
pub(crate) fn whole_units(units: f64) -> u64 {
    units.ceil().min(MOST_UNITS as f64) as u64
}

/// Bisects for the least value that `holds`, given that `high` does.
fn least(mut low: f64, mut high: f64, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..64 {
        let middle = low.midpoint(high);
        *(if holds(middle) { &mut high } else { &mut low }) = middle;
    }
    high
}
