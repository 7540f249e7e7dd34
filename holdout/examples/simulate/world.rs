//! Made-up traffic whose true quality and cost are known.

use std::f64::consts::TAU;

use holdgate_holdout::{Labels, Rules, Score, UnitRow};
use holdgate_pricing::Usd;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::judge::Judge;

pub(crate) type Rng = rand::rngs::Xoshiro256PlusPlus;

/// Pairs hold control's value, then the candidates'. Control's mean job costs $1.
#[derive(Clone)]
pub(crate) struct World {
    pub(crate) rules: Rules,
    pub(crate) design: Design,
    /// Control's success rate.
    pub(crate) rate: f64,
    /// How much lower the candidates' is.
    pub(crate) drop: f64,
    /// How much less the candidates' mean job costs.
    pub(crate) saving: f64,
    pub(crate) costs: [Cost; 2],
    /// Tasks whose costs are drawn from, where there are any, and multiply `costs`.
    pub(crate) observed: Vec<[f64; 2]>,
    pub(crate) feedback: [Feedback; 2],
    /// How far both arms' success rate swings over time.
    pub(crate) rate_drift: f64,
    /// How far their jobs' size does.
    pub(crate) cost_drift: f64,
    /// Whether `max_job_cost` cuts jobs off, which then fail.
    pub(crate) cuts_off: bool,
    /// The share of jobs whose cost is known only as an estimate.
    pub(crate) interrupted: f64,
    /// An estimate divided by the true cost.
    pub(crate) estimate_bias: [f64; 2],
    /// The share of the candidates' jobs that is never recorded.
    pub(crate) lost: f64,
    /// The share of the candidates' jobs in which they refuse a request, which control answers.
    pub(crate) refused: f64,
    /// Whether such a job keeps the outcome of control's answer, which the method does not allow.
    pub(crate) hides_refusals: bool,
    /// Gives the outcomes, where there is one.
    pub(crate) judge: Option<Judge>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Design {
    Jobs,
    Scores,
    /// Users return, and differ in how often their jobs succeed.
    Users,
    /// Both arms run each task, and differ in result on this share of them.
    Paired {
        discordant: f64,
    },
}

/// The shape of job costs. Each has a mean of 1.
#[derive(Clone, Copy)]
pub(crate) enum Cost {
    Lognormal {
        sigma: f64,
    },
    /// Lognormal, but `times` as dear with probability `chance`.
    Spiky {
        sigma: f64,
        chance: f64,
        times: f64,
    },
    Pareto {
        shape: f64,
        limit: f64,
    },
}

/// The shares of failures and of successes that are reported within the window.
#[derive(Clone, Copy)]
pub(crate) struct Feedback {
    pub(crate) failures: f64,
    pub(crate) successes: f64,
    pub(crate) rest: Rest,
}

/// What becomes of the other outcomes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rest {
    Never,
    Late,
    /// Reported as successes, and corrected after the window.
    Corrected,
}

impl World {
    /// The same traffic, with a candidate that is as good as control and saves at least 60%.
    pub(crate) fn with_good_candidate(&self) -> Self {
        let (saving, feedback) = (self.saving.max(0.6), [self.feedback[0]; 2]);
        Self { drop: 0.0, refused: 0.0, saving, feedback, ..self.clone() }
    }

    /// The same judge, taken at its word.
    pub(crate) fn trusting_its_judge(&self) -> Self {
        Self { rules: Rules { labels: Labels::TrustedJudge, ..self.rules.clone() }, ..self.clone() }
    }

    /// The same traffic, with a true outcome for every job.
    pub(crate) fn with_people_alone(&self) -> Self {
        let rules = Rules { labels: Labels::Reported, ..self.rules.clone() };
        Self { rules, judge: None, ..self.clone() }
    }

    /// The outcome of the `nth` job, for a user who succeeds `luck` more often than most.
    pub(crate) fn outcome(&self, rng: &mut Rng, side: usize, nth: u64, luck: f64) -> f64 {
        let rate = self.rate - [0.0, self.drop][side] + swing(self.rate_drift, nth) + luck;
        if self.design == Design::Scores && rng.random() {
            rate + rng.random_range(-0.2..0.2)
        } else {
            f64::from(rng.random::<f64>() < rate)
        }
    }

