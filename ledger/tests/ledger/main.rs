//! The ledger, through its public interface and its files.
#![cfg(test)]

mod database;
mod events;
mod figures;
mod folder;
mod labels;
mod mix;
mod model;
mod sample;

mod agents;
mod caps;
mod clock;
mod damage;
mod estimates;
mod export;
mod failing;
mod format;
mod format_2;
mod gaps;
mod mixes;
mod opening;
mod rebuild;
mod refusal;
mod retention;
mod retention_files;
mod shadow;
mod snapshots;
mod spend;
mod splits;
mod torn_tail;
mod trials;
mod users;
