//! Grades sampled jobs with a model, off the request path and within its own memory and spend.
//!
//! Text is held in memory only. Whatever goes wrong leaves the job without a label.

mod grader;
mod prompt;
mod queue;
mod transcript;

pub use grader::{Judging, start};
