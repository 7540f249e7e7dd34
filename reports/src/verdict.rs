//! An experiment's verdict, with the figures behind it.

use std::collections::BTreeMap;

use holdgate_holdout::describe::{count, dollars};
use holdgate_holdout::plan::{CONTROL, CostBasis, Mode, Unit};
use holdgate_holdout::shadow::{PairCounts, Scope};
use holdgate_holdout::{ArmFigures, Comparison, Conclusion, Target, frontier};
use holdgate_ledger::{ArmHealth, LeftOut, Look, Skip, TrialKind, timestamp};
use holdgate_pricing::Usd;
use holdgate_registry::{Arm, EndReason, Experiment, Label, Result, ShadowEvaluation, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Reports;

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
    /// The route's jobs that took no part, by cause. They add up to `unenrolled`.
    #[serde(default)]
    pub left_out: LeftOut,
    pub unmatched_outcomes: u64,
    /// Calls that were served during the test while the ledger was full.
    pub unrecorded_calls: u64,
    pub arms: BTreeMap<String, ArmReport>,
    /// The arms that no other beats on both cost and success rate, cheapest first. A candidate that
    /// was rejected, or dropped for failing, is not among them.
    pub frontier: Vec<String>,
    /// What happened to traffic for reasons other than the statistics.
    pub notes: Vec<String>,
    /// Notes on the jobs that the method scored, in place of a reported outcome.
    #[serde(default)]
    pub caveats: Vec<String>,
    /// Why the plan's judge gives few labels, if most of its gradings fail.
    #[serde(default)]
    pub judge_failing: Option<String>,
    /// The figures as they stand now; null until the verdict is final.
    pub current: Option<Current>,
    /// The figures since the promotion, for the retained share (as control) and the winner. Null
    /// without a retained share.
    #[serde(default)]
    pub retained: Option<BTreeMap<String, ArmReport>>,
    #[serde(default)]
    pub mode: Mode,
    /// Whether a shadow test's verdict is about whole jobs, or only about single calls.
    #[serde(default)]
    pub scope: Option<Scope>,
    /// The jobs that a shadow test drew and could not mirror, by cause.
    #[serde(default)]
    pub skipped: BTreeMap<Skip, u64>,
    /// Their share of the drawn jobs.
    #[serde(default)]
    pub skipped_share: Option<f64>,
    /// All that a shadow test has spent on copies, second answers and its judge.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    pub test_cost_usd: Option<Usd>,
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
    /// People's labels on pending jobs that were drawn for audit. They count once their jobs are
    /// old enough.
    #[serde(default)]
    pub pending_labels: u64,
    #[serde(flatten)]
    pub figures: ArmFigures,
    #[serde(flatten)]
    pub health: ArmHealth,
    /// The comparison with control, which only candidates have.
    #[serde(flatten)]
    pub comparison: Option<Comparison>,
    /// The pairs, which only the candidates of a shadow test have.
    #[serde(flatten)]
    pub pairs: Option<PairCounts>,
}

impl Reports {
    pub async fn verdict(&self, name: &str) -> Result<VerdictReport> {
        let (experiment, look) = self.test(name).await?;
        let mut report = VerdictReport::new(experiment, &look);
        for phase in &experiment.phases {
            if let TrialKind::Watch { winner } = phase.kind {
                let look = self.look(experiment, phase.trial).await?;
                report.retained =
                    Some(arms_at(experiment, &look, |place| place == 0 || place == winner));
            }
        }
        Ok(report)
    }
}

impl ArmReport {
    fn new(
        experiment: &Experiment,
        target: &Target,
        arm: &Arm,
        comparison: Option<Comparison>,
    ) -> Self {
        Self {
            target: target.clone(),
            pending: arm.pending,
            pending_labels: arm.pending_labels,
            figures: ArmFigures::new(&experiment.plan.rules(), &arm.sums),
            health: arm.health.clone(),
            comparison,
            pairs: None,
        }
    }
}

/// The figures of the arms whose places are wanted, with no gates.
fn arms_at(
    experiment: &Experiment,
    look: &Look,
    is_wanted: impl Fn(u8) -> bool,
) -> BTreeMap<String, ArmReport> {
    let arms = experiment.arms().filter(|arm| is_wanted(arm.place));
    arms.map(|arm| {
        let figures = Arm::at(look, arm.place.into());
        (arm.name.into(), ArmReport::new(experiment, arm.target, &figures, None))
    })
    .collect()
}

