//! The `holdgate` command.

mod commands;
mod failure;
mod output;

use std::process::ExitCode;

use clap::Parser;

use crate::failure::Failure;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Give a verdict on a CSV of tasks, with no server
    Analyze(commands::analyze::Args),
    /// Check a decision record offline
    Verify(commands::verify::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Analyze(args) => commands::analyze::run(args),
        Command::Verify(args) => commands::verify::run(args),
    };
    result.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
