//! Work on the ledger that follows from a reply, and goes on if the client leaves.

use std::time::Duration;

use holdgate_ledger::LedgerError;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::state::Gateway;

/// The longest that the end of a reply waits for the ledger.
const PATIENCE: Duration = Duration::from_secs(1);
/// The pauses between tries, in seconds.
const PAUSES: [u64; 4] = [1, 1, 2, 4];

/// The first try of such work.
pub(crate) struct FollowUp(oneshot::Receiver<()>);

impl FollowUp {
    /// Runs `attempt` until it says that it is done, or has been tried five times.
    pub(super) fn start<F>(
        gateway: &Gateway,
        what: &'static str,
        attempt: impl Fn() -> F + Send + 'static,
    ) -> Option<Self>
    where
        F: Future<Output = Result<bool, LedgerError>> + Send,
    {
        let (tried, first_try) = oneshot::channel();
        let work = async move {
            let mut result = attempt().await;
            _ = tried.send(());
            for seconds in PAUSES {
                if matches!(result, Ok(true)) {
                    return;
                }
                sleep(Duration::from_secs(seconds)).await;
                result = attempt().await;
            }
            if let Err(error) = result {
                tracing::error!(%error, "{what} went unrecorded; fetch it again to record it");
            }
        };
        gateway.listener.spawn_on(work, &Handle::try_current().ok()?);
        Some(Self(first_try))
    }

    /// Waits a short while, so that the client's next call meets limits that count this work.
    pub(crate) async fn wait(self) {
        _ = timeout(PATIENCE, self.0).await;
    }
}