impl VerdictReport {
    /// What the figures do not count, as a sentence.
    pub fn left_out(&self) -> Option<String> {
        let total = |of: fn(&ArmReport) -> u64| self.arms.values().map(of).sum();
        let LeftOut { no_id, other_agents, begun_earlier, dropped_arms, .. } = self.left_out;
        // A verdict of format 1 has only their sum.
        let unexplained = self.unenrolled.saturating_sub(self.left_out.total());
        // Each job of a shadow test is in every arm.
        let pending = match self.mode.is_live() {
            true => total(|arm| arm.pending),
            false => self.arms.get(CONTROL).map_or(0, |arm| arm.pending),
        };
        let unripe = match self.is_final {
            true => "units that were inside the outcome window at the verdict",
            false => "units still inside the outcome window",
        };
        let counts = [
            (pending, unripe),
            (self.skipped.values().sum(), "jobs that could not be mirrored"),
            (no_id, "jobs with no id"),
            (other_agents, "jobs of other agents"),
            (begun_earlier, "jobs that began before the test"),
            (dropped_arms, "jobs that drew a dropped candidate and went to control's target"),
            (unexplained, "jobs that took no part"),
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
        let (plan, evaluations) = (&experiment.plan, experiment.evaluations_at(look));
        let report = |target, arm, comparison| ArmReport::new(experiment, target, arm, comparison);
        let last = evaluations.last();
        let control = last.map(|it| (CONTROL.into(), report(&plan.control, &it.control, None)));
        let candidates = plan.candidates.iter().filter_map(|(name, target)| {
            let judged = evaluations.iter().find_map(|it| it.candidates.get(name))?;
            let arm = report(target, &judged.arm, Some(judged.comparison.clone()));
            Some((name.clone(), ArmReport { pairs: judged.pairs, ..arm }))
        });
        let arms: BTreeMap<String, ArmReport> = candidates.chain(control).collect();
        let is_out = |name: &str, arm: &ArmReport| {
            arm.comparison
                .as_ref()
                .is_some_and(|it| it.verdict.rejects() || experiment.failed_in_test(name))
        };
        let standing = arms.iter().filter(|(name, arm)| !is_out(name, arm));
        let figures: Vec<_> = standing.map(|(name, it)| (name.as_str(), &it.figures)).collect();
        let current = experiment.conclusion.as_ref().map(|_| Current {
            unenrolled: look.unenrolled,
            unmatched_outcomes: look.unmatched_outcomes,
            arms: arms_at(experiment, look, |_| true),
        });
        let conclusion = experiment.conclusion.clone();
        let conclusion = conclusion.unwrap_or_else(|| experiment.conclude(&evaluations));
        let shadow = last.and_then(|it| it.shadow.as_ref());
        Self {
            mode: plan.mode,
            scope: experiment.scope(&evaluations, &conclusion),
            skipped: shadow.map(|it| it.mirroring.skipped.clone()).unwrap_or_default(),
            skipped_share: shadow.map(ShadowEvaluation::skipped_share),
            test_cost_usd: look.shadow.as_ref().map(|it| it.mirroring.cost),
            experiment: plan.name.clone(),
            state: experiment.state,
            end_reason: experiment.end_reason(),
            plan_digest: experiment.digest(),
            label: experiment.label,
            is_final: experiment.conclusion.is_some(),
            conclusion,
            as_of: timestamp(last.map_or(look.at, |it| it.at)),
            control: CONTROL.into(),
            unit: plan.unit,
            cost_basis: plan.cost_basis,
            unenrolled: last.map_or(0, |it| it.unenrolled),
            left_out: last.map(|it| it.left_out).unwrap_or_default(),
            unmatched_outcomes: last.map_or(0, |it| it.unmatched_outcomes),
            unrecorded_calls: last.map_or(0, |it| it.unrecorded_calls),
            frontier: frontier(&figures),
            notes: notes(experiment),
            caveats: arms.iter().flat_map(|(name, arm)| caveats(experiment, name, arm)).collect(),
            judge_failing: last.and_then(|it| experiment.describe_failing_judge(it)),
            arms,
            current,
            retained: None,
        }
    }
}

fn notes(experiment: &Experiment) -> Vec<String> {
    use EndReason::{CandidateFailing, Harm, Rollback, Stopped};
    let steps = experiment.history.iter().filter(|step| {
        step.forced
            || step.all_agents
            || matches!(step.end_reason, Some(CandidateFailing | Harm | Rollback | Stopped))
    });
    steps.map(|step| step.summary.clone()).collect()
}

fn caveats(
    experiment: &Experiment,
    name: &str,
    arm: &ArmReport,
) -> impl Iterator<Item = String> + use<> {
    let (capped, refused) = (arm.figures.capped, arm.health.refused_requests);
    let capped = (capped > 0).then(|| {
        let scoring = match name {
            CONTROL => "Each counts as a success, so that the cap cannot flatter a candidate",
            _ => "Each keeps its reported outcome",
        };
        format!(
            "In `{name}`, {} of {} jobs reached `max_job_cost` ({}), and their further calls were \
             refused with 402. {scoring}.",
            count(capped),
            count(arm.figures.jobs),
            dollars(experiment.plan.max_job_cost)
        )
    });
    let refused = (refused > 0).then(|| {
        let error = arm.health.last_error.as_ref().map(|it| format!(" Its last failure was {it}."));
        format!(
            "Requests that `{name}` refused: {}.{} A job in which control had to answer counts as \
             this candidate's failure.",
            count(refused),
            error.unwrap_or_default()
        )
    });
    let missing = arm.pairs.filter(|it| it.missing > 0).map(|pairs| {
        format!(
            "Pairs of `{name}` that can get no score, as their copy was lost, their text has \
             expired or `expected` is no tool call: {}. Each counts as worse in the lower bound and as better in the upper.",
            count(pairs.missing)
        )
    });
    capped.into_iter().chain(refused).chain(missing)
}
