//! Keeps copies from using up a provider's rate limit, which live calls need.
//!
//! After a 429, to a copy or to a client, the provider gets no copy for a while. Then it gets one
//! at a time, and one more with each that it answers.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MOST_DOUBLINGS: u32 = 7;
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const POLL_EVERY: Duration = Duration::from_millis(20);

/// The limits of all providers, by name.
#[derive(Default)]
pub(crate) struct Throttle(Mutex<HashMap<String, Limit>>);

struct Limit {
    paused_until: Instant,
    /// How many pauses there have been since the provider last answered.
    pauses: u32,
    allowed: usize,
    open: usize,
}

/// The right to have one call open at a provider.
pub(crate) struct Turn<'a> {
    throttle: &'a Throttle,
    provider: &'a str,
}

impl Limit {
    fn allowed_now(&self) -> usize {
        if Instant::now() < self.paused_until { 0 } else { self.allowed }
    }
}

impl Throttle {
    fn with<T>(&self, provider: &str, work: impl FnOnce(&mut Limit) -> T) -> T {
        let mut limits: MutexGuard<'_, _> = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let unlimited =
            || Limit { paused_until: Instant::now(), pauses: 0, allowed: usize::MAX, open: 0 };
        work(limits.entry(provider.into()).or_insert_with(unlimited))
    }

    /// How many calls the provider may have open now.
    pub(crate) fn allowed(&self, provider: &str) -> usize {
        self.with(provider, |limit| limit.allowed_now())
    }

    pub(crate) async fn turn<'a>(&'a self, provider: &'a str) -> Turn<'a> {
        let enter = |limit: &mut Limit| (limit.open < limit.allowed_now()).then(|| limit.open += 1);
        while self.with(provider, enter).is_none() {
            sleep(POLL_EVERY).await;
        }
        Turn { throttle: self, provider }
    }

    pub(crate) fn note_rate_limit(&self, provider: &str, retry_after: Option<Duration>) {
        self.with(provider, |limit| {
            let now = Instant::now();
            // Calls that were open together meet the same limit, and count as one.
            if now >= limit.paused_until {
                limit.paused_until = now + FIRST_PAUSE * (1 << limit.pauses.min(MOST_DOUBLINGS));
                limit.pauses += 1;
            }
            let asked = now + retry_after.unwrap_or_default().min(LONGEST_PAUSE);
            (limit.paused_until, limit.allowed) = (limit.paused_until.max(asked), 1);
        });
    }

    pub(crate) fn note_answer(&self, provider: &str) {
        self.with(provider, |limit| {
            if Instant::now() >= limit.paused_until {
                (limit.pauses, limit.allowed) = (0, limit.allowed.saturating_add(1));
            }
        });
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.throttle.with(self.provider, |limit| limit.open -= 1);
    }
}