    /// Both arms' runs of one task, whose size they share.
    pub(crate) fn task(&self, rng: &mut Rng, nth: u64, discordant: f64) -> [UnitRow; 2] {
        let [control_only, candidate_only] =
            [self.drop, -self.drop].map(|gap| discordant.midpoint(gap));
        let place = rng.random::<f64>();
        let sizes = self.observed_sizes(rng).unwrap_or_else(|| [lognormal(rng, 0.7); 2]);
        let passed =
            [place < self.rate, (control_only..self.rate + candidate_only).contains(&place)];
        let runs = [0, 1].map(|side| self.job(rng, side, nth, passed[side].into(), sizes[side]));
        let Some(judge) = self.judge else { return runs };
        let drawn = Judge::is_drawn(rng, &self.rules);
        [0, 1].map(|side| judge.label(rng, side, runs[side], drawn))
    }

    pub(crate) fn observed_sizes(&self, rng: &mut Rng) -> Option<[f64; 2]> {
        self.observed.choose(rng).copied()
    }

    /// A job as the ledger would hold it once its window has passed.
    pub(crate) fn job(
        &self,
        rng: &mut Rng,
        side: usize,
        nth: u64,
        outcome: f64,
        size: f64,
    ) -> UnitRow {
        if side > 0 && self.refused > 0.0 && rng.random_bool(self.refused) {
            let answered = UnitRow { fell_back: 1, ..self.job(rng, 0, nth, outcome, size) };
            let failed = UnitRow { outcomes: 1, score: 0, late: 0, ..answered };
            return if self.hides_refusals { answered } else { failed };
        }
        let price = [1.0, 1.0 - self.saving][side] * (1.0 + swing(self.cost_drift, nth));
        let cost = price * size * self.costs[side].draw(rng);
        let cap = self.rules.max_job_cost.filter(|cap| self.cuts_off && cost > cap.as_f64());
        // The method counts a capped control job as a success.
        let outcome = if cap.is_some() { f64::from(side == 0) } else { outcome };
        let mut row = UnitRow {
            calls: 1,
            capped: cap.is_some().into(),
            ..self.feedback[side].report(rng, outcome)
        };
        if self.interrupted > 0.0 && rng.random_bool(self.interrupted) {
            row.estimate = Usd::nearest(cost * self.estimate_bias[side]);
            (row.unpriced_calls, row.estimated_calls) = (1, 1);
        } else {
            row.cost = cap.unwrap_or_else(|| Usd::nearest(cost));
        }
        row
    }
}

impl Feedback {
    pub(crate) const FULL: Self = Self { failures: 1.0, successes: 1.0, rest: Rest::Never };

    pub(crate) fn report(self, rng: &mut Rng, outcome: f64) -> UnitRow {
        let in_time = rng.random_bool(if outcome < 0.5 { self.failures } else { self.successes });
        let seen = match self.rest {
            _ if in_time => Score::new(outcome),
            Rest::Corrected => Some(Score::PASS),
            Rest::Never | Rest::Late => None,
        };
        UnitRow {
            jobs: 1,
            outcomes: seen.is_some().into(),
            score: seen.map_or(0, Score::millionths),
            late: (!in_time && self.rest != Rest::Never).into(),
            ..UnitRow::default()
        }
    }
}

impl Cost {
    fn draw(self, rng: &mut Rng) -> f64 {
        match self {
            Self::Lognormal { sigma } => lognormal(rng, sigma),
            Self::Spiky { sigma, chance, times } => {
                let spike = if rng.random_bool(chance) { times } else { 1.0 };
                lognormal(rng, sigma) * spike / (1.0 + chance * (times - 1.0))
            }
            Self::Pareto { shape, limit } => {
                let mean = 1.0 + (1.0 - limit.powf(1.0 - shape)) / (shape - 1.0);
                rng.random::<f64>().powf(-1.0 / shape).min(limit) / mean
            }
        }
    }
}

fn lognormal(rng: &mut Rng, sigma: f64) -> f64 {
    if sigma == 0.0 {
        return 1.0;
    }
    let normal =
        (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt() * (TAU * rng.random::<f64>()).cos();
    (sigma * normal - sigma * sigma / 2.0).exp()
}

/// A wave that repeats every 2,000 jobs.
fn swing(height: f64, nth: u64) -> f64 {
    if height == 0.0 { 0.0 } else { height * (TAU * nth as f64 / 2000.0).sin() }
}
