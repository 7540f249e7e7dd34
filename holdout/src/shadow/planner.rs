//! How many pairs and labels a shadow test needs for a candidate that is as good as control.

use super::MOST_PAIRS;
use super::gate::Scores;
use super::pair::Edge;
use crate::GateState;
use crate::plan::{Differences, Plan};

/// The share of differing pairs in which one reply is acceptable and the other is not. The rest
/// are both right in other words, or both wrong.
const DECISIVE_SHARE: f64 = 0.8;
/// In free text every pair differs, and few have a better reply.
const MOST_DECISIVE: f64 = 0.25;
/// The share of pairs in which a judge is taken to disagree with a person.
const JUDGE_ERROR: f64 = 0.04;
/// The gate passes on average scores later than in half of all tests. The simulation gives this
/// ratio between the two.
const MEDIAN_RATIO: f64 = 0.85;

/// What is assumed of the replies.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Traffic {
    /// The share of pairs that differ.
    pub differing: f64,
    /// The share of all pairs in which one reply is better.
    pub decisive: f64,
}

impl Traffic {
    /// Assumes what is usual for this share of differing pairs.
    pub fn new(plan: &Plan, differing: f64) -> Self {
        let decisive = match plan.differences {
            // A second answer makes every difference count for one side.
            Some(Differences::Repeat) => differing,
            _ => (differing * DECISIVE_SHARE).min(MOST_DECISIVE),
        };
        Self { differing, decisive }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Forecast {
    /// The pairs by which half of all tests pass the quality gate, for each candidate.
    pub pairs: u64,
    /// The labels that people give by then, for each candidate.
    pub labels: u64,
}

/// Returns `None` if the test would need more pairs than any test may take.
pub fn forecast(plan: &Plan, traffic: Traffic) -> Option<Forecast> {
    let passing = |traffic| {
        let (gate, one) = (plan.gate(), scores_of_one_pair(plan, traffic));
        let passes = |pairs: u64| gate.state(&one.scaled(pairs as f64)) == GateState::Pass;
        let (mut too_few, mut enough) = (0, Some(2 * MOST_PAIRS).filter(|most| passes(*most))?);
        while too_few + 1 < enough {
            let middle = too_few.midpoint(enough);
            *(if passes(middle) { &mut enough } else { &mut too_few }) = middle;
        }
        Some(enough)
    };
    let least = passing(Traffic { differing: 0.0, decisive: 0.0 })?.max(plan.min_outcomes);
    let pairs = least.max((passing(traffic)? as f64 * MEDIAN_RATIO) as u64);
    let labels = (pairs as f64 * traffic.differing * plan.review_rate()).round() as u64;
    (pairs <= MOST_PAIRS).then_some(Forecast { pairs, labels })
}

fn scores_of_one_pair(plan: &Plan, Traffic { differing, decisive }: Traffic) -> Scores {
    let mut scores = Scores::default();
    scores.add_plain(Edge::Even, 1.0 - differing);
    let shares = [decisive / 2.0, (differing - decisive).max(0.0), decisive / 2.0];
    let is_audited = plan.differences == Some(Differences::Judge) && !plan.trust_judge;
    for (truth, share) in Edge::ALL.into_iter().zip(shares) {
        if !is_audited {
            scores.add_plain(truth, share);
            continue;
        }
        let mistakes =
            if truth == Edge::Even { [Edge::Worse, Edge::Better] } else { [Edge::Even; 2] };
        let wrong = mistakes.map(|judge| (judge, JUDGE_ERROR / 2.0));
        for (judge, part) in [(truth, 1.0 - JUDGE_ERROR)].into_iter().chain(wrong) {
            scores.add_plain(judge, share * part * (1.0 - plan.audit_rate));
            scores.add_drawn(judge, Some(truth), share * part * plan.audit_rate);
        }
    }
    scores
}
