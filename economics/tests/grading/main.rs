//! The worked examples of `docs/contracts.md`, and a way for each check to fail.
#![cfg(test)]

mod agent;
mod bounds;
mod budget;
mod decision;
mod figures;
mod judge;
mod label_error;
mod record;
