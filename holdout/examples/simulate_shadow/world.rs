//! One made-up shadow test, from its first pair to the quality gate's decision.

use std::collections::VecDeque;
use std::error::Error;

use holdgate_holdout::plan::{Differences, Plan, PlanSpec};
use holdgate_holdout::shadow::{
    Edge, Evidence, Finding, JobCost, MOST_WAITING, Pair, Review, Traffic, forecast,
};
use holdgate_holdout::{GateState, Target};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng as Rng;
use serde_json::{Value, json};

const LOOK_EVERY: u64 = 5;
/// Of the pairs that differ with neither reply better, the share in which both are acceptable.
const BOTH_ACCEPTABLE: f64 = 0.86;
/// The share of a job's calls that come out as its first did.
const CORRELATION: f64 = 0.9;

/// Each list holds control's value, then the candidate's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Judge {
    pub(crate) false_accepts: [f64; 2],
    pub(crate) false_rejects: [f64; 2],
}

#[derive(Clone, Copy)]
pub(crate) enum Reviewer {
    Prompt,
    Absent,
    /// Never labels a pair in which the candidate is worse.
    Partial,
    /// Labels a pair this many pairs later.
    Lagging {
        if_worse: u64,
        otherwise: u64,
    },
}

pub(crate) struct World {
    pub(crate) plan: Plan,
    pub(crate) differing: f64,
    /// The share of all pairs in which one reply is better.
    pub(crate) decisive: f64,
    pub(crate) judge: Judge,
    pub(crate) reviewer: Reviewer,
    /// The share of all pairs that are worse and lost to a restart.
    pub(crate) lost: f64,
    pub(crate) most_calls: u32,
}

/// A pair, and when a person gives it which label.
struct Drawn {
    pair: Pair,
    label: Option<(u64, Edge)>,
}

impl World {
    /// `keys` are those of the plan, beside a margin of 0.05 and `differences = "review"`.
    pub(crate) fn new(differing: f64, decisive: f64, keys: &Value) -> Result<Self, Box<dyn Error>> {
        let mut spec = json!({
            "mode": "shadow", "route": "r", "candidate": "p/small", "margin": 0.05, "min_saving": 0.2,
            "differences": "review", "spend_limit_usd": 1,
        });
        keys.as_object().into_iter().flatten().for_each(|(key, value)| spec[key] = value.clone());
        let plan =
            serde_json::from_value::<PlanSpec>(spec)?.freeze("s", Target::new("p/large"), 0)?;
        let (judge, reviewer) = (Judge::default(), Reviewer::Prompt);
        Ok(Self { plan, differing, decisive, judge, reviewer, lost: 0.0, most_calls: 1 })
    }

    /// Whether each reply of one call is acceptable, or `None` if they are the same.
    fn call(&self, rng: &mut Rng, drop: f64) -> Option<[bool; 2]> {
        match rng.random::<f64>() {
            draw if draw < (self.decisive + drop) / 2.0 => Some([true, false]),
            draw if draw < self.decisive => Some([false, true]),
            draw if draw < self.differing => Some([rng.random_bool(BOTH_ACCEPTABLE); 2]),
            _ => None,
        }
    }

    /// The call of one job that has the lowest hash.
    fn job(&self, rng: &mut Rng, drop: f64) -> Option<[bool; 2]> {
        let (first, calls) = (self.call(rng, drop), rng.random_range(1..=self.most_calls));
        let calls = (0..calls).map(|_| {
            let call = if rng.random_bool(CORRELATION) { first } else { self.call(rng, drop) };
            (rng.random::<u64>(), call)
        });
        calls.min().and_then(|(_, call)| call)
    }

