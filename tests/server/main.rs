//! The executable, run as a server between real sockets.
#![cfg(all(test, unix))]

mod harness;
mod scene;

mod admin_api;
mod assignment;
mod automation;
mod commands;
mod config_changes;
mod crash;
mod data_folder;
mod finance;
mod full_disk;
mod life;
mod outcomes;
