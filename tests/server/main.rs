//! The executable, run as a server between real sockets.
#![cfg(all(test, unix))]

mod harness;
mod scene;

mod life;
