//! Restores a whole log into the empty ledger that the config file names.

use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::anyhow;
use holdgate_holdout::describe::count;
use holdgate_import::text;
use holdgate_ledger::{Export, LedgerError};
use serde_json::json;

use crate::config::env;
use crate::remote::RemoteArgs;
use crate::{Failure, output, store};

/// Whether the file is a log export. Returns `false` for a pipe, whose first bytes cannot be read
/// twice.
pub(super) fn is_export(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && text::stream(path).and_then(|text| text.take(256).read_to_end(&mut start)).is_ok()
        && holdgate_ledger::is_export(&start)
}

pub(super) async fn restore(path: &Path, args: &RemoteArgs) -> Result<(), Failure> {
    let config = args.local_config().ok_or_else(|| {
        Failure::input(anyhow!(
            "a whole log goes into an empty ledger before its server first starts; pass that \
             server's `--config`, not `--admin`"
        ))
    })?;
    let server = config.read().and_then(|file| file.settings(&env)).map_err(Failure::input)?.server;
    let failure = |error| match error {
        LedgerError::BadExport { .. } => Failure::input(anyhow!("{}: {error}", path.display())),
        LedgerError::Locked(_) => Failure::failed(anyhow!(
            "a server is using {}, and a whole log goes only into an empty `data_dir`",
            store::name(&server)
        )),
        _ => Failure::failed(error),
    };
    let export = Export::open(BufReader::new(text::stream(path)?)).map_err(failure)?;
    let events = match store::database(&server) {
        Some(database) => export.into_database(&database).await,
        None => export.into_folder(&server.data_dir),
    };
    let events = events.map_err(failure)?;
    match args.json {
        true => output::print_json(&json!({"events": events}))?,
        false => output::print(format_args!(
            "Restored {} events into {}.",
            count(events),
            store::name(&server)
        )),
    }
    Ok(())
}
