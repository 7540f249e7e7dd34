//! `[judges.NAME]`: a model that grades finished jobs by a rubric.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdgate_holdout::plan::{JudgedBy, digest};
use holdgate_holdout::{Assigner, Span, Target};
use holdgate_protocol::Api;
use serde::Deserialize;

use crate::key::SpendLimit;
use crate::upstream::Upstream;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RawJudge {
    #[serde(alias = "target")]
    pub(crate) model: Target,
    pub(crate) rubric: Option<String>,
    pub(crate) rubric_file: Option<PathBuf>,
    #[serde(default)]
    pub(crate) routes: Vec<String>,
    #[serde(default)]
    pub(crate) experiments: Vec<String>,
    pub(crate) share: Option<f64>,
    pub(crate) spend_limit: SpendLimit,
    pub(crate) quiet: Option<Span>,
    pub(crate) timeout: Option<Span>,
    pub(crate) queue_mib: Option<usize>,
    pub(crate) concurrency: Option<usize>,
}

#[derive(Debug)]
pub struct Judge {
    pub name: String,
    pub upstream: Arc<Upstream>,
    /// The API in which the judge's provider is asked.
    pub api: Api,
    pub rubric: String,
    /// Whether its provider is asked to hold the grade to a JSON schema.
    pub enforces_schema: bool,
    pub(crate) routes: Vec<String>,
    pub(crate) experiments: Vec<String>,
    /// The fraction of the covered jobs that the judge grades.
    pub share: f64,
    pub(crate) sampler: Assigner,
    pub spend_limit: SpendLimit,
    /// How long a job must make no call before it is graded.
    pub quiet: Duration,
    pub timeout: Duration,
    pub queue_bytes: usize,
    pub concurrency: usize,
}

impl Judge {
    /// Whether it grades this job. The answer is the same for every call of the job and on every
    /// replica, and is independent of the job's arm.
    pub fn samples(&self, task: &str) -> bool {
        self.sampler.arm(task.as_bytes()) == 1
    }

    pub(crate) fn frozen(&self) -> JudgedBy {
        let target = &self.upstream.target;
        let model = match target.has_edits() {
            true => serde_json::json!(target).to_string(),
            false => target.model.clone(),
        };
        JudgedBy { name: self.name.clone(), model, rubric_digest: digest(&self.rubric) }
    }
}
