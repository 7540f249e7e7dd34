//! Calls that holdgate makes for itself. They are admitted, retried and metered like a client's.

use std::sync::Arc;

use bytes::Bytes;
use compact_str::CompactString;
use holdgate_config::{Judge, Upstream};
use holdgate_ledger::Call;
use holdgate_protocol::Api;

/// Sends holdgate's own calls. No tap sees them.
pub trait Caller: Send + Sync + 'static {
    /// Returns the body of the reply, or `None` if the call was refused or failed.
    fn call(&self, call: OwnCall) -> impl Future<Output = Option<Bytes>> + Send;
}

/// One request to a model, and who pays for it.
#[derive(Debug)]
#[non_exhaustive]
pub struct OwnCall {
    pub upstream: Arc<Upstream>,
    pub api: Api,
    /// The JSON body. The gateway fills in its `model`.
    pub body: Vec<u8>,
    /// The name that the call is recorded under, as both its agent and its key.
    pub account: CompactString,
    /// The route whose cost of testing the call counts towards.
    pub route: Option<CompactString>,
}

impl OwnCall {
    /// A call to a judge's model. The account's name is what marks it as a judge's in the ledger.
    pub fn by_judge(judge: &Judge, route: Option<&str>, body: Vec<u8>) -> Self {
        Self {
            upstream: Arc::clone(&judge.upstream),
            api: judge.api,
            body,
            account: Call::account_of_judge(&judge.name),
            route: route.map(Into::into),
        }
    }
}
