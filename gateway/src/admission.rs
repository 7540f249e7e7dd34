//! The limits that can stop a call: the ledger's room, a key's routes, spend and rate, an agent's
//! budget and a job's cap.

use holdgate_config::ClientKey;
use holdgate_economics::Budget;
use holdgate_ledger::{Capped, Event};

use crate::call::PendingCall;
use crate::context::RequestContext;
use crate::refusal::Refusal;

/// Whether `key` may use `route`, which is `None` for a model or a path that is not a route.
pub(crate) fn may_use(key: Option<&ClientKey>, route: Option<&str>) -> bool {
    let allowed = key.and_then(|key| key.routes.as_ref());
    allowed.is_none_or(|allowed| allowed.iter().any(|name| Some(name.as_str()) == route))
}

/// Checks every limit. The rate limit comes last, so that a refused call does not use it up.
/// Returns the trial whose `max_job_cost` follows this job.
pub(crate) fn admit(
    context: &RequestContext<'_>,
    call: &PendingCall,
) -> Result<Option<u32>, Refusal> {
    let RequestContext { worker, routing, key, .. } = context;
    let ledger = &worker.gateway.ledger;
    worker.check_ledger(&routing.settings.server)?;
    if let Some(key) = *key {
        if !may_use(Some(key), call.route.as_deref()) {
            return Err(Refusal::NotAllowed(key.name.clone()));
        }
        if let Some(limit) = key.spend_limit
            && ledger.tally().key_spend(&key.name, call.started - limit.period.micros())
                >= limit.usd
        {
            return Err(Refusal::SpendLimit { key: key.name.clone(), limit: limit.usd });
        }
    }
    if let Some(agent) = call.labels.agent.as_deref()
        && let Some(&Budget { usd: limit, .. }) = routing.budgets.get(agent)
        && ledger.tally().agent_spend(agent) >= limit
    {
        return Err(Refusal::Budget { agent: agent.into(), limit });
    }
    let capped_by = check_job_cap(context, call)?;
    if let Some((key, limit)) = key.and_then(|key| Some((key, key.rate_limit?))) {
        worker.gateway.rate_limiters.take_one(&key.name, limit)?;
    }
    Ok(capped_by)
}

fn check_job_cap(context: &RequestContext<'_>, call: &PendingCall) -> Result<Option<u32>, Refusal> {
    let RequestContext { worker, routing, .. } = context;
    let Some(task) = call.labels.task.as_ref().filter(|_| !routing.job_caps.is_empty()) else {
        return Ok(None);
    };
    let job = worker.gateway.ledger.tally().job_spend(call.job_key());
    let enrolled_in = call.assignment.filter(|it| it.arm.is_some()).map(|it| it.trial);
    let mut capped_by = None;
    for trial in enrolled_in.into_iter().chain(job.capped_by) {
        let Some(&cap) = routing.job_caps.get(&trial) else { continue };
        if job.spent >= cap {
            let capped = Capped { task: task.clone(), trial, at: call.started };
            worker.record(&routing.settings.server, &Event::Capped(capped), call.started);
            return Err(Refusal::JobCap(cap));
        }
        capped_by = capped_by.or(Some(trial));
    }
    Ok(capped_by)
}
