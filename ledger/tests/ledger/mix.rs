//! A seeded mix of everything that a few days of traffic put in the log.

use std::collections::BTreeMap;
use std::ops::Range;

use holdgate_holdout::Score;
use holdgate_ledger::{Assignment, Call, Cost, Event, Micros, Source};
use holdgate_pricing::{Unpriced, Usd};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::events::{self, DAY, HOUR, MINUTE, START, trial, unknown};

pub(crate) const WINDOW: Micros = 3 * HOUR;
/// Of jobs, of users, and of jobs from halfway on.
pub(crate) const TRIALS: [u32; 3] = [1, 2, 3];
const STEPS: u64 = 300;

pub(crate) struct Mix {
    pub(crate) events: Vec<Event>,
    /// At their latest cost.
    pub(crate) calls: Vec<Call>,
    /// All time, and stretches that end within quarters of an hour or exactly on a call.
    pub(crate) ranges: Vec<Range<Micros>>,
    pub(crate) now: Micros,
    open_trials: usize,
    first_calls: BTreeMap<String, Micros>,
    random: ChaCha8Rng,
}

impl Mix {
    pub(crate) fn new(seed: u64) -> Self {
        let mut mix = Self {
            events: Vec::new(),
            calls: Vec::new(),
            ranges: Vec::new(),
            now: START,
            open_trials: 0,
            first_calls: BTreeMap::new(),
            random: ChaCha8Rng::seed_from_u64(seed),
        };
        mix.open_trial("job");
        mix.open_trial("user");
        for step in 0..STEPS {
            mix.now += mix.random.random_range(1..25 * MINUTE);
            match mix.random.random_range(0..20) {
                _ if step == STEPS / 2 => mix.open_trial("job"),
                _ if step == STEPS - 20 => mix.events.push(Event::TrialClosed(2)),
                0..10 => mix.add_call(step),
                10..16 => mix.add_outcome(step),
                16 => mix.add_capping(step),
                _ => mix.add_repricing(),
            }
        }
        mix.ranges.push(0..Micros::MAX);
        for _ in 0..2 {
            let start = mix.random.random_range(START..mix.now);
            mix.ranges.push(start..start + mix.random.random_range(0..2 * DAY));
            let ends = [(); 2].map(|()| mix.calls.choose(&mut mix.random).unwrap().ended());
            mix.ranges.push(ends[0].min(ends[1])..ends[0].max(ends[1]));
        }
        mix
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    /// Mostly one of the latest jobs, and at times one from long ago.
    fn task(&mut self, step: u64) -> String {
        let latest = step / 4 + 2;
        let earliest = if self.random.random_bool(0.15) { 0 } else { latest.saturating_sub(3) };
        format!("job-{}", self.random.random_range(earliest..=latest))
    }

    fn cost(&mut self) -> Cost {
        let amount = Usd::from_units(self.random.random_range(0..50_000_000_000));
        match self.random.random_range(0..12) {
            0 => Cost::Reported(amount),
            1 => Cost::Unbilled,
            2 => Cost::Unmetered,
            3 => unknown(Unpriced::NoPrice),
            4 => unknown(Unpriced::Timeout),
            5 => Cost::Unknown { why: Unpriced::ClientLeft, estimate: Some(amount) },
            _ => Cost::Listed(amount),
        }
    }

    fn open_trial(&mut self, unit: &str) {
        let plan = json!({"unit": unit, "outcome_window": "3h", "max_job_cost": "0.08"});
        self.events.push(Event::TrialOpened(trial(TRIALS[self.open_trials], self.now, plan)));
        self.open_trials += 1;
    }

    fn add_call(&mut self, step: u64) {
        let (task, duration) = (self.task(step), self.random.random_range(0..10 * MINUTE));
        let mut call = events::call(step, &task, self.now - duration);
        call.duration = duration as u64;
        call.task = call.task.filter(|_| self.random.random_bool(0.9));
        call.agent = self.pick(&[None, Some("triage"), Some("search")]).map(Into::into);
        call.route = self.pick(&[None, Some("support")]).map(Into::into);
        call.key = self.pick(&[None, Some("web"), Some("batch")]).map(Into::into);
        call.target = self.pick(&["mock/large", "mock/small", "other/large"]).into();
        call.response_id = Some(format!("reply-{step}").into());
        call.is_fallback = self.random.random_bool(0.1);
        call.usage.cache_read = self.random.random_range(0..100);
        call.request_bytes = self.random.random_range(300..600);
        call.cost = self.cost();
        let user = self.random.random_range(0..8);
        call.user = Some(format!("user-{user}").into());
        let began = *self.first_calls.entry(call.task_id().into()).or_insert(call.started);
        // A job that joins a trial after its window has closed has no settled meaning.
        if self.now < began + WINDOW && self.random.random_bool(0.9) {
            let arm = Some(user % 2).filter(|_| self.random.random_bool(0.9));
            call.assignment =
                Some(Assignment { trial: self.pick(&TRIALS[..self.open_trials]), arm });
            if self.random.random_bool(0.2) {
                let early = events::outcome_of_response(&format!("reply-{step}"), true, self.now);
                self.events.push(Event::Outcome(early));
            }
        }
        self.calls.push(call.clone());
        self.events.push(Event::Call(call));
    }

    fn add_outcome(&mut self, step: u64) {
        let score = Score::new(self.pick(&[0.0, 0.25, 1.0])).unwrap();
        let mut outcome = if self.random.random_bool(0.3) {
            let reply =
                format!("reply-{}", self.random.random_range(step.saturating_sub(20)..=step));
            events::outcome_of_response(&reply, score, self.now)
        } else {
            events::outcome(&self.task(step), score, self.now)
        };
        outcome.source = self.pick(&[Source::System, Source::System, Source::Human, Source::Judge]);
        outcome.at -= self.random.random_range(0..2 * HOUR);
        self.events.push(Event::Outcome(outcome));
    }

    fn add_capping(&mut self, step: u64) {
        let (task, trial) = (self.task(step), self.pick(&TRIALS[..self.open_trials]));
        self.events.push(events::capped(&task, trial, self.now));
    }

    fn add_repricing(&mut self) {
        let amount = Usd::from_units(self.random.random_range(0..20_000_000_000));
        let place = self.random.random_range(0..self.calls.len().max(1));
        let Some(call) = self.calls.get_mut(place) else { return };
        let cost = match call.cost {
            Cost::Listed(_) | Cost::Unknown { why: Unpriced::NoPrice, .. } => Cost::Listed(amount),
            Cost::Unknown { why, estimate: None } => Cost::Unknown { why, estimate: Some(amount) },
            _ => return,
        };
        self.events.push(events::repriced(call, cost, self.now));
        call.cost = cost;
    }
}
