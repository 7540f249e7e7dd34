//! One job of a shadow test: its mirrored calls, and the one of them that is its pair.

use compact_str::CompactString;
use holdgate_holdout::shadow::{Finding, JobCost, Pair, Review};
use smallvec::{SmallVec, smallvec};

use crate::{Acceptable, CallCost, CallId, Compared, Micros, PairId};

/// What decides whether a further call of a job is mirrored.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MirroredJob {
    pub began: Micros,
    pub calls: usize,
    /// Whether it is known to have made several calls, mirrored or not.
    pub has_several_calls: bool,
    /// The seeded hash of the call that is its pair so far. A call with a lower one replaces it.
    pub lowest_draw: u64,
}

impl MirroredJob {
    /// A job that has no call yet.
    pub fn beginning(began: Micros) -> Self {
        Self { began, calls: 0, has_several_calls: false, lowest_draw: u64::MAX }
    }
}

/// A pair that was drawn for a person.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReviewPair {
    pub id: PairId,
    pub task: CompactString,
    pub review: Review,
    pub label: Option<Acceptable>,
}

pub(super) struct Job {
    pub(super) task: CompactString,
    pub(super) began: Micros,
    /// When its last copy counts as lost, or `None` for a job that was stored whole.
    pub(super) due: Option<Micros>,
    /// When its text is deleted, if the audit draws it.
    pub(super) expires: Option<Micros>,
    pub(super) has_several_calls: bool,
    calls: SmallVec<[TakenCall; 1]>,
    /// The seeded hash and the place of the call that is its pair.
    chosen: (u64, usize),
}

struct TakenCall {
    id: CallId,
    cost: CallCost,
    /// The results by candidate, in name order.
    copies: SmallVec<[Option<CopyResult>; 1]>,
}

#[derive(Clone, Copy)]
pub(super) struct CopyResult {
    pub(super) compared: Compared,
    pub(super) label: Option<Acceptable>,
    pub(super) is_text_lost: bool,
}

impl TakenCall {
    fn copy(&self, arm: u8) -> Option<&CopyResult> {
        self.copies.get(usize::from(arm).checked_sub(1)?)?.as_ref()
    }
}

fn add_cost(sum: &mut JobCost, cost: CallCost) {
    match cost {
        CallCost::Known(amount) => sum.add_call(Some(amount), None),
        CallCost::Estimated(amount) => sum.add_call(None, Some(amount)),
        CallCost::Unknown => sum.add_call(None, None),
    }
}

impl Job {
    pub(super) fn new(task: CompactString, began: Micros, expires: Option<Micros>) -> Self {
        let (calls, chosen) = (SmallVec::new(), (u64::MAX, 0));
        Self { task, began, due: None, expires, has_several_calls: false, calls, chosen }
    }

    pub(super) fn outline(&self) -> MirroredJob {
        MirroredJob {
            began: self.began,
            calls: self.calls.len(),
            has_several_calls: self.has_several_calls,
            lowest_draw: self.chosen.0,
        }
    }

    pub(super) fn take(&mut self, id: CallId, cost: CallCost, draw: u64, candidates: usize) {
        // A call that a replica reports late must not take the place of one that has a label.
        let copies = self.calls.iter().flat_map(|call| call.copies.iter().flatten());
        if copies.into_iter().all(|copy| copy.label.is_none()) {
            self.chosen = self.chosen.min((draw, self.calls.len()));
        }
        self.has_several_calls |= !self.calls.is_empty();
        self.calls.push(TakenCall { id, cost, copies: smallvec![None; candidates] });
    }

    pub(super) fn result_mut(&mut self, pair: PairId) -> Option<&mut Option<CopyResult>> {
        let call = self.calls.iter_mut().find(|call| call.id == pair.call)?;
        call.copies.get_mut(usize::from(pair.arm).checked_sub(1)?)
    }

    /// Gives control's call or the copy with this id another cost.
    pub(super) fn reprice(&mut self, id: CallId, cost: CallCost) {
        for call in &mut self.calls {
            let copies = call.copies.iter_mut().flatten().map(|copy| &mut copy.compared);
            copies.filter(|it| it.copy == Some(id)).for_each(|it| it.cost = cost);
            if call.id == id {
                call.cost = cost;
            }
        }
    }

    pub(super) fn has_every_result(&self, arm: u8) -> bool {
        self.calls.iter().all(|call| call.copy(arm).is_some())
    }

    pub(super) fn pair_id(&self, arm: u8) -> Option<PairId> {
        Some(PairId::new(self.calls.get(self.chosen.1)?.id, arm))
    }

    pub(super) fn chosen_result(&self, arm: u8) -> Option<&CopyResult> {
        self.calls.get(self.chosen.1)?.copy(arm)
    }

    pub(super) fn review(&self, arm: u8, now: Micros) -> Review {
        let result = self.chosen_result(arm).filter(|it| it.compared.finding.is_reviewable());
        match result.zip(self.expires) {
            None => Review::NotDrawn,
            Some((CopyResult { label: Some(label), .. }, _)) => Review::Labelled(label.edge()),
            Some((result, expires)) if result.is_text_lost || expires <= now => Review::Missed,
            Some(_) => Review::Waiting,
        }
    }

    pub(super) fn review_pair(&self, arm: u8, now: Micros) -> Option<ReviewPair> {
        let (id, label) = (self.pair_id(arm)?, self.chosen_result(arm)?.label);
        let review = Some(self.review(arm, now)).filter(|it| *it != Review::NotDrawn)?;
        Some(ReviewPair { id, task: self.task.clone(), review, label })
    }

    pub(super) fn pair(&self, arm: u8, now: Micros) -> Pair {
        let finding = self.chosen_result(arm).map_or(Finding::Lost, |it| it.compared.finding);
        let mut pair = Pair::new(finding, JobCost::default(), JobCost::default());
        (pair.review, pair.several_calls) = (self.review(arm, now), self.has_several_calls);
        for call in &self.calls {
            // A copy that was lost or failed shows no saving, so it is estimated at control's cost.
            let unanswered = match call.cost {
                CallCost::Known(amount) => CallCost::Estimated(amount),
                other @ (CallCost::Estimated(_) | CallCost::Unknown) => other,
            };
            let compared = call.copy(arm).map(|copy| copy.compared);
            add_cost(&mut pair.control, call.cost);
            add_cost(
                &mut pair.candidate,
                compared.filter(Compared::has_answer).map_or(unanswered, |it| it.cost),
            );
        }
        pair
    }
}
