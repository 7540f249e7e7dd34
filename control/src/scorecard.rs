//! An agent's scorecard and its record, from the ledger and the contract in force.

use std::ops::Range;
use std::time::{Duration, Instant};

use holdgate_economics::record::{JobEvidence, Record};
use holdgate_economics::{BudgetUse, Contract, ContractVersion, Scope, Scorecard, Sums};
use holdgate_ledger::{AgentJobs, GroupBy, Ledger, LedgerError, Micros, Views, now, timestamp};
use jiff::Timestamp;

use crate::Control;
use crate::agent::ContractHistory;
use crate::error::{ControlError, Result};
use crate::replicas::until_first;

const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// Grading in the background pauses this many times as long as it works.
const REST: u32 = 50;
/// A record is built in memory.
const MOST_RECORDED_JOBS: usize = 2_000_000;

/// By default, the contract's window up to now.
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

/// The scorecard of `agent` in any ledger, under a version that has held since some time.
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
    let read = ledger.read(move |views| {
        if let Some(kept) = views.dropped_before().map(timestamp).filter(|kept| since < *kept) {
            if window.since.is_some() || until <= kept {
                return Ok(Err(ControlError::BadValue(format!(
                    "retention has dropped the jobs before {kept}; ask for a time from then on"
                ))));
            }
            since = kept;
        }
        let times = since.as_microsecond()..end;
        let budget_use = budget.map(|it| budget_use(views, &agent, end - it.period.micros()..end));
        let contract_age = began.map_or(0, |began| end - began);
        let budget_use = BudgetUse { contract_age, ..budget_use.transpose()?.unwrap_or_default() };
        let (unrecorded_calls, jobs) =
            (unrecorded(views, &times), views.agent_jobs(&agent, times)?);
        let scope = Scope { agent, since, until, synthetic, version, budget_use, unrecorded_calls };
        Ok(Ok((scope, jobs)))
    });
    read.await?
}

fn unrecorded(views: &Views, times: &Range<Micros>) -> u64 {
    views.gaps(times).iter().map(|gap| gap.unrecorded_calls).sum()
}

fn budget_use(views: &Views, agent: &str, period: Range<Micros>) -> Result<BudgetUse, LedgerError> {
    let unrecorded = unrecorded(views, &period);
    let mut spend = views.spend(period, Some(GroupBy::Agent))?;
    let spent = spend.groups.remove(&Some(agent.into())).unwrap_or_default();
    Ok(BudgetUse {
        spent: spent.cost_usd,
        calls: spent.calls + spent.charges + unrecorded,
        unpriced: spent.unpriced_calls + unrecorded,
        contract_age: 0,
    })
}

impl Control {
    pub async fn scorecard(&self, agent: &str, window: Window) -> Result<Scorecard> {
        self.check_agent(agent).await?;
        self.grade(agent, window).await
    }

    pub(crate) async fn grade(&self, agent: &str, window: Window) -> Result<Scorecard> {
        add_up(self.gather(agent, window).await?).await
    }

    pub(crate) async fn gather(&self, agent: &str, window: Window) -> Result<(Scope, AgentJobs)> {
        let (registry, until) = (self.registry(), window.ends(None).1);
        let governed = registry.agents.get(agent).and_then(|it| it.governed(until));
        let window = Window { until: Some(until), ..window };
        gather(self.ledger(), agent, window, governed, self.is_synthetic()).await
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

    /// An agent exists once it has had a contract or a call.
    async fn check_agent(&self, agent: &str) -> Result<()> {
        let registry = self.registry();
        if registry.agents.contains_key(agent) {
            return Ok(());
        }
        let spend = self.ledger().read(|it| it.spend(0..Micros::MAX, Some(GroupBy::Agent))).await?;
        match spend.groups.contains_key(&Some(agent.into())) {
            true => Ok(()),
            false => {
                let known = registry.agents.keys().chain(spend.groups.keys().flatten());
                Err(ControlError::unknown("agent", agent, known))
            }
        }
    }

    pub async fn contracts(&self, agent: &str) -> Result<ContractHistory> {
        self.check_agent(agent).await?;
        Ok(self.registry().agents.get(agent).cloned().unwrap_or_default().history(agent))
    }

    /// `None` ends the contract.
    pub async fn set_contract(
        &self,
        agent: &str,
        contract: Option<Contract>,
    ) -> Result<ContractHistory> {
        let checked = contract.as_ref().map_or(Ok(()), |it| it.check(agent));
        checked.map_err(|error| ControlError::BadValue(error.to_string()))?;
        until_first(|| async {
            let (turn, mut change) = self.begin().await;
            change.set_contract(agent, contract.clone())?;
            self.commit(turn, change).await
        })
        .await?;
        self.read_budgets().await;
        self.contracts(agent).await
    }

    /// Grades every agent under contract, so that a change is recorded and announced unasked.
    pub async fn keep_grading(self) {
        loop {
            let began = Instant::now();
            for (agent, _) in self.registry().agents.iter().filter(|it| it.1.current().is_some()) {
                // The ledger reports its own faults, and the next round tries again.
                _ = self.review_agent(agent).await;
            }
            tokio::time::sleep((began.elapsed() * REST).clamp(LEAST_PAUSE, LEAST_PAUSE * 300))
                .await;
        }
    }

    async fn review_agent(&self, agent: &str) -> Result<()> {
        let card = self.grade(agent, Window::default()).await?;
        let (turn, mut change) = self.begin().await;
        change.note_standing(&card)?;
        if change.events.is_empty() || self.replica_behind(&turn).is_some() {
            Ok(())
        } else {
            self.commit(turn, change).await
        }
    }
}
