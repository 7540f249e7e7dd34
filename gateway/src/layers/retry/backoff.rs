//! Which failures are worth another try, and how long to wait before it.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822;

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
    let number = |name| header(name)?.parse::<f64>().ok();
    let until_the_date = || {
        let date = rfc2822::DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?;
        Some(date.duration_since(Timestamp::now()).as_secs_f64())
    };
    let seconds = number("retry-after-ms").map(|millis| millis / 1000.0);
    let seconds = seconds.or_else(|| number("retry-after")).or_else(until_the_date);
    let requested = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let wait = requested.unwrap_or(FIRST_BACKOFF * (1 << retries_made));
    (wait <= LONGEST_BACKOFF && header("x-should-retry") != Some("false")).then_some(wait)
}
