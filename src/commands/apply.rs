//! `holdgate apply`: gives a file's routes and contracts to all replicas, through any one of them.

use std::path::PathBuf;

use holdgate_config::ConfigFile;
use holdgate_control::{Applied, Apply};

use crate::Failure;
use crate::output::{notes, visible};
use crate::remote::RemoteArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file to take routes and contracts from [default: the config file]
    file: Option<PathBuf>,
    /// Also remove the routes, and end the contracts, that the file no longer has
    #[arg(long)]
    prune: bool,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { file, prune, dry_run, remote }: Args) -> Result<(), Failure> {
    // A file that is missing must not read as an empty one, which would prune everything.
    let file = ConfigFile::read(file.as_deref().unwrap_or(remote.config.path()));
    let file = file.map_err(Failure::input)?;
    let contracts = file.contracts().map_err(Failure::input)?.clone();
    let request = Apply { routes: file.routes().clone(), contracts, prune, dry_run };
    remote.report(&remote.connect()?.post("/api/apply", &request).await?, describe)
}

fn describe(Applied { changes, dry_run, notices }: &Applied) -> String {
    let head = match (changes.is_empty(), dry_run) {
        (true, _) => "Nothing to change.",
        (false, true) => "Nothing was changed. Without `--dry-run`:",
        (false, false) => "Applied, for all replicas:",
    };
    let changes: String = changes.iter().map(|it| format!("\n  {}", visible(it))).collect();
    format!("{head}{changes}{}", notes(notices))
}
