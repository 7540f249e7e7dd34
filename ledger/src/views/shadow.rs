//! A shadow test's view. A checkpoint holds only where its steps are in the log, and the pairs are
//! rebuilt from those when they are first needed. So a finished test slows no later checkpoint.

mod job;
mod pairs;
mod skipped;

use std::collections::BTreeMap;

use holdgate_holdout::shadow::{Evidence, Pair};
use holdgate_pricing::Usd;
use holdgate_store::SharedList;
use serde::{Deserialize, Serialize};

pub use self::job::{MirroredJob, ReviewPair};
pub use self::pairs::Pairs;
use self::skipped::Skipped;
use super::Views;
use super::records::Records;
use super::snapshot::unknown_trial;
use crate::error::Result;
use crate::event::CallChange;
use crate::{
    Cost, Ending, Event, FrozenPlan, Micros, MirrorEnd, MirrorStep, Mirrored, PairId, Skip,
};

/// How far a shadow test has come, whatever its pairs say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Mirroring {
    /// The jobs that take part, mature or not.
    pub jobs: u64,
    /// The drawn jobs that take no part, by cause.
    pub skipped: BTreeMap<Skip, u64>,
    /// The known cost of the copies, the second answers and the judge.
    pub cost: Usd,
    /// What counts against the spend limit: `cost`, and the estimates of calls that were cut off.
    pub spent: Usd,
    /// The answers that came with no usage or have no price, which `spent` therefore lacks.
    pub unpriced_answers: u64,
    /// The pairs that wait for a person, mature or not.
    pub waiting: u64,
    pub end: Option<MirrorEnd>,
    /// Whether the test has its verdict or was stopped.
    pub is_closed: bool,
    /// The status of each candidate's latest failed copy, by its place.
    pub failures: BTreeMap<u8, u16>,
}

impl Mirroring {
    /// What counts against the spend limit, if each unpriced answer is taken to cost `guess`.
    pub fn spent_at(&self, guess: Usd) -> Usd {
        self.spent + Usd::from_units(guess.units().saturating_mul(self.unpriced_answers.into()))
    }
}

/// A shadow test at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShadowLook {
    /// The two values from which [`PairLog::pairs`] gives these pairs again.
    pub steps: u64,
    pub as_of: Micros,
    /// The mature pairs of each candidate, in name order.
    pub evidence: Vec<Evidence>,
    /// The jobs that take part and are not yet mature.
    pub pending: u64,
    pub mirroring: Mirroring,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ShadowView {
    plan: FrozenPlan,
    /// The positions of the events that [`Pairs`] is the fold of.
    steps: SharedList<u64>,
    skipped: Skipped,
    cost: Usd,
    spent: Usd,
    unpriced_answers: u64,
    is_closed: bool,
    #[serde(skip)]
    pairs: Option<Pairs>,
}

/// The steps of a shadow test, to be read on another thread.
pub struct PairLog {
    plan: FrozenPlan,
    steps: SharedList<u64>,
    records: Records,
}

impl PairLog {
    /// Each mature job's id and its pair for the candidate at `arm`, as a look had them.
    pub fn pairs(&mut self, arm: u8, steps: u64, as_of: Micros) -> Result<Vec<(String, Pair)>> {
        let steps = self.steps.iter().take(usize::try_from(steps).unwrap_or(usize::MAX));
        Ok(replay(&self.plan, steps, &mut self.records)?.mature_pairs(arm, as_of))
    }
}

fn replay<'a>(
    plan: &FrozenPlan,
    positions: impl Iterator<Item = &'a u64>,
    records: &mut Records,
) -> Result<Pairs> {
    let mut pairs = Pairs::new(plan.clone());
    for position in positions {
        pairs.apply(&records.event(*position)?);
    }
    Ok(pairs)
}

impl ShadowView {
    pub(super) fn new(plan: FrozenPlan) -> Self {
        Self {
            plan,
            steps: SharedList::default(),
            skipped: Skipped::default(),
            cost: Usd::ZERO,
            spent: Usd::ZERO,
            unpriced_answers: 0,
            is_closed: false,
            pairs: None,
        }
    }

    pub(super) fn positions(&self) -> impl Iterator<Item = u64> {
        self.steps.iter().copied()
    }

    fn pairs(&mut self, records: &mut Records) -> Result<&mut Pairs> {
        let loaded = self.pairs.take();
        let pairs = loaded.map_or_else(|| replay(&self.plan, self.steps.iter(), records), Ok)?;
        Ok(self.pairs.insert(pairs))
    }

    fn apply(&mut self, event: &Event, position: u64, records: &mut Records) -> Result<()> {
        if self.pairs(records)?.apply(event) {
            self.steps.push(position);
        }
        Ok(())
    }

