//! An agent's figures, terms and decision for one window.

use std::collections::BTreeMap;

use holdgate_holdout::describe::count;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::decision::decide;
use crate::figures::Case;
use crate::terms::Finding;
use crate::{
    Bounds, Budget, BudgetUse, Contract, ContractVersion, Decision, FailedCalls, Figure, Graded,
    JudgeError, Label, Measure, Sensitivity, Sums,
};

/// What is graded, and by what: all that a scorecard rests on but its jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scope {
    pub agent: String,
    pub since: Timestamp,
    pub until: Timestamp,
    pub synthetic: bool,
    /// The version in force at `until`.
    pub version: Option<ContractVersion>,
    pub budget_use: BudgetUse,
    /// Calls that were served while the ledger was full. Any of them may have been this agent's.
    pub unrecorded_calls: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Scorecard {
    pub agent: String,
    /// The start of the window. The scorecard covers the jobs that began from `since` up to
    /// `until`.
    pub since: Timestamp,
    pub until: Timestamp,
    pub unit: String,
    pub contract_version: Option<u32>,
    pub contract_digest: Option<String>,
    pub decision: Decision,
    pub reason: String,
    /// The figures, each null where it is unknown or undefined.
    #[schema(value_type = BTreeMap<Measure, Value>)]
    pub figures: BTreeMap<Measure, Option<Figure>>,
    /// The ends of each figure that leaves out an unknown cost. The others are exact.
    #[serde(default)]
    pub bounds: BTreeMap<Measure, Bounds>,
    /// The calls among `unpriced_calls` that failed or were cut off; null without any.
    pub failed_calls: Option<FailedCalls>,
    pub labels: BTreeMap<Measure, Label>,
    pub terms: Vec<Graded>,
    pub sensitivity: Sensitivity,
    /// The judge's figures; null unless a judge labelled jobs that no system reported on.
    pub judge: Option<JudgeFigures>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JudgeFigures {
    #[serde(flatten)]
    pub error: JudgeError,
    /// The cost per success if every label of the judge were right.
    pub judged_cost_per_success_usd: Option<Figure>,
    /// The interval around the corrected `cost_per_success_usd`.
    pub cost_per_success_lower_usd: Option<Figure>,
    pub cost_per_success_upper_usd: Option<Figure>,
    /// The most further audit labels that any term needs.
    pub labels_needed: Option<u64>,
}

impl Scorecard {
    pub fn new(scope: &Scope, mut sums: Sums) -> Self {
        sums.keep_only_the_tail();
        sums.unrecorded = scope.unrecorded_calls;
        let (version, judge, unwritten) =
            (scope.version.as_ref(), sums.audit.error(), Contract::default());
        let contract = version.map_or(&unwritten, |it| &it.contract);
        let case = Case::new(&sums, contract, judge.as_ref());
        let budget = contract.budget.map(|it| {
            let it = Budget { enforce: it.enforce && !sums.follows_first_release, ..it };
            it.grade_with(&scope.budget_use, sums.unknown_in_budget, sums.jobs > 0)
        });
        let grade = |case: &Case| case.grade_terms().into_iter().chain(budget.clone()).collect();
        let findings: Vec<Finding> = grade(&case);
        let (decision, reason) = match version {
            Some(_) => decide(&findings),
            None => (Decision::Incomplete, "No contract governed it at the window's end.".into()),
        };
        let terms: Vec<_> = findings.into_iter().map(|it| it.graded).collect();
        let figures = case.figures(|it| it.value);
        let label =
            |measure: &Measure| (*measure, case.label(*measure).or_synthetic(scope.synthetic));
        Self {
            agent: scope.agent.clone(),
            since: scope.since,
            until: scope.until,
            unit: contract.unit.clone(),
            contract_version: version.map(|it| it.version),
            contract_digest: version.map(|it| it.digest.clone()),
            decision,
            reason,
            labels: figures.keys().map(label).collect(),
            bounds: case.bounds(&figures),
            failed_calls: Some(sums.failed).filter(|it| !it.is_empty()),
            figures,
            sensitivity: Sensitivity::of(&case, &|case| decide(&grade(case)).0),
            judge: judge.clone().map(|error| JudgeFigures::new(&case, error, &terms)),
            notes: notes(&case),
            terms,
        }
    }

    pub fn figure(&self, measure: Measure) -> Option<Figure> {
        self.figures.get(&measure).copied().flatten()
    }
}

impl JudgeFigures {
    fn new(case: &Case, error: JudgeError, terms: &[Graded]) -> Self {
        let cost_at = |rate: Option<f64>| {
            case.judge.and_then(|_| case.figures_at(rate).remove(&Measure::CostPerSuccessUsd)?)
        };
        Self {
            judged_cost_per_success_usd: cost_at(Some(error.judged_rate)),
            cost_per_success_lower_usd: cost_at(error.corrected_rate.map(|it| it.upper)),
            cost_per_success_upper_usd: cost_at(error.corrected_rate.map(|it| it.lower)),
            labels_needed: terms.iter().filter_map(|it| it.labels_needed).max(),
            error,
        }
    }
}

fn notes(case: &Case) -> Vec<String> {
    let sums = case.sums;
    let unreported = sums.jobs - case.outcomes();
    let [has_outcomes, is_judged] = [case.outcomes() > 0, case.judge.is_some()].map(u64::from);
    let counted = [
        (sums.unrecorded, "Calls of any agent that were served but not recorded"),
        (
            sums.unpriced.saturating_sub(sums.failed.calls),
            "Calls of unknown cost, which make every cost a lower bound",
        ),
        (
            unreported * has_outcomes * (1 - is_judged),
            "Jobs with no outcome, whose cost counts though they add no success or value",
        ),
        (unreported * is_judged, "Jobs with no label, taken to succeed at the corrected rate"),
        (sums.audit.judged() * (1 - is_judged), "Judge labels left out for lack of an audit"),
        (sums.repeating_jobs, "Jobs that used one tool three or more times in a row"),
    ];
    let present = counted.into_iter().filter(|(number, _)| *number > 0);
    let few = (1..20).contains(&sums.jobs).then(|| {
        "With under 20 jobs, the 95th percentile is the dearest job, not a second finding.".into()
    });
    let time = case.has_unpriced_time().then(|| {
        "People's time has no `human_hourly_cost`, so effective costs are lower bounds and profit \
         is an upper bound."
            .into()
    });
    let present = present.map(|(number, what)| format!("{what}: {}.", count(number)));
    sums.failed.notes().chain(time).chain(present).chain(few).collect()
}
