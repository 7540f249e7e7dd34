//! `holdgate import`: through the server or, where none runs, straight into its ledger.

mod batches;
mod log;

use std::path::PathBuf;

use anyhow::anyhow;
use holdgate_holdout::describe::count;
use holdgate_import::{Importer, Kind, expand};
use holdgate_ledger::{Ingested, Ledger, MAX_ID_BYTES, Reports, now};
use holdgate_pricing::PriceBook;

pub(super) use self::batches::store_file;
use super::named;
use crate::config::env;
use crate::remote::{Remote, RemoteArgs};
use crate::{Failure, output, store};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// CSV or JSON Lines of calls or outcomes, OTLP JSON, OpenRouter's activity, Claude Code's or
    /// Codex's logs or their folders; or one file from `holdgate export --log`
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The agent of calls that name none
    #[arg(long, value_name = "NAME", value_parser = agent_name)]
    agent: Option<String>,
    /// Read rows as `calls` or as `outcomes`, where their columns fit both
    #[arg(long = "as", value_name = "KIND", value_parser = named::<Kind>)]
    kind: Option<Kind>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(super) fn agent_name(name: &str) -> Result<String, &'static str> {
    (1..=MAX_ID_BYTES).contains(&name.len()).then(|| name.into()).ok_or("it must be 1 to 256 bytes")
}

enum Destination {
    Server(Remote),
    Folder(Ledger, PriceBook),
}

impl Destination {
    async fn find(args: &RemoteArgs) -> Result<Self, Failure> {
        let server = args.connect()?;
        match args.local_config() {
            Some(config) if server.get("/healthz").await.is_err() => {
                let settings = config.read().and_then(|file| file.settings(&env));
                let settings = settings.map_err(Failure::input)?;
                let place = store::name(&settings.server);
                output::notice(format_args!("no server answers, so this goes into {place}"));
                Ok(Self::Folder(store::open(&settings.server)?, settings.prices))
            }
            _ => Ok(Self::Server(server)),
        }
    }

    async fn store(&self, reports: Reports) -> Result<Ingested, Failure> {
        match self {
            Self::Server(server) => server.post("/api/import", &reports).await?.parse(),
            Self::Folder(ledger, prices) => {
                let events =
                    reports.into_events(prices, now()).map_err(|problem| anyhow!(problem))?;
                Ok(ledger.ingest(events).await?)
            }
        }
    }
}

pub(crate) async fn run(Args { files, agent, kind, remote }: Args) -> Result<(), Failure> {
    if let Some(export) = files.iter().find(|file| log::is_export(file)) {
        return match files.len() == 1 && agent.is_none() && kind.is_none() {
            true => log::restore(export, &remote).await,
            false => Err(Failure::input(anyhow!(
                "{} is a whole log, which is imported alone and as it is",
                export.display()
            ))),
        };
    }
    let mut paths = Vec::new();
    for given in &files {
        let refuse = |problem: String| Failure::input(anyhow!("{}: {problem}", given.display()));
        let found = expand(given).map_err(|error| refuse(error.to_string()))?;
        if found.is_empty() {
            return Err(refuse(
                "this folder holds no .jsonl file; name other files themselves".into(),
            ));
        }
        paths.extend(found);
    }
    let (destination, mut importer) = (Destination::find(&remote).await?, Importer::new(agent));
    let (mut total, mut refused) = (Ingested::default(), 0);
    for path in &paths {
        let store = async |reports| destination.store(reports).await.map(|new| total += new);
        if let Err(failure) = store_file(&mut importer, path, kind, store).await? {
            failure.report();
            refused += 1;
        }
    }
    if let Destination::Folder(ledger, _) = &destination {
        ledger.close()?;
    }
    match remote.json {
        true => output::print_json(&total)?,
        false if refused < paths.len() => output::print(describe(&total)),
        false => {}
    }
    match refused {
        0 => Ok(()),
        _ => Err(Failure::input(anyhow!(
            "nothing was imported from {refused} of {} files",
            paths.len()
        ))),
    }
}

fn describe(new: &Ingested) -> String {
    let counts = [
        ("model calls", new.calls),
        ("tool calls and charges", new.charges),
        ("outcomes", new.outcomes),
    ];
    let listed = counts.map(|(what, number)| format!("{what} ({})", count(number)));
    let mut text = format!("Imported {}.", listed.join(", "));
    if new.updated > 0 {
        text += &format!("\nUpdated, as their replies had grown since: {}.", count(new.updated));
    }
    if new.duplicates > 0 {
        text += &format!("\nLeft out, as they were there already: {}.", count(new.duplicates));
    }
    if new.too_old > 0 {
        text += &format!(
            "\nLeft out, as retention has dropped their time and they may be duplicates: {}.",
            count(new.too_old)
        );
    }
    if new.unpriced_calls > 0 {
        text += &format!(
            "\nThe cost of {} is unknown. Those that lack only a price get one once you add a \
             `[prices]` table for their model.",
            count(new.unpriced_calls)
        );
    }
    text
}
