//! How far a test has come, how long it has left, and how its gates narrowed on the way.

use std::collections::BTreeMap;

use holdgate_holdout::shadow::PairCounts;
use holdgate_holdout::{ArmSums, Comparison, CostGate, QualityGate, Reason, Rules, compare, size};
use holdgate_ledger::{Micros, Milestone, timestamp};
use holdgate_registry::{Arm, Evaluation, Experiment, Label, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Reports;

const SECOND: f64 = 1e6;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub experiment: String,
    pub label: Label,
    pub candidates: BTreeMap<String, CandidateProgress>,
}

/// One candidate's progress. Units and labels are those of control and this candidate together.
/// In a shadow test, the units are the candidate's pairs.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CandidateProgress {
    pub units: u64,
    pub pending: u64,
    pub more_units: Option<u64>,
    pub max_units: u64,
    /// The estimated time left, at the pace since the start. Null once decided, and while no
    /// outcome counts.
    pub seconds_left: Option<u64>,
    /// The gates over time, oldest first. The last entry holds the verdict's own figures.
    pub looks: Vec<GatesAt>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GatesAt {
    pub at: Timestamp,
    pub units: u64,
    /// People's labels on jobs drawn for audit.
    pub labels: u64,
    pub quality: Option<QualityGate>,
    pub cost: Option<CostGate>,
}

impl GatesAt {
    fn new(at: Micros, arms: [&ArmSums; 2], comparison: &Comparison) -> Self {
        Self {
            at: timestamp(at),
            units: arms.iter().map(|arm| arm.units).sum(),
            labels: arms.iter().map(|arm| arm.total.audit.audited()).sum(),
            quality: comparison.quality,
            cost: comparison.cost,
        }
    }
}

impl Reports {
    pub async fn progress(&self, name: &str) -> Result<Progress> {
        let (experiment, look) = self.test(name).await?;
        let trial = experiment.test_trial();
        let milestones = self.ledger.query(move |snapshot| snapshot.milestones(trial)).await?;
        let evaluations = experiment.evaluations_at(&look);
        let candidates = (1..).zip(experiment.plan.candidates.keys()).filter_map(|(place, arm)| {
            let of_arm = |it| CandidateProgress::new(experiment, (place, arm), it, &milestones);
            Some((arm.clone(), evaluations.iter().find_map(of_arm)?))
        });
        Ok(Progress {
            experiment: name.into(),
            label: experiment.label,
            candidates: candidates.collect(),
        })
    }
}

impl CandidateProgress {
    fn of_pairs(
        experiment: &Experiment,
        Evaluation { at, control, .. }: &Evaluation,
        (comparison, PairCounts { pairs, labelled, waiting, .. }): (&Comparison, PairCounts),
        is_decided: bool,
    ) -> Self {
        let Comparison { quality, cost, max_units, more_units, .. } = *comparison;
        let (more_units, pending) = (more_units.filter(|_| !is_decided), control.pending);
        // While pairs wait, the pace is that of people and not of traffic.
        let seconds_left = (more_units.filter(|_| waiting == 0))
            .and_then(|more| seconds_left(experiment, *at, pairs + pending, pairs + more));
        let latest = GatesAt { at: timestamp(*at), units: pairs, labels: labelled, quality, cost };
        Self { units: pairs, pending, more_units, max_units, seconds_left, looks: vec![latest] }
    }

    /// Returns the candidate's progress, or `None` if `evaluation` covers only other candidates.
    fn new(
        experiment: &Experiment,
        (place, name): (usize, &str),
        evaluation: &Evaluation,
        milestones: &[Milestone],
    ) -> Option<Self> {
        let (control, candidate) = (&evaluation.control, evaluation.candidates.get(name)?);
        let (rules, comparison) = (experiment.plan.rules(), &candidate.comparison);
        if let Some(pairs) = candidate.pairs {
            let is_decided = experiment.result(name).is_some();
            return Some(Self::of_pairs(experiment, evaluation, (comparison, pairs), is_decided));
        }
        let latest = GatesAt::new(evaluation.at, [&control.sums, &candidate.arm.sums], comparison);
        let earlier = milestones.iter().filter_map(|it| {
            let arms = [it.sums.first()?, it.sums.get(place)?];
            Some(GatesAt::new(it.at, arms, &compare(&rules, arms[0], arms[1], true)))
        });
        let extent = |it: &GatesAt| (it.units, it.labels);
        let mut looks: Vec<_> = earlier.take_while(|it| extent(it) < extent(&latest)).collect();
        let (units, pending) = (latest.units, control.pending + candidate.arm.pending);
        looks.push(latest);
        let more_units = comparison.more_units.filter(|_| experiment.result(name).is_none());
        Some(Self {
            units,
            pending,
            more_units,
            max_units: comparison.max_units,
            seconds_left: more_units.and_then(|more| {
                let needed = units_needed(&rules, [control, &candidate.arm], comparison, more)?;
                seconds_left(experiment, evaluation.at, units + pending, needed)
            }),
            looks,
        })
    }
}

/// The units at which a verdict is due. Before there are gates, `more` rests on the plan's guess
/// of how many get an outcome, so this holds it against the outcomes that have come.
fn units_needed(rules: &Rules, arms: [&Arm; 2], comparison: &Comparison, more: u64) -> Option<u64> {
    let sum = |of: fn(&Arm) -> u64| arms.into_iter().map(of).sum::<u64>();
    let (units, reported) = (sum(|arm| arm.sums.units), sum(|arm| arm.sums.reported));
    if comparison.reason != Reason::TooFewOutcomes {
        return Some(units + more);
    }
    if units < rules.min_outcomes {
        return (reported + sum(|arm| arm.pending_outcomes) > 0).then_some(units + more);
    }
    let reporting_rate = rules.reporting_rate.min(reported as f64 / units as f64);
    let at_this_rate = || size(&Rules { reporting_rate, ..rules.clone() }).expected_units;
    (reported > 0).then(|| at_this_rate().max(units + more))
}

/// Estimates the seconds until `needed` units have begun and matured, and `min_duration` has
/// passed.
fn seconds_left(experiment: &Experiment, at: Micros, begun: u64, needed: u64) -> Option<u64> {
    let (plan, age) = (&experiment.plan, (at - experiment.started.as_microsecond()) as f64);
    let last_begins = (begun > 0).then(|| age * needed as f64 / begun as f64)?;
    let least = plan.min_duration.map_or(0, |it| it.micros()) as f64;
    let end = (last_begins + plan.outcome_window.micros() as f64).max(least);
    Some(((end - age) / SECOND).ceil() as u64)
}
