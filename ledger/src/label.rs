//! A person's label on a job that was shown to them.
//!
//! Each change carries an id and the state that the person saw. The fold applies it only while
//! both hold, so every replica agrees on which of two people was first, and a change that arrives
//! twice counts once.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{CallId, Event, JobDetail, Ledger, LedgerError, Micros, Outcome};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Labelling {
    pub task: CompactString,
    /// The label that is given or withdrawn.
    pub id: CallId,
    pub change: LabelChange,
    pub at: Micros,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LabelChange {
    Give {
        outcome: Box<Outcome>,
        /// The [`LabelState::version`] that the person saw. Without one, the job must have no
        /// label.
        if_version: Option<u32>,
    },
    Withdraw,
}

/// What a change of a job's label is checked against.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LabelState {
    /// A counter that rises whenever the job's outcome from a person or a system changes.
    pub version: u32,
    /// The id of the person's outcome, if there is one.
    pub current: Option<CallId>,
    /// Every label that was given, so that a late copy cannot bring a withdrawn one back.
    given: Vec<CallId>,
}

impl Labelling {
    pub fn new(task: &str, id: CallId, change: LabelChange, at: Micros) -> Self {
        Self { task: task.into(), id, change, at }
    }
}

impl LabelState {
    fn admits(&self, labelling: &Labelling) -> bool {
        match labelling.change {
            LabelChange::Give { if_version, .. } => {
                !self.given.contains(&labelling.id)
                    && if_version.map_or(self.current.is_none(), |seen| seen == self.version)
            }
            LabelChange::Withdraw => self.current == Some(labelling.id),
        }
    }

    /// Returns whether the change takes effect.
    pub(crate) fn apply(&mut self, labelling: &Labelling) -> bool {
        if !self.admits(labelling) {
            return false;
        }
        self.current = (labelling.change != LabelChange::Withdraw).then_some(labelling.id);
        self.given.extend(self.current);
        self.version = self.version.wrapping_add(1);
        true
    }

    /// Updates the state for an outcome that was posted unconditionally.
    pub(crate) fn note(&mut self, outcome: &Outcome) {
        if outcome.source == crate::Source::Human {
            let parts = [outcome.received.to_le_bytes(), u64::from(self.version).to_le_bytes()];
            self.current = Some(CallId::derived(&[parts.as_flattened()]));
        }
        self.version = self.version.wrapping_add(1);
    }
}

impl Ledger {
    /// Stores the change if the job's state admits it. Returns the job as it is afterwards, or
    /// `None` if there is no such job.
    pub async fn label(&self, labelling: Labelling) -> Result<Option<JobDetail>> {
        let task = labelling.task.clone();
        let job = || {
            let task = task.clone();
            self.query(move |snapshot| snapshot.job(&task))
        };
        // Without the database, a replica cannot tell whether somebody else was first.
        let check_connected =
            || self.database_fault().map_or(Ok(()), |why| Err(LedgerError::Unreachable(why)));
        check_connected()?;
        self.check_upgraded("Labelling")?;
        let before = job().await?;
        if !before.as_ref().is_some_and(|job| job.label.admits(&labelling)) {
            return Ok(before);
        }
        self.commit(&[Event::Labelled(labelling)]).await?;
        let after = job().await?;
        check_connected().map(|()| after)
    }
}
