//! What a finding's shadow test takes in jobs, days, labels and dollars, and who gets its copies.

use std::collections::BTreeSet;

use holdgate_holdout::describe::count;
use holdgate_holdout::plan::{Differences, Plan};
use holdgate_holdout::shadow::{self, Traffic};
use holdgate_ledger::{DAY, now};
use holdgate_pricing::Usd;

use super::answer::TestForecast;
use super::finding::{Finding, money};
use super::profile::Profile;
use crate::Reports;
use crate::planner::{REASONABLE_DAYS, USUAL_DIFFERENCE_RATE, in_words};

impl Reports {
    pub(super) fn forecast_of(
        &self,
        plan: &Plan,
        profile: &Profile,
        finding: &Finding,
    ) -> Option<TestForecast> {
        let differences = plan.differences?;
        let is_prose = differences == Differences::Review;
        let differing = if is_prose { 1.0 } else { USUAL_DIFFERENCE_RATE };
        let size = shadow::forecast(plan, Traffic::new(plan, differing))?;
        // Where other workloads begin its jobs, it has none of its own to count.
        let jobs = Some(profile.jobs()).filter(|jobs| *jobs > 0).unwrap_or(profile.calls) as f64;
        let copies: f64 =
            finding.to_try.iter().take(plan.candidates.len()).map(|(_, saving)| 1.0 - saving).sum();
        let second_answers =
            if is_prose { 0.0 } else { differing * profile.cost / profile.calls as f64 };
        let cost = size.pairs as f64 * (copies * profile.cost / jobs + second_answers);
        // Like the planner, this takes the pace over at least an hour.
        let observed = now().saturating_sub(profile.sums.began?.0) as f64 / DAY as f64;
        let observed =
            if profile.days > 1.0 { profile.days } else { observed.clamp(1.0 / 24.0, 1.0) };
        let days =
            size.pairs as f64 * observed / jobs + plan.outcome_window.micros() as f64 / DAY as f64;
        let providers =
            plan.candidates.values().filter_map(|it| self.settings.providers.get(it.split().0));
        let recipients: BTreeSet<_> = providers
            .map(|it| format!("{} ({})", it.name, it.origin.host().unwrap_or_default()))
            .collect();
        let recipients: Vec<_> = recipients.into_iter().collect();
        let notices = [
            is_prose.then(|| {
                "Pairs of replies that differ are kept with their requests, encrypted, for up to 14 \
                 days, so that a person can review them."
                    .into()
            }),
            (profile.calls as f64 > 1.01 * profile.jobs() as f64).then(|| {
                "Some of these jobs make several calls, so a winner may also have to pass a live \
                 test before it is promoted."
                    .into()
            }),
            (days > REASONABLE_DAYS).then(|| {
                "That is slow at this traffic. `holdgate replay` runs past requests at once.".into()
            }),
        ];
        Some(TestForecast {
            differences,
            pairs: size.pairs,
            days,
            labels: size.labels * plan.candidates.len() as u64,
            cost_usd: Usd::nearest(cost),
            summary: describe_copies(plan, &recipients),
            recipients,
            notices: notices.into_iter().flatten().collect(),
            refusal: self.settings.check_text_key(plan).is_err().then(|| {
                "This test keeps replies for a person to review, and needs a key to encrypt them. \
                 Set `HOLDGATE_TEXT_KEY` to a secret of at least 32 bytes, as from `openssl rand \
                 -hex 32`, and restart holdgate."
                    .into()
            }),
        })
    }
}

fn describe_copies(plan: &Plan, recipients: &[String]) -> String {
    let models: Vec<_> = plan.candidates.values().map(|it| format!("`{}`", it.model)).collect();
    format!(
        "Copies of these requests, with their prompts, will go to {}, for {}. Clients keep getting \
         the answers of `{}`.",
        recipients.join(" and "),
        models.join(", "),
        plan.control.model
    )
}

pub(super) fn describe_effort(test: &TestForecast, finding: &Finding) -> String {
    let which = match &finding.to_try[..] {
        [(first, _), _, ..] if test.labels > 0 => format!(" of `{}`", first.model),
        _ => String::new(),
    };
    let people = match test.labels {
        0 => "Nobody has to label anything.".into(),
        labels => {
            format!("The answers are free text, so a person reviews about {} pairs.", count(labels))
        }
    };
    format!(
        "A shadow test{which} takes about {} jobs, {} and {}, with copies sent to {}. {people}",
        count(test.pairs),
        in_words(test.days),
        money(test.cost_usd.as_f64()),
        test.recipients.join(" and "),
    )
}
