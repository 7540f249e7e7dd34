//! One way in which one workload could have cost less, and how its figures are worded.

use holdgate_holdout::Target;
use holdgate_holdout::describe::{count, dollars};
use holdgate_pricing::Usd;
use holdgate_registry::Label;

use super::answer::{AdviceItem, AdviceKind, CandidateSaving};
use super::profile::Profile;

pub(super) struct Finding {
    pub(super) kind: AdviceKind,
    /// The dollars that it would have saved on the profile's calls.
    pub(super) saved: f64,
    pub(super) summary: String,
    pub(super) arithmetic: Vec<String>,
    pub(super) next_step: String,
    pub(super) candidates: Vec<CandidateSaving>,
    pub(super) cap: Option<Usd>,
    /// The targets that a test could try, each with the share of the cost that it should save.
    pub(super) to_try: Vec<(Target, f64)>,
}

impl Finding {
    pub(super) fn new(kind: AdviceKind, saved: f64, summary: String, steps: Vec<String>) -> Self {
        let (next_step, candidates, cap, to_try) = Default::default();
        Self { kind, saved, summary, arithmetic: steps, next_step, candidates, cap, to_try }
    }

    pub(super) fn item(&self, profile: &Profile, label: Label) -> AdviceItem {
        let steps = [profile.describe_calls()].into_iter().chain(self.arithmetic.iter().cloned());
        AdviceItem {
            kind: self.kind,
            subject: profile.name.describe(),
            workload: profile.name.clone(),
            summary: self.summary.clone(),
            monthly_saving_usd: cents(profile.monthly(self.saved)),
            label,
            arithmetic: steps.chain([describe_month(profile, self.saved)]).collect(),
            next_step: self.next_step.clone(),
            overlaps: Vec::new(),
            candidates: self.candidates.clone(),
            max_job_cost_usd: self.cap,
            plan: None,
            test: None,
            experiment: None,
        }
    }
}

fn describe_month(profile: &Profile, saved: f64) -> String {
    let (saved, monthly) = (money(saved), money(profile.monthly(saved)));
    if profile.has_imported_pace {
        let [own, a_day] = [profile.calls as f64, profile.calls as f64 / profile.days].map(about);
        format!(
            "Its imported calls came at {a_day} a day, so {saved} × {a_day} ÷ {own} × 30 = \
             {monthly} a month."
        )
    } else if profile.days <= 1.0 {
        format!(
            "Up to a day of traffic counts as a whole day's, so {saved} × 30 = {monthly} a month."
        )
    } else {
        let days = (profile.days * 100.0).round() / 100.0;
        format!(
            "Those calls are {days} days of its traffic, so {saved} ÷ {days} × 30 = {monthly} a month."
        )
    }
}

/// An estimate, to the cent.
pub(super) fn cents(amount: f64) -> Usd {
    Usd::from_units((amount * 100.0).round() as u128 * (Usd::UNITS_PER_DOLLAR / 100))
}

pub(super) fn money(amount: f64) -> String {
    dollars(Some(Usd::nearest(amount.max(0.0))))
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub(super) fn about(number: f64) -> String {
    count(number.round() as u64)
}

/// Rounds up to two significant digits.
pub(super) fn round_up(amount: f64) -> f64 {
    let step = 10f64.powf(amount.log10().floor() - 1.0);
    if amount > 0.0 { (amount / step - 1e-9).ceil() * step } else { 0.0 }
}
