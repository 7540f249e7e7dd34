//! Where the money goes and what to try first, from the counts of each workload's last week.
//!
//! Each kind of advice is a module that looks at one [`Profile`] and may return a [`Finding`]. This
//! module ranks the findings, and gives a shadow plan to those that a test can settle.

mod answer;
mod caching;
mod cheaper_model;
mod finding;
mod lost_calls;
mod models;
mod profile;
mod rates;
mod reasoning;
mod runaways;
mod slow_lane;
mod test_forecast;
mod test_plan;

use std::collections::{BTreeMap, BTreeSet};

use holdgate_holdout::describe::count;
use holdgate_ledger::{DAY, Workloads, now};
use holdgate_pricing::Usd;
use holdgate_registry::{Label, Result};

pub use self::answer::{
    Advice, AdviceItem, AdviceKind, CandidateSaving, TestForecast, WorkloadName, WorkloadSpend,
};
use self::finding::{Finding, cents, money};
use self::models::Models;
use self::profile::{FEWEST_CALLS, Profile};
use crate::Reports;

const MOST_ITEMS: usize = 50;
const MOST_WORKLOADS: usize = 50;
/// A smaller share of a workload's cost is within the error of these estimates.
const LEAST_SHARE: f64 = 0.03;
const LEAST_MONTHLY_USD: f64 = 0.1;

impl Reports {
    pub async fn advice(&self) -> Result<Advice> {
        let reports = self.clone();
        Ok(self.ledger.query(move |snapshot| Ok(reports.advise(&snapshot.workloads()))).await?)
    }

    fn advise(&self, workloads: &Workloads) -> Advice {
        let profiles = self.profiles(workloads);
        let models = Models::new(&self.settings, &profiles);
        let mut found: Vec<_> = (profiles.iter().filter(|it| it.has_enough_attempts()))
            .flat_map(|profile| self.findings(profile, &models).map(move |it| (profile, it)))
            .collect();
        found.sort_by(|(a, one), (b, other)| {
            b.monthly(other.saved).total_cmp(&a.monthly(one.saved))
        });
        let (total, further) = (without_overlap(&found), found.len().saturating_sub(MOST_ITEMS));
        found.truncate(MOST_ITEMS);
        let mut names = BTreeSet::new();
        let advice: Vec<_> = (found.iter().enumerate())
            .map(|(nth, (profile, finding))| {
                let mut item = finding.item(profile, self.label_of_advice());
                let others = found.iter().zip(1..).filter(|(_, rank)| *rank != nth + 1);
                let overlapping = others.filter(|(other, _)| overlap((profile, finding), other));
                item.overlaps = overlapping.map(|(_, rank)| rank).collect();
                self.add_test(&mut item, (profile, finding), &profiles, &mut names);
                item
            })
            .collect();
        let mut notes = notes(&profiles, workloads.left_out(now() - 7 * DAY));
        notes.extend(
            (further > 0).then(|| format!("Smaller items that are not listed: {further}.")),
        );
        let spend = profiles.iter().map(|it| it.monthly(it.spent())).sum();
        Advice {
            summary: summary(&profiles, spend, total),
            advice,
            monthly_saving_usd: cents(total),
            monthly_spend_usd: profiles.iter().any(|it| it.spent() > 0.0).then(|| cents(spend)),
            label: self.label_of_advice(),
            workloads: profiles.iter().take(MOST_WORKLOADS).map(spend_of).collect(),
            notes,
        }
    }

    fn label_of_advice(&self) -> Label {
        Label::Estimate.or_synthetic(self.is_synthetic())
    }

    fn findings(&self, profile: &Profile, models: &Models) -> impl Iterator<Item = Finding> {
        let all = [
            cheaper_model::find(profile, models),
            caching::find(profile),
            reasoning::find(profile),
            slow_lane::find(profile),
            lost_calls::find(profile),
            runaways::find(profile),
        ];
        all.into_iter().flatten().filter(move |it| {
            (profile.has_enough_calls() || it.kind == AdviceKind::FailedAndRepeatedCalls)
                && it.saved >= LEAST_SHARE * profile.spent()
                && profile.monthly(it.saved) >= LEAST_MONTHLY_USD
        })
    }
}

fn is_about_jobs(finding: &Finding) -> bool {
    finding.kind == AdviceKind::RunawayJobs
}

