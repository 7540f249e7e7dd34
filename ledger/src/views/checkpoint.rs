//! Closes the open run: its tables go to a segment file, and the state is saved beside it.

use std::time::{Duration, Instant};

use holdgate_store::checkpoint::Layout;
use holdgate_store::merge::MergeInput;
use holdgate_store::segment::SegmentWriter;
use holdgate_store::{StoreError, index};

use super::trial::TrialView;
use super::{Views, agents, postings, tables};
use crate::error::Result;

pub(super) const LAYOUT: Layout = Layout { version: tables::VERSION, merge_tables };

/// How long to wait after a failed checkpoint, unless the run fills up again.
const AFTER_A_FAILURE: Duration = Duration::from_secs(60);

fn merge_tables(input: &MergeInput, writer: &mut SegmentWriter) -> Result<(), StoreError> {
    index::merge(input, writer)?;
    postings::merge(input, writer)?;
    let row_tables = [tables::AGENT_JOBS, tables::USERS];
    row_tables.into_iter().try_for_each(|table| input.concatenate(table, writer))
}

impl Views {
    pub(super) fn checkpoint(&mut self) {
        if let Err(error) = self.try_checkpoint() {
            self.last_failure = Some(Instant::now());
            tracing::error!(%error, "the views were not saved; they grow in memory until they are");
        }
    }

    /// Frees the memory that ended trials hold for their users, once their last jobs have matured.
    pub(crate) fn release_ended_trials(&mut self) {
        let (most, mut is_due) = (self.checkpoint_events, false);
        for view in self.state.trials.values_mut().filter(|it| it.should_spill_users(most)) {
            view.mature(view.trial.plan.steady_now().min(self.watermark.until));
            is_due |= !view.has_pending_jobs();
        }
        if is_due && self.last_failure.is_none_or(|at| at.elapsed() > AFTER_A_FAILURE) {
            self.checkpoint();
        }
    }

    pub(super) fn try_checkpoint(&mut self) -> Result<()> {
        let (state, most) = (&mut self.state, self.checkpoint_events);
        let spills = |it: &TrialView| it.should_spill_users(most) && !it.has_pending_jobs();
        let run = self.checkpoints.write_run(|writer| {
            self.records.write_run(writer)?;
            self.postings.write_run(writer)?;
            let mut spilling = state.trials.iter().filter(|(_, view)| spills(view));
            spilling.try_for_each(|(id, view)| view.users.write_run(*id, writer))?;
            agents::write_run(writer, &self.jobs[0], state.run_start)
        })?;
        if let Some(last) = self.last_event {
            state.anchor = self.records.log.fingerprint(last).map(|print| (last, print));
        }
        // The state is saved as it will be afterwards, and put back if the disk refuses it.
        let run_start = std::mem::replace(&mut state.run_start, state.readable.position);
        let spill = |(id, view): (&u32, &mut TrialView)| {
            let spilled = view.users.spilled();
            (*id, std::mem::replace(&mut view.users, spilled))
        };
        let users: Vec<_> = state.trials.iter_mut().filter(|it| spills(it.1)).map(spill).collect();
        if let Err(error) = self.checkpoints.save(run, self.events_in_run, state) {
            state.run_start = run_start;
            for (id, users) in users {
                state.trials.entry(id).and_modify(|view| view.users = users);
            }
            return Err(error.into());
        }
        self.records.close_run(self.checkpoints.segments().clone());
        self.postings = Default::default();
        self.jobs.swap(0, 1);
        self.jobs[0].clear();
        self.events_in_run = 0;
        Ok(())
    }
}
