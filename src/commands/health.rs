//! `holdgate health`, for a container that has no curl.

use serde_json::json;

use crate::remote::RemoteArgs;
use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { remote }: Args) -> Result<(), Failure> {
    remote.connect()?.get("/readyz").await?;
    output::print(if remote.json { json!({"ready": true}).to_string() } else { "ready".into() });
    Ok(())
}
