//! `holdgate init`: writes a starter file, and never over another.

use std::fs::File;
use std::io::{ErrorKind, Write};

use anyhow::anyhow;

use crate::config::ConfigArg;
use crate::{Failure, output};

const STARTER: &str = include_str!("init/holdgate.toml");

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArg,
}

pub(crate) fn run(args: Args) -> Result<(), Failure> {
    let (path, shown) = (args.config.path(), args.config.path().display());
    let written = File::create_new(path).and_then(|mut file| file.write_all(STARTER.as_bytes()));
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            anyhow!("{shown} exists and was left as it is; name another with `--config`")
        }
        _ => anyhow!("cannot write {shown}: {error}"),
    })?;
    output::print(format_args!(
        "Wrote {shown}. Name its route after the model you call today, run `holdgate serve`, and \
         point your client at http://127.0.0.1:4000/v1."
    ));
    Ok(())
}
