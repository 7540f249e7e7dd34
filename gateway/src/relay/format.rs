//! How a reply's bytes are read, and when they are let through. Nothing here does I/O.

mod document;
mod events;
mod oversized;
#[cfg(test)]
mod tests;

use bytes::{Bytes, BytesMut};
use holdgate_config::Provider;
use holdgate_protocol::ReplyReader;

use self::document::Document;
use self::events::Events;

pub(super) enum Format {
    Events(Events),
    Document(Document),
    /// The bytes cannot or need not be read, so they pass at once.
    Opaque,
}

/// The bytes of a reply that have arrived and have not yet gone to the client.
pub(super) struct Arrived<'a> {
    pub(super) buffer: &'a mut BytesMut,
    /// Whether no more will come, so that all of the buffer must go.
    pub(super) is_end: bool,
    /// An unfinished document or event that is larger than this must be passed on, not held.
    pub(super) most_held: usize,
}

/// What a format lets through.
#[derive(Default)]
pub(super) struct Released {
    pub(super) bytes: Bytes,
    /// Whether the client will take these bytes as the end of the reply.
    pub(super) is_last: bool,
}

impl Format {
    pub(super) fn events(hides_usage: bool) -> Self {
        Self::Events(Events::new(hides_usage))
    }

    pub(super) fn document(is_error: bool) -> Self {
        Self::Document(Document::new(is_error))
    }

    /// Takes from the buffer what may go to the client, and shows it to `reader`.
    pub(super) fn release(
        &mut self,
        arrived: Arrived<'_>,
        reader: &mut ReplyReader,
        provider: &Provider,
    ) -> Released {
        match self {
            Self::Events(events) => events.release(arrived, reader, provider),
            Self::Document(document) => document.release(arrived, reader, provider),
            Self::Opaque => Released { bytes: arrived.buffer.split().freeze(), is_last: false },
        }
    }

    /// Whether the reader would have seen the reply's end if there was one. Where that may have
    /// passed unread, a reply that seems unfinished must not be broken off.
    pub(super) fn would_show_the_end(&self) -> bool {
        match self {
            Self::Events(events) => !events.has_passed_any_unread(),
            Self::Document(document) => !document.has_ended_unread(),
            Self::Opaque => false,
        }
    }
}
