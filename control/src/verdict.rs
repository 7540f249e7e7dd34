//! An experiment's verdict, with the figures behind it.

use std::collections::BTreeMap;

use holdgate_holdout::describe::count;
use holdgate_holdout::plan::{CONTROL, CostBasis, Unit};
use holdgate_holdout::{ArmFigures, Comparison, Conclusion, Target, frontier};
use holdgate_ledger::{ArmHealth, Look, timestamp};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Control;
use crate::decision::{EndReason, Label, State};
use crate::error::Result;
use crate::judgement::{Arm, conclusion};
use crate::registry::Experiment;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct VerdictReport {
    pub experiment: String,
    pub state: State,
    pub end_reason: Option<EndReason>,
    pub plan_digest: String,
    pub label: Label,
    #[serde(flatten)]
    pub conclusion: Conclusion,
    #[serde(rename = "final")]
    pub is_final: bool,
    /// When the figures were read. A final verdict keeps them.
    pub as_of: Timestamp,
    pub control: String,
    pub unit: Unit,
    pub cost_basis: CostBasis,
    pub unenrolled: u64,
    pub unmatched_outcomes: u64,
    /// Calls that were served during the test while the ledger was full.
    pub unrecorded_calls: u64,
    pub arms: BTreeMap<String, ArmReport>,
    /// The arms that no other beats on both cost and success rate, cheapest first.
    pub frontier: Vec<String>,
    /// What happened to traffic for reasons other than the statistics.
    pub notes: Vec<String>,
    /// Null until the verdict is final.
    pub current: Option<Current>,
}

/// All of the test's units by now. They carry no gates: the verdict has been given.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Current {
    pub unenrolled: u64,
    pub unmatched_outcomes: u64,
    pub arms: BTreeMap<String, ArmReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ArmReport {
    #[schema(value_type = Value)]
    pub target: Target,
    /// Units younger than the outcome window.
    pub pending: u64,
    #[serde(flatten)]
    pub figures: ArmFigures,
    #[serde(flatten)]
    pub health: ArmHealth,
    /// For candidates.
    #[serde(flatten)]
    pub comparison: Option<Comparison>,
}

impl Control {
    pub async fn verdict(&self, name: &str) -> Result<VerdictReport> {
        let (registry, look) = self.review(name).await?;
        Ok(VerdictReport::new(registry.experiment(name)?, &look))
    }
}

impl VerdictReport {
    /// What the figures do not count, as a sentence.
    pub fn left_out(&self) -> Option<String> {
        let total = |of: fn(&ArmReport) -> u64| self.arms.values().map(of).sum();
        let counts = [
            (total(|arm| arm.pending), "units still inside the outcome window"),
            (self.unenrolled, "jobs with no id, of other agents or begun earlier"),
            (total(|arm| arm.figures.late), "late outcomes"),
            (self.unmatched_outcomes, "outcomes with no job"),
            (self.unrecorded_calls, "calls served while the ledger was full"),
        ];
        let present = counts.into_iter().filter(|(number, _)| *number > 0);
        let listed: Vec<_> =
            present.map(|(number, what)| format!("{what} ({})", count(number))).collect();
        (!listed.is_empty()).then(|| format!("Not counted: {}.", listed.join("; ")))
    }

    fn new(experiment: &Experiment, look: &Look) -> Self {
        let (plan, judgements) = (&experiment.plan, experiment.judgements_at(look));
        let rules = plan.rules();
        let report = |target: &Target, arm: &Arm, comparison| ArmReport {
            target: target.clone(),
            pending: arm.pending,
            figures: ArmFigures::new(&rules, &arm.sums),
            health: arm.health.clone(),
            comparison,
        };
        let last = judgements.last();
        let control = last.map(|it| (CONTROL.into(), report(&plan.control, &it.control, None)));
        let candidates = plan.candidates.iter().filter_map(|(name, target)| {
            let judged = judgements.iter().find_map(|it| it.candidates.get(name))?;
            Some((name.clone(), report(target, &judged.arm, Some(judged.comparison.clone()))))
        });
        let arms: BTreeMap<String, ArmReport> = candidates.chain(control).collect();
        let figures: Vec<_> = arms.iter().map(|(name, it)| (name.as_str(), &it.figures)).collect();
        let current = experiment.conclusion.as_ref().map(|_| Current {
            unenrolled: look.unenrolled,
            unmatched_outcomes: look.unmatched_outcomes,
            arms: (experiment.arms())
                .map(|it| {
                    (it.name.into(), report(it.target, &Arm::at(look, it.place.into()), None))
                })
                .collect(),
        });
        let recorded = experiment.conclusion.clone();
        Self {
            experiment: plan.name.clone(),
            state: experiment.state,
            end_reason: experiment.end_reason(),
            plan_digest: experiment.digest(),
            label: experiment.label,
            is_final: recorded.is_some(),
            conclusion: recorded.unwrap_or_else(|| conclusion(&rules, &judgements)),
            as_of: timestamp(last.map_or(look.at, |it| it.at)),
            control: CONTROL.into(),
            unit: plan.unit,
            cost_basis: plan.cost_basis,
            unenrolled: last.map_or(0, |it| it.unenrolled),
            unmatched_outcomes: last.map_or(0, |it| it.unmatched_outcomes),
            unrecorded_calls: last.map_or(0, |it| it.unrecorded_calls),
            frontier: frontier(&figures),
            arms,
            notes: notes(experiment),
            current,
        }
    }
}

fn notes(experiment: &Experiment) -> Vec<String> {
    use EndReason::{CandidateFailing, Harm, Rollback, Stopped};
    let steps = experiment.history.iter().filter(|step| {
        step.forced || matches!(step.end_reason, Some(CandidateFailing | Harm | Rollback | Stopped))
    });
    steps.map(|step| step.summary.clone()).collect()
}
