//! Translation between Chat, Responses and Messages, and the fitting of a request to its target.
#![cfg(test)]

mod harness;

mod adapting;
mod documented;
mod history;
mod money;
mod odd_input;
mod sealed_state;
mod streams;
