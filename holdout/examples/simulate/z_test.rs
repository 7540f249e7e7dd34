//! What a team would do by hand: one-sided z-tests at `alpha`, repeated at every look.
//!
//! Every job is an independent row, estimates are taken at face value, and a job that was cut off
//! is a failure.

use holdgate_holdout::{MissingOutcome, Rules, Score, UnitRow, Verdict};
use statrs::distribution::{ContinuousCDF, Normal};

/// Sums of one row's score and cost times another's.
#[derive(Clone, Copy, Default)]
struct Products([[f64; 2]; 2]);

impl Products {
    fn add(&mut self, left: [f64; 2], right: [f64; 2]) {
        for (row, left) in self.0.iter_mut().zip(left) {
            row[0] += left * right[0];
            row[1] += left * right[1];
        }
    }

    /// Of cost less score times a cost per success, on each side.
    fn of_residuals(&self, left: f64, right: f64) -> f64 {
        let [[scores, score_cost], [cost_score, costs]] = self.0;
        costs - right * cost_score - left * score_cost + left * right * scores
    }
}

#[derive(Clone, Copy, Default)]
struct Arm {
    outcomes: f64,
    score: f64,
    cost: f64,
    products: Products,
    rejected: Option<Verdict>,
}

pub(crate) struct ZTest {
    critical: f64,
    missing_outcome: MissingOutcome,
    arms: Vec<Arm>,
    /// Control's times the candidate's, where they are paired.
    cross: Option<Products>,
}

fn score_and_cost(job: &UnitRow) -> [f64; 2] {
    let score = job.score as f64 / Score::PASS.millionths() as f64;
    [if job.capped > 0 { 0.0 } else { score }, (job.cost + job.estimate).as_f64()]
}

impl ZTest {
    pub(crate) fn new(rules: &Rules) -> Self {
        let critical = Normal::standard().inverse_cdf(1.0 - rules.alpha);
        let arms = vec![Arm::default(); rules.candidates + 1];
        Self { critical, missing_outcome: rules.missing_outcome, arms, cross: None }
    }

    pub(crate) fn add(&mut self, arm: usize, job: &UnitRow) {
        let job = &match self.missing_outcome {
            MissingOutcome::Success if job.outcomes == 0 => {
                UnitRow { outcomes: 1, score: Score::PASS.millionths(), ..*job }
            }
            MissingOutcome::Failure => UnitRow { outcomes: 1, ..*job },
            MissingOutcome::Success | MissingOutcome::Exclude => *job,
        };
        let (arm, values) = (&mut self.arms[arm], score_and_cost(job));
        arm.outcomes += job.outcomes as f64;
        arm.score += values[0];
        arm.cost += values[1];
        arm.products.add(values, values);
    }

    pub(crate) fn add_pair(&mut self, control: &UnitRow, candidate: &UnitRow) {
        self.add(0, control);
        self.add(1, candidate);
        self.cross.get_or_insert_default().add(score_and_cost(control), score_and_cost(candidate));
    }

    pub(crate) fn look(&mut self, rules: &Rules) -> Option<Verdict> {
        for arm in 1..self.arms.len() {
            if self.arms[arm].rejected.is_none() {
                match self.judge(rules, arm) {
                    Some(Verdict::Adopt) => return Some(Verdict::Adopt),
                    verdict => self.arms[arm].rejected = verdict,
                }
            }
        }
        self.arms[1..].iter().try_fold(Verdict::Inconclusive, |_, arm| arm.rejected)
    }

    /// Whether the candidate is estimated beyond the margin and significantly below control.
    pub(crate) fn sees_harm(&self, rules: &Rules) -> bool {
        self.quality(rules, 1)
            .is_some_and(|(diff, radius)| diff < -rules.margin && diff + radius < 0.0)
    }

    fn judge(&self, rules: &Rules, arm: usize) -> Option<Verdict> {
        let (diff, radius) = self.quality(rules, arm)?;
        let (log_ratio, log_radius) = self.cost(arm);
        let required = (1.0 - rules.min_saving).ln();
        if diff + radius < -rules.margin {
            Some(Verdict::RejectQuality)
        } else if log_ratio - log_radius > required {
            Some(Verdict::RejectCost)
        } else {
            let passes = diff - radius > -rules.margin && log_ratio + log_radius < required;
            passes.then_some(Verdict::Adopt)
        }
    }

    /// The difference in success rate and its radius.
    fn quality(&self, rules: &Rules, arm: usize) -> Option<(f64, f64)> {
        let arms = [self.arms[0], self.arms[arm]];
        let (outcomes, rates) =
            (arms.map(|arm| arm.outcomes), arms.map(|arm| arm.score / arm.outcomes));
        let own = |side: usize| {
            (arms[side].products.0[0][0] / outcomes[side] - rates[side].powi(2)) / outcomes[side]
        };
        let shared = self
            .cross
            .map_or(0.0, |cross| (cross.0[0][0] / outcomes[0] - rates[0] * rates[1]) / outcomes[0]);
        let radius = self.critical * (own(0) + own(1) - 2.0 * shared).max(0.0).sqrt();
        (outcomes[0].min(outcomes[1]) >= rules.min_outcomes as f64)
            .then_some((rates[1] - rates[0], radius))
    }

    /// The log ratio of costs per success and its radius, by the delta method.
    fn cost(&self, arm: usize) -> (f64, f64) {
        let arms = [self.arms[0], self.arms[arm]];
        let prices = arms.map(|arm| arm.cost / arm.score);
        let term = |products: Products, left: usize, right: usize| {
            products.of_residuals(prices[left], prices[right])
                / (arms[left].cost * arms[right].cost)
        };
        let shared = term(self.cross.unwrap_or_default(), 0, 1);
        let variance = term(arms[0].products, 0, 0) + term(arms[1].products, 1, 1) - 2.0 * shared;
        ((prices[1] / prices[0]).ln(), self.critical * variance.max(0.0).sqrt())
    }
}
