//! An experiment's record. Its card takes only a [`Verified`], so it shows nothing unchecked.

use askama::Template;
use holdgate_holdout::describe::{count, dollars, planned_percent, rate};
use holdgate_holdout::plan::{CONTROL, CostBasis, Unit};
use holdgate_holdout::record::{Differences, NOTICE, Record, Verified};
use holdgate_holdout::{ArmFigures, CostMetric, Rules, Target};
use serde_json::json;

use super::Held;
use crate::figures::shown_label;

#[derive(Template)]
#[template(path = "experiment.html", config = "src/commands/verify/askama.toml")]
struct Card<'a> {
    record: &'a Verified,
    rules: Rules,
    pinned: bool,
    arms: Vec<Arm<'a>>,
}

struct Arm<'a> {
    name: &'a str,
    target: &'a Target,
    figures: ArmFigures,
}

pub(super) fn verify(record: &Record, pin: Option<&str>) -> Result<Held, Differences> {
    let verified = record.verify(pin)?;
    let Verified { plan, label, conclusion, .. } = &verified;
    let shown = shown_label(label, verified.is_final);
    let of_candidates: u64 = verified.candidates.values().map(|arm| arm.sums.units).sum();
    let units = count(verified.control.units + of_candidates);
    let standing = if verified.is_final { "final" } else { "not final" };
    Ok(Held {
        text: format!(
            "The record holds: its digests, the arms of {units} units and its result all follow.\n\n\
             {}: {} ({shown}, {standing})\n{}",
            plan.name, conclusion.verdict, conclusion.summary,
        ),
        json: json!({
            "experiment": plan.name,
            "label": label,
            "verdict": conclusion.verdict,
            "final": verified.is_final,
            "winner": conclusion.winner,
            "reason": conclusion.reason,
            "summary": conclusion.summary,
            "plan_digest": verified.plan_digest,
        }),
        card: render(&verified, pin.is_some()),
        digest: verified.digest,
        notice: NOTICE,
    })
}

fn render(record: &Verified, pinned: bool) -> askama::Result<String> {
    let rules = record.plan.rules();
    let arms = record.plan.arms().filter_map(|(name, target)| {
        let sums =
            if name == CONTROL { &record.control } else { &record.candidates.get(name)?.sums };
        Some(Arm { name, target, figures: ArmFigures::new(&rules, sums) })
    });
    Card { record, arms: arms.collect(), rules, pinned }.render()
}

impl Card<'_> {
    fn is_synthetic(&self) -> bool {
        self.record.label == "synthetic"
    }

    fn standing(&self) -> &str {
        shown_label(&self.record.label, self.record.is_final)
    }

    fn headline(&self) -> String {
        let conclusion = &self.record.conclusion;
        match self.arms.iter().find(|arm| Some(arm.name) == conclusion.winner.as_deref()) {
            Some(winner) => format!("Adopt {}", winner.target.model),
            None => conclusion.verdict.in_words().into(),
        }
    }

    /// The winner's lower bound on its saving, rounded down: an estimate at the moment of stopping
    /// leans towards the verdict.
    fn least_saving(&self) -> Option<String> {
        let winner = self.record.candidates.get(self.record.conclusion.winner.as_ref()?)?;
        Some(planned_percent((winner.comparison.cost?.lower? * 1000.0).floor() / 1000.0))
    }

    fn output(&self) -> &'static str {
        match self.rules.cost_metric {
            CostMetric::PerSuccess => "success",
            CostMetric::PerJob => "job",
        }
    }

    fn units(&self) -> &'static str {
        match self.record.plan.unit {
            Unit::Job => "Jobs",
            Unit::User => "Users",
        }
    }

    fn cost_basis(&self) -> &'static str {
        match self.record.plan.cost_basis {
            CostBasis::Spend => "model calls and other reported charges",
            CostBasis::Effective => "calls, charges, people's time, remediation and incidents",
        }
    }

    fn caveats(&self) -> Vec<String> {
        let total = |of: fn(&ArmFigures) -> u64| self.arms.iter().map(|arm| of(&arm.figures)).sum();
        let counted = [
            (
                total(|arm| arm.unpriced_calls),
                "Calls of unknown cost, left out of the amounts above",
            ),
            (
                total(|arm| arm.estimated_calls),
                "Of those, calls that the saving includes by estimate",
            ),
            (
                total(|arm| arm.judge.map_or(0, |judge| judge.audited)),
                "Success rates are a judge's, corrected by people's labels on this many jobs",
            ),
            (
                if self.record.plan.trust_judge { total(|arm| arm.outcomes) } else { 0 },
                "Outcomes that are a judge's unchecked word, which makes this an estimate",
            ),
            (total(|arm| arm.jobs - arm.outcomes), "Jobs with no outcome in time"),
            (
                total(|arm| arm.capped),
                "Jobs stopped by the cap, which in control count as successes",
            ),
        ];
        let present = counted.into_iter().filter(|(number, _)| *number > 0);
        present.map(|(number, what)| format!("{what}: {}.", count(number))).collect()
    }
}
