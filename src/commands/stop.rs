//! `holdgate stop`.

use serde_json::json;

use super::experiments::describe_latest;
use crate::Failure;
use crate::remote::{RemoteArgs, path_of};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The experiment
    name: String,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { name, remote }: Args) -> Result<(), Failure> {
    let path = format!("{}/stop", path_of("experiments", &name));
    remote.report(&remote.connect()?.post(&path, &json!({})).await?, describe_latest)
}
