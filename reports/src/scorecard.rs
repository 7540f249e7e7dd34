//! An agent's scorecard and its record, from the ledger and the contract in force.

use std::ops::Range;
use std::sync::Arc;

use holdgate_economics::record::{JobEvidence, Record};
use holdgate_economics::{
    BudgetUse, Contract, ContractVersion, FailedCalls, Scope, Scorecard, Sums, UnknownSpend,
};
use holdgate_ledger::{
    AgentJobs, DAY, FailedCall, GroupBy, Ledger, LedgerError, Micros, Snapshot, now, timestamp,
};
use holdgate_pricing::{PriceBook, Usd};
use holdgate_registry::{ContractHistory, ControlError, Result};
use jiff::Timestamp;

use crate::Reports;

/// The most jobs in a record, which is built in memory.
const MOST_RECORDED_JOBS: usize = 2_000_000;
/// How long before a budget's period a job may have begun, for its failed calls in the period to be
/// found. Those of an older job count as other calls of unknown cost.
const LONGEST_JOB: Micros = 7 * DAY;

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
/// when the agent has had a contract. Failed calls get no ceiling, as that needs prices.
pub async fn grade(
    ledger: &Ledger,
    agent: &str,
    window: Window,
    governed: Option<(&ContractVersion, Timestamp)>,
    synthetic: bool,
) -> Result<Scorecard> {
    let gathered = gather(ledger, agent, window, governed, synthetic).await?;
    tokio::task::spawn_blocking(move || gathered.add_up(None)).await?
}

/// Like [`grade`], with the prices that give failed calls their ceilings.
pub async fn grade_at_prices(
    ledger: &Ledger,
    prices: Arc<PriceBook>,
    agent: &str,
    window: Window,
    governed: Option<(&ContractVersion, Timestamp)>,
) -> Result<Scorecard> {
    let gathered = gather(ledger, agent, window, governed, false).await?;
    tokio::task::spawn_blocking(move || gathered.add_up(Some(&prices))).await?
}

/// All that a scorecard reads from the ledger, as of one moment.
pub(crate) struct Gathered {
    pub(crate) scope: Scope,
    pub(crate) jobs: AgentJobs,
    in_budget: BudgetCalls,
}

/// The calls of unknown cost in a budget's period.
#[derive(Default)]
struct BudgetCalls {
    estimate: Usd,
    failed: Vec<FailedCall>,
}

impl BudgetCalls {
    fn at(&self, prices: Option<&PriceBook>) -> UnknownSpend {
        UnknownSpend::new(self.estimate, FailedCall::sum(&self.failed, prices))
    }
}

impl Gathered {
    fn add_up(self, prices: Option<&PriceBook>) -> Result<Scorecard> {
        let (mut sums, version) = (Sums::default(), self.scope.version.as_ref());
        sums.set_unknown_in_budget(self.in_budget.at(prices));
        self.jobs.visit(|job| {
            let failed = FailedCall::sum(&job.failed_calls, prices);
            sums.add_with_failed_calls(&job.facts, failed, version);
        })?;
        Ok(Scorecard::new(&self.scope, sums))
    }
}

async fn gather(
    ledger: &Ledger,
    agent: &str,
    window: Window,
    governed: Option<(&ContractVersion, Timestamp)>,
    synthetic: bool,
) -> Result<Gathered> {
    let contract = governed.map(|(version, _)| &version.contract);
    let ((mut since, until), budget) = (window.ends(contract), contract.and_then(|it| it.budget));
    let (version, agent) = (governed.map(|(version, _)| version.clone()), agent.to_owned());
    let (end, began) = (until.as_microsecond(), governed.map(|(_, began)| began.as_microsecond()));
    let name = agent.clone();
    let period = budget.map(|it| end - it.period.micros()..end);
    let budget_jobs = period.as_ref().map(|period| period.start - LONGEST_JOB..end);
    let read = ledger.read(move |views| {
        let snapshot = views.snapshot();
        let kept = snapshot.dropped_before().unwrap_or(Micros::MIN);
        let budget_jobs = budget_jobs.map(|times| views.agent_jobs(&name, times)).transpose()?;
        Ok((views.agent_jobs(&name, since.as_microsecond().max(kept)..end)?, budget_jobs, snapshot))
    });
    let (jobs, budget_jobs, snapshot) = read.await?;
    if let Some(kept) = snapshot.dropped_before().map(timestamp).filter(|kept| since < *kept) {
        if window.since.is_some() || until <= kept {
            return Err(ControlError::BadValue(format!(
                "retention has dropped the jobs before {kept}; ask for a time from then on"
            )));
        }
        since = kept;
    }
    let gathered = ledger.off_thread(move || {
        let used = period.clone().map(|period| budget_use(&snapshot, &agent, period));
        let contract_age = began.map_or(0, |began| end - began);
        let (used, estimate) = used.transpose()?.unwrap_or_default();
        let budget_use = BudgetUse { contract_age, ..used };
        let unrecorded_calls = unrecorded(&snapshot, &(since.as_microsecond()..end));
        let failed = budget_jobs.zip(period).filter(|_| budget_use.unpriced > 0);
        let failed = failed.map(|(jobs, period)| failed_within(&jobs, &period)).transpose()?;
        let scope = Scope { agent, since, until, synthetic, version, budget_use, unrecorded_calls };
        let in_budget = BudgetCalls { estimate, failed: failed.unwrap_or_default() };
        Ok(Gathered { scope, jobs, in_budget })
    });
    Ok(gathered.await?)
}

