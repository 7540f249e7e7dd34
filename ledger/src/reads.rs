//! Reads that block neither the fold nor each other.

use std::time::{Duration, Instant};

use crate::error::Result;
use crate::{FrozenPlan, Ledger, LedgerError, Look, Snapshot};

/// How often a look asks again while it waits for a scan.
const SCAN_POLL: Duration = Duration::from_millis(20);

impl Ledger {
    /// Runs `query` on a thread of its own, on a snapshot that holds everything recorded so far.
    pub async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut snapshot = self.read(|views| Ok(views.snapshot())).await?;
        self.off_thread(move || query(&mut snapshot)).await
    }

    /// Runs `work` on a blocking thread, for data that a read has returned. If it finds damage, the
    /// next start rebuilds the views.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match tokio::task::spawn_blocking(work).await.unwrap_or(Err(LedgerError::Closed)) {
            Err(damage @ LedgerError::Views(_)) => self.read(|_| Err(damage)).await,
            answer => answer,
        }
    }

    /// The sums of these trials, with the jobs that are mature now.
    ///
    /// When a trial's costliest unit gets cheaper, only a scan of all its jobs finds the new
    /// maximum. This waits for that scan for up to `patience`, and then returns a look that is not
    /// [`Look::is_exact`].
    pub async fn looks(
        &self,
        trials: &[(u32, FrozenPlan)],
        patience: Duration,
    ) -> Result<Vec<Look>> {
        let began = Instant::now();
        loop {
            // The time is taken before the read is queued, so every outcome received by then is
            // folded.
            let asked: Vec<_> = trials.iter().map(|(id, plan)| (*id, plan.steady_now())).collect();
            let read = self.read(move |views| {
                let looks =
                    asked.into_iter().map(|(trial, at)| views.look_without_waiting(trial, at));
                looks.collect::<Result<Vec<_>>>()
            });
            let looks = read.await?;
            if looks.iter().all(|look| look.is_exact) || began.elapsed() >= patience {
                return Ok(looks);
            }
            tokio::time::sleep(SCAN_POLL).await;
        }
    }
}
