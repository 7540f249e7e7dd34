//! A scorecard's figures, from an agent's sums and the contract's assumptions.

use std::collections::BTreeMap;

use holdgate_holdout::Score;
use holdgate_pricing::{Balance, Usd};

use crate::job::cost_of_time;
use crate::sums::{Flags, Tail, weighted};
use crate::{Contract, Estimate, Figure, JudgeError, Label, Measure, Sums};

pub(crate) type Figures = BTreeMap<Measure, Option<Figure>>;

/// All that the figures depend on. The sensitivity sweep varies copies of it.
#[derive(Clone)]
pub(crate) struct Case<'a> {
    pub(crate) sums: &'a Sums,
    pub(crate) contract: Contract,
    /// The judge's error, if successes rest on a judge's labels.
    pub(crate) judge: Option<&'a JudgeError>,
    /// The value that outcomes brought with them.
    pub(crate) reported_value: Usd,
    /// [`Sums::tail`] at the contract's hourly cost.
    pub(crate) tail: Option<Tail>,
    /// Whether failed calls count at their ceilings. Otherwise they count as nothing.
    is_at_the_ceiling: bool,
}

fn whole() -> u64 {
    Score::PASS.millionths()
}

/// `amount` ÷ a count in millionths, rounded up so that it never flatters.
fn per(amount: Usd, millionths: u64) -> Option<Usd> {
    let scaled = amount.units().saturating_mul(whole().into());
    (millionths > 0).then(|| Usd::from_units(scaled.div_ceil(millionths.into())))
}

impl<'a> Case<'a> {
    pub(crate) fn new(sums: &'a Sums, contract: &Contract, judge: Option<&'a JudgeError>) -> Self {
        // A few stray labels must not block a card that has enough outcomes without them.
        let counts =
            |it: &&JudgeError| it.corrected_rate.is_some() || it.judged_jobs >= sums.outcomes;
        Self {
            sums,
            contract: contract.clone(),
            judge: judge.filter(counts),
            reported_value: sums.value,
            tail: sums.tail(contract.human_hourly_cost.unwrap_or_default()),
            is_at_the_ceiling: false,
        }
    }

    /// The case in which failed calls cost the most that they can, if there are any and each has a
    /// ceiling.
    pub(crate) fn at_the_ceiling(&self) -> Option<Self> {
        let failed = self.sums.failed;
        (failed.calls > 0 && failed.most().is_some())
            .then(|| Self { is_at_the_ceiling: true, ..self.clone() })
    }

    /// All spend, the most in one job, and the tail.
    fn costs(&self) -> (Usd, Usd, Option<[Usd; 2]>) {
        let sums = self.sums;
        match self.is_at_the_ceiling {
            true => (
                sums.spend + sums.failed.ceiling,
                sums.most_spend_at_the_ceiling,
                self.tail.map(|it| it.at_the_ceiling),
            ),
            false => (sums.spend, sums.most_spend, self.tail.map(|it| it.known)),
        }
    }

    pub(crate) fn outcomes(&self) -> u64 {
        self.sums.outcomes + self.judge.map_or(0, |it| it.judged_jobs)
    }

    /// The jobs that the judged ones stand for: all those with no reported outcome.
    pub(crate) fn inferred_jobs(&self) -> u64 {
        self.judge.map_or(0, |_| self.sums.jobs - self.sums.outcomes)
    }

    /// The figures at the point of the judge's corrected interval that `end` picks: a bound, or the
    /// estimate.
    pub(crate) fn figures(&self, end: fn(Estimate) -> f64) -> Figures {
        self.figures_at(self.judge.map_or(Some(0.0), |it| it.corrected_rate.map(end)))
    }

