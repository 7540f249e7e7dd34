//! One candidate against control: the checks on the data, the two gates, and the verdict they give.

use serde::{Deserialize, Serialize};
use statrs::function::beta::checked_ln_beta;
use utoipa::ToSchema;

use crate::correction::corrected_evidence;
use crate::cost::{CostEvidence, CostGate};
use crate::moments::Moments;
use crate::planner::{max_units, size, whole_units};
use crate::quality::{QualityEvidence, QualityGate, reporting_differs};
use crate::rules::{MissingOutcome, Rules};
use crate::sums::ArmSums;
use crate::verdict::{GateState, Reason, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub verdict: Verdict,
    pub reason: Reason,
    pub quality: Option<QualityGate>,
    pub cost: Option<CostGate>,
    /// Further units, control's and this candidate's together, to a verdict if current rates hold.
    pub more_units: Option<u64>,
    /// With an audited judge, the human labels still to give in these two arms: those of drawn
    /// jobs that wait, and the audit's share of `more_units`.
    pub labels_needed: Option<u64>,
    /// The units, counted the same way, at which the test ends undecided.
    pub max_units: u64,
}

impl Comparison {
    pub fn without_figures(verdict: Verdict, reason: Reason, max_units: u64) -> Self {
        Self {
            verdict,
            reason,
            quality: None,
            cost: None,
            more_units: None,
            labels_needed: None,
            max_units,
        }
    }

    /// Returns the comparison as it stands when this many calls are missing from the evidence.
    /// Their costs are unknown, so as with unpriced calls only a failure of quality stands.
    pub fn lacking(self, unrecorded_calls: u64) -> Self {
        if unrecorded_calls == 0 || self.verdict == Verdict::RejectQuality {
            return self;
        }
        let (verdict, reason) = (Verdict::Incomplete, Reason::UnrecordedCalls);
        Self { verdict, reason, cost: None, more_units: None, ..self }
    }

    /// What is shown while a final verdict cannot be recorded.
    pub fn withheld(self) -> Self {
        match self.verdict.is_final() {
            true => Self { verdict: Verdict::Incomplete, reason: Reason::ReplicaBehind, ..self },
            false => self,
        }
    }

    /// Returns the comparison as it stands once the experiment is stopped.
    pub fn closed(self) -> Self {
        let (verdict, reason) = match (self.verdict, self.quality) {
            (Verdict::InsufficientEvidence, None) => (self.verdict, Reason::TooFewOutcomes),
            (Verdict::InsufficientEvidence, Some(_)) => (Verdict::Inconclusive, self.reason),
            _ => return self,
        };
        Self { verdict, reason, more_units: None, labels_needed: None, ..self }
    }
}

/// The verdict on randomised arms. It may be asked for after every unit.
pub fn compare(
    rules: &Rules,
    control: &ArmSums,
    candidate: &ArmSums,
    min_duration_passed: bool,
) -> Comparison {
    let pair = ArmPair::new(rules, [control, candidate]);
    let comparison = if sample_ratio_is_off(rules, control.units, candidate.units) {
        pair.without_figures(Verdict::Incomplete, Reason::SampleRatioMismatch)
    } else if let Some(too_few) = pair.too_few_outcomes() {
        too_few
    } else if let Some(audit_rate) = rules.audit_rate() {
        pair.correct(audit_rate)
    } else {
        let arms = [Moments::of(control), Moments::of(candidate)];
        pair.apply_gates(
            &QualityEvidence::between(rules, &arms),
            &CostEvidence::between(rules, &arms, None),
            rules.missing_outcome == MissingOutcome::Exclude && reporting_differs(rules, &arms),
        )
    };
    let comparison = Comparison { labels_needed: pair.labels_needed(&comparison), ..comparison };
    match comparison.verdict {
        Verdict::Adopt | Verdict::Inconclusive if !min_duration_passed => Comparison {
            verdict: Verdict::InsufficientEvidence,
            reason: Reason::MinDuration,
            ..comparison
        },
        _ => comparison,
    }
}

/// Whether the arms' sizes give a Bayes factor of 1,000 against the planned share, which chance
/// reaches at most once in 1,000 experiments however often one looks.
fn sample_ratio_is_off(rules: &Rules, control: u64, candidate: u64) -> bool {
    let (control, candidate, share) = (control as f64, candidate as f64, rules.pair_share());
    let (a, b) = (100.0 * share, 100.0 * (1.0 - share));
    let (Ok(after), Ok(before)) =
        (checked_ln_beta(a + candidate, b + control), checked_ln_beta(a, b))
    else {
        return false;
    };
    after - before - candidate * share.ln() - control * (-share).ln_1p() >= 1000f64.ln()
}

/// The steps of a verdict that randomised and paired designs share.
pub(crate) struct ArmPair<'a> {
    rules: &'a Rules,
    arms: [&'a ArmSums; 2],
    units: u64,
    reported: u64,
    max_units: u64,
}

