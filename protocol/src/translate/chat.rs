//! The readers and writers of OpenAI's Chat Completions.

mod read_reply;
mod read_request;
mod write_reply;
mod write_request;

pub(super) use self::read_reply::Reader;
pub(super) use self::read_request::read_request;
pub(super) use self::write_reply::Writer;
pub(super) use self::write_request::write_request;
