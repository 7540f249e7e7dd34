//! `holdgate export --log`: from the server or, where none runs, straight from its ledger.

use std::io::{Write, stdout};

use anyhow::{Context, anyhow};
use holdgate_ledger::{Exporter, LogPage, LogStretch};

use crate::config::env;
use crate::remote::{RemoteArgs, with_query};
use crate::{Failure, output, store};

pub(super) async fn print(args: &RemoteArgs) -> Result<(), Failure> {
    let remote = args.connect()?;
    let config = match args.local_config() {
        Some(config) if remote.get("/healthz").await.is_err() => config,
        _ => {
            let ask = async |it| remote.get(&with_query("/api/log", it)?).await?.parse();
            return print_pages(ask).await;
        }
    };
    let server = config.read().and_then(|file| file.settings(&env)).map_err(Failure::input)?.server;
    let place = store::name(&server);
    if server.database_url.is_none() && !server.data_dir.join("log").is_dir() {
        return Err(anyhow!("no server answers, and {place} holds no ledger").into());
    }
    output::notice(format_args!("no server answers, so this comes from {place}"));
    let ledger = store::open(&server)?;
    print_pages(async |stretch| Ok(ledger.log_page(stretch).await?)).await?;
    Ok(ledger.close()?)
}

/// Prints the log up to where it ended at the first page, however fast it grows.
async fn print_pages(
    ask: impl AsyncFn(LogStretch) -> Result<LogPage, Failure>,
) -> Result<(), Failure> {
    let mut page = ask(LogStretch::default()).await?;
    if let Some(why) = &page.behind {
        output::notice(format_args!("warning: the export may lack the latest calls, as {why}"));
    }
    let (mut exporter, header) = Exporter::begin();
    write(&header)?;
    loop {
        exporter.note(&page);
        write(&page.lines)?;
        let Some(next) = page.following() else { return write(&exporter.finish()) };
        page = ask(next).await?;
    }
}

/// Writes to stdout. A closed pipe is an error here, as half a backup is useless.
fn write(text: &str) -> Result<(), Failure> {
    let written = stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush());
    Ok(written.context("the export is not whole")?)
}
