//! Reasoning tokens that a lower effort might spare.

use holdgate_ledger::Endpoint;
use holdgate_pricing::Usage;

use super::answer::AdviceKind;
use super::finding::{Finding, about, money, percent};
use super::profile::Profile;
use super::rates::per_million;

/// No count shows what a lower effort spares, so this is an assumption, and the item says so.
const SPARED: f64 = 0.5;
/// A model that reasons for fewer tokens in a call is likely to be at a low effort already.
const FEWEST_TOKENS: f64 = 256.0;
const LEAST_SAVING: f64 = 0.1;
/// Where each API takes the effort.
const FIELDS: [(Endpoint, &str); 3] = [
    (Endpoint::Chat, "reasoning_effort"),
    (Endpoint::Responses, "reasoning.effort"),
    (Endpoint::Messages, "output_config.effort"),
];

pub(super) fn find(profile: &Profile) -> Option<Finding> {
    let reasoning = profile.tokens(|it| it.reasoning);
    let is_lowered = |(_, field): &(Endpoint, &str)| {
        let effort = profile.target.set.get(*field).and_then(|it| it.as_str());
        matches!(effort, Some("none" | "minimal" | "low"))
    };
    if reasoning < FEWEST_TOKENS * profile.calls as f64 || FIELDS.iter().any(is_lowered) {
        return None;
    }
    let field = FIELDS.iter().find(|it| it.0 == profile.endpoint).map_or(FIELDS[0].1, |it| it.1);
    let mut lowered = profile.target.clone();
    lowered.set.insert(field.into(), "low".into());
    let spare = |usage: &Usage| {
        let output = usage.output.saturating_sub((usage.reasoning as f64 * SPARED) as u64);
        Usage { output, ..usage.clone() }
    };
    let saved = profile.cost - profile.cost_if(spare)?;
    if saved < LEAST_SAVING * profile.cost || profile.rejected.contains(&&lowered) {
        return None;
    }
    let summary = format!(
        "Reasoning takes {} tokens a call, and {} of the cost. Unless the effort is `low` already, \
         that setting may spare much of it, and may make answers worse.",
        about(reasoning / profile.calls as f64),
        percent(saved / SPARED / profile.cost),
    );
    let steps = vec![
        format!(
            "{} of the output tokens were reasoning, which at {} a million cost {}.",
            about(reasoning),
            per_million(profile.usual_table(profile.price?).output),
            money(saved / SPARED),
        ),
        format!(
            "A low effort is assumed to spare half of them, or {}. Only a test can measure that.",
            money(saved)
        ),
    ];
    Some(Finding {
        to_try: vec![(lowered, saved / profile.cost)],
        ..Finding::new(AdviceKind::ReasoningEffort, saved, summary, steps)
    })
}
