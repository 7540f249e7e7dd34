//! The jobs that were drawn for audit and still wait for a person's label.

use std::collections::BTreeSet;

use holdgate_economics::Judged;
use holdgate_registry::{Result, State};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Reports;
use crate::scorecard::{Gathered, Window};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Audits {
    /// How many jobs wait for a label, over all running experiments and all contracts.
    pub waiting: u64,
    /// The next jobs to label, in an order that says nothing of arm or label.
    pub tasks: Vec<AuditItem>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditItem {
    pub task: String,
    /// The job's page in your own system, made from `server.task_url`.
    pub link: Option<String>,
}

impl Reports {
    pub async fn audits(&self, limit: usize) -> Result<Audits> {
        self.audits_from(0, limit).await
    }

    /// Lists the waiting jobs in the order of their [`Judged::key_of`], starting at `key` and
    /// wrapping around.
    pub async fn audits_from(&self, key: u32, limit: usize) -> Result<Audits> {
        let (registry, mut tasks) = (&self.registry, Vec::new());
        let running = registry.experiments.values().filter(|it| it.state == State::Running);
        for test in running.filter(|it| it.plan.audit_rate > 0.0) {
            let (trial, now) = (test.test_trial(), test.plan.steady_now());
            tasks.extend(
                self.ledger.query(move |snapshot| snapshot.waiting_audits(trial, now)).await?,
            );
        }
        for (agent, known) in &registry.agents {
            let contract = known.current().map(|it| &it.contract);
            if contract.is_some_and(|it| it.audit_rate > 0.0 || !it.audit_rates.is_empty()) {
                tasks.extend(self.waiting_in_scorecard(agent).await?);
            }
        }
        let ordered: BTreeSet<_> =
            tasks.into_iter().map(|task| (Judged::key_of(&task).wrapping_sub(key), task)).collect();
        let waiting = ordered.len() as u64;
        let item = |(_, task): (u32, String)| AuditItem { link: self.link_to(&task), task };
        Ok(Audits { waiting, tasks: ordered.into_iter().take(limit).map(item).collect() })
    }

    async fn waiting_in_scorecard(&self, agent: &str) -> Result<Vec<String>> {
        let Gathered { scope, mut jobs, .. } = self.gather(agent, Window::default()).await?;
        let find = move || {
            let is_drawn = |job: &Judged| scope.version.as_ref().is_some_and(|it| it.draws(job));
            let mut positions = Vec::new();
            jobs.visit(|job| {
                if job.facts.outcome.is_none() && job.facts.judged.as_ref().is_some_and(is_drawn) {
                    positions.push(job.position);
                }
            })?;
            positions.sort_unstable();
            positions.into_iter().map(|position| Ok(jobs.task(position)?.into())).collect()
        };
        tokio::task::spawn_blocking(find).await?
    }

    /// The job's page in the user's own system.
    pub fn link_to(&self, task: &str) -> Option<String> {
        let escaped = utf8_percent_encode(task, NON_ALPHANUMERIC).to_string();
        Some(self.settings.server.task_url.as_ref()?.replace("{task}", &escaped))
    }
}
