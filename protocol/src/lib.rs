//! Everything that is particular to an LLM API: its paths, how it reports usage and errors, where
//! the text of a conversation lies, and how to translate it into another. This crate does no I/O.
//!
//! Other crates hold an [`Api`] and ask it questions; they never match on it to decide what to do.
//! To add an API, add a variant to [`Api`] and a file under `api/` that describes it.
//!
//! ```
//! use holdgate_protocol::{Api, ReplyReader};
//!
//! let mut reader = ReplyReader::new(Some(Api::Chat));
//! reader.document(br#"{"usage": {"prompt_tokens": 12, "completion_tokens": 3}}"#);
//! assert_eq!(reader.counted().map(|counted| counted.usage.output), Some(3));
//! ```

mod answer;
mod api;
pub mod error;
mod fitting;
mod json;
pub mod models;
mod most_tokens;
pub mod path;
mod quirks;
mod reader;
mod reply;
mod request;
mod saved;
pub mod sealed;
pub mod transcript;
pub mod translate;
mod usage;

pub use answer::{Answer, ToolCall};
pub use api::{Api, Prompt};
pub use fitting::{Fitted, Fitting, Unfit};
pub use json::array_items;
pub use quirks::{Quirks, Vendor};
pub use reader::ReplyReader;
pub use reply::{EventKind, Progress};
pub use request::{Edits, InvalidRequest, RequestBody, Slices, Uncopyable};
pub use saved::{ModelUsage, SavedReply};
pub use usage::{Counted, is_free_refusal};
