//! A scorecard's record. Its card takes only a [`Verified`], so it shows nothing unchecked.

use askama::Template;
use holdgate_economics::record::{NOTICE, Record, Verified};
use holdgate_economics::{Figure, Measure, Scorecard};
use holdgate_holdout::record::Differences;
use serde_json::json;

use super::Held;
use crate::output::visible;

#[derive(Template)]
#[template(path = "scorecard.html", config = "src/commands/verify/askama.toml")]
struct Card<'a> {
    record: &'a Verified,
    card: &'a Scorecard,
    pinned: bool,
}

impl Card<'_> {
    fn is_synthetic(&self) -> bool {
        self.record.scope.synthetic
    }
}

pub(super) fn verify(record: &Record, pin: Option<&str>) -> Result<Held, Differences> {
    let verified = record.verify(pin)?;
    let card = &verified.scorecard;
    let synthetic = if verified.scope.synthetic { " (synthetic)" } else { "" };
    Ok(Held {
        text: format!(
            "The record holds: its digests and its result follow from its {} jobs.\n\n\
             {}: {}{synthetic}\n{}",
            Figure::describe(card.figure(Measure::Jobs)),
            visible(&card.agent),
            card.decision,
            card.reason,
        ),
        json: json!({
            "agent": card.agent,
            "synthetic": verified.scope.synthetic,
            "decision": card.decision,
            "reason": card.reason,
            "contract_version": card.contract_version,
            "contract_digest": card.contract_digest,
        }),
        card: Card { record: &verified, card, pinned: pin.is_some() }.render(),
        digest: verified.digest.clone(),
        notice: NOTICE,
    })
}
