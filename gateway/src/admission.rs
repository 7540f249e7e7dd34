//! The limits that can stop a call: the ledger's room, a key's routes, spend and rate, an agent's
//! budget and a job's cap.

use holdgate_config::ClientKey;
use holdgate_ledger::{Capped, Event, Micros, Tally};
use holdgate_pricing::Usd;
use smallvec::SmallVec;

use crate::call::PendingCall;
use crate::context::RequestContext;
use crate::refusal::Refusal;
use crate::reservations::{Account, Limit, SpendReservation};

/// A spend limit, budget or job cap that applies to a call.
struct SpendBound<'a> {
    tally: &'a Tally,
    account: Account,
    usd: Usd,
    /// The start of a key's trailing period.
    since: Micros,
    /// The trial whose `max_job_cost` this is.
    trial: Option<u32>,
}

impl Limit for SpendBound<'_> {
    fn account(&self) -> &Account {
        &self.account
    }

    fn room(&self) -> Usd {
        self.usd.saturating_sub(match &self.account {
            Account::Key(key) => self.tally.key_spend(key, self.since),
            Account::Agent(agent) => self.tally.agent_spend(agent),
            Account::Job(job) => self.tally.job_spend(*job).spent,
        })
    }
}

impl SpendBound<'_> {
    fn refusal_when_spent(&self) -> Refusal {
        let limit = self.usd;
        match &self.account {
            Account::Key(key) => Refusal::SpendLimit { key: key.as_str().into(), limit },
            Account::Agent(agent) => Refusal::Budget { agent: agent.as_str().into(), limit },
            Account::Job(_) => Refusal::JobCap(limit),
        }
    }

    fn refusal_when_reserved(&self) -> Refusal {
        Refusal::Reserved(match &self.account {
            Account::Key(key) => format!("the `spend_limit` of key `{key}`"),
            Account::Agent(agent) => format!("the `budget` of agent `{agent}`"),
            Account::Job(_) => "this job's `max_job_cost`".into(),
        })
    }
}

/// Whether `key` may use `route`, which is `None` for a model or a path that is not a route.
pub(crate) fn may_use(key: Option<&ClientKey>, route: Option<&str>) -> bool {
    let allowed = key.and_then(|key| key.routes.as_ref());
    allowed.is_none_or(|allowed| allowed.iter().any(|name| Some(name.as_str()) == route))
}

/// Checks every limit for a call that holdgate will not carry, and so reserves nothing for.
pub(crate) fn admit(context: &RequestContext<'_>, call: &PendingCall) -> Result<(), Refusal> {
    check_access(context, call)?;
    reserve_spend(context, &mut call.clone(), |_| Usd::ZERO)?;
    check_rate(context)
}

/// Checks that the call could be recorded, and that its key may use its route.
pub(crate) fn check_access(
    context: &RequestContext<'_>,
    call: &PendingCall,
) -> Result<(), Refusal> {
    context.worker.check_ledger(&context.routing.settings.server)?;
    match context.key.filter(|key| !may_use(Some(key), call.route.as_deref())) {
        Some(key) => Err(Refusal::NotAllowed(key.name.clone())),
        None => Ok(()),
    }
}

/// Takes one request from the key's rate limit. This comes after the other checks, so that a
/// refused call does not use the limit up.
pub(crate) fn check_rate(context: &RequestContext<'_>) -> Result<(), Refusal> {
    match context.key.and_then(|key| Some((key, key.rate_limit?))) {
        Some((key, limit)) => context.worker.gateway.rate_limiters.take_one(&key.name, limit),
        None => Ok(()),
    }
}

/// Checks every limit on the call's spend, and reserves its `estimate` under them. That is worked
/// out only for a call that has such a limit. It also notes which trial caps the call's job.
pub(crate) fn reserve_spend(
    context: &RequestContext<'_>,
    call: &mut PendingCall,
    estimate: impl FnOnce(&PendingCall) -> Usd,
) -> Result<Option<SpendReservation>, Refusal> {
    let bounds = bounds_on(context, call);
    if bounds.is_empty() {
        return Ok(None);
    }
    if let Some(spent) = bounds.iter().find(|it| it.room() == Usd::ZERO) {
        if let Some(trial) = spent.trial {
            let capped = Event::Capped(Capped { task: call.task_id(), trial, at: call.started });
            context.worker.record(&context.settings().server, &capped, call.started);
        }
        return Err(spent.refusal_when_spent());
    }
    call.capped_by = bounds.iter().find_map(|it| it.trial);
    let reserve = |amount| context.worker.gateway.reservations.reserve(&bounds, amount);
    let reserved = Some(estimate(call)).filter(|amount| *amount > Usd::ZERO).map(reserve);
    reserved.transpose().map_err(SpendBound::refusal_when_reserved)
}

fn bounds_on<'a>(
    context: &RequestContext<'a>,
    call: &PendingCall,
) -> SmallVec<[SpendBound<'a>; 2]> {
    let (routing, tally) = (&context.routing, context.worker.gateway.ledger.tally());
    let bound = |account, usd| SpendBound { tally, account, usd, since: 0, trial: None };
    let mut bounds = SmallVec::new();
    if let Some((key, limit)) = context.key.and_then(|key| Some((key, key.spend_limit?))) {
        let (account, since) = (key.name.as_str().into(), call.started - limit.period.micros());
        bounds.push(SpendBound { since, ..bound(Account::Key(account), limit.usd) });
    }
    if let Some(agent) = &call.labels.agent
        && let Some(budget) = routing.budgets.get(agent.as_str())
    {
        bounds.push(bound(Account::Agent(agent.clone()), budget.usd));
    }
    if call.labels.task.is_some() && !routing.job_caps.is_empty() {
        let job = call.job_key();
        let enrolled_in = call.assignment.filter(|it| it.arm.is_some()).map(|it| it.trial);
        for trial in enrolled_in.into_iter().chain(tally.job_spend(job).capped_by) {
            let Some(&cap) = routing.job_caps.get(&trial) else { continue };
            bounds.push(SpendBound { trial: Some(trial), ..bound(Account::Job(job), cap) });
        }
    }
    bounds
}
