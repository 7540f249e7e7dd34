//! `holdgate verify`: replays a decision record offline.

mod experiment;
mod scorecard;
mod shadow;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use holdgate_holdout::record::Differences;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A decision record, from `holdgate record`
    file: PathBuf,
    /// Also require this digest, kept elsewhere since the record was made
    #[arg(long)]
    digest: Option<String>,
    /// Write a one-page HTML card, if the record holds
    #[arg(long, value_name = "OUT.html")]
    card: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What is shown of a record that holds, of any kind.
struct Held {
    text: String,
    json: Value,
    card: askama::Result<String>,
    digest: String,
    notice: &'static str,
}

#[derive(Deserialize)]
struct Claim {
    format: String,
}

/// Reads and verifies a record. The outer error means that the file is not a record, and the inner
/// one that the record does not hold.
fn replay(args: &Args) -> Result<Result<Held, Differences>, Failure> {
    const FORMATS: [&str; 4] = [
        holdgate_holdout::record::FORMAT,
        holdgate_economics::record::FORMAT,
        holdgate_holdout::shadow::record::FORMAT,
        holdgate_economics::record::FORMAT_WITH_FAILED_CALLS,
    ];
    fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, Differences> {
        serde_json::from_slice(text).map_err(|error| Differences(vec![error.to_string()]))
    }

    let (path, pin) = (args.file.display(), args.digest.as_deref());
    let text = holdgate_import::text::read(&args.file)
        .map_err(|error| Failure::input(anyhow!("cannot read {path}: {error}")))?;
    let problem = match serde_json::from_slice(&text) {
        Ok(Claim { format }) if format == FORMATS[0] => {
            return Ok(parse(&text).and_then(|record| experiment::verify(&record, pin)));
        }
        Ok(Claim { format }) if format == FORMATS[1] || format == FORMATS[3] => {
            return Ok(parse(&text).and_then(|record| scorecard::verify(&record, pin)));
        }
        Ok(Claim { format }) if format == FORMATS[2] => {
            return Ok(parse(&text).and_then(|record| shadow::verify(&record, pin)));
        }
        Ok(Claim { format }) => {
            format!("its format is {format:?}, and this release reads {FORMATS:?}")
        }
        Err(error) => error.to_string(),
    };
    Err(Failure::input(anyhow!("{path} is no decision record: {problem}")))
}

pub(crate) fn run(args: Args) -> Result<(), Failure> {
    let outcome = replay(&args)?;
    if let (Err(Differences(differences)), true) = (&outcome, args.json) {
        output::print_json(&json!({"holds": false, "differences": differences}))?;
    }
    let Held { text, mut json, card, digest, notice } = outcome?;
    if let Some(path) = &args.card {
        if path
            .canonicalize()
            .is_ok_and(|card| args.file.canonicalize().is_ok_and(|file| file == card))
        {
            return Err(Failure::input(anyhow!("`--card` would overwrite the record")));
        }
        fs::write(path, card?).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if args.json {
        (json["holds"], json["differences"], json["digest"]) =
            (json!(true), json!([]), json!(digest));
        return Ok(output::print_json(&json)?);
    }
    let pin = match args.digest {
        Some(_) => "as pinned",
        None => "not pinned; compare it with a copy kept elsewhere, or pass --digest",
    };
    let wrote = args.card.map(|path| format!("\nWrote {}.", path.display())).unwrap_or_default();
    output::print(format_args!("{text}\n\nDigest: {digest} ({pin})\n{notice}{wrote}"));
    Ok(())
}
