//! A verdict in one plain sentence.

use crate::comparison::Comparison;
use crate::describe::{count, planned_percent};
use crate::rules::{CostMetric, Labels, Rules};
use crate::sums::ArmSums;
use crate::verdict::{GateState, Reason, Verdict};

pub(crate) struct Summary<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) control: &'a ArmSums,
    /// The candidate that sets the experiment's verdict.
    pub(crate) name: &'a str,
    pub(crate) comparison: &'a Comparison,
    pub(crate) candidates: usize,
}

impl Summary<'_> {
    pub(crate) fn sentence(&self) -> String {
        let name = match self.name {
            "candidate" if self.candidates == 1 => "the candidate".into(),
            name => format!("`{name}`"),
        };
        let reject =
            if self.candidates > 1 { "Reject every candidate, among them" } else { "Reject" };
        let (opening, ending) = match self.comparison.verdict {
            Verdict::Adopt => ("Adopt", self.uncapped()),
            Verdict::RejectQuality | Verdict::RejectCost => (reject, String::new()),
            Verdict::Inconclusive => ("The test ended without a decision on", String::new()),
            Verdict::InsufficientEvidence => ("Not enough evidence on", self.outlook()),
            Verdict::Incomplete => ("The data cannot support a verdict on", String::new()),
        };
        format!("{opening} {name}: {}{ending}{}.", self.grounds(), self.unchecked())
    }

    fn grounds(&self) -> String {
        match self.comparison.reason {
            Reason::BothGatesPass | Reason::QualityOpen => {
                format!("{}, and {}", self.quality(), self.cost())
            }
            Reason::CostOpen => format!("{}, but {}", self.quality(), self.cost()),
            Reason::QualityWorse => self.quality(),
            Reason::SavingTooSmall => self.cost(),
            Reason::TooFewOutcomes => self.too_few_outcomes(),
            Reason::MinDuration if self.comparison.quality.is_none() => {
                format!("`min_duration` has not passed, and {}", self.too_few_outcomes())
            }
            Reason::MinDuration => {
                format!(
                    "`min_duration` has not passed; so far {}, and {}",
                    self.quality(),
                    self.cost()
                )
            }
            Reason::SampleRatioMismatch => format!(
                "the arms' sizes are too far from the planned share of {}% to be chance, so find what \
                 drops or moves units in one arm",
                planned_percent(self.rules.share)
            ),
            Reason::MissingOutcomes => {
                "too many outcomes are missing, or more in one arm than the \
                other, so report them for every job or set `missing_outcome`"
                    .into()
            }
            Reason::UnpricedCalls => {
                "more than 1% of an arm's calls have no known cost, so supply the missing prices"
                    .into()
            }
            Reason::LateOutcomes => {
                "both gates pass, but more than 10% of an arm's outcomes came or \
                changed after the window, so test again with a longer `outcome_window`"
                    .into()
            }
            Reason::UnrecordedCalls => {
                "calls were served unrecorded while the ledger could not be written, so stop this \
                test and start it again under a new name"
                    .into()
            }
            Reason::ReplicaBehind => {
                "a replica has yet to send its calls to the database, and the verdict waits for them".into()
            }
            Reason::PartialOverlap => {
                "the arms share only some of their tasks, so run the missing ones in both arms"
                    .into()
            }
            Reason::JudgeNotAudited => self.not_audited(),
            Reason::AuditNotRandom => {
                "the judge rates the jobs that people labelled unlike the rest, so have people \
                label a random sample instead"
                    .into()
            }
        }
    }

    fn not_audited(&self) -> String {
        let labels = self.comparison.labels_needed.unwrap_or_default();
        if self.rules.audit_rate().is_none_or(|rate| rate == 0.0) {
            return format!(
                "a judge's labels cannot decide alone, so have people label a random sample of at \
                 least {} jobs (`audit_rate`), or settle for an estimate (`trust_judge`)",
                count(labels)
            );
        }
        format!(
            "a judge's labels count only once the jobs drawn for audit are labelled, which needs {}",
            more(labels, "human label")
        )
    }

    fn too_few_outcomes(&self) -> String {
        let needed = count(self.rules.min_outcomes);
        match self.control {
            ArmSums { units: 0, .. } => {
                format!(
                    "each arm needs {needed} units with an outcome, and control has no units to count"
                )
            }
            ArmSums { units, reported: 0, .. } => format!(
                "each arm needs {needed} units with an outcome, and control has none among its {}, so \
                 check that outcomes are reported",
                count(*units)
            ),
            ArmSums { reported, total, .. } if self.rules.audit_rate().is_some() => format!(
                "each arm needs {needed} jobs with a judge's label and {needed} with a human one, \
                 and control has {} and {}",
                count(*reported),
                count(total.audit.audited())
            ),
            ArmSums { reported, .. } if *reported < self.rules.min_outcomes => {
                format!(
                    "each arm needs {needed} units with an outcome, and control has {}",
                    count(*reported)
                )
            }
            _ => {
                format!("each arm needs {needed} units with an outcome, and only control has them")
            }
        }
    }

    fn quality(&self) -> String {
        let Some(gate) = self.comparison.quality else { return "quality is unknown".into() };
        let relation = match gate.state {
            GateState::Pass => "is within",
            GateState::Open => "is not shown to be within",
            GateState::Fail => "is worse than control's and beyond",
        };
        let (figures, margin) = (gate.describe(self.rules), planned_percent(self.rules.margin));
        format!("quality, at {figures}, {relation} the {margin}-point margin")
    }

    fn cost(&self) -> String {
        let Some(gate) = self.comparison.cost else { return "the saving is unknown".into() };
        let relation = match (gate.state, gate.saving) {
            (GateState::Fail, None) => {
                return "control costs nothing, so there is nothing to save".into();
            }
            (_, None) => {
                return "an arm has no success, so its cost per success is undefined".into();
            }
            (GateState::Pass, _) => "is above",
            (GateState::Open, _) => "is not shown to be above",
            (GateState::Fail, _) => "is below",
        };
        let per = match self.rules.cost_metric {
            CostMetric::PerSuccess => "success",
            CostMetric::PerJob => "job",
        };
        let (figures, required) =
            (gate.describe(self.rules), planned_percent(self.rules.min_saving));
        format!("the saving per {per}, at {figures}, {relation} the required {required}%")
    }

    fn outlook(&self) -> String {
        let Comparison { more_units, labels_needed, max_units, reason, .. } = *self.comparison;
        let Some(more_units) = more_units else {
            return match reason {
                Reason::QualityOpen | Reason::CostOpen => {
                    "; if current rates hold, even a thousand times the units would not settle it"
                        .into()
                }
                _ => String::new(),
            };
        };
        // The sample-ratio check has passed, so control's units tell the size of both arms.
        let units = self.control.units as f64 / (1.0 - self.rules.pair_share());
        let beyond = if units + more_units as f64 > max_units as f64 {
            format!(", which lies beyond `max_units` ({})", count(max_units))
        } else {
            String::new()
        };
        let basis = match reason {
            Reason::TooFewOutcomes => "if the plan's rates hold",
            _ => "if current rates hold",
        };
        let labels = labels_needed
            .map_or(String::new(), |labels| format!(" and {}", more(labels, "human label")));
        format!("; {basis}, a verdict needs about {}{labels}{beyond}", more(more_units, "unit"))
    }

    fn unchecked(&self) -> &'static str {
        match (self.rules.labels, self.comparison.quality) {
            (Labels::TrustedJudge, Some(_)) => "; this is an estimate, as nobody checked the judge",
            _ => "",
        }
    }

    fn uncapped(&self) -> String {
        match self.rules.max_job_cost {
            Some(_) => String::new(),
            None => "; without `max_job_cost` the saving is uncapped, and rare, very dear jobs could undo it"
                .into(),
        }
    }
}

fn more(number: u64, noun: &str) -> String {
    format!("{} more {noun}{}", count(number), if number == 1 { "" } else { "s" })
}