    fn draw(&self, rng: &mut Rng, drop: f64, now: u64) -> Drawn {
        let plain = |finding| Pair::new(finding, JobCost::default(), JobCost::default());
        let Some(truth) = self.job(rng, drop) else {
            return Drawn { pair: plain(Finding::Same), label: None };
        };
        let edge = Edge::of(truth[0], truth[1]);
        if edge == Edge::Worse && rng.random_bool(self.lost / ((self.decisive + drop) / 2.0)) {
            return Drawn { pair: plain(Finding::Lost), label: None };
        }
        let [control, candidate] = [0, 1].map(|arm| {
            let errors =
                if truth[arm] { self.judge.false_rejects } else { self.judge.false_accepts };
            truth[arm] != rng.random_bool(errors[arm])
        });
        let mut pair = plain(match self.plan.differences {
            Some(Differences::Judge) => Finding::Judged(Edge::of(control, candidate)),
            _ => Finding::Different,
        });
        let lag = match self.reviewer {
            Reviewer::Prompt => Some(0),
            Reviewer::Absent => None,
            Reviewer::Partial => (edge != Edge::Worse).then_some(0),
            Reviewer::Lagging { if_worse, .. } if edge == Edge::Worse => Some(if_worse),
            Reviewer::Lagging { otherwise, .. } => Some(otherwise),
        };
        let is_drawn = rng.random_bool(self.plan.review_rate());
        pair.review = if is_drawn { Review::Waiting } else { Review::NotDrawn };
        Drawn { pair, label: lag.filter(|_| is_drawn).map(|lag| (now + lag, edge)) }
    }

    /// The pairs and the labels at which a candidate that is `drop` worse passes, if it does.
    fn passes_at(&self, rng: &mut Rng, drop: f64) -> Option<[u64; 2]> {
        let (gate, mut settled, mut rest) =
            (self.plan.gate(), Evidence::default(), VecDeque::new());
        for now in 1..=self.plan.planned_max_units {
            rest.push_back(self.draw(rng, drop, now));
            if now % LOOK_EVERY != 0 || now < self.plan.min_outcomes {
                continue;
            }
            for Drawn { pair, label } in &mut rest {
                label
                    .take_if(|it| it.0 <= now)
                    .into_iter()
                    .for_each(|it| pair.review = Review::Labelled(it.1));
            }
            // Only a pair whose label is still to come can change, so those before it are summed once.
            while let Some(first) = rest.pop_front_if(|it| it.label.is_none()) {
                settled.add(&gate, &first.pair);
            }
            let mut evidence = settled.clone();
            rest.iter().for_each(|it| evidence.add(&gate, &it.pair));
            let counts = evidence.counts();
            match evidence.quality_state(&gate) {
                GateState::Pass => return Some([counts.pairs, counts.labelled]),
                GateState::Open if counts.waiting < MOST_WAITING => {}
                _ => return None,
            }
        }
        None
    }

    /// How often any candidate is adopted when each is exactly one margin worse.
    pub(crate) fn adoption_rate(&self, runs: u64) -> f64 {
        let adopts = |seed: &u64| {
            let rng = &mut Rng::seed_from_u64(*seed);
            self.plan.candidates.keys().any(|_| self.passes_at(rng, self.plan.margin).is_some())
        };
        (0..runs).filter(adopts).count() as f64 / runs as f64
    }

    /// The median pairs and labels of an equally good candidate. One that never passes comes last.
    pub(crate) fn medians(&self, runs: u64) -> [u64; 2] {
        let ends: Vec<_> =
            (0..runs).map(|seed| self.passes_at(&mut Rng::seed_from_u64(seed), 0.0)).collect();
        [0, 1].map(|figure| {
            let mut values: Vec<_> =
                ends.iter().map(|it| it.map_or(u64::MAX, |it| it[figure])).collect();
            *values.select_nth_unstable(ends.len() / 2).1
        })
    }

    pub(crate) fn planned_pairs(&self) -> Option<u64> {
        let mut traffic = Traffic::new(&self.plan, self.differing);
        traffic.decisive = self.decisive;
        Some(forecast(&self.plan, traffic)?.pairs)
    }
}
