//! Who may call, and whether a limit stops them.

use dashmap::DashMap;
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use holdgate_config::{ClientKey, KeyDigest, RateLimit, Routing, Settings, comes_from_a_web_page};
use holdgate_economics::Budget;
use holdgate_ledger::{Call, Capped, Event};
use http::request::Parts;

use crate::headers::CREDENTIALS;
use crate::refusal::Refusal;
use crate::server::Worker;

/// By key name, so that a reload keeps what a key has used.
#[derive(Default)]
pub(crate) struct RateLimiters(DashMap<String, (RateLimit, DefaultDirectRateLimiter)>);

impl RateLimiters {
    fn take_one(&self, key: &str, limit: RateLimit) -> Result<(), Refusal> {
        let take = |limiter: &DefaultDirectRateLimiter| {
            limiter.check().map_err(|next| Refusal::RateLimited {
                key: key.into(),
                wait: next.wait_time_from(limiter.clock().now()),
            })
        };
        if let Some(known) = self.0.get(key).filter(|known| known.0 == limit) {
            return take(&known.1);
        }
        let quota = Quota::with_period(limit.period.duration() / limit.calls.get());
        let quota = quota.unwrap_or(Quota::per_second(limit.calls)).allow_burst(limit.calls);
        let fresh = || (limit, RateLimiter::direct(quota));
        let mut entry = self.0.entry(key.into()).or_insert_with(fresh);
        if entry.0 != limit {
            *entry = fresh();
        }
        take(&entry.1)
    }
}

/// The client's key; `None` where the listener asks for none.
pub(crate) fn authenticate<'a>(
    settings: &'a Settings,
    request: &Parts,
) -> Result<Option<&'a ClientKey>, Refusal> {
    if settings.keys.is_empty() {
        let is_web_page = comes_from_a_web_page(request, settings.server.listen.ip().is_loopback());
        return if is_web_page { Err(Refusal::WebPage) } else { Ok(None) };
    }
    let presented = CREDENTIALS.into_iter().filter_map(|name| request.headers.get(name));
    let mut keys =
        presented.filter_map(|it| settings.keys.get(&KeyDigest::presented(it.as_bytes())));
    keys.next().map(Some).ok_or(Refusal::UnknownKey)
}

/// `route` is `None` for a model or a path that is no route.
pub(crate) fn may_use(key: Option<&ClientKey>, route: Option<&str>) -> bool {
    let allowed = key.and_then(|key| key.routes.as_ref());
    allowed.is_none_or(|allowed| allowed.iter().any(|name| Some(name.as_str()) == route))
}

impl Worker {
    /// Checks every limit, the one that a refusal would use up last. Returns the trial whose
    /// `max_job_cost` follows this job.
    pub(crate) fn admit(
        &self,
        routing: &Routing,
        key: Option<&ClientKey>,
        call: &Call,
    ) -> Result<Option<u32>, Refusal> {
        let ledger = &self.gateway.ledger;
        self.check_ledger(&routing.settings.server)?;
        if let Some(key) = key {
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
        if let Some(agent) = call.agent.as_deref()
            && let Some(&Budget { usd: limit, .. }) = routing.budgets.get(agent)
            && ledger.tally().agent_spend(agent) >= limit
        {
            return Err(Refusal::Budget { agent: agent.into(), limit });
        }
        let capped_by = self.check_job_cap(routing, call)?;
        if let Some((key, limit)) = key.and_then(|key| Some((key, key.rate_limit?))) {
            self.gateway.rate_limiters.take_one(&key.name, limit)?;
        }
        Ok(capped_by)
    }

    fn check_job_cap(&self, routing: &Routing, call: &Call) -> Result<Option<u32>, Refusal> {
        let Some(task) = call.task.as_ref().filter(|_| !routing.job_caps.is_empty()) else {
            return Ok(None);
        };
        let job = self.gateway.ledger.tally().job_spend(call.job_key());
        let enrolled_in = call.assignment.filter(|it| it.arm.is_some()).map(|it| it.trial);
        let mut capped_by = None;
        for trial in enrolled_in.into_iter().chain(job.capped_by) {
            let Some(&cap) = routing.job_caps.get(&trial) else { continue };
            if job.spent >= cap {
                let capped = Capped { task: task.clone(), trial, at: call.started };
                self.record(&routing.settings.server, &Event::Capped(capped), call.started);
                return Err(Refusal::JobCap(cap));
            }
            capped_by = capped_by.or(Some(trial));
        }
        Ok(capped_by)
    }
}
