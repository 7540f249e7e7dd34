//! The running sums of one candidate's pairs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::gate::{Gate, Scores};
use super::pair::{Edge, Finding, Pair, Review, SecondAnswer};
use crate::{GateState, PairedSums};

const MANY_UNEXPECTED: u64 = 10;

/// What a verdict is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// Whole jobs.
    #[default]
    Job,
    /// Single calls of conversations that control led. A live test must confirm it.
    Call,
}

impl Scope {
    /// The scope of a test: its winner's, or else that of the candidate with the most pairs.
    pub fn of<'a>(
        winner: Option<&str>,
        candidates: impl IntoIterator<Item = (&'a str, PairCounts)>,
    ) -> Self {
        let leading =
            candidates.into_iter().max_by_key(|(name, it)| (Some(*name) == winner, it.pairs));
        leading.map_or(Self::Job, |(_, counts)| counts.scope())
    }
}

/// One candidate's pairs, by what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PairCounts {
    pub pairs: u64,
    pub same: u64,
    /// Pairs in which only the candidate's reply is acceptable. A person's label outranks a judge's.
    pub better: u64,
    /// Pairs in which only control's reply is acceptable, or the candidate gave none.
    pub worse: u64,
    /// Pairs that wait for a person.
    pub waiting: u64,
    /// Pairs that a person has labelled.
    pub labelled: u64,
    /// Of the worse pairs, those whose request the candidate refused.
    pub refused: u64,
    /// Of the worse pairs, those to which it gave no whole reply in time.
    pub unanswered: u64,
    /// Of the worse pairs, those in which control's second answer matched neither reply.
    pub unrepeated: u64,
    /// Pairs that differ and in which neither reply is the expected one.
    pub unexpected: u64,
    /// Pairs that differ and that no judge graded.
    pub ungraded: u64,
    /// Pairs that can get no score any more: their copy was lost, or their text is gone.
    pub missing: u64,
    /// Pairs whose job made several calls on the route.
    pub several_calls: u64,
}

impl PairCounts {
    pub fn scope(&self) -> Scope {
        if 100 * self.several_calls > self.pairs { Scope::Call } else { Scope::Job }
    }

    /// Whether `expected` has matched no reply of many pairs. It is then more likely in another
    /// form than the replies, and would make a tie of any difference.
    pub(super) fn expected_never_matches(&self) -> bool {
        self.unexpected >= MANY_UNEXPECTED
            && self.better + self.worse == self.refused + self.unanswered
    }

    fn add(&mut self, Pair { finding, review, several_calls, .. }: Pair) {
        let edge = match review {
            Review::Labelled(edge) => Some(edge),
            Review::NotDrawn => finding.known().or(finding.judged()),
            Review::Waiting | Review::Missed => None,
        };
        for (count, applies) in [
            (&mut self.pairs, true),
            (&mut self.same, finding == Finding::Same),
            (&mut self.better, edge == Some(Edge::Better)),
            (&mut self.worse, edge == Some(Edge::Worse)),
            (&mut self.waiting, review == Review::Waiting),
            (&mut self.labelled, matches!(review, Review::Labelled(_))),
            (&mut self.refused, finding == Finding::Refused),
            (&mut self.unanswered, finding == Finding::NoReply),
            (&mut self.unrepeated, finding == Finding::Repeated(SecondAnswer::LikeNeither)),
            (&mut self.unexpected, finding == Finding::Expected(Edge::Even)),
            (&mut self.ungraded, finding == Finding::Different),
            (&mut self.missing, finding == Finding::Lost || review == Review::Missed),
            (&mut self.several_calls, several_calls),
        ] {
            *count += u64::from(applies);
        }
    }
}

/// All that a shadow verdict needs to know of one candidate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    pub(super) all: Scores,
    /// The scores of the longest prefix in which no pair waits for a person.
    pub(super) settled: Scores,
    counts: PairCounts,
    costs: PairedSums,
}

impl Evidence {
    /// Adds the next pair. The bounds hold only if pairs come in the order in which their jobs
    /// began, with none left out.
    pub fn add(&mut self, gate: &Gate, pair: &Pair) {
        gate.score(pair.finding, pair.review, &mut self.all);
        self.counts.add(*pair);
        if self.counts.waiting == 0 {
            self.settled = self.all;
        }
        self.costs.add(&pair.control.row(), &pair.candidate.row());
    }

    /// The state of the quality gate alone, which is quicker to find than its bounds.
    pub fn quality_state(&self, gate: &Gate) -> GateState {
        let states = [gate.state(&self.all), gate.state(&self.settled)];
        match states.contains(&GateState::Fail) {
            true => GateState::Fail,
            false => GateState::new(states.contains(&GateState::Pass), false),
        }
    }

    pub fn counts(&self) -> PairCounts {
        self.counts
    }

    pub fn costs(&self) -> &PairedSums {
        &self.costs
    }
}
