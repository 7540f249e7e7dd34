//! Success rates from a judge's labels, corrected arm by arm by the audit.
//!
//! This is the PPI++ mean (Angelopoulos, Duchi and Zrnic): people's rate on the audited jobs, moved
//! by how far those differ from all jobs in the judge's eyes. A poor judge only widens the bounds.

use crate::bounds::{Variance, guard};
use crate::cost::{CostEvidence, CostView, Spend};
use crate::moments::{Moments, Quantity};
use crate::quality::{Difference, QualityEvidence};
use crate::rules::{CostMetric, Rules};
use crate::sums::ArmSums;

#[derive(Clone, Copy, Debug)]
pub(crate) struct CorrectedRate {
    pub(crate) rate: f64,
    sampling_variance: f64,
    audited: f64,
}

impl CorrectedRate {
    /// Returns the arm's corrected rate, or `None` until a job has been audited.
    pub(crate) fn of(sums: &ArmSums) -> Option<Self> {
        let audit = &sums.total.audit;
        let (audited, units) = (audit.audited() as f64, sums.units as f64);
        if audited == 0.0 || units == 0.0 {
            return None;
        }
        let [judge, human] =
            [audit.judge_passed(), audit.human_passed()].map(|passed| passed as f64 / audited);
        let [judge_spread, human_spread] = [judge, human].map(|rate| rate * (1.0 - rate));
        let covariance = f64::from(audit.pass_pass) / audited - judge * human;
        let weight =
            if judge_spread > 0.0 { (covariance / judge_spread).clamp(0.0, 1.0) } else { 0.0 };
        let unexplained = human_spread - 2.0 * weight * covariance + weight * weight * judge_spread;
        let from_audit = ((1.0 - audited / units) * unexplained / audited).max(0.0);
        Some(Self {
            rate: (human + weight * (sums.passed as f64 / units - judge)).clamp(0.0, 1.0),
            sampling_variance: from_audit + human_spread / units,
            audited,
        })
    }

    fn variance(&self, guard: f64) -> Variance {
        Variance { sampling: self.sampling_variance, guard: guard / self.audited.powi(2) }
    }
}

/// What both gates read; none until each arm has `min_outcomes` audited jobs.
pub(crate) fn corrected_evidence(
    rules: &Rules,
    sums: [&ArmSums; 2],
) -> Option<(QualityEvidence, CostEvidence)> {
    let enough =
        |arm| CorrectedRate::of(arm).filter(|rate| rate.audited >= rules.min_outcomes as f64);
    let rates = [enough(sums[0])?, enough(sums[1])?];
    let guard = guard(rates[0].audited, rates[1].audited);
    let variances = rates.map(|rate| rate.variance(guard));
    let main = Difference {
        estimate: rates[1].rate - rates[0].rate,
        variance: Variance {
            sampling: variances[0].sampling + variances[1].sampling,
            guard: variances[0].guard + variances[1].guard,
        },
    };
    let arms = sums.map(Moments::of);
    let spend = |side: usize, cost| {
        let per_job = Spend::from(arms[side].ratio(cost, Quantity::JOBS));
        match rules.cost_metric {
            CostMetric::PerJob => per_job,
            CostMetric::PerSuccess => per_job.per_success(rates[side].rate, variances[side]),
        }
    };
    let cost = CostEvidence::new(rules, arms.each_ref(), |control, candidate| CostView {
        control: spend(0, control),
        candidate: spend(1, candidate),
        cross: 0.0,
    });
    Some((QualityEvidence { main, guard: None }, cost))
}
