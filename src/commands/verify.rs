//! `holdgate verify`: replays a decision record offline.

mod card;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use holdgate_holdout::describe::count;
use holdgate_holdout::record::{Differences, FORMAT, NOTICE, Record, Verified};
use serde::Deserialize;
use serde_json::json;

use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A decision record, from /api/experiments/NAME/record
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

pub(crate) fn run(args: Args) -> Result<(), Failure> {
    let outcome = read(&args.file)?.and_then(|record| record.verify(args.digest.as_deref()));
    if let (Err(Differences(differences)), true) = (&outcome, args.json) {
        output::print(format_args!("{:#}", json!({"holds": false, "differences": differences})));
    }
    let verified = outcome?;
    if let Some(path) = &args.card {
        if path
            .canonicalize()
            .is_ok_and(|card| args.file.canonicalize().is_ok_and(|file| file == card))
        {
            return Err(Failure::input(anyhow!("`--card` would overwrite the record")));
        }
        fs::write(path, card::render(&verified, args.digest.is_some())?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    output::print(if args.json { as_json(&verified) } else { as_text(&verified, &args) });
    Ok(())
}

/// A file that is no record is bad input; a record with a broken part does not hold.
fn read(path: &Path) -> Result<Result<Record, Differences>, Failure> {
    #[derive(Deserialize)]
    struct Claim {
        format: String,
    }

    let text = holdgate_import::text::read(path)
        .map_err(|error| Failure::input(anyhow!("cannot read {}: {error}", path.display())))?;
    let problem = match serde_json::from_slice(&text) {
        Ok(record) => return Ok(Ok(record)),
        Err(error) => match serde_json::from_slice::<Claim>(&text) {
            Ok(claim) if claim.format == FORMAT => {
                return Ok(Err(Differences(vec![error.to_string()])));
            }
            Ok(claim) => {
                format!("its format is {:?}, and this release reads {FORMAT:?}", claim.format)
            }
            Err(error) => error.to_string(),
        },
    };
    Err(Failure::input(anyhow!("{} is no decision record: {problem}", path.display())))
}

fn as_json(verified: &Verified) -> String {
    let conclusion = &verified.conclusion;
    let report = json!({
        "holds": true,
        "differences": [],
        "experiment": verified.plan.name,
        "label": verified.label,
        "verdict": conclusion.verdict,
        "final": verified.is_final,
        "winner": conclusion.winner,
        "reason": conclusion.reason,
        "summary": conclusion.summary,
        "plan_digest": verified.plan_digest,
        "digest": verified.digest,
    });
    format!("{report:#}")
}

fn as_text(verified: &Verified, args: &Args) -> String {
    let Verified { plan, label, conclusion, digest, .. } = verified;
    let of_candidates: u64 = verified.candidates.values().map(|arm| arm.sums.units).sum();
    let units = count(verified.control.units + of_candidates);
    let standing = if verified.is_final { "final" } else { "not final" };
    let pin = match args.digest {
        Some(_) => "as pinned",
        None => "not pinned; compare it with a copy kept elsewhere, or pass --digest",
    };
    let card = args.card.as_ref().map(|path| format!("\nWrote {}.", path.display()));
    format!(
        "The record holds: its digests, the arms of {units} units and its result all follow.\n\n\
         {}: {} ({label}, {standing})\n{}\n\nDigest: {digest} ({pin})\n{NOTICE}{}",
        plan.name,
        conclusion.verdict,
        conclusion.summary,
        card.unwrap_or_default()
    )
}
