//! One candidate against control in a shadow test: both gates, and the verdict they give.

use serde::{Deserialize, Serialize};

use super::evidence::Evidence;
use super::planner::{Traffic, forecast};
use crate::plan::Plan;
use crate::planner::whole_units;
use crate::{Comparison, GateState, Reason, Verdict};

/// What a verdict depends on beside the pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Standing {
    /// Whether mirroring has ended and all of its jobs count, so that no pair is still to come.
    pub has_ended: bool,
    pub min_duration_passed: bool,
}

impl Standing {
    pub fn new(has_ended: bool, min_duration_passed: bool) -> Self {
        Self { has_ended, min_duration_passed }
    }
}

/// The verdict on one candidate's pairs. It may be asked for after every pair and every label.
pub fn compare(plan: &Plan, evidence: &Evidence, standing: Standing) -> Comparison {
    let (rules, counts, costs) = (plan.rules(), evidence.counts(), evidence.costs());
    let has_enough = counts.pairs >= plan.min_outcomes;
    let is_priced = !costs.control().lacks_prices() && !costs.candidate().lacks_prices();
    let quality = has_enough.then(|| plan.gate().read(&evidence.all, &evidence.settled));
    let cost = (has_enough && is_priced).then(|| costs.cost_evidence(&rules).gate(&rules, 1.0));
    let undecided =
        if standing.has_ended { Verdict::Inconclusive } else { Verdict::InsufficientEvidence };
    let (verdict, reason) = match (quality.map(|it| it.state), cost.map(|it| it.state)) {
        (None, _) => (Verdict::InsufficientEvidence, Reason::TooFewOutcomes),
        (Some(GateState::Fail), _) => (Verdict::RejectQuality, Reason::QualityWorse),
        _ if counts.expected_never_matches() => (Verdict::Incomplete, Reason::MissingOutcomes),
        (_, None) => (Verdict::Incomplete, Reason::UnpricedCalls),
        (_, Some(GateState::Fail)) => (Verdict::RejectCost, Reason::SavingTooSmall),
        (Some(GateState::Pass), Some(GateState::Pass)) => (Verdict::Adopt, Reason::BothGatesPass),
        (Some(GateState::Open), _) if counts.waiting > 0 => {
            (Verdict::InsufficientEvidence, Reason::LabelsWaiting)
        }
        (Some(GateState::Open), _) => (undecided, Reason::QualityOpen),
        (Some(GateState::Pass), _) => (undecided, Reason::CostOpen),
    };
    let is_open = verdict == Verdict::InsufficientEvidence;
    let more_units = (is_open && !standing.has_ended).then(|| more_pairs(plan, evidence)).flatten();
    let drawn_share =
        (counts.waiting + counts.labelled + counts.missing) as f64 / counts.pairs.max(1) as f64;
    let labels_needed = (is_open && plan.needs_people())
        .then(|| counts.waiting + (more_units.unwrap_or(0) as f64 * drawn_share).round() as u64);
    let (verdict, reason) = match verdict {
        Verdict::Adopt | Verdict::Inconclusive if !standing.min_duration_passed => {
            (Verdict::InsufficientEvidence, Reason::MinDuration)
        }
        _ => (verdict, reason),
    };
    let max_units = plan.planned_max_units;
    Comparison { verdict, reason, quality, cost, more_units, labels_needed, max_units }
}

/// Estimates the further pairs to a verdict, by growing the sample a twentieth at a time.
fn more_pairs(plan: &Plan, evidence: &Evidence) -> Option<u64> {
    let (gate, rules, counts) = (plan.gate(), plan.rules(), evidence.counts());
    let (pairs, settled) = (counts.pairs as f64, evidence.settled.pairs());
    if settled < plan.min_outcomes as f64 {
        // Too few pairs have a score to go by, so this assumes a candidate as good as control.
        let differing = (counts.pairs - counts.same) as f64 / pairs.max(1.0);
        let needed = forecast(plan, Traffic::new(plan, differing))?.pairs;
        return needed.checked_sub(counts.pairs).filter(|more| *more > 0);
    }
    let cost = evidence.costs().cost_evidence(&rules);
    let decides = |total: &f64| {
        let quality = gate.state(&evidence.settled.scaled(total / settled));
        matches!(
            (quality, cost.gate(&rules, total / pairs).state),
            (GateState::Fail, _) | (_, GateState::Fail) | (GateState::Pass, GateState::Pass)
        )
    };
    let mut totals = std::iter::successors(Some(pairs), |total| Some(total * 1.05)).take(144);
    totals.find(decides).filter(|total| *total > pairs).map(|total| whole_units(total - pairs))
}
