//! The jobs that called a route during a trial and took no part in it, by cause.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exclusion {
    NoId,
    OtherAgent,
    BegunEarlier,
    DroppedArm,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LeftOut {
    /// Jobs that lacked the unit's id: a task id, or a user id where users are the units.
    pub no_id: u64,
    /// Jobs of an agent that the plan's `agents` does not list.
    pub other_agents: u64,
    /// Jobs whose first call came before the test began.
    pub begun_earlier: u64,
    /// Jobs that drew a candidate that had lost its traffic, and went to control's target.
    pub dropped_arms: u64,
}

impl LeftOut {
    pub(super) fn jobs_mut(&mut self, exclusion: Exclusion) -> &mut u64 {
        match exclusion {
            Exclusion::NoId => &mut self.no_id,
            Exclusion::OtherAgent => &mut self.other_agents,
            Exclusion::BegunEarlier => &mut self.begun_earlier,
            Exclusion::DroppedArm => &mut self.dropped_arms,
        }
    }

    pub fn total(&self) -> u64 {
        self.no_id + self.other_agents + self.begun_earlier + self.dropped_arms
    }
}
