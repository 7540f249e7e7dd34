//! A shadow test's record. Its card takes only a [`Verified`], so it shows nothing unchecked.

use askama::Template;
use holdgate_holdout::Rules;
use holdgate_holdout::describe::{count, dollars, planned_percent};
use holdgate_holdout::plan::Differences as Settling;
use holdgate_holdout::record::Differences;
use holdgate_holdout::shadow::record::{NOTICE, Record, Verified};
use serde_json::json;

use super::Held;
use crate::figures::shown_label;

#[derive(Template)]
#[template(path = "shadow.html", config = "src/commands/verify/askama.toml")]
struct Card<'a> {
    record: &'a Verified,
    rules: Rules,
    pinned: bool,
}

pub(super) fn verify(record: &Record, pin: Option<&str>) -> Result<Held, Differences> {
    let verified = record.verify(pin)?;
    let Verified { plan, label, conclusion, .. } = &verified;
    let shown = shown_label(label, verified.is_final);
    let pairs = count(verified.candidates.values().map(|arm| arm.counts.pairs).sum());
    let standing = if verified.is_final { "final" } else { "not final" };
    Ok(Held {
        text: format!(
            "The record holds: its digests, the draws of {pairs} pairs and its result all follow.\n\n\
             {}: {} ({shown}, {standing})\n{}",
            plan.name, conclusion.verdict, conclusion.summary,
        ),
        json: json!({
            "experiment": plan.name,
            "mode": plan.mode,
            "scope": verified.scope,
            "label": label,
            "verdict": conclusion.verdict,
            "final": verified.is_final,
            "winner": conclusion.winner,
            "reason": conclusion.reason,
            "summary": conclusion.summary,
            "plan_digest": verified.plan_digest,
        }),
        card: Card { record: &verified, rules: plan.rules(), pinned: pin.is_some() }.render(),
        digest: verified.digest,
        notice: NOTICE,
    })
}

impl Card<'_> {
    fn is_synthetic(&self) -> bool {
        self.record.label == "synthetic"
    }

    fn standing(&self) -> &str {
        shown_label(&self.record.label, self.record.is_final)
    }

    fn model(&self, arm: &str) -> &str {
        self.record.plan.candidates.get(arm).map_or("", |target| &target.model)
    }

    fn headline(&self) -> String {
        let conclusion = &self.record.conclusion;
        let adopt = |winner: &String| format!("Adopt {}", self.model(winner));
        conclusion.winner.as_ref().map_or(conclusion.verdict.in_words().into(), adopt)
    }

    fn settling(&self) -> &'static str {
        match self.record.plan.differences {
            Some(Settling::Repeat) => {
                "control was asked again, and the candidate counts as better only if that answer \
                 matched its own. This measures closeness to control, and not correctness"
            }
            Some(Settling::Judge) if self.record.plan.trust_judge => {
                "a judge graded both, and nobody checked the judge"
            }
            Some(Settling::Judge) => {
                "a judge graded both, corrected by people's labels on a random sample"
            }
            Some(Settling::Review) => {
                "a person said which were acceptable, without knowing the models"
            }
            _ => "each was held against the expected answer",
        }
    }
}