/// Whether a cap would also cut the calls of other agents, as the jobs hold more than this
/// workload's calls.
fn reaches_further(profile: &Profile, finding: &Finding) -> bool {
    is_about_jobs(finding) && profile.has_jobs_beyond_itself()
}

/// Whether two findings count some of the same dollars.
fn overlap((a, one): (&Profile, &Finding), (b, other): &(&Profile, Finding)) -> bool {
    let may_share_calls =
        a.name.agent == b.name.agent || reaches_further(a, one) || reaches_further(b, other);
    std::ptr::eq(a, *b) || (may_share_calls && is_about_jobs(one) != is_about_jobs(other))
}

/// A monthly sum of findings of which no two overlap.
fn without_overlap(found: &[(&Profile, Finding)]) -> f64 {
    let (mut by_agent, mut counted) = (BTreeMap::<_, [f64; 2]>::new(), BTreeSet::new());
    let are_agents_apart = !found.iter().any(|(profile, it)| reaches_further(profile, it));
    // The findings are in descending order, so a workload's first is its largest.
    for (profile, finding) in found {
        if counted.insert((&profile.name, is_about_jobs(finding))) {
            let sums = by_agent.entry(are_agents_apart.then_some(&profile.name.agent)).or_default();
            sums[usize::from(is_about_jobs(finding))] += profile.monthly(finding.saved);
        }
    }
    by_agent.values().map(|[calls, jobs]| calls.max(*jobs)).sum()
}

fn spend_of(profile: &Profile) -> WorkloadSpend {
    let is_known = profile.spent() > 0.0 || profile.sums.unpriced_calls == 0;
    WorkloadSpend {
        workload: profile.name.clone(),
        calls: profile.calls + profile.sums.unpriced_calls,
        unpriced_calls: profile.sums.unpriced_calls,
        monthly_spend_usd: is_known.then(|| cents(profile.monthly(profile.spent()))),
        has_enough_calls: profile.has_enough_calls(),
    }
}

fn summary(profiles: &[Profile], spend: f64, total: f64) -> String {
    let is_unpriced = |it: &Profile| it.sums.unpriced_calls > 0;
    let at_least = if profiles.iter().any(is_unpriced) { "at least" } else { "about" };
    let is_first_day = profiles.iter().all(|it| it.days <= 1.0 && !it.has_imported_pace);
    let lead = if is_first_day {
        "Taking the calls so far as a whole day's"
    } else {
        "At its recent pace"
    };
    let pace = format!("{lead}, this traffic costs {at_least} {} a month.", money(spend));
    match profiles.iter().map(|it| it.calls).max() {
        None => {
            "There is too little traffic for advice: the models that are now in use have answered \
                 no call in the last week. Send calls through holdgate, or import past ones."
                .into()
        }
        Some(most) if most < FEWEST_CALLS && total <= 0.0 => format!(
            "There is too little traffic for advice. It takes {FEWEST_CALLS} answered calls of known \
             cost from one agent to one model, and the most so far is {most}."
        ),
        _ if cents(total) == Usd::ZERO && is_first_day => {
            format!("{pace} They show nothing to save yet, which may change with more calls.")
        }
        _ if cents(total) == Usd::ZERO => format!("{pace} Its counts show nothing to save."),
        _ => format!(
            "{pace} Up to about {} of that might be saved. That is untested, and counts items that \
             overlap once.",
            money(total)
        ),
    }
}

fn notes(profiles: &[Profile], left_out: u64) -> Vec<String> {
    let thin = profiles.iter().filter(|it| !it.has_enough_calls()).count();
    let unpriced = profiles.iter().map(|it| it.sums.unpriced_calls).sum();
    [
        (
            if thin < profiles.len() { thin as u64 } else { 0 },
            "Workloads with too little traffic for advice",
            format!("Each takes {FEWEST_CALLS} answered calls of known cost."),
        ),
        (
            unpriced,
            "Answered calls that are left out because their cost is unknown",
            "If their model has no price, add one under `[prices]` and reload.".into(),
        ),
        (
            left_out,
            "Calls that are left out because there are too many workloads",
            format!(
                "Advice follows {}. Check that `x-holdgate-agent` names an application, and not a \
                 user or a job.",
                count(Workloads::MOST as u64)
            ),
        ),
    ]
    .into_iter()
    .filter(|(number, ..)| *number > 0)
    .map(|(number, what, remedy)| format!("{what}: {}. {remedy}", count(number)))
    .collect()
}
