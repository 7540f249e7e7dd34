//! `holdgate prices`: looks up the prices that calls get, or replaces the catalog.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use holdgate_config::ConfigFile;
use holdgate_gateway::fetch;
use holdgate_pricing::{Catalog, Price, Rate};
use http::header::LOCATION;
use http::uri::Scheme;
use http::{Request, Uri};
use jiff::Timestamp;
use jiff::tz::Offset;
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::Failure;
use crate::config::ConfigArg;
use crate::output::{self, table};

const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(60);
const GENAI_PRICES: &str = "https://genai-prices.pydantic.dev/v1/prices";
const MOST_REDIRECTS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A model's name, or part of `provider/model` [default: all]
    model: Option<String>,
    /// Replace the catalog, and keep it beside the config file [default: genai-prices' latest data]
    #[arg(long, value_name = "FILE|URL", conflicts_with_all = ["model", "json"])]
    #[arg(num_args = 0..=1, default_missing_value = GENAI_PRICES)]
    update: Option<String>,
    #[command(flatten)]
    config: ConfigArg,
    /// Print JSON, with long-context and service tiers
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Serialize)]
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
    if let Some(warning) = catalog.age_warning(Timestamp::now()) {
        output::notice(format_args!("warning: {warning}"));
    }
    let own = file.own_prices().iter().filter(|(name, _)| {
        let name = name.to_lowercase();
        name.contains(&lower_case) || lower_case.ends_with(&format!("/{name}"))
    });
    let own = own.map(|(model, price)| Entry { model: model.clone(), source: "config", price });
    let own: Vec<_> = own.collect();
    // A table replaces an entry only under its exact name, so a dated name keeps the entry.
    let is_replaced = |provider, model| {
        let table = book.own_price(provider, model);
        table.is_some_and(|table| own.iter().any(|entry| entry.price == table))
    };
    let listed = catalog.search(wanted, Timestamp::now()).into_iter();
    let listed = listed.filter(|it| !is_replaced(it.provider, it.model)).map(|it| {
        let model = format!("{}/{}", it.provider, it.model);
        Entry { model, source: catalog.source(), price: it.price }
    });
    let entries: Vec<_> = own.iter().cloned().chain(listed).collect();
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
    [std::slice::from_ref(model), &rates[..], &[also.join(", "), source.to_string()]].concat()
}

async fn update(origin: &str, destination: &Path) -> Result<(), Failure> {
    let bytes = if origin.starts_with("http://") || origin.starts_with("https://") {
        download(origin).await.context("the catalog could not be downloaded")?
    } else {
        let bytes = holdgate_import::text::read(Path::new(origin));
        bytes.map_err(|error| Failure::input(anyhow!("cannot read {origin}: {error}")))?
    };
    let text = String::from_utf8_lossy(&bytes).into_owned();
    // A file's prices are no newer than the file.
    let saved = std::fs::metadata(origin).and_then(|it| it.modified()).ok();
    let current = saved.and_then(|it| it.try_into().ok()).unwrap_or_else(Timestamp::now);
    let catalog =
        Catalog::import(text, Offset::UTC.to_datetime(current).date()).map_err(|error| {
            Failure::input(anyhow!("that is no price catalog, so nothing was changed: {error}"))
        })?;
    let shown = destination.display();
    replace(destination, catalog.text()).with_context(|| format!("cannot write {shown}"))?;
    output::print(format_args!(
        "Wrote {} to {shown}. A server takes it at its next reload, for new and unpriced calls.",
        catalog.source()
    ));
    Ok(())
}

async fn download(url: &str) -> anyhow::Result<Vec<u8>> {
    let mut url: Uri = url.parse()?;
    for _ in 0..=MOST_REDIRECTS {
        let reply = fetch(Request::get(&url).body(Bytes::new())?, None, DOWNLOAD_PATIENCE).await?;
        match reply.headers().get(LOCATION).filter(|_| reply.status().is_redirection()) {
            Some(location) => url = redirected(&url, location.to_str()?.parse()?)?,
            None if reply.status().is_success() => return Ok(reply.into_body()),
            None => bail!("the server answered {}", reply.status()),
        }
    }
    bail!("it redirects more than {MOST_REDIRECTS} times")
}

fn redirected(from: &Uri, location: Uri) -> anyhow::Result<Uri> {
    let mut to = location.into_parts();
    to.scheme = to.scheme.or_else(|| from.scheme().cloned());
    to.authority = to.authority.or_else(|| from.authority().cloned());
    let keeps_tls = from.scheme() != Some(&Scheme::HTTPS) || to.scheme == Some(Scheme::HTTPS);
    ensure!(keeps_tls, "it redirects from https to http");
    Uri::from_parts(to).context("it redirects to neither a whole URL nor a whole path")
}

/// Replaces the file atomically, so a server that reloads meanwhile reads the old file or the new.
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
