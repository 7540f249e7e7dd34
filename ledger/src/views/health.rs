//! How each arm's own target answers calls: errors and latency, with no need for outcomes.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Call, Ending, ErrorCode, JobKey, Micros, Refused};

const RECENT_JOBS: usize = 40;
const FEWEST_FAILURES: u64 = 10;
/// How many standard errors must separate the arms' failure rates: far more than chance gives in a
/// long test.
const PLAINLY: f64 = 4.0;
/// A latency keeps this many leading bits, so it is known to within 1%.
const SIGNIFICANT_BITS: u32 = 7;

/// Errors and latency over all of an arm's calls to its own target, mature or not. Latencies cover
/// complete calls only.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArmHealth {
    pub error_rate: Option<f64>,
    pub latency_median_ms: Option<f64>,
    pub latency_p95_ms: Option<f64>,
    /// The median wait for a stream's first event.
    pub first_token_median_ms: Option<f64>,
    /// Requests that a candidate refused, and that another target accepted or no other could be
    /// asked.
    #[serde(default)]
    pub refused_requests: u64,
    /// The arm's latest failed call.
    #[serde(default)]
    pub last_error: Option<LastError>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LastError {
    /// The provider's HTTP status; null if no reply began.
    pub status: Option<u16>,
    /// The provider's own name for the error, where a candidate's reply gave one.
    pub code: Option<String>,
}

impl fmt::Display for LastError {
    /// Writes a phrase such as ``status 400 and the error code `unsupported_value` ``.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            None => f.write_str("no reply from the provider")?,
            Some(status @ ..300) => write!(f, "a reply that broke off after status {status}")?,
            Some(status) => write!(f, "status {status}")?,
        }
        self.code.iter().try_for_each(|code| write!(f, " and the error code `{code}`"))
    }
}

/// A candidate's latest jobs, and how many of them had a failed call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failing {
    pub failed: u64,
    pub jobs: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Latencies(BTreeMap<u64, u64>);

impl Latencies {
    fn add(&mut self, micros: u64) {
        let dropped = (u64::BITS - micros.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        *self.0.entry(micros >> dropped << dropped | 1 << dropped >> 1).or_default() += 1;
    }

    /// Returns a quantile of the latencies in milliseconds, by nearest rank.
    fn millis(&self, quantile: f64) -> Option<f64> {
        let (rank, mut seen) = ((self.0.values().sum::<u64>() as f64 * quantile).ceil() as u64, 0);
        self.0.iter().find_map(|(micros, count)| {
            seen += count;
            (seen >= rank).then_some(*micros as f64 / 1000.0)
        })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Arm {
    calls: u64,
    errors: u64,
    refused: u64,
    last_error: Option<LastError>,
    whole: Latencies,
    first_token: Latencies,
    /// One entry for each job, so that a single job that keeps retrying cannot condemn an arm.
    recent: VecDeque<(u64, Micros, bool)>,
    failing: Option<Failing>,
}

impl Arm {
    fn failures_since(&self, since: Micros) -> Failing {
        let recent = self.recent.iter().filter(|(_, at, _)| *at >= since);
        let failed = recent.clone().filter(|(_, _, failed)| *failed).count() as u64;
        Failing { failed, jobs: recent.count() as u64 }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Health(Vec<Arm>);

impl Health {
    pub(super) fn new(arms: usize) -> Self {
        Self(vec![Arm::default(); arms])
    }

    /// Counts a call. With `awaits_control`, a refusal counts against a candidate only once a
    /// [`Refused`] says that the request was not to blame.
    pub(super) fn observe(&mut self, place: usize, job: JobKey, call: &Call, awaits_control: bool) {
        let Some(arm) = self.0.get_mut(place) else { return };
        arm.calls += 1;
        arm.errors += u64::from(call.failed());
        if call.ending == Ending::Complete {
            arm.whole.add(call.duration);
            call.first_byte
                .filter(|_| call.streamed)
                .into_iter()
                .for_each(|it| arm.first_token.add(it));
        }
        if call.failed() && arm.last_error.as_ref().is_none_or(|it| it.status != call.status) {
            arm.last_error = Some(LastError { status: call.status, code: None });
        }
        let is_refusal = call.status.is_some_and(|status| Call::REFUSALS.contains(&status));
        let is_undecided = awaits_control && place > 0 && is_refusal;
        self.note_job(place, job, call.ended(), call.failed() && !is_undecided);
    }

    pub(super) fn observe_code(&mut self, place: usize, error: &ErrorCode) {
        let Some(arm) = self.0.get_mut(place) else { return };
        arm.last_error =
            Some(LastError { status: error.status, code: Some(error.code.to_string()) });
    }

    pub(super) fn observe_refusal(&mut self, place: usize, job: JobKey, refused: &Refused) {
        let Some(arm) = self.0.get_mut(place) else { return };
        arm.refused += 1;
        self.note_job(place, job, refused.at, true);
    }

    fn note_job(&mut self, place: usize, job: JobKey, at: Micros, has_failed: bool) {
        let Some(arm) = self.0.get_mut(place) else { return };
        match arm.recent.iter_mut().find(|(earlier, ..)| *earlier == job.short()) {
            Some((_, _, failed)) => *failed |= has_failed,
            None => arm.recent.push_front((job.short(), at, has_failed)),
        }
        arm.recent.truncate(RECENT_JOBS);
        if place > 0 && has_failed && arm.failing.is_none() {
            self.0[place].failing = self.plainly_failing(&self.0[place]);
        }
    }

    /// Returns the arm's failures if at least half of its latest jobs failed, and clearly fewer of
    /// control's did in the same time. An outage that hits both says nothing against the candidate.
    fn plainly_failing(&self, arm: &Arm) -> Option<Failing> {
        let since = arm.recent.back()?.1;
        let (own, control) =
            (arm.failures_since(Micros::MIN), self.0.first()?.failures_since(since));
        let rate = |it: Failing| it.failed as f64 / it.jobs as f64;
        let pooled = (own.failed + control.failed) as f64 / (own.jobs + control.jobs) as f64;
        let variance =
            pooled * (1.0 - pooled) * (1.0 / own.jobs as f64 + 1.0 / control.jobs as f64);
        let is_plain = own.failed >= FEWEST_FAILURES
            && rate(own) >= 0.5
            && rate(own) - rate(control) > PLAINLY * variance.sqrt();
        is_plain.then_some(own)
    }

    pub(super) fn failing(&self) -> Vec<Option<Failing>> {
        self.0.iter().map(|arm| arm.failing).collect()
    }

    pub(super) fn figures(&self) -> Vec<ArmHealth> {
        let figures = |arm: &Arm| ArmHealth {
            error_rate: (arm.calls > 0).then(|| arm.errors as f64 / arm.calls as f64),
            latency_median_ms: arm.whole.millis(0.5),
            latency_p95_ms: arm.whole.millis(0.95),
            first_token_median_ms: arm.first_token.millis(0.5),
            refused_requests: arm.refused,
            last_error: arm.last_error.clone(),
        };
        self.0.iter().map(figures).collect()
    }
}
