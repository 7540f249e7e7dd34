//! Reads a file twice: once to check all of it, then again in batches to store it.

use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
use holdgate_import::{Importer, Kind, Report};
use holdgate_ledger::{Reports, now};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::mpsc;

use crate::{Failure, output};

const BATCH: usize = 2000;

/// Checks a file and then stores it. The outer error comes from `store`. The inner one means that
/// the file is bad, and that nothing was stored.
pub(in crate::commands) async fn store_file(
    importer: &mut Importer,
    path: &Path,
    kind: Option<Kind>,
    mut store: impl AsyncFnMut(Reports) -> Result<(), Failure>,
) -> Result<Result<(), Failure>, Failure> {
    let refuse =
        |problem: String| Ok(Err(Failure::input(anyhow!("{}: {problem}", path.display()))));
    let text = match holdgate_import::text::read(path) {
        Ok(text) => Arc::new(text),
        Err(error) => return refuse(format!("cannot be read: {error}")),
    };
    let is_empty = text.trim_ascii().is_empty();
    // A log starts out empty, but a table that was asked for is empty only if its export failed.
    if is_empty && kind.is_some() && path.extension().is_none_or(|it| it != "jsonl") {
        return refuse("the file is empty".into());
    }
    let (now, mut total) = (now(), 0);
    if let Err(problem) = importer.read(&text, kind, now, |_| total += 1) {
        return refuse(problem);
    }
    if let Some(first) = importer.cut_lines().first() {
        output::notice(format_args!(
            "{}: half-written lines are left out: {}, from line {first}",
            path.display(),
            importer.cut_lines().len()
        ));
    } else if is_empty {
        output::notice(format_args!("{}: the file is empty", path.display()));
    }
    let style = ProgressStyle::with_template("{wide_msg} {bar:30} {human_pos}/{human_len}")?;
    let bar = ProgressBar::new(total).with_style(style).with_message(path.display().to_string());
    let ((sender, mut batches), mut lent) = (mpsc::channel(2), std::mem::take(importer));
    let reading = tokio::task::spawn_blocking(move || {
        let mut batch = Reports::default();
        let read = lent.read(&text, kind, now, |report| {
            match report {
                Report::Call(call) => batch.calls.push(*call),
                Report::Outcome(outcome) => batch.outcomes.push(*outcome),
            }
            if batch.len() == BATCH {
                _ = sender.blocking_send(std::mem::take(&mut batch));
            }
        });
        _ = sender.blocking_send(batch);
        read.map(|()| lent)
    });
    while let Some(batch) = batches.recv().await {
        bar.inc(batch.len() as u64);
        store(batch).await?;
    }
    bar.finish_and_clear();
    *importer = reading.await?.map_err(|problem| anyhow!(problem))?;
    Ok(Ok(()))
}
