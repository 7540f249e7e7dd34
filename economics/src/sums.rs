//! An agent's jobs, added up one at a time.

use holdgate_holdout::Score;
use holdgate_pricing::Usd;

use crate::job::cost_of_time;
use crate::{Audit, ContractVersion, FailedCalls, JobFacts, Reported, UnknownSpend};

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
    /// The calls among `unpriced` that failed or were cut off.
    pub(crate) failed: FailedCalls,
    pub(crate) unknown_in_budget: UnknownSpend,
    pub(crate) unrecorded: u64,
    /// Whether to grade as release 0.1.0 did, to verify its records.
    pub(crate) follows_first_release: bool,
    pub(crate) spend: Usd,
    pub(crate) losses: Usd,
    pub(crate) microminutes: u128,
    pub(crate) most_spend: Usd,
    /// The most spend in a job, with failed calls at their ceilings.
    pub(crate) most_spend_at_the_ceiling: Usd,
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
    /// The effective cost of each job that took nobody's time and had no failed call.
    fixed: Vec<Usd>,
    varying: Vec<VaryingCost>,
}

/// A job whose effective cost depends on the hourly cost, or on what its failed calls cost.
#[derive(Clone, Copy, Debug)]
struct VaryingCost {
    spend_and_losses: Usd,
    microminutes: u64,
    ceiling: Usd,
}

/// The 95th percentile and the maximum of jobs' effective cost.
#[derive(Clone, Copy)]
pub(crate) struct Tail {
    pub(crate) known: [Usd; 2],
    /// With failed calls at their ceilings.
    pub(crate) at_the_ceiling: [Usd; 2],
}

/// `amount` times a score in millionths.
pub(crate) fn weighted(amount: Usd, score: u64) -> Usd {
    let whole = u128::from(Score::PASS.millionths());
    Usd::from_units(amount.units().saturating_mul(score.into()) / whole)
}

impl Sums {
    pub fn add(&mut self, job: &JobFacts, version: Option<&ContractVersion>) {
        self.add_with_failed_calls(job, FailedCalls::default(), version);
    }

    /// Like [`Self::add`], where `failed` are some of the job's calls of unknown cost.
    pub fn add_with_failed_calls(
        &mut self,
        job: &JobFacts,
        failed: FailedCalls,
        version: Option<&ContractVersion>,
    ) {
        self.jobs += 1;
        self.failed += failed;
        self.most_spend_at_the_ceiling =
            self.most_spend_at_the_ceiling.max(job.spend + failed.ceiling);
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
        let (spend_and_losses, ceiling) = (job.spend + losses, failed.ceiling);
        match (time, ceiling) {
            (0, Usd::ZERO) => self.fixed.push(spend_and_losses),
            _ => self.varying.push(VaryingCost { spend_and_losses, microminutes: time, ceiling }),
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

    pub fn set_unknown_in_budget(&mut self, unknown: UnknownSpend) {
        self.unknown_in_budget = unknown;
    }

    /// The calls whose cost is unknown although they neither failed nor were cut off.
    pub(crate) fn other_unknown_calls(&self) -> u64 {
        self.unpriced.saturating_sub(self.failed.calls).saturating_add(self.unrecorded)
    }

    /// Whether `spend` says anything of what was spent.
    pub(crate) fn knows_its_spend(&self) -> bool {
        // Free tools and refused calls say nothing of what the unpriced calls beside them cost.
        let is_free = match self.follows_first_release {
            true => self.unpriced < self.calls.max(1),
            false => self.unpriced == self.failed.calls && self.failed.most() == Some(Usd::ZERO),
        };
        self.spend > Usd::ZERO || (self.jobs > 0 && is_free)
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
        if place < self.fixed.len() {
            self.fixed.select_nth_unstable_by(place, |left, right| right.cmp(left));
            self.fixed.truncate(place + 1);
        }
    }

    /// The tail at this hourly cost, or `None` without jobs.
    pub(crate) fn tail(&self, hourly: Usd) -> Option<Tail> {
        let known = self.tail_with(hourly, |_| Usd::ZERO)?;
        let at_the_ceiling = match self.failed.ceiling {
            Usd::ZERO => known,
            _ => self.tail_with(hourly, |job| job.ceiling)?,
        };
        Some(Tail { known, at_the_ceiling })
    }

    fn tail_with(&self, hourly: Usd, failed: fn(&VaryingCost) -> Usd) -> Option<[Usd; 2]> {
        let varying = self.varying.iter().map(|job| {
            job.spend_and_losses + cost_of_time(job.microminutes.into(), hourly) + failed(job)
        });
        let mut costs: Vec<Usd> = self.fixed.iter().copied().chain(varying).collect();
        let most = *costs.iter().max()?;
        let (_, p95, _) = costs.select_nth_unstable_by(self.above_p95(), |a, b| b.cmp(a));
        Some([*p95, most])
    }
}