impl<'a> ArmPair<'a> {
    pub(crate) fn new(rules: &'a Rules, arms: [&'a ArmSums; 2]) -> Self {
        let units = arms[0].units.saturating_add(arms[1].units);
        let reported = arms[0].reported.saturating_add(arms[1].reported);
        Self { rules, arms, units, reported, max_units: max_units(rules, units, reported) }
    }

    pub(crate) fn without_figures(&self, verdict: Verdict, reason: Reason) -> Comparison {
        Comparison::without_figures(verdict, reason, self.max_units)
    }

    pub(crate) fn too_few_outcomes(&self) -> Option<Comparison> {
        let outcomes = self.arms.map(|arm| self.rules.outcomes(arm.units, arm.reported));
        (outcomes[0].min(outcomes[1]).min(self.reported) < self.rules.min_outcomes)
            .then(|| self.short_of_outcomes())
    }

    fn short_of_outcomes(&self) -> Comparison {
        self.undecided(Reason::TooFewOutcomes, || {
            size(self.rules).expected_units.checked_sub(self.units).filter(|more| *more > 0)
        })
    }

    /// The verdict on a judge's labels, which never decide alone.
    fn correct(&self, audit_rate: f64) -> Comparison {
        if audit_rate == 0.0 || self.arms.iter().any(|arm| arm.total.audit.is_unfinished()) {
            return self.without_figures(Verdict::Incomplete, Reason::JudgeNotAudited);
        }
        match corrected_evidence(self.rules, self.arms) {
            Some((quality, cost)) => self.apply_gates(&quality, &cost, false),
            None => self.short_of_outcomes(),
        }
    }

    fn labels_needed(&self, comparison: &Comparison) -> Option<u64> {
        let audit_rate = self.rules.audit_rate()?;
        let audits = self.arms.map(|arm| arm.total.audit);
        let waiting = audits[0].waiting() + audits[1].waiting();
        match comparison.reason {
            // Nothing is drawn, so this is the least that any audit takes.
            Reason::JudgeNotAudited if audit_rate == 0.0 => {
                Some(whole_units(2.0 * self.rules.min_outcomes as f64))
            }
            Reason::JudgeNotAudited => Some(waiting),
            _ => {
                let more = comparison.more_units.filter(|_| audit_rate > 0.0)?;
                Some(whole_units(waiting as f64 + more as f64 * audit_rate))
            }
        }
    }

    pub(crate) fn apply_gates(
        &self,
        quality_evidence: &QualityEvidence,
        cost_evidence: &CostEvidence,
        reporting_differs: bool,
    ) -> Comparison {
        let quality = quality_evidence.gate(self.rules, 1.0);
        let trusted = !reporting_differs && !self.arms.iter().any(|arm| arm.lacks_prices());
        let cost = trusted.then(|| cost_evidence.gate(self.rules, 1.0));
        let decided = |verdict, reason| self.without_figures(verdict, reason);
        let more_units = || self.more_units(quality_evidence, cost_evidence);
        let comparison = match (quality.state, cost.map(|gate| gate.state)) {
            (GateState::Fail, _) => decided(Verdict::RejectQuality, Reason::QualityWorse),
            _ if reporting_differs => return decided(Verdict::Incomplete, Reason::MissingOutcomes),
            (_, None) => decided(Verdict::Incomplete, Reason::UnpricedCalls),
            (_, Some(GateState::Fail)) => decided(Verdict::RejectCost, Reason::SavingTooSmall),
            (GateState::Open, _) => self.undecided(Reason::QualityOpen, more_units),
            (_, Some(GateState::Open)) => self.undecided(Reason::CostOpen, more_units),
            _ if self.many_outcomes_came_late() => {
                decided(Verdict::Incomplete, Reason::LateOutcomes)
            }
            _ => decided(Verdict::Adopt, Reason::BothGatesPass),
        };
        Comparison { quality: Some(quality), cost, ..comparison }
    }

    fn undecided(&self, reason: Reason, more_units: impl FnOnce() -> Option<u64>) -> Comparison {
        if self.units >= self.max_units {
            return self.without_figures(Verdict::Inconclusive, reason);
        }
        let waiting = self.without_figures(Verdict::InsufficientEvidence, reason);
        Comparison { more_units: more_units(), ..waiting }
    }

    /// Estimates the further units to a verdict, by growing the sample a tenth at a time, to about
    /// a thousand times its size.
    fn more_units(&self, quality: &QualityEvidence, cost: &CostEvidence) -> Option<u64> {
        let decides = |growth: &f64| {
            matches!(
                (quality.gate(self.rules, *growth).state, cost.gate(self.rules, *growth).state),
                (GateState::Fail, _) | (_, GateState::Fail) | (GateState::Pass, GateState::Pass)
            )
        };
        let growth =
            std::iter::successors(Some(1.1), |growth| Some(growth * 1.1)).take(72).find(decides)?;
        Some(whole_units((growth - 1.0) * self.units as f64))
    }

    fn many_outcomes_came_late(&self) -> bool {
        self.arms.iter().any(|ArmSums { total, .. }| {
            10 * u128::from(total.late) > self.rules.outcomes(total.jobs, total.outcomes).into()
        })
    }
}
