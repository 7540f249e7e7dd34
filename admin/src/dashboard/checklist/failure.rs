//! Says why the latest call failed, and what to try.

use holdgate_ledger::{Ending, FirstCalls, LatestFailure, timestamp};
use holdgate_listener::RefusedRequest;

use crate::dashboard::inline::Inline;

/// The latest failure, unless a call has been answered since.
pub(super) fn latest(calls: &FirstCalls, refused: Option<RefusedRequest>) -> Option<Inline> {
    // Where a provider cannot be reached there are both, and the refusal has the cause.
    let since = calls.answered_at.max(calls.failure.as_ref().map(|it| it.started));
    let (at, why) = match refused.filter(|it| Some(it.at) >= since) {
        Some(it) => (it.at, format!("holdgate answered {}: {}.", it.status, it.why)),
        None => calls.failure.as_ref().map(|it| (it.started, explain(it)))?,
    };
    Some(Inline::Prose(why).and(Inline::Time(timestamp(at))))
}

fn explain(call: &LatestFailure) -> String {
    let (provider, model) = call.target.split_once('/').unwrap_or((&call.target, ""));
    let what = match (call.ending, call.status) {
        (Ending::Unreachable, _) => "could not be reached. Check its `base_url`".into(),
        (Ending::Timeout, _) => format!("did not answer for `{model}` in time"),
        (Ending::Failed, Some(status @ 300..)) => {
            format!("answered {status} for `{model}`. {}", likely_cause(status))
        }
        (Ending::Failed, _) => format!("sent an error in its reply for `{model}`"),
        _ => format!("broke off its reply for `{model}`"),
    };
    format!("Provider `{provider}` {what}.")
}

fn likely_cause(status: u16) -> &'static str {
    match status {
        401 => {
            "It did not accept the key: check the one in its `api_key_env`, or without that, the \
             one that the client sends"
        }
        402 => "The account there may be out of credit",
        403 => "The key may not be allowed to use this model",
        300..400 | 404 | 405 => "Check the model's name, and the provider's `base_url`",
        429 => "The account there has reached a rate limit, or is out of credit",
        400..500 => "It refused the request, and the client's error says why",
        _ => "The fault is the provider's, so try again",
    }
}