    /// The figures with [`Self::inferred_jobs`] succeeding at this rate, or at an unknown one.
    pub(crate) fn figures_at(&self, inferred_rate: Option<f64>) -> Figures {
        use Measure::*;
        let (sums, contract, outcomes) = (self.sums, &self.contract, self.outcomes());
        let trials = sums.outcomes + self.inferred_jobs();
        let inferred = (inferred_rate.filter(|_| trials > 0))
            .map(|rate| (rate * (self.inferred_jobs() * whole()) as f64).round() as u64);
        let successes = inferred.map(|inferred| sums.score + inferred);
        let (spend, most_spend, tail) = self.costs();
        let spend = sums.knows_its_spend().then_some(spend);
        let time = cost_of_time(sums.microminutes, contract.human_hourly_cost.unwrap_or_default());
        let effective = spend.map(|spend| spend + time + sums.losses);
        let value = inferred.and_then(|inferred| self.value(inferred));
        let profit = value.zip(effective).map(|(value, cost)| Balance::from(value) - cost.into());
        let net = profit.and_then(|profit| profit.per(sums.jobs));
        let baseline = contract.baseline.as_ref();
        let baseline_score = baseline.and_then(|it| Score::new(it.success_rate));
        let baseline = baseline.zip(baseline_score.map(Score::millionths));
        let baseline_net = baseline.and_then(|(it, score)| {
            let value = it.value_per_success.or(contract.value_per_success)?;
            Some(Balance::from(weighted(value, score)) - it.cost_per_attempt.into())
        });
        let count = |count: u64| Some(Figure::Count(count));
        let money = |amount: Option<Usd>| amount.map(Figure::from);
        let share = |flags: Flags| {
            (flags.stated > 0).then(|| Figure::Rate(flags.raised as f64 / sums.outcomes as f64))
        };
        let per_outcome = |times| per(weighted(spend?, times * whole()), outcomes * whole());
        let tail = |end: usize| money(spend.and(tail).map(|tail| tail[end]));
        let as_count = |score: u64| match score % whole() {
            0 => Figure::Count(score / whole()),
            _ => Figure::Rate(score as f64 / whole() as f64),
        };
        BTreeMap::from([
            (Jobs, count(sums.jobs)),
            (Calls, count(sums.calls)),
            (Charges, count(sums.charges)),
            (UnpricedCalls, count(sums.unpriced)),
            (Outcomes, count(outcomes)),
            (Successes, successes.map(as_count)),
            (SuccessRate, successes.map(|it| Figure::Rate(it as f64 / (trials * whole()) as f64))),
            (ErrorRate, share(sums.errors)),
            (ConfirmedRate, share(sums.confirmations)),
            (SpendUsd, money(spend)),
            (CostPerOutcomeUsd, money(per_outcome(1))),
            (CostPer1000Usd, money(per_outcome(1000))),
            (EffectiveCostUsd, money(effective)),
            (CostPerSuccessUsd, money(effective.zip(successes).and_then(|it| per(it.0, it.1)))),
            (P95JobCostUsd, tail(0)),
            (MaxJobCostUsd, tail(1)),
            (MaxJobSpendUsd, money(spend.map(|_| most_spend))),
            (MaxJobCalls, count(sums.most_calls).filter(|_| sums.jobs > 0)),
            (JobsRepeatingATool, count(sums.repeating_jobs)),
            (ValueUsd, money(value)),
            (ProfitUsd, profit.map(Figure::Money)),
            (NetValueUsd, net.map(Figure::Money)),
            (
                BaselineCostUsd,
                money(baseline.map(|it| weighted(it.0.cost_per_attempt, sums.jobs * whole()))),
            ),
            (
                BaselineCostPerSuccessUsd,
                money(baseline.and_then(|it| per(it.0.cost_per_attempt, it.1))),
            ),
            (GainOverBaselineUsd, net.zip(baseline_net).map(|it| Figure::Money(it.0 - it.1))),
        ])
    }

    /// The value of all successes, or `None` unless each has a value, its own or the contract's.
    fn value(&self, inferred_score: u64) -> Option<Usd> {
        let unvalued = self.sums.unvalued_score + inferred_score;
        match self.contract.value_per_success {
            Some(each) => Some(self.reported_value + weighted(each, unvalued)),
            None => self.sums.highest_value.filter(|_| unvalued == 0).map(|_| self.reported_value),
        }
    }

    pub(crate) fn label(&self, measure: Measure) -> Label {
        use Measure::*;
        let rests_on_an_hourly_cost =
            self.sums.microminutes > 0 && self.contract.human_hourly_cost.is_some();
        match measure {
            BaselineCostUsd | BaselineCostPerSuccessUsd | GainOverBaselineUsd => Label::Estimate,
            Successes | SuccessRate | CostPerSuccessUsd | ValueUsd | ProfitUsd | NetValueUsd
                if self.judge.is_some() =>
            {
                Label::Estimate
            }
            ValueUsd | ProfitUsd | NetValueUsd => Label::Attributed,
            EffectiveCostUsd | CostPerSuccessUsd | P95JobCostUsd | MaxJobCostUsd
                if rests_on_an_hourly_cost =>
            {
                Label::Estimate
            }
            _ => Label::Measured,
        }
    }
}
