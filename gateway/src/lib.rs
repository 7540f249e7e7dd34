//! The proxy between clients and providers, which meters every call.
//!
//! `handler` receives each request and sends it down the stack of tower layers in `layers`:
//! authenticate, route, admit, retry, translate, meter and send. A request stays on one thread from
//! start to end. The reply comes back through `relay`, and `meter` records the call when it ends.
//!
//! The gateway reads a routing snapshot and writes events. It decides nothing about experiments,
//! and leaves what is particular to an API to `holdgate_protocol`.

mod admission;
mod affinity;
mod call;
mod compat;
mod context;
mod cors;
mod forecast;
mod handler;
mod headers;
mod host;
mod intake;
mod itinerary;
mod kept_replies;
mod labels;
mod latest_refusal;
mod layers;
mod memory;
mod meter;
mod metrics;
mod models;
mod origins;
mod outgoing;
mod outline;
mod path;
mod rate_limit;
mod redact;
mod refusal;
mod relay;
mod reservations;
mod server;
mod state;
mod traces;
mod turn;
mod upstream;

#[expect(deprecated, reason = "programs written for earlier releases use these names")]
pub use compat::{JudgeCaller, Listener, Tap, Tapped, TraceReader, bind};
pub use host::GatewayCaller;
pub use server::Running;
pub use state::Gateway;
pub use traces::{Reserve, Traces, TracesRead};
pub use upstream::{FetchError, fetch};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
