//! Deletes kept pairs once they expire, or once nobody can review them any more.

use std::time::Duration;

use holdgate_ledger::{Ledger, LedgerError, Texts, now};

use crate::kept::parse_text_id;

const SWEEP_EVERY: Duration = Duration::from_secs(2);
const AFTER_A_FAILURE: Duration = Duration::from_secs(60);

pub(crate) async fn keep_sweeping(ledger: Ledger) {
    let texts = ledger.texts();
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        if *ledger.leadership().borrow()
            && let Err(error) = sweep(&ledger, &texts).await
        {
            tracing::warn!("kept pairs cannot be deleted for now: {error}");
            tokio::time::sleep(AFTER_A_FAILURE).await;
        }
    }
}

/// Deletes all that is due.
pub async fn sweep(ledger: &Ledger, texts: &Texts) -> Result<(), LedgerError> {
    let keeping = async || ledger.read(|views| Ok(views.tests_that_keep_text())).await;
    // Looking for a folder is cheaper than asking the ledger, and asking a database is dearer.
    if ledger.is_shared() && keeping().await?.is_empty() {
        return Ok(());
    }
    let kept = texts.list().await?;
    if kept.is_empty() {
        return Ok(());
    }
    let due = ledger.read(move |views| {
        let (now, known, mut due) = (now(), views.tests_that_keep_text(), Vec::new());
        for (id, expires) in kept {
            let is_wanted = match parse_text_id(&id).filter(|it| known.contains(&it.0)) {
                Some((trial, pair)) => views.wants_text(trial, pair)?,
                // Another replica may have begun a test that this one has yet to hear of.
                None => true,
            };
            due.extend((expires <= now || !is_wanted).then_some(id));
        }
        Ok(due)
    });
    let due = due.await?;
    if due.is_empty() { Ok(()) } else { Ok(texts.remove(due).await?) }
}
