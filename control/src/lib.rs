//! The one writer of routes, keys, experiments and contracts: what starts, decides, promotes and
//! rolls back.
//!
//! Each change is a list of decisions, drawn up in `change`. `writer` stores them together, and
//! only then gives the gateway new routing. The state at any start is the fold of those decisions,
//! which `holdgate-registry` defines. Whatever only reads is in `holdgate-reports`.

mod alerts;
mod budgets;
mod change;
mod chores;
mod compat;
mod grading;
mod keys;
mod offline;
mod readiness;
mod repricing;
mod retention;
mod review;
mod rollback;
mod routes;
mod routing;
mod service;
mod webhooks;
mod writer;

pub use change::{Applied, Apply, Expected, PromoteRequest, Rollback};
pub use compat::*;
pub use keys::{Access, KeyChanged};
pub use repricing::{Reprice, Repricing};
pub use rollback::{RollbackPreview, RolledBack};
pub use routes::RouteChanged;
pub use service::{Control, check};
pub use webhooks::Receipt;
