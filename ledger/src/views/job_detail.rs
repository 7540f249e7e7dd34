//! All that is known of one job, replayed from its events.

use foldhash::HashMap;
use holdgate_pricing::Usd;

use super::job::{Job, Trials};
use super::records::Records;
use crate::error::Result;
use crate::{Assignment, Call, Event, Grading, JobKey, LabelState, Micros, Outcome};

const MOST_CALLS_LISTED: usize = 10_000;

#[derive(Clone, Debug)]
pub struct JobDetail {
    /// The job's first 10,000 calls, charges included.
    pub calls: Vec<Call>,
    pub unpriced_calls: u64,
    pub cost: Usd,
    pub estimate: Usd,
    /// The outcome that counts: a person's, else a system's.
    pub outcome: Option<Outcome>,
    /// The latest outcome from each source.
    pub outcomes: Vec<Outcome>,
    pub assignments: Vec<Assignment>,
    /// The number of its model calls, listed or not.
    pub call_count: u64,
    /// The agents that its calls and charges name, in the order in which they came.
    pub agents: Vec<String>,
    pub stratum: Option<String>,
    /// Each built-in judge's latest grading of the job.
    pub gradings: Vec<Grading>,
    pub label: LabelState,
    /// The trials that enrolled it.
    pub trials: Vec<JobInTrial>,
}

/// What decides whether a new outcome for a job counts in a trial.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct JobInTrial {
    pub trial: u32,
    pub window_ends: Micros,
    /// Whether the plan's audit drew it.
    pub is_drawn: bool,
    /// The result that the method gives it whatever is reported: a capped control job passes, and
    /// a job fails whose candidate refused a request that control answered.
    pub fixed_success: Option<bool>,
}

/// Keeps the grading of each judge's latest call.
fn keep_latest(gradings: &mut Vec<Grading>, grading: Grading) {
    match gradings.iter_mut().find(|earlier| earlier.judge == grading.judge) {
        Some(earlier) if earlier.call_ended > grading.call_ended => {}
        Some(earlier) => *earlier = grading,
        None => gradings.push(grading),
    }
}

impl JobDetail {
    /// Replays the job from its events. Returns `None` if there is no such job.
    pub(super) fn read(
        task: &str,
        records: &mut Records,
        trials: Trials<'_>,
    ) -> Result<Option<Self>> {
        let (key, mut job) = (JobKey::of(task), Job::default());
        let (mut calls, mut places, mut withdrawn) = (Vec::new(), HashMap::default(), Vec::new());
        let mut gradings = Vec::new();
        for position in records.job_events(key)? {
            let event = records.event(position)?;
            if !Job::owns(key, &event) {
                continue;
            }
            job.apply(&event, position, trials);
            if let Event::Graded(grading) = &event {
                keep_latest(&mut gradings, grading.clone());
            }
            let Some(change) = event.call_change() else { continue };
            match (change.was, change.is, places.get(&change.call.id)) {
                (_, None, _) => withdrawn.push(change.call.id),
                (Some(_), _, Some(place)) => calls[*place] = change.call.clone(),
                (None, ..) if calls.len() < MOST_CALLS_LISTED => {
                    places.insert(change.call.id, calls.len());
                    calls.push(change.call.clone());
                }
                _ => {}
            }
        }
        calls.retain(|call| !withdrawn.contains(&call.id));
        let is_known = !calls.is_empty() || job.outcomes.is_some() || job.has_begun();
        let assignments =
            job.enrolments.iter().map(|it| Assignment { trial: it.trial, arm: it.arm });
        let in_trials = job.enrolments.iter().filter(|it| it.arm.is_some()).filter_map(|it| {
            Some(JobInTrial {
                trial: it.trial,
                window_ends: job.deadline(trials(it.trial)?),
                is_drawn: it.is_drawn,
                fixed_success: it.fixed_score().map(|score| score.passes()),
            })
        });
        let shares = job.shares.iter().flat_map(|shares| &shares.all);
        Ok(is_known.then(|| JobDetail {
            calls,
            unpriced_calls: job.unpriced_calls.into(),
            cost: job.cost,
            estimate: job.estimate,
            outcome: job.outcome().cloned(),
            outcomes: job.outcomes.as_ref().map(|it| it.latest()).unwrap_or_default(),
            assignments: assignments.collect(),
            call_count: job.calls,
            agents: shares.filter_map(|share| Some(share.agent.as_ref()?.to_string())).collect(),
            stratum: job.shares.as_ref().and_then(|it| Some(it.stratum.as_ref()?.to_string())),
            gradings,
            label: job.outcomes.as_ref().map(|it| it.label.clone()).unwrap_or_default(),
            trials: in_trials.collect(),
        }))
    }
}
