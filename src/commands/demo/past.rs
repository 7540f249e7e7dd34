//! Four weeks of made-up calls and outcomes, so that charts and scorecards have a past.

use holdgate_ledger::{CallReport, OutcomeReport, Reports, Tags};
use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const DAYS: i64 = 28;
const WEEKEND_PACE: f64 = 0.35;
const RUNAWAY_FACTOR: f64 = 4.0;
const CUSTOMERS: usize = 9;

struct Workload {
    name: &'static str,
    jobs_per_day: f64,
    input_tokens: f64,
    success_rate: f64,
    runaway_rate: f64,
    human_minutes: Option<f64>,
}

const USUAL: Workload = Workload {
    name: "support",
    jobs_per_day: 45.0,
    input_tokens: 20e3,
    success_rate: 0.9,
    runaway_rate: 0.0,
    human_minutes: None,
};
const WORKLOADS: [Workload; 4] = [
    USUAL,
    Workload {
        name: "coding",
        jobs_per_day: 20.0,
        input_tokens: 120e3,
        success_rate: 0.8,
        runaway_rate: 0.04,
        ..USUAL
    },
    Workload {
        name: "research",
        jobs_per_day: 15.0,
        input_tokens: 90e3,
        human_minutes: Some(8.0),
        ..USUAL
    },
    Workload { name: "legal", jobs_per_day: 5.0, input_tokens: 130e3, ..USUAL },
];

pub(super) fn four_weeks(now: Timestamp) -> Reports {
    let (mut random, mut reports) = (ChaCha8Rng::seed_from_u64(42), Reports::default());
    for days_ago in (1..=DAYS).rev() {
        let at = now - SignedDuration::from_hours(24 * days_ago);
        let pace = if days_ago % 7 >= 5 { WEEKEND_PACE } else { random.random_range(0.8..1.2) };
        for workload in &WORKLOADS {
            (0..(workload.jobs_per_day * pace) as u64)
                .for_each(|_| workload.add_job(&mut reports, at, &mut random));
        }
    }
    add_uncached_prompts(&mut reports, now);
    add_loose_ends(&mut reports);
    reports
}

impl Workload {
    fn add_job(&self, reports: &mut Reports, at: Timestamp, random: &mut ChaCha8Rng) {
        let task = format!("synthetic-{}-past-{}", self.name, reports.outcomes.len());
        let size = if random.random_bool(self.runaway_rate) { RUNAWAY_FACTOR } else { 1.0 };
        let customer = format!("synthetic-{}", 1 + reports.outcomes.len() % CUSTOMERS);
        let tags = Tags::new([("team", self.name), ("customer", &customer)]).unwrap_or_default();
        for step in 0..random.random_range(1..=2) * size as u64 {
            let tokens = self.input_tokens * random.random_range(0.5..1.5);
            reports.calls.push(CallReport {
                id: step.to_string().into(),
                task: Some(task.as_str().into()),
                agent: Some(format!("synthetic-{}", self.name).into()),
                model: Some("mock/large".into()),
                at: Some(at),
                tags: tags.clone(),
                duration_ms: Some(tokens / 10.0),
                input_tokens: Some(tokens as u64),
                output_tokens: Some(tokens as u64 / 12),
                ..CallReport::default()
            });
        }
        reports.outcomes.push(OutcomeReport {
            task: Some(task.into()),
            success: Some(random.random_bool(self.success_rate)),
            at: Some(at),
            human_minutes: self.human_minutes,
            ..OutcomeReport::default()
        });
    }
}

/// An agent that sends one long handbook with every question, and never gets a cache hit.
fn add_uncached_prompts(reports: &mut Reports, now: Timestamp) {
    for (days_ago, minute) in (1..=DAYS).flat_map(|day| (0..30).map(move |it| (day, it))) {
        reports.calls.push(CallReport {
            id: format!("synthetic-handbook-{days_ago}-{minute}").into(),
            agent: Some("synthetic-handbook".into()),
            model: Some("mock/large".into()),
            at: Some(now - SignedDuration::from_mins(24 * 60 * days_ago - minute)),
            input_tokens: Some(150_000 + 40 * minute as u64),
            output_tokens: Some(400),
            ..CallReport::default()
        });
    }
}

/// Calls to a model with no price, and outcomes of no job.
fn add_loose_ends(reports: &mut Reports) {
    for number in 0..3 {
        reports.calls.push(CallReport {
            id: format!("synthetic-preview-{number}").into(),
            model: Some("mock/preview".into()),
            input_tokens: Some(1000),
            output_tokens: Some(300),
            ..CallReport::default()
        });
        reports.outcomes.push(OutcomeReport {
            task: Some(format!("synthetic-mistyped-{number}").into()),
            success: Some(true),
            ..OutcomeReport::default()
        });
    }
}
