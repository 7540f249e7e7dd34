//! The interface between the gateway and the work that runs beside its request path, such as
//! judges and shadow tests.
//!
//! That work watches clients' calls through a [`Tap`] and makes its own through a [`Caller`]. It
//! gets both from a [`Host`]. The gateway is the host, and the executable hands it over, so neither
//! side depends on the other.

mod call;
mod watch;

use std::sync::Arc;

pub use call::{Caller, Client, Exchange, LARGEST_REPLY, OwnCall};
pub use watch::{CallStart, Labels, Mirrored, Tap, Watcher};

/// What the gateway offers to work beside its request path.
pub trait Host: Send + Sync + 'static {
    type Caller: Caller;

    /// Shows every later call of a client to `tap`, as well as to the taps added before it.
    fn add_tap(&self, tap: Arc<dyn Tap>);

    /// Makes a caller. It has its own connections, so it must stay on one runtime.
    fn caller(self: Arc<Self>) -> Self::Caller;

    /// Counts a job that a judge took up. `result` becomes a metric's label, so it must be one of a
    /// few fixed words.
    fn count_judgement(&self, judge: &str, result: &'static str);
}
