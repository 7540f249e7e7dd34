//! A verdict in one plain sentence.

use crate::bounds::{WALD_FLOOR, passing_margin, wald};
use crate::comparison::Comparison;
use crate::describe::{count, planned_percent};
use crate::planner::WIDEST_MARGIN;
use crate::rules::{CostMetric, Labels, MissingOutcome, Rules};
use crate::sums::ArmSums;
use crate::verdict::{GateState, Reason, Verdict};

/// What `stated` rules take for granted where they score a job that has no outcome.
pub fn reporting_assumption(stated: &Rules) -> Option<String> {
    let (kind, kinds) = match stated.missing_outcome {
        MissingOutcome::Exclude => return None,
        MissingOutcome::Success => ("failure", "failures"),
        MissingOutcome::Failure => ("success", "successes"),
    };
    if stated.reporting_rate >= 1.0 {
        return Some(format!(
            "This assumes that every {kind} is reported. If only some are, a much worse candidate \
             can pass, so give a new test their share as `reporting_rate`."
        ));
    }
    let [share, true_margin, margin] =
        [stated.reporting_rate, stated.margin, stated.as_reported().margin].map(planned_percent);
    Some(format!(
        "This assumes that {share}% of {kinds} are reported, so the margin of {true_margin} points \
         in true outcomes is {margin} in reported ones."
    ))
}

pub(crate) struct Summary<'a> {
    pub(crate) rules: &'a Rules,
    /// The gate's margin divided by the one that the user stated.
    pub(crate) margin_scale: f64,
    pub(crate) control: &'a ArmSums,
    /// The candidate that sets the experiment's verdict.
    pub(crate) name: &'a str,
    pub(crate) comparison: &'a Comparison,
    pub(crate) candidates: usize,
}

impl Summary<'_> {
    pub(crate) fn sentence(&self) -> String {
        let ending = match self.comparison.verdict {
            Verdict::Adopt => self.uncapped(),
            Verdict::Inconclusive => self.way_on(),
            Verdict::InsufficientEvidence => self.outlook(),
            Verdict::RejectQuality | Verdict::RejectCost | Verdict::Incomplete => String::new(),
        };
        format!("{}: {}{ending}{}.", self.opening(), self.grounds(), self.unchecked())
    }

    /// The verdict and the candidate that it is about.
    pub(crate) fn opening(&self) -> String {
        let name = match self.name {
            "candidate" if self.candidates == 1 => "the candidate".into(),
            name => format!("`{name}`"),
        };
        let reject =
            if self.candidates > 1 { "Reject every candidate, among them" } else { "Reject" };
        let verdict = match self.comparison.verdict {
            Verdict::Adopt => "Adopt",
            Verdict::RejectQuality | Verdict::RejectCost => reject,
            Verdict::Inconclusive => "The test ended without a decision on",
            Verdict::InsufficientEvidence => "Not enough evidence on",
            Verdict::Incomplete => "The data cannot support a verdict on",
        };
        format!("{verdict} {name}")
    }

    pub(crate) fn grounds(&self) -> String {
        match self.comparison.reason {
            Reason::BothGatesPass | Reason::QualityOpen | Reason::LabelsWaiting => {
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
            Reason::MissingOutcomes if self.outcomes_come_late() => self.late_outcomes(),
            Reason::MissingOutcomes => {
                "too many outcomes are missing, or more in one arm than the other, so report them \
                for every job, or set `missing_outcome` together with `reporting_rate`"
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

    /// Whether control would have most of its outcomes if the window were longer.
    fn outcomes_come_late(&self) -> bool {
        self.control.total.late > self.control.total.outcomes
    }

    fn late_outcomes(&self) -> String {
        format!(
            "{} of control's outcomes came after `outcome_window` and only {} within it, and late \
             ones do not count, so test again with a longer window",
            count(self.control.total.late),
            count(self.control.total.outcomes)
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
            _ if self.outcomes_come_late() => self.late_outcomes(),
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
                Reason::QualityOpen | Reason::CostOpen => format!(
                    "; if current rates hold, even a thousand times the units would not settle \
                     it{}",
                    self.way_on()
                ),
                _ => String::new(),
            };
        };
        // More units bring no verdict while their outcomes are missing or late.
        let lacks_outcomes = self.control.units > 0 && self.control.reported == 0;
        if reason == Reason::TooFewOutcomes && (lacks_outcomes || self.outcomes_come_late()) {
            return String::new();
        }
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

    /// Why an open gate does not close, and the plan under which figures like these would pass.
    fn way_on(&self) -> String {
        match (self.comparison.reason, self.comparison.cost.and_then(|gate| gate.lower)) {
            (Reason::QualityOpen, _) => self.wider_margin().unwrap_or_default(),
            (Reason::CostOpen, Some(lower)) if lower >= 0.02 => format!(
                "; a new test with a `min_saving` under {}% would pass on figures like these",
                (lower * 100.0).floor()
            ),
            _ => String::new(),
        }
    }

    fn wider_margin(&self) -> Option<String> {
        let (gate, margin) = (self.comparison.quality?, self.rules.margin);
        // Where the guard view sets the lower bound, this lies below the estimate.
        let diff = gate.diff.min(gate.lower + wald(gate.variance, self.rules));
        let needed = passing_margin(diff, gate.variance, self.rules) / self.margin_scale;
        let needed = ((needed * 1000.0).floor() + 1.0) / 1000.0;
        let floor = match diff <= -(1.0 - WALD_FLOOR) * margin {
            true => format!(
                "; the lower bound never comes closer to the estimate than {WALD_FLOOR} × `margin`, \
                 so a drop of {} points or more cannot pass",
                planned_percent((1.0 - WALD_FLOOR) * margin)
            ),
            false => String::new(),
        };
        Some(match needed <= WIDEST_MARGIN {
            true => format!(
                "{floor}; a new test with `margin = {needed}` would pass quality on figures like \
                 these"
            ),
            false => format!("{floor}; no margin that a plan allows would pass on these figures"),
        })
    }

    pub(crate) fn unchecked(&self) -> &'static str {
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
