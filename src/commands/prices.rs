//! `holdgate prices`: looks up the prices that calls get, or replaces the catalog.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use holdgate_config::ConfigFile;
use holdgate_gateway::fetch;
use holdgate_pricing::{Catalog, Price, Rate};
use http::Request;
use jiff::Timestamp;
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::Failure;
use crate::config::ConfigArg;
use crate::output::{self, table};

const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A model's name, or part of `provider/model` [default: all]
    model: Option<String>,
    /// Replace the catalog with this one, kept beside the config file
    #[arg(long, value_name = "FILE|URL", conflicts_with_all = ["model", "json"])]
    update: Option<String>,
    #[command(flatten)]
    config: ConfigArg,
    /// Print JSON, with long-context and service tiers
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry<'a> {
    model: String,
    /// `config`, or the catalog's name and version.
    source: &'a str,
    #[serde(flatten)]
    price: &'a Price,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let file = args.config.read().map_err(Failure::input)?;
    match args.update {
        Some(origin) => update(&origin, &file.catalog_path()).await,
        None => look_up(&file, args.model.as_deref().unwrap_or_default().trim(), args.json),
    }
}

fn look_up(file: &ConfigFile, wanted: &str, as_json: bool) -> Result<(), Failure> {
    let book = file.price_book().map_err(Failure::input)?;
    let (catalog, lower_case) = (book.catalog(), wanted.to_lowercase());
    let own = file.own_prices().iter().filter(|(name, _)| {
        let name = name.to_lowercase();
        name.contains(&lower_case) || lower_case.ends_with(&format!("/{name}"))
    });
    let own = own.map(|(model, price)| Entry { model: model.clone(), source: "config", price });
    let listed = catalog.search(wanted, Timestamp::now()).into_iter();
    let listed = listed.filter(|it| book.own_price(it.provider, it.model).is_none()).map(|it| {
        let model = format!("{}/{}", it.provider, it.model);
        Entry { model, source: catalog.source(), price: it.price }
    });
    let entries: Vec<_> = own.chain(listed).collect();
    if entries.is_empty() {
        return Err(
            anyhow!("`{wanted}` has no price; add one under `[prices.\"{wanted}\"]`").into()
        );
    }
    if as_json {
        return Ok(output::print_json(&entries)?);
    }
    let header = ["model", "input", "cache read", "cache write", "output", "also", "source"];
    let table = table(&header, entries.iter().map(row));
    output::print(format_args!("USD per million tokens.\n\n{table}"));
    Ok(())
}

fn row(Entry { model, source, price }: &Entry<'_>) -> Vec<String> {
    let shown = |rate: Option<Rate>| rate.map_or("-".into(), |rate| rate.to_string());
    let rates = [price.input, price.cache_read, price.cache_write, price.output].map(shown);
    let long = (!price.long_context.is_empty()).then_some("long context");
    let also: Vec<_> = long.into_iter().chain(price.tiers.keys().map(String::as_str)).collect();
    [&[model.clone()], &rates[..], &[also.join(", "), source.to_string()]].concat()
}

async fn update(origin: &str, destination: &Path) -> Result<(), Failure> {
    let bytes = if origin.starts_with("http://") || origin.starts_with("https://") {
        download(origin).await.context("the catalog could not be downloaded")?
    } else {
        let bytes = holdgate_import::text::read(Path::new(origin));
        bytes.map_err(|error| Failure::input(anyhow!("cannot read {origin}: {error}")))?
    };
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let catalog = Catalog::parse(text.clone()).map_err(|error| {
        Failure::input(anyhow!("that is no price catalog, so nothing was changed: {error}"))
    })?;
    let shown = destination.display();
    replace(destination, &text).with_context(|| format!("cannot write {shown}"))?;
    output::print(format_args!(
        "Wrote {} to {shown}. A server takes it at its next reload, for new and unpriced calls.",
        catalog.source()
    ));
    Ok(())
}

async fn download(url: &str) -> anyhow::Result<Vec<u8>> {
    let reply = fetch(Request::get(url).body(Bytes::new())?, None, DOWNLOAD_PATIENCE).await?;
    ensure!(reply.status().is_success(), "the server answered {}", reply.status());
    Ok(reply.into_body())
}

/// A server that reloads meanwhile reads the old file or the new, never half of one.
fn replace(path: &Path, text: &str) -> anyhow::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("it has no folder")?;
    let mut file: NamedTempFile =
        tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
