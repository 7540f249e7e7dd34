//! `holdgate audit`: the jobs that wait for a person's label, out as CSV and back in.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use holdgate_holdout::describe::count;
use holdgate_import::{Importer, Kind, Report, spreadsheet};
use holdgate_ledger::{OutcomeReport, Source, now};
use holdgate_reports::Audits;
use serde_json::json;

use crate::Failure;
use crate::output::{self, table, visible};
use crate::remote::{Remote, RemoteArgs, path_of};

const BATCH: usize = 400;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Write the jobs to a new CSV, with an empty `success` column to fill in
    #[arg(long, value_name = "FILE", conflicts_with = "labels")]
    out: Option<PathBuf>,
    /// Read that CSV back; its filled rows become people's outcomes
    #[arg(long = "in", value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The most jobs to list [default: 20; with --out, all]
    #[arg(long, value_name = "COUNT", conflicts_with = "labels")]
    limit: Option<usize>,
    #[command(flatten)]
    remote: RemoteArgs,
}

fn next(limit: usize) -> String {
    format!("/api/audits/next?limit={limit}")
}

pub(crate) async fn run(Args { out, labels, limit, remote }: Args) -> Result<(), Failure> {
    let server = remote.connect()?;
    let (done, what, number) = match (labels, out) {
        (Some(path), _) => ("Recorded", "labels", read_back(&server, &path).await?),
        (None, Some(path)) => {
            let audits: Audits = server.get(&next(limit.unwrap_or(usize::MAX))).await?.parse()?;
            write(&audits, &path).with_context(|| format!("cannot write {}", path.display()))?;
            ("Wrote", "tasks", audits.tasks.len())
        }
        (None, None) => {
            return remote.report(&server.get(&next(limit.unwrap_or(20))).await?, describe);
        }
    };
    let waiting = server.get(&next(0)).await?.parse::<Audits>()?.waiting;
    if remote.json {
        return Ok(output::print_json(&json!({what: number, "waiting": waiting}))?);
    }
    output::print(format_args!(
        "{done} {} {what}. Still waiting: {}.",
        count(number as u64),
        count(waiting)
    ));
    Ok(())
}

fn describe(audits: &Audits) -> String {
    if audits.waiting == 0 {
        return "No job is waiting for a label.".into();
    }
    let rows =
        audits.tasks.iter().map(|it| vec![it.task.clone(), it.link.clone().unwrap_or_default()]);
    format!(
        "{}\n\nWaiting for a label: {}. `--out FILE` writes all to a CSV, and `--in FILE` reads it back.",
        table(&["task", ""], rows),
        count(audits.waiting)
    )
}

/// Writes the jobs to a new CSV. It never overwrites an earlier file, which may hold hours of
/// labels.
fn write(audits: &Audits, path: &Path) -> anyhow::Result<()> {
    let mut writer = csv::Writer::from_writer(File::create_new(path)?);
    writer.write_record(["task", "success", "link"])?;
    for item in &audits.tasks {
        writer.serialize((spreadsheet::as_text(&item.task), "", &item.link))?;
    }
    Ok(writer.flush()?)
}

/// Stores the labels in a filled CSV, but only if every labelled row names a job.
async fn read_back(server: &Remote, path: &Path) -> Result<usize, Failure> {
    let refuse = |problem: String| Failure::input(anyhow!("{}: {problem}", path.display()));
    let text = holdgate_import::text::read(path).map_err(|error| refuse(error.to_string()))?;
    let mut rows = Vec::new();
    let read = Importer::default().read(&text, Some(Kind::Outcomes), now(), |report| {
        if let Report::Outcome(outcome) = report {
            rows.push(*outcome);
        }
    });
    read.map_err(refuse)?;
    let mut waiting = server.get(&next(usize::MAX)).await?.parse::<Audits>()?.tasks;
    waiting.sort_by(|left, right| left.task.cmp(&right.task));
    let mut labels = BTreeMap::new();
    for row in rows {
        let task = spreadsheet::from_text(row.task.as_deref().unwrap_or_default());
        let is_waiting = waiting.binary_search_by(|it| it.task.cmp(&task)).is_ok();
        if !is_waiting && server.get(&path_of("jobs", &task)).await.is_err() {
            return Err(refuse(format!(
                "there is no job `{}`; a spreadsheet may have changed its id",
                visible(&task)
            )));
        }
        let label =
            OutcomeReport { task: Some(task.as_str().into()), source: Some(Source::Human), ..row };
        if labels.insert(task.clone(), label.clone()).is_some_and(|earlier| earlier != label) {
            return Err(refuse(format!("job `{}` has two different labels", visible(&task))));
        }
    }
    let labels: Vec<_> = labels.into_values().collect();
    for batch in labels.chunks(BATCH) {
        server.post("/api/outcomes", &batch).await?;
    }
    Ok(labels.len())
}
