//! Shadow tests: sends copies of real requests to the candidates, serves none of their replies, and
//! compares them with control's.
//!
//! A tap (`capture`) holds each drawn call that control answers. A thread (`service`) runs a
//! dispatcher for each test (`dispatch`), which decides within the test's limits which jobs take
//! part. `pairing` then sends the copies (`sending`), compares the replies (`sameness`) and settles
//! a difference. [`Replay`] feeds it the lines of a file instead.
//!
//! Text stays in memory, except for the pairs that go to a person. Those are encrypted (`kept`),
//! shown through [`Reviews`], and deleted once they expire or are of no use (`sweep`).

mod capture;
mod dispatch;
mod kept;
mod pairing;
mod replay;
mod review;
mod sameness;
mod sending;
mod service;
mod sweep;
mod throttle;

pub use pairing::likely_cost;
pub use replay::{Line, Replay, ReplayError};
pub use review::{
    Label, LostPair, LostPairs, Reply, ReviewError, Reviews, Side, WaitingPair, WaitingPairs,
};
pub use service::{Mirroring, start};
pub use sweep::sweep;
