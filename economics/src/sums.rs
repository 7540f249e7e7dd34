//! An agent's jobs, added up one at a time.

use holdgate_holdout::Score;
use holdgate_pricing::Usd;

use crate::job::cost_of_time;
use crate::{Audit, ContractVersion, JobFacts, Reported};

/// Outcomes that stated a flag, and those in which it was true.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    pub(crate) stated: u64,
    pub(crate) raised: u64,
}

impl Flags {
    fn add(&mut self, flag: Option<bool>) {
        self.stated += u64::from(flag.is_some());
        self.raised += u64::from(flag == Some(true));
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sums {
    pub(crate) jobs: u64,
    pub(crate) calls: u64,
    pub(crate) charges: u64,
    pub(crate) unpriced: u64,
    pub(crate) unrecorded: u64,
    pub(crate) spend: Usd,
    pub(crate) losses: Usd,
    pub(crate) microminutes: u128,
    pub(crate) most_spend: Usd,
    pub(crate) most_calls: u64,
    pub(crate) repeating_jobs: u64,
    /// Outcomes that rest on no judge. The fields from here to `highest_value` cover only these,
    /// and scores are in millionths.
    pub(crate) outcomes: u64,
    pub(crate) score: u64,
    pub(crate) errors: Flags,
    pub(crate) confirmations: Flags,
    pub(crate) value: Usd,
    /// The part of `score` that came with no value.
    pub(crate) unvalued_score: u64,
    pub(crate) highest_value: Option<Usd>,
    pub(crate) audit: Audit,
    /// The effective cost of each job that took nobody's time.
    untimed: Vec<Usd>,
    /// The spend plus losses of each other job, and its time in millionths of a minute.
    timed: Vec<(Usd, u64)>,
}

/// `amount` times a score in millionths.
pub(crate) fn weighted(amount: Usd, score: u64) -> Usd {
    let whole = u128::from(Score::PASS.millionths());
    Usd::from_units(amount.units().saturating_mul(score.into()) / whole)
}

impl Sums {
    pub fn add(&mut self, job: &JobFacts, version: Option<&ContractVersion>) {
        self.jobs += 1;
        self.calls += u64::from(job.calls);
        self.charges += u64::from(job.charges);
        self.unpriced += u64::from(job.unpriced);
        self.spend += job.spend;
        self.most_spend = self.most_spend.max(job.spend);
        self.most_calls = self.most_calls.max(u64::from(job.calls) + u64::from(job.charges));
        self.repeating_jobs += u64::from(job.repeats_a_tool);
        let outcome = job.outcome.as_ref();
        let (losses, time) =
            outcome.map_or((Usd::ZERO, 0), |it| (it.losses, it.human_microminutes));
        self.losses += losses;
        self.microminutes += u128::from(time);
        match time {
            0 => self.untimed.push(job.spend + losses),
            _ => self.timed.push((job.spend + losses, time)),
        }
        match (&job.judged, outcome) {
            (Some(judged), _) => {
                let label = outcome.map(|it| it.score.passes());
                let is_drawn = version.is_some_and(|it| it.draws(judged));
                let raised = version.zip(judged.stratum.as_ref()).and_then(|(version, stratum)| {
                    version.contract.audit_rates.keys().position(|name| name == stratum)
                });
                self.audit.add(raised.map_or(0, |place| place + 1), judged.passed, is_drawn, label);
            }
            (None, Some(outcome)) => self.add_outcome(outcome),
            (None, None) => {}
        }
    }

    fn add_outcome(&mut self, outcome: &Reported) {
        let score = outcome.score.millionths().min(Score::PASS.millionths());
        self.outcomes += 1;
        self.score += score;
        self.errors.add(outcome.error_flagged);
        self.confirmations.add(outcome.confirmed);
        self.highest_value = self.highest_value.max(outcome.value);
        match outcome.value {
            Some(value) => self.value += weighted(value, score),
            None => self.unvalued_score += score,
        }
    }

    /// How many jobs rank above the 95th percentile, by nearest rank.
    fn above_p95(&self) -> usize {
        (self.jobs / 20) as usize
    }

    /// Drops the costs that cannot reach the tail. No job may be added afterwards.
    pub(crate) fn keep_only_the_tail(&mut self) {
        let place = self.above_p95();
        if place < self.untimed.len() {
            self.untimed.select_nth_unstable_by(place, |left, right| right.cmp(left));
            self.untimed.truncate(place + 1);
        }
    }

    /// The 95th percentile and the maximum of jobs' effective cost; `None` without jobs.
    pub(crate) fn tail(&self, hourly: Usd) -> Option<[Usd; 2]> {
        let timed = self.timed.iter().map(|&(cost, time)| cost + cost_of_time(time.into(), hourly));
        let mut costs: Vec<Usd> = self.untimed.iter().copied().chain(timed).collect();
        let most = *costs.iter().max()?;
        let (_, p95, _) = costs.select_nth_unstable_by(self.above_p95(), |a, b| b.cmp(a));
        Some([*p95, most])
    }
}