/// Spend counts a call when it ends, so this does too.
fn failed_within(jobs: &AgentJobs, period: &Range<Micros>) -> Result<Vec<FailedCall>, LedgerError> {
    let mut failed = Vec::new();
    jobs.visit(|job| {
        failed.extend(job.failed_calls.iter().filter(|it| period.contains(&it.ended)).cloned());
    })?;
    Ok(failed)
}

fn unrecorded(snapshot: &Snapshot, times: &Range<Micros>) -> u64 {
    snapshot.gaps(times).iter().map(|gap| gap.unrecorded_calls).sum()
}

/// The agent's use of its budget, and the estimates for its calls of unknown cost.
fn budget_use(
    snapshot: &Snapshot,
    agent: &str,
    period: Range<Micros>,
) -> Result<(BudgetUse, Usd), LedgerError> {
    let unrecorded = unrecorded(snapshot, &period);
    let spent = snapshot.spend_where(period, None, |it| it.agent.as_deref() == Some(agent))?.totals;
    let used = BudgetUse {
        spent: spent.cost_usd,
        calls: spent.calls + spent.charges + unrecorded,
        unpriced: spent.unpriced_calls + unrecorded,
        contract_age: 0,
    };
    Ok((used, spent.estimate_usd))
}

impl Reports {
    pub async fn scorecard(&self, agent: &str, window: Window) -> Result<Scorecard> {
        self.check_agent(agent).await?;
        self.grade(agent, window).await
    }

    /// Like [`Self::scorecard`], for an agent that is known to exist.
    pub async fn grade(&self, agent: &str, window: Window) -> Result<Scorecard> {
        let (gathered, settings) = (self.gather(agent, window).await?, Arc::clone(&self.settings));
        tokio::task::spawn_blocking(move || gathered.add_up(Some(&settings.prices))).await?
    }

    pub(crate) async fn gather(&self, agent: &str, window: Window) -> Result<Gathered> {
        let (registry, until) = (&self.registry, window.ends(None).1);
        let governed = registry.agents.get(agent).and_then(|it| it.governed(until));
        let window = Window { until: Some(until), ..window };
        gather(&self.ledger, agent, window, governed, self.is_synthetic()).await
    }

    pub async fn agent_record(&self, agent: &str, window: Window) -> Result<Record> {
        self.check_agent(agent).await?;
        let Gathered { scope, mut jobs, in_budget } = self.gather(agent, window).await?;
        let settings = Arc::clone(&self.settings);
        let assemble = move || {
            let prices = Some(&settings.prices);
            let mut rows = Vec::new();
            jobs.visit(|job| rows.extend((rows.len() <= MOST_RECORDED_JOBS).then(|| job.clone())))?;
            if rows.len() > MOST_RECORDED_JOBS {
                let problem = "a record holds at most 2,000,000 jobs; narrow it with `since`";
                return Err(ControlError::BadValue(problem.into()));
            }
            rows.sort_unstable_by_key(|job| job.position);
            let evidence = rows.into_iter().map(|job| {
                let (task, began) = (jobs.task(job.position)?.into(), timestamp(job.began));
                Ok((
                    JobEvidence { task, began, facts: job.facts },
                    FailedCall::sum(&job.failed_calls, prices),
                ))
            });
            let evidence: Vec<(_, FailedCalls)> = evidence.collect::<Result<_>>()?;
            Ok(Record::with_failed_calls(scope, in_budget.at(prices), evidence))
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
