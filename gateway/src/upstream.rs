//! Connections to providers, and to any other server that holdgate calls.

mod connection;
mod fetch;
mod http1;
mod pieces;
mod pool;

use std::error::Error;

use holdgate_config::Provider;
use holdgate_ledger::Ending;
use http_body_util::Either;
use hyper::body::Incoming;
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

pub use self::fetch::{FetchError, fetch};
use self::pieces::Pieces;
pub(crate) use self::pool::{Pool, UpstreamBody};
use crate::BoxError;
use crate::refusal::Refusal;

/// A body that the gateway holds, or a client's upload that it streams.
pub(crate) type OutgoingBody = Either<Pieces, Incoming>;

type Stream = tokio_util::either::Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// How sending on one connection went wrong.
enum SendFailure {
    /// No byte of the request left, so it may go on another connection.
    Unsent(BoxError),
    /// The provider says that it did not process the request.
    Declined(BoxError),
    UploadCut,
    Broken(BoxError),
}

/// Why no reply began.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SendError {
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("no reply within `first_byte_timeout`")]
    Timeout,
    #[error("the connection broke before a reply: {0}")]
    Broken(String),
    #[error("the client's upload broke off")]
    UploadCut,
}

impl SendError {
    pub(crate) fn ending(&self) -> Ending {
        match self {
            Self::Unreachable(_) => Ending::Unreachable,
            Self::Timeout => Ending::Timeout,
            Self::Broken(_) => Ending::Interrupted,
            Self::UploadCut => Ending::ClientLeft,
        }
    }

    pub(crate) fn refusal(&self, provider: &Provider) -> Refusal {
        let provider = provider.name.clone();
        match self {
            Self::Timeout => Refusal::Timeout { provider, limit: "first_byte_timeout" },
            _ => Refusal::Provider { provider, cause: self.to_string() },
        }
    }
}

/// Describes the innermost error, which says the most. No error in the chain holds a URL.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
        .to_string()
}
