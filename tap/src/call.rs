//! Calls that holdgate makes for itself. They are admitted and metered like a client's.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use compact_str::CompactString;
use holdgate_config::{Judge, Mirror, Provider, Upstream};
use holdgate_ledger::{Call, Ending};
use holdgate_protocol::Api;
use http::request::Parts;

/// A longer reply is metered, but not read.
pub const LARGEST_REPLY: usize = 16 << 20;

/// Sends holdgate's own calls. No tap sees them.
pub trait Caller: Send + Sync + 'static {
    fn call(&self, call: OwnCall) -> impl Future<Output = Exchange> + Send;
}

/// One request to a model, and who pays for it.
#[derive(Debug)]
#[non_exhaustive]
pub struct OwnCall {
    pub upstream: Arc<Upstream>,
    pub api: Api,
    /// The JSON body. The gateway fills in its `model`.
    pub body: Bytes,
    /// The name that the call is recorded under as its key, which marks it as holdgate's own.
    pub account: CompactString,
    pub agent: CompactString,
    /// The route whose cost of testing the call counts towards.
    pub route: Option<CompactString>,
    pub timeout: Duration,
    /// Whether the provider's `retries` apply.
    pub is_retried: bool,
    /// The client whose request this is a copy of.
    pub client: Option<Arc<Client>>,
}

/// What a copy takes from the client's request beside its body. It holds the client's key, so it
/// stays in memory and is never printed.
#[derive(Clone)]
#[non_exhaustive]
pub struct Client {
    pub head: Parts,
    /// The only provider that may see the client's own key.
    pub home: Arc<Provider>,
    /// Whether the client's key is one of holdgate's, which no provider sees.
    pub has_gateway_key: bool,
}

impl Client {
    pub fn new(head: &Parts, home: &Arc<Provider>, has_gateway_key: bool) -> Self {
        let mut head = head.clone();
        // With this, a provider would answer the copy from its memory of control's call.
        for name in ["idempotency-key", "x-idempotency-key"] {
            head.headers.remove(name);
        }
        Self { head, home: Arc::clone(home), has_gateway_key }
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").field("home", &self.home.name).finish_non_exhaustive()
    }
}

impl OwnCall {
    /// A call to a judge's model.
    pub fn by_judge(judge: &Judge, route: Option<&str>, body: Vec<u8>) -> Self {
        Self {
            upstream: Arc::clone(&judge.upstream),
            api: judge.api,
            body: body.into(),
            account: Call::account_of_judge(&judge.name),
            agent: Call::account_of_judge(&judge.name),
            route: route.map(Into::into),
            timeout: judge.timeout,
            is_retried: true,
            client: None,
        }
    }

    /// A shadow test's call. The test retries it itself, as it must first give way to live calls.
    pub fn by_shadow_test(
        mirror: &Mirror,
        upstream: &Arc<Upstream>,
        api: Api,
        body: Bytes,
    ) -> Self {
        Self {
            upstream: Arc::clone(upstream),
            api,
            body,
            account: Call::account_of_shadow_test(&mirror.plan.name),
            agent: Call::account_of_shadow_test(&mirror.plan.name),
            route: Some(mirror.plan.route.as_str().into()),
            timeout: mirror.plan.outcome_window.duration(),
            is_retried: false,
            client: None,
        }
    }
}

/// How one of holdgate's own calls went.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Exchange {
    /// The last attempt as it was recorded, or `None` if the gateway itself refused the call.
    pub call: Option<Call>,
    /// The reply, if it was read to its end.
    pub body: Option<Bytes>,
    /// How long the provider asks to be left alone.
    pub retry_after: Option<Duration>,
    pub has_timed_out: bool,
}

impl Exchange {
    pub fn status(&self) -> Option<u16> {
        self.call.as_ref()?.status
    }

    /// The reply, if the model answered in full.
    pub fn answer(&self) -> Option<&Bytes> {
        let is_complete = self.call.as_ref().is_some_and(|call| call.ending == Ending::Complete);
        self.body.as_ref().filter(|_| is_complete)
    }
}
