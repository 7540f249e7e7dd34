//! An agent's scorecard and its record, from the ledger and the contract in force.

use std::ops::Range;

use holdgate_economics::record::{JobEvidence, Record};
use holdgate_economics::{BudgetUse, Contract, ContractVersion, Scope, Scorecard, Sums};
use holdgate_ledger::{AgentJobs, GroupBy, Ledger, LedgerError, Micros, Snapshot, now, timestamp};
use holdgate_registry::{ContractHistory, ControlError, Result};
use jiff::Timestamp;

use crate::Reports;

/// The most jobs in a record, which is built in memory.
const MOST_RECORDED_JOBS: usize = 2_000_000;

/// The time that a scorecard covers: by default, the contract's window up to now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Window {
    pub(crate) fn ends(self, contract: Option<&Contract>) -> (Timestamp, Timestamp) {
        let until = self.until.unwrap_or_else(|| timestamp(now()));
        let length = contract.map_or(Contract::default().window, |it| it.window).micros();
        (self.since.unwrap_or_else(|| timestamp((until.as_microsecond() - length).max(0))), until)
    }
}

/// The scorecard of `agent` in any ledger. `governed` is the contract version in force, and since
/// when the agent has had a contract.
pub async fn grade(
    ledger: &Ledger,
    agent: &str,
    window: Window,
    governed: Option<(&ContractVersion, Timestamp)>,
    synthetic: bool,
) -> Result<Scorecard> {
    add_up(gather(ledger, agent, window, governed, synthetic).await?).await
}

async fn add_up((scope, jobs): (Scope, AgentJobs)) -> Result<Scorecard> {
    let work = move || {
        let mut sums = Sums::default();
        jobs.visit(|job| sums.add(&job.facts, scope.version.as_ref()))?;
        Ok(Scorecard::new(&scope, sums))
    };
    tokio::task::spawn_blocking(work).await?
}

async fn gather(
    ledger: &Ledger,
    agent: &str,
    window: Window,
    governed: Option<(&ContractVersion, Timestamp)>,
    synthetic: bool,
) -> Result<(Scope, AgentJobs)> {
    let contract = governed.map(|(version, _)| &version.contract);
    let ((mut since, until), budget) = (window.ends(contract), contract.and_then(|it| it.budget));
    let (version, agent) = (governed.map(|(version, _)| version.clone()), agent.to_owned());
    let (end, began) = (until.as_microsecond(), governed.map(|(_, began)| began.as_microsecond()));
    let name = agent.clone();
    let read = ledger.read(move |views| {
        let snapshot = views.snapshot();
        let kept = snapshot.dropped_before().unwrap_or(Micros::MIN);
        Ok((views.agent_jobs(&name, since.as_microsecond().max(kept)..end)?, snapshot))
    });
    let (jobs, snapshot) = read.await?;
    if let Some(kept) = snapshot.dropped_before().map(timestamp).filter(|kept| since < *kept) {
        if window.since.is_some() || until <= kept {
            return Err(ControlError::BadValue(format!(
                "retention has dropped the jobs before {kept}; ask for a time from then on"
            )));
        }
        since = kept;
    }
    let scope = ledger.off_thread(move || {
        let used = budget.map(|it| budget_use(&snapshot, &agent, end - it.period.micros()..end));
        let contract_age = began.map_or(0, |began| end - began);
        let budget_use = BudgetUse { contract_age, ..used.transpose()?.unwrap_or_default() };
        let unrecorded_calls = unrecorded(&snapshot, &(since.as_microsecond()..end));
        Ok(Scope { agent, since, until, synthetic, version, budget_use, unrecorded_calls })
    });
    Ok((scope.await?, jobs))
}

fn unrecorded(snapshot: &Snapshot, times: &Range<Micros>) -> u64 {
    snapshot.gaps(times).iter().map(|gap| gap.unrecorded_calls).sum()
}

fn budget_use(
    snapshot: &Snapshot,
    agent: &str,
    period: Range<Micros>,
) -> Result<BudgetUse, LedgerError> {
    let unrecorded = unrecorded(snapshot, &period);
    let spent = snapshot.spend_where(period, None, |it| it.agent.as_deref() == Some(agent))?.totals;
    Ok(BudgetUse {
        spent: spent.cost_usd,
        estimate: spent.estimate_usd,
        calls: spent.calls + spent.charges + unrecorded,
        unpriced: spent.unpriced_calls + unrecorded,
        contract_age: 0,
    })
}

impl Reports {
    pub async fn scorecard(&self, agent: &str, window: Window) -> Result<Scorecard> {
        self.check_agent(agent).await?;
        self.grade(agent, window).await
    }

    /// Like [`Self::scorecard`], for an agent that is known to exist.
    pub async fn grade(&self, agent: &str, window: Window) -> Result<Scorecard> {
        add_up(self.gather(agent, window).await?).await
    }

    pub(crate) async fn gather(&self, agent: &str, window: Window) -> Result<(Scope, AgentJobs)> {
        let (registry, until) = (&self.registry, window.ends(None).1);
        let governed = registry.agents.get(agent).and_then(|it| it.governed(until));
        let window = Window { until: Some(until), ..window };
        gather(&self.ledger, agent, window, governed, self.is_synthetic()).await
    }

    pub async fn agent_record(&self, agent: &str, window: Window) -> Result<Record> {
        self.check_agent(agent).await?;
        let (scope, mut jobs) = self.gather(agent, window).await?;
        let assemble = move || {
            let mut rows = Vec::new();
            jobs.visit(|job| rows.extend((rows.len() <= MOST_RECORDED_JOBS).then(|| job.clone())))?;
            if rows.len() > MOST_RECORDED_JOBS {
                let problem = "a record holds at most 2,000,000 jobs; narrow it with `since`";
                return Err(ControlError::BadValue(problem.into()));
            }
            rows.sort_unstable_by_key(|job| job.position);
            let evidence = rows.into_iter().map(|job| {
                let (task, began) = (jobs.task(job.position)?.into(), timestamp(job.began));
                Ok(JobEvidence { task, began, facts: job.facts })
            });
            Ok(Record::new(scope, evidence.collect::<Result<_>>()?))
        };
        tokio::task::spawn_blocking(assemble).await?
    }

    /// Fails unless the agent has had a contract or a call.
    async fn check_agent(&self, agent: &str) -> Result<()> {
        let registry = &self.registry;
        if registry.agents.contains_key(agent) {
            return Ok(());
        }
        let name = agent.to_owned();
        let names_if_unknown = self.ledger.query(move |snapshot| {
            let (all_time, by) = (0..Micros::MAX, Some(GroupBy::Agent));
            let own = snapshot
                .spend_where(all_time.clone(), by, |it| it.agent.as_deref() == Some(&name))?;
            own.groups.is_empty().then(|| snapshot.spend(all_time, by)).transpose()
        });
        let Some(all) = names_if_unknown.await? else { return Ok(()) };
        let known = registry.agents.keys().chain(all.groups.keys().flatten());
        Err(ControlError::unknown("agent", agent, known))
    }

    pub async fn contracts(&self, agent: &str) -> Result<ContractHistory> {
        self.check_agent(agent).await?;
        Ok(self.registry.agents.get(agent).cloned().unwrap_or_default().history(agent))
    }
}
