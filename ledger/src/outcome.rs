//! How a job turned out.

use compact_str::CompactString;
use holdgate_holdout::Score;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use crate::{CallId, Micros};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub subject: Subject,
    pub score: Score,
    pub source: Source,
    /// When the outcome became true. Among a job's outcomes from one source, the latest counts.
    pub at: Micros,
    /// When holdgate received the outcome. This decides whether it is late, so backdating has no
    /// effect.
    pub received: Micros,
    pub error_flagged: Option<bool>,
    pub confirmed: Option<bool>,
    pub value: Option<Usd>,
    pub human_minutes: Option<f64>,
    pub remediation: Option<Usd>,
    pub incident: Option<Usd>,
    /// Names the row of a file, so that importing it again cannot undo a later correction.
    pub import_id: Option<CallId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Task(CompactString),
    /// The provider's id of one of the job's replies.
    Response(CompactString),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    System,
    Human,
    /// A model's label, which counts only as corrected by an audit or where a plan trusts it.
    Judge,
}

impl Outcome {
    /// A system's outcome with nothing optional.
    pub fn new(subject: Subject, score: Score, received: Micros) -> Self {
        Self {
            subject,
            score,
            source: Source::System,
            at: received,
            received,
            error_flagged: None,
            confirmed: None,
            value: None,
            human_minutes: None,
            remediation: None,
            incident: None,
            import_id: None,
        }
    }
}
