//! How far a figure can be trusted.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    /// Arithmetic on what was reported.
    Measured,
    /// Rests on linking outcomes to an agent through their jobs.
    Attributed,
    /// Declared by the owner, corrected from a sample, or carried over from an earlier time.
    Estimate,
    /// From arms that holdgate assigned at random and that ran side by side.
    Verified,
    /// From made-up traffic. It overrides the others.
    Synthetic,
}

impl Label {
    pub fn or_synthetic(self, is_synthetic: bool) -> Self {
        if is_synthetic { Self::Synthetic } else { self }
    }
}
