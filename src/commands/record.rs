//! `holdgate record`.

use crate::remote::{RemoteArgs, path_of};
use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The experiment
    name: String,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { name, remote }: Args) -> Result<(), Failure> {
    let path = format!("{}/record", path_of("experiments", &name));
    output::print(String::from_utf8(remote.connect()?.get(&path).await?.0)?);
    Ok(())
}
