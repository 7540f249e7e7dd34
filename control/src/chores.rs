//! The work that a server runs in the background for as long as it serves.

use std::time::Duration;

use http::Request;

use crate::service::Control;
use crate::webhooks::{self, Receipt};
use crate::{alerts, budgets, grading, retention, rollback};

const FOLLOW_EVERY: Duration = Duration::from_millis(50);

impl Control {
    /// Runs `chore` whenever this replica is the leader, and drops it when it no longer is.
    pub async fn while_leading<F: Future<Output = ()>>(self, chore: impl Fn(Self) -> F) {
        let mut leadership = self.ledger().leadership();
        if !self.ledger().is_shared() {
            return chore(self).await;
        }
        while leadership.wait_for(|is_leader| *is_leader).await.is_ok() {
            tokio::select! {
                () = chore(self.clone()) => return,
                _ = leadership.wait_for(|is_leader| !is_leader) => {}
            }
        }
    }

    /// Puts the other replicas' decisions in force, and tells them of rollbacks made offline.
    pub async fn keep_following(self) {
        let mut last_problem = None;
        while self.ledger().is_shared() {
            tokio::time::sleep(FOLLOW_EVERY).await;
            let followed = self.writer.follow(&mut *self.writer.lock().await);
            let problem = followed.err().map(|error| error.to_string());
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::error!("this replica cannot follow the others' changes: {problem}");
            }
            last_problem = problem;
            rollback::store_offline(&self.writer).await;
        }
    }

    /// Tells the gateway what each agent under an enforced budget has spent.
    pub async fn keep_reading_budgets(self) {
        budgets::keep_reading(&self.writer).await;
    }

    /// Runs on every replica: the leader drops old calls, and the others follow it.
    pub async fn keep_dropping_detail(self) {
        retention::keep_dropping(&self.writer, &self.reviewer, &self.repricer).await;
    }

    /// Records verdicts, and drops or rolls back what fails.
    pub async fn keep_reviewing(self) {
        self.reviewer.keep_reviewing().await;
    }

    /// Estimates calls that were cut off, and withdraws reports of calls that the gateway recorded
    /// too.
    pub async fn keep_estimating(self) {
        self.repricer.keep_estimating().await;
    }

    /// Grades every agent under contract in the background, and records and announces each change.
    /// It also announces the budgets and spend limits that are nearly or wholly used.
    pub async fn keep_grading(self) {
        tokio::join!(grading::keep_grading(&self.writer), alerts::keep_alerting(&self.writer));
    }

    /// Sends webhooks. `send` makes one request. Its error must not name the URL, which can be a
    /// secret.
    pub async fn keep_announcing<F>(self, send: fn(Request<String>) -> F)
    where
        F: Future<Output: Into<Receipt>> + Send + 'static,
    {
        webhooks::keep_announcing(self.writer, send).await;
    }
}
