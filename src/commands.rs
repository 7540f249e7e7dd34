//! One module for each subcommand.

pub(crate) mod advise;
pub(crate) mod agents;
pub(crate) mod analyze;
pub(crate) mod apply;
pub(crate) mod audit;
pub(crate) mod changes;
pub(crate) mod check;
pub(crate) mod completions;
pub(crate) mod contract;
pub(crate) mod demo;
pub(crate) mod experiments;
pub(crate) mod export;
pub(crate) mod grade;
pub(crate) mod health;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod keys;
pub(crate) mod label_error;
pub(crate) mod plan;
pub(crate) mod prices;
pub(crate) mod promote;
pub(crate) mod reconcile;
pub(crate) mod record;
pub(crate) mod replay;
pub(crate) mod reprice;
pub(crate) mod rollback;
pub(crate) mod routes;
pub(crate) mod savings;
pub(crate) mod scorecard;
pub(crate) mod serve;
pub(crate) mod spend;
pub(crate) mod start;
pub(crate) mod stop;
pub(crate) mod verdict;
pub(crate) mod verify;

use serde::de::{DeserializeOwned, IntoDeserializer, value};

/// A flag's value, spelt as in `holdgate.toml` and the API.
fn named<T: DeserializeOwned>(name: &str) -> Result<T, value::Error> {
    T::deserialize(name.into_deserializer())
}
