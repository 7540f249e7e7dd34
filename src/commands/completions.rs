//! `holdgate completions`: prints a shell's completion script.

use clap_complete::Shell;

use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    shell: Shell,
}

pub(crate) fn run(Args { shell }: Args, mut command: clap::Command) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "holdgate", &mut script);
    output::print(String::from_utf8(script)?.trim_end());
    Ok(())
}
