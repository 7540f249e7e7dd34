//! A provider that speaks OpenAI's and Anthropic's APIs, and whose replies can be checked.
//!
//! A reply's text is `right` or `wrong`. That, its token counts and whether it fails are drawn
//! from a hash of the model and the prompt, so a run repeats exactly. A request with `tools` gets
//! a call to one until it sends a result; one with a schema gets JSON that fits it; one that asks
//! for a `reasoning` summary or for `thinking` gets that before the answer.
//!
//! The request field `"mock_usage": {"MODEL": {"input": 10, "output": 2}}` sets exact counts for
//! each model that may be asked, with optional `cached` and `reasoning` among them. With
//! `"mock_break_after": N`, a stream's connection is dropped after N events.
//!
//! With `"mock_counted": {"answer": 10, "reasoning": 500}` the counts follow from the request: four
//! bytes of its prompt are a token, a start that the model has seen before is cached, and a `low`
//! effort halves the reasoning. A chat's reply names the `service_tier` that was asked for.
//!
//! `"mock_pace": {"latency_ms": 200, "extra_events": 50, "event_gap_ms": 20}` delays the reply, and
//! lengthens a chat's stream by repeating its opening event. With `"until_hangup": true` nothing
//! follows those events, and the call counts as `abandoned`, with no tokens, once the peer leaves.
//!
//! Outside `/v1`, `GET /mock/totals` and `PUT /mock/models/NAME` do what [`MockProvider::totals`]
//! and [`MockProvider::set_model`] do, and `GET /mock/last` gives the `headers` and the `body`
//! text of the latest model call.
//!
//! The mock's [`Account`] charges for calls, and writes a bill in any provider's format. It also
//! answers at OpenAI's and Anthropic's cost APIs.

mod account;
mod behaviour;
mod bill;
mod call;
mod chat;
mod counting;
mod embeddings;
mod messages;
mod output;
mod pace;
mod responses;
mod routes;
mod schema;
mod state;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

pub use self::account::Account;
pub use self::behaviour::Behaviour;
pub use self::bill::BillFormat;
pub use self::state::ModelTotals;
use self::state::State;
use crate::listener::Listener;

pub(crate) const RIGHT: &str = "right";
pub(crate) const WRONG: &str = "wrong";
const THOUGHT: &str = "pondering";

/// Serves on the current runtime until it is dropped.
pub struct MockProvider {
    listener: Listener,
    state: Arc<State>,
}

impl MockProvider {
    /// `listen` must be on loopback; port 0 takes a free one.
    pub async fn start(listen: SocketAddr) -> io::Result<Self> {
        _ = rlimit::increase_nofile_limit(u64::MAX);
        let state = Arc::new(State::new());
        let shared = Arc::clone(&state);
        let listener = Listener::start(listen, move |socket| {
            let state = Arc::clone(&shared);
            async move {
                let state = &state;
                let service = service_fn(|request| async move {
                    Ok::<_, Infallible>(routes::answer(state, request).await)
                });
                _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service).await;
            }
        });
        Ok(Self { listener: listener.await?, state })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Ends in `/v1`.
    pub fn base_url(&self) -> String {
        self.listener.base_url()
    }

    /// Holds from the next call on. A model that was never set has the default behaviour.
    pub fn set_model(&self, name: &str, behaviour: Behaviour) {
        self.state.set_behaviour(name, behaviour);
    }

    pub fn account(&self) -> &Account {
        &self.state.account
    }

    /// What each model has answered with status 200.
    pub fn totals(&self) -> BTreeMap<String, ModelTotals> {
        self.state.totals()
    }
}
