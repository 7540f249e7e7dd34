//! What a built-in judge made of a job: a label that names the judge, or why there is none.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{Micros, Outcome, Source, Subject};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grading {
    pub task: CompactString,
    /// The judge's name under `[judges]` in the config.
    pub judge: CompactString,
    pub result: GradingResult,
    /// When the graded call ended. If a judge labels a job twice, the later call's label counts.
    pub call_ended: Micros,
    pub at: Micros,
}

/// The result of grading a job. The first three are labels, and the others leave it without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GradingResult {
    Pass,
    Fail,
    /// The job's last call failed, which fails the job without a question to the judge.
    CallFailed,
    SpendLimit,
    Timeout,
    ProviderFailed,
    Unparsable,
    TooLong,
    /// The reply only said that the work was queued or under way.
    Unfinished,
    EmptyReply,
    /// The request relied on earlier turns that are stored at the provider.
    NoQuestion,
}

impl GradingResult {
    /// Whether the job passed; `None` where it got no label.
    pub fn label(self) -> Option<bool> {
        match self {
            Self::Pass => Some(true),
            Self::Fail | Self::CallFailed => Some(false),
            Self::SpendLimit
            | Self::Timeout
            | Self::ProviderFailed
            | Self::Unparsable
            | Self::TooLong
            | Self::Unfinished
            | Self::EmptyReply
            | Self::NoQuestion => None,
        }
    }

    /// Completes a sentence that begins with the judge's name.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Pass => "found that the last reply meets its rubric",
            Self::Fail => {
                "found that the last reply does not meet its rubric; its reasoning is not kept, as \
                 it may quote the job's text"
            }
            Self::CallFailed => "failed the job without reading it, as its last call failed",
            Self::SpendLimit => "gave no label, as it had reached its `spend_limit`",
            Self::Timeout => "gave no label, as it did not answer within its `timeout`",
            Self::ProviderFailed => "gave no label, as the call to its model failed",
            Self::Unparsable => "gave no label, as its answer was neither pass nor fail",
            Self::TooLong => "gave no label, as the last turns are too long to grade",
            Self::Unfinished => "gave no label, as the last reply was only queued",
            Self::EmptyReply => "gave no label, as the last reply was empty",
            Self::NoQuestion => "gave no label, as the request did not hold the question",
        }
    }
}

/// How often a plan's own judge gave its jobs a label, and how often it could not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GradingCounts {
    pub labels: u64,
    pub misses: u64,
    pub last_miss: Option<GradingResult>,
}

impl GradingCounts {
    pub(crate) fn count(&mut self, result: GradingResult) {
        match result.label() {
            Some(_) => self.labels += 1,
            None => (self.misses, self.last_miss) = (self.misses + 1, Some(result)),
        }
    }
}

impl Grading {
    pub fn new(
        task: CompactString,
        judge: &str,
        result: GradingResult,
        call_ended: Micros,
        at: Micros,
    ) -> Self {
        Self { task, judge: judge.into(), result, call_ended, at }
    }

    pub(crate) fn outcome(&self) -> Option<Outcome> {
        let subject = Subject::Task(self.task.clone());
        let outcome = Outcome::new(subject, self.result.label()?.into(), self.at);
        Some(Outcome { source: Source::Judge, at: self.call_ended, ..outcome })
    }
}
