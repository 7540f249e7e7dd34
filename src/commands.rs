//! One module for each subcommand.

pub(crate) mod analyze;
pub(crate) mod verify;
