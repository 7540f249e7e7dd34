//! The quality gate of a shadow test: a confidence sequence, by betting, for the mean score.

use super::pair::{Edge, Finding, Review};
use crate::{GateState, QualityGate};

/// The shares of their capital that the five bettors stake on each pair.
const STAKES: [f64; 5] = [0.8, 0.4, 0.2, 0.1, 0.05];
/// Halving [−1, 1] this often leaves less than a float can tell apart.
const BISECTIONS: usize = 56;

/// How many pairs have each kind of score, which is all that the gate needs to know. The counts
/// are floats so that a planner can scale them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scores {
    /// The pairs whose score is taken as it is, by [`Edge`].
    plain: [f64; 3],
    /// The pairs that have no score at all.
    missing: f64,
    /// The pairs drawn for a person: by the judge's edge, and then by the person's or, last, none.
    drawn: [[f64; 4]; 3],
}

impl Scores {
    /// Adds `pairs` whose score is known, or is the judge's and not drawn for audit.
    pub fn add_plain(&mut self, edge: Edge, pairs: f64) {
        self.plain[edge as usize] += pairs;
    }

    /// Adds `pairs` that were drawn for a person.
    pub fn add_drawn(&mut self, judge: Edge, person: Option<Edge>, pairs: f64) {
        self.drawn[judge as usize][person.map_or(3, |edge| edge as usize)] += pairs;
    }

    pub(super) fn scaled(mut self, growth: f64) -> Self {
        let counts = self.plain.iter_mut().chain(self.drawn.iter_mut().flatten());
        counts.chain([&mut self.missing]).for_each(|count| *count *= growth);
        self
    }

    pub(super) fn pairs(&self) -> f64 {
        self.plain.iter().chain(self.drawn.iter().flatten()).sum::<f64>() + self.missing
    }
}

/// The part of a plan that the gate reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gate {
    margin: f64,
    alpha: f64,
    candidates: f64,
    /// The share of differing pairs that are drawn for a person.
    audit_rate: f64,
    /// The most that a score can be from 0.
    range: f64,
    trusts_judge: bool,
}

impl Gate {
    /// The gate for scores that are known, or that people give to every differing pair.
    pub fn new(margin: f64, alpha: f64, candidates: usize) -> Self {
        let candidates = candidates as f64;
        Self { margin, alpha, candidates, audit_rate: 1.0, range: 1.0, trusts_judge: false }
    }

    /// The gate when people see only `audit_rate` of the differing pairs.
    pub fn audited(self, audit_rate: f64, has_judge: bool) -> Self {
        let range = if has_judge { 2.0 / audit_rate - 1.0 } else { 1.0 / audit_rate };
        Self { audit_rate, range, ..self }
    }

    pub fn trusting_its_judge(self) -> Self {
        Self { trusts_judge: true, ..self }
    }

    /// Adds one pair to `scores`.
    pub fn score(&self, finding: Finding, review: Review, scores: &mut Scores) {
        if let Some(edge) = finding.known() {
            return scores.add_plain(edge, 1.0);
        }
        let judge = finding.judged().unwrap_or(Edge::Even);
        match (finding, review) {
            (Finding::Lost, _) => scores.missing += 1.0,
            (Finding::Different, _) if self.trusts_judge => scores.missing += 1.0,
            (_, Review::NotDrawn) => scores.add_plain(judge, 1.0),
            (_, Review::Labelled(person)) => scores.add_drawn(judge, Some(person), 1.0),
            (_, Review::Waiting | Review::Missed) => scores.add_drawn(judge, None, 1.0),
        }
    }

    /// Each score with its count, when whatever is missing is taken to be `missing`.
    fn cells(&self, scores: &Scores, missing: f64) -> impl Iterator<Item = (f64, f64)> + Clone {
        let plain = Edge::ALL.map(Edge::value).into_iter().zip(scores.plain);
        let drawn = Edge::ALL.into_iter().zip(scores.drawn).flat_map(move |(judge, counts)| {
            let corrected =
                |person: f64| judge.value() + (person - judge.value()) / self.audit_rate;
            [-1.0, 0.0, 1.0, missing].map(corrected).into_iter().zip(counts)
        });
        plain.chain(drawn).chain([(missing, scores.missing)]).filter(|(_, pairs)| *pairs > 0.0)
    }

    /// Whether the bettors have shown that the mean of the scores, times `sign`, is above `mean`.
    fn excludes(&self, scores: &Scores, sign: f64, mean: f64) -> bool {
        let (cells, range) = (self.cells(scores, -sign), self.range);
        let capitals = STAKES.map(|stake| {
            let gain = |score: f64| 1.0 - stake + stake * (sign * score + range) / (range + mean);
            cells.clone().map(|(score, pairs)| pairs * gain(score).ln()).sum::<f64>()
        });
        let most = capitals.into_iter().fold(f64::MIN, f64::max);
        let average = capitals.iter().map(|it| (it - most).exp()).sum::<f64>() / 5.0;
        // Only adoption shares `alpha` among the candidates.
        let odds = if sign > 0.0 { self.candidates } else { 1.0 } / self.alpha;
        most + average.ln() >= odds.ln()
    }

    fn bound(&self, scores: &Scores, sign: f64) -> f64 {
        let (mut excluded, mut possible) = (-1.0, 1.0);
        for _ in 0..BISECTIONS {
            let middle = (excluded + possible) / 2.0;
            match self.excludes(scores, sign, middle) {
                true => excluded = middle,
                false => possible = middle,
            }
        }
        sign * excluded
    }

    /// The lower and the upper bound on the mean score. They hold at all looks together.
    pub fn bounds(&self, scores: &Scores) -> (f64, f64) {
        (self.bound(scores, 1.0), self.bound(scores, -1.0))
    }

    /// The state that [`Self::bounds`] gives, without the work of finding them.
    pub fn state(&self, scores: &Scores) -> GateState {
        GateState::new(
            self.excludes(scores, 1.0, -self.margin),
            self.excludes(scores, -1.0, self.margin),
        )
    }

    /// The gate on `all` pairs and on `settled`, their longest prefix in which none waits for a
    /// person. Both are prefixes, so the better of their bounds holds.
    pub(super) fn read(&self, all: &Scores, settled: &Scores) -> QualityGate {
        let (mut lower, mut upper) = self.bounds(all);
        if settled != all {
            let (low, high) = self.bounds(settled);
            (lower, upper) = (lower.max(low), upper.min(high));
        }
        let (cells, pairs) = (self.cells(settled, 0.0), settled.pairs().max(1.0));
        let mean = cells.clone().fold(0.0, |sum, (score, count)| sum + score * count) / pairs;
        let squares = cells.fold(0.0, |sum, (score, count)| sum + (score - mean).powi(2) * count);
        let state = match upper < -self.margin {
            true => GateState::Fail,
            false => GateState::new(lower > -self.margin, false),
        };
        let variance = squares / (pairs * pairs);
        QualityGate { diff: mean.clamp(-1.0, 1.0), variance, lower, upper, state }
    }
}
