//! The proxy: admit, route, forward, meter.
//!
//! A request passes through those phases in [`handler`], on one thread from start to end. The
//! gateway reads a routing snapshot and writes events; it decides nothing about experiments.

mod admit;
mod forward;
mod gather;
mod handler;
mod headers;
mod holders;
mod intake;
mod json;
mod labels;
mod listener;
mod meter;
mod metrics;
mod models;
mod path;
mod recording;
mod refusal;
mod refused;
mod relay;
mod request;
mod request_buffer;
mod route;
mod server;
mod tap;
mod upstream;

pub use intake::{TraceReader, Traces};
pub use listener::{Listener, bind};
pub use server::{Gateway, Running};
pub use tap::{JudgeCaller, Tap, Tapped};
pub use upstream::{FetchError, fetch};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Reply =
    http::Response<http_body_util::Either<http_body_util::Full<bytes::Bytes>, relay::Relay>>;
