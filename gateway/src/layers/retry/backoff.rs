//! Which failures are worth another try, and how long to wait before it.

use std::time::Duration;

use crate::headers::retry_after;
use crate::layers::Sent;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A provider that asks for a longer wait is not retried.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub(super) fn is_transient(sent: &Sent) -> bool {
    sent.as_ref().map_or(true, |reply| matches!(reply.status().as_u16(), 408 | 429 | 500..))
}

/// How long to wait before the same provider is tried again, if it should be.
pub(super) fn backoff(sent: &Sent, retries_made: u8) -> Option<Duration> {
    let header = |name| sent.as_ref().ok()?.headers().get(name)?.to_str().ok();
    let requested = sent.as_ref().ok().and_then(|reply| retry_after(reply.headers()));
    let wait = requested.unwrap_or(FIRST_BACKOFF * (1 << retries_made));
    (wait <= LONGEST_BACKOFF && header("x-should-retry") != Some("false")).then_some(wait)
}
