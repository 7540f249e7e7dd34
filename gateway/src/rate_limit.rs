//! Each client key's `rate_limit`, as a token bucket that all threads share.

use dashmap::DashMap;
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use holdgate_config::RateLimit;

use crate::refusal::Refusal;

/// The buckets are found by the key's name, so that a reload keeps what a key has used.
#[derive(Default)]
pub(crate) struct RateLimiters(DashMap<String, (RateLimit, DefaultDirectRateLimiter)>);

impl RateLimiters {
    pub(crate) fn take_one(&self, key: &str, limit: RateLimit) -> Result<(), Refusal> {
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
