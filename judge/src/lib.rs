//! Grades sampled jobs with a model, off the request path and within its own memory and spend.
//!
//! A tap (`queue`) keeps each sampled job's latest exchange until the job goes quiet. A thread
//! (`grader`) then asks the judge's model about it (`ask`, `prompt`), and records the label.
//!
//! Text is held in memory only. Whatever goes wrong leaves the job without a label.

mod ask;
mod grader;
mod prompt;
mod queue;

pub use ask::{Case, ask};
pub use grader::{Judging, start};