    fn count_skips(&mut self, step: &MirrorStep, records: &mut Records) -> Result<()> {
        if let MirrorStep::Taken { task, .. } = step {
            self.skipped.forget(task);
        } else if let MirrorStep::Skipped { task, why } = step
            && self.pairs(records)?.job(task).is_none()
        {
            self.skipped.note(task, *why);
        }
        Ok(())
    }

    fn change_cost(&mut self, CallChange { call, was, is }: CallChange<'_>) {
        let is_unpriced = |cost: Option<Cost>| {
            u64::from(call.ending == Ending::Complete && matches!(cost, Some(Cost::Unknown { .. })))
        };
        self.unpriced_answers =
            (self.unpriced_answers + is_unpriced(is)).saturating_sub(is_unpriced(was));
        let known = |cost: Option<Cost>| cost.and_then(Cost::known).unwrap_or_default();
        let limited = |cost: Option<Cost>| cost.map_or(Usd::ZERO, Cost::for_limits);
        self.cost = (self.cost + known(is)).saturating_sub(known(was));
        self.spent = (self.spent + limited(is)).saturating_sub(limited(was));
    }
}

impl Views {
    pub(super) fn apply_to_shadow_tests(&mut self, event: &Event, position: u64) -> Result<()> {
        let (shadows, records) = (&mut self.state.shadows, &mut self.records);
        if let Some(change) = event.call_change()
            && let Some(name) = change.call.shadow_test()
            && let Some(view) = shadows.values_mut().find(|it| it.plan.name == name)
        {
            view.change_cost(change);
        }
        if let Event::Mirrored(Mirrored { trial, step, .. }) = event
            && let Some(view) = shadows.get_mut(trial)
        {
            view.count_skips(step, records)?;
            view.apply(event, position, records)?;
        } else if let Event::Repriced(_) = event {
            for view in shadows.values_mut().filter(|it| !it.is_closed) {
                view.apply(event, position, records)?;
            }
        } else if let Event::TrialClosed(trial) = event
            && let Some(view) = shadows.get_mut(trial)
        {
            view.is_closed = true;
            view.skipped.close();
        }
        Ok(())
    }

    fn shadow(&mut self, trial: u32) -> Result<(&mut ShadowView, &mut Records)> {
        let view = self.state.shadows.get_mut(&trial).ok_or_else(|| unknown_trial(trial))?;
        Ok((view, &mut self.records))
    }

    /// The pairs of a shadow test.
    pub fn pairs(&mut self, trial: u32) -> Result<&Pairs> {
        let (view, records) = self.shadow(trial)?;
        Ok(view.pairs(records)?)
    }

    /// The trials of the shadow tests that keep text, open or not.
    pub fn tests_that_keep_text(&self) -> Vec<u32> {
        let keeping = self.state.shadows.iter().filter(|(_, it)| it.plan.needs_people());
        keeping.map(|(trial, _)| *trial).collect()
    }

    /// Whether the text of a pair may still be shown to anyone.
    pub fn wants_text(&mut self, trial: u32, pair: PairId) -> Result<bool> {
        let (view, records) = self.shadow(trial)?;
        let is_open = !view.is_closed;
        Ok(view.pairs(records)?.wants_text(pair, is_open))
    }

    /// Whether the job was skipped of late, so that its later calls are too.
    pub fn was_skipped(&self, trial: u32, task: &str) -> bool {
        self.state.shadows.get(&trial).is_some_and(|view| view.skipped.contains(task))
    }

    pub fn mirroring(&mut self, trial: u32, now: Micros) -> Result<Mirroring> {
        let (view, records) = self.shadow(trial)?;
        let pairs = view.pairs(records)?;
        Ok(Mirroring {
            jobs: pairs.jobs(),
            waiting: pairs.all_waiting(now),
            end: pairs.end(),
            failures: pairs.failures().clone(),
            skipped: view.skipped.counts().clone(),
            cost: view.cost,
            spent: view.spent,
            unpriced_answers: view.unpriced_answers,
            is_closed: view.is_closed,
        })
    }

    pub(super) fn look_at_pairs(&mut self, trial: u32, as_of: Micros) -> Result<ShadowLook> {
        let mirroring = self.mirroring(trial, as_of)?;
        let (view, records) = self.shadow(trial)?;
        let steps = view.steps.len() as u64;
        let (mature, evidence) = view.pairs(records)?.evidence(as_of);
        Ok(ShadowLook { steps, as_of, evidence, pending: mirroring.jobs - mature, mirroring })
    }

    pub fn pair_log(&mut self, trial: u32) -> Result<PairLog> {
        let (view, records) = self.shadow(trial)?;
        Ok(PairLog { plan: view.plan.clone(), steps: view.steps.clone(), records: records.clone() })
    }
}
