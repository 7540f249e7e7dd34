//! Sends one request until it is answered, refused or out of time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use holdgate_config::{Mirror, Upstream};
use holdgate_ledger::{Call, Ending, Skip};
use holdgate_pricing::Usd;
use holdgate_protocol::{Answer, Api, Uncopyable};
use holdgate_tap::{Caller, Client, OwnCall};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::throttle::Throttle;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A reply that breaks off is paid for, so trying for a whole window could overrun the spend limit.
const MOST_PAID_FAILURES: u32 = 3;

/// A request as every arm gets it.
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) api: Api,
    pub(crate) body: Bytes,
    pub(crate) client: Option<Arc<Client>>,
}

pub(crate) fn skip_for(why: Uncopyable) -> Skip {
    match why {
        Uncopyable::StoredState => Skip::StoredState,
        Uncopyable::Background => Skip::Background,
        Uncopyable::HostedTool => Skip::HostedTool,
        _ => Skip::UnsupportedApi,
    }
}

pub(crate) enum Sent {
    Answered(Answer),
    Refused,
    /// There was no whole reply in time.
    Unanswered,
}

pub(crate) struct Attempts {
    pub(crate) sent: Sent,
    /// The last attempt that reached the meter.
    pub(crate) last: Option<Call>,
    /// What all of them count against the spend limit.
    pub(crate) spent: Usd,
}

pub(crate) struct Sender<C> {
    pub(crate) caller: C,
    pub(crate) throttle: Arc<Throttle>,
}

impl<C: Caller> Sender<C> {
    pub(crate) async fn send(
        &self,
        mirror: &Mirror,
        upstream: &Arc<Upstream>,
        request: &Request,
        deadline: Instant,
        is_over: &AtomicBool,
    ) -> Attempts {
        let mut attempts = Attempts { sent: Sent::Unanswered, last: None, spent: Usd::ZERO };
        let (provider, mut wait, mut paid_failures) = (&upstream.provider.name, FIRST_WAIT, 0);
        while Instant::now() < deadline
            && let Ok(turn) = timeout_at(deadline, self.throttle.turn(provider)).await
            && !is_over.load(Ordering::Relaxed)
        {
            let mut call =
                OwnCall::by_shadow_test(mirror, upstream, request.api, request.body.clone());
            (call.timeout, call.client) = (deadline - Instant::now(), request.client.clone());
            let exchange = self.caller.call(call).await;
            let (answer, status) =
                (exchange.answer().map(|it| Answer::read(it)), exchange.status());
            let cost = exchange.call.as_ref().map_or(Usd::ZERO, |call| call.cost.for_limits());
            let was_cut_off =
                exchange.call.as_ref().is_some_and(|it| it.ending == Ending::ClientLeft);
            (attempts.last, attempts.spent) =
                (exchange.call.or(attempts.last), attempts.spent + cost);
            paid_failures += u32::from(cost > Usd::ZERO);
            match (answer, status) {
                (Some(answer), _) => {
                    self.throttle.note_answer(provider);
                    return Attempts { sent: Sent::Answered(answer), ..attempts };
                }
                (_, Some(429)) => self.throttle.note_rate_limit(provider, exchange.retry_after),
                (_, Some(300..=407 | 409..=499)) => {
                    return Attempts { sent: Sent::Refused, ..attempts };
                }
                _ if was_cut_off || paid_failures == MOST_PAID_FAILURES => break,
                _ => {
                    drop(turn);
                    let asked = exchange.retry_after.unwrap_or(wait).min(LONGEST_WAIT);
                    sleep_until(deadline.min(Instant::now() + asked.max(FIRST_WAIT))).await;
                    wait = LONGEST_WAIT.min(2 * wait);
                }
            }
        }
        attempts
    }
}
