//! Where a person's label on a job will count, and where it will not.

use holdgate_economics::Judged;
use holdgate_holdout::plan::OutcomeSource;
use holdgate_ledger::{JobDetail, JobInTrial, Source, TrialKind, now};
use holdgate_registry::{Experiment, Registry};

use crate::Reports;

impl Reports {
    /// A sentence for each experiment and each agent's scorecard that holds the job.
    pub fn where_a_label_counts(&self, task: &str, job: &JobDetail) -> Vec<String> {
        let registry = &self.registry;
        let in_experiments = job.trials.iter().filter_map(|place| {
            registry.experiments.values().find_map(|experiment| {
                let phase = experiment.phases.iter().find(|phase| phase.trial == place.trial)?;
                in_experiment(experiment, phase.kind, place)
            })
        });
        let in_scorecards = job.agents.iter().map(|agent| in_scorecard(registry, agent, task, job));
        let sentences: Vec<_> = in_experiments.chain(in_scorecards).collect();
        match sentences.is_empty() {
            true => vec![
                "It counts in no verdict or scorecard: the job is in no test and names no agent."
                    .into(),
            ],
            false => sentences,
        }
    }
}

fn in_experiment(experiment: &Experiment, kind: TrialKind, job: &JobInTrial) -> Option<String> {
    let (plan, name) = (&experiment.plan, &experiment.plan.name);
    let (what, is_over) = match kind {
        TrialKind::Test => (format!("the verdict of `{name}`"), experiment.conclusion.is_some()),
        TrialKind::Watch { .. } => {
            let is_open = experiment.open_phase().is_some_and(|phase| phase.trial == job.trial);
            (format!("the harm watch of `{name}`"), !is_open)
        }
        TrialKind::Count { .. } => return None,
    };
    let is_judged = plan.outcome_source == OutcomeSource::Judge;
    let why_not = match job.fixed_success {
        _ if is_over => ", which is over",
        Some(true) => ": a control job that reached the cap counts as a success",
        Some(false) => ": the job counts as a failure, as its candidate refused a request",
        None if is_judged && job.is_drawn => {
            return Some(format!("It counts in {what}, as part of the audit."));
        }
        None if is_judged => {
            ", which takes a judge's labels, and people's only on jobs drawn for audit"
        }
        None if now() > job.window_ends => {
            ": the job's outcome window has closed, so a change is only counted as late"
        }
        None => return Some(format!("It counts in {what}.")),
    };
    Some(format!("It does not count in {what}{why_not}."))
}

fn in_scorecard(registry: &Registry, agent: &str, task: &str, job: &JobDetail) -> String {
    let from = |source| job.outcomes.iter().find(|outcome| outcome.source == source);
    let Some(label) = from(Source::Judge).filter(|_| from(Source::System).is_none()) else {
        return format!("It counts in the scorecard of `{agent}`.");
    };
    let (key, stratum) = (Judged::key_of(task), job.stratum.as_deref().map(Into::into));
    let judged = Judged { passed: label.score.passes(), key, stratum };
    let contract = registry.agents.get(agent).and_then(|it| it.current());
    match contract.is_some_and(|contract| contract.draws(&judged)) {
        true => format!("It counts in the scorecard of `{agent}`, as part of the audit."),
        false => format!(
            "It does not count in the success rate of `{agent}`: a judge labelled this job, and \
             only jobs drawn for audit correct a judge."
        ),
    }
}
