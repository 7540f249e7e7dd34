//! Limits how fast one address can try tokens.
//!
//! Past the limit even the right token is refused, as its success would tell the guesser. So this
//! must be asked before a token is checked and charged only after, which a rate limiter cannot do.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::{Extensions, StatusCode};
use holdgate_config::KeyDigest;

use crate::error::ApiError;

pub(crate) const PERIOD: Duration = Duration::from_secs(60);
const MOST_GUESSES: usize = 10;
/// The most addresses that are tracked separately. Any further ones share one allowance.
const MOST_PEERS: usize = 10_000;

/// Where a request came from. One IPv6 host commonly has a whole /64.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Peer(Option<IpAddr>);

impl Peer {
    pub(crate) fn at(address: IpAddr) -> Self {
        Self(Some(match address.to_canonical() {
            IpAddr::V6(host) => Ipv6Addr::from_bits(host.to_bits() >> 64 << 64).into(),
            v4 => v4,
        }))
    }

    pub(crate) fn of(extensions: &Extensions) -> Self {
        extensions.get().copied().unwrap_or_default()
    }
}

/// What makes a wrong token a new guess.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Counting {
    EveryTry,
    /// Only a new token counts. A program that was given a wrong token repeats it, and must not
    /// lock out its neighbours.
    DistinctTokens,
}

/// Each address's wrong tokens, and when the first of them came.
#[derive(Clone, Default)]
pub(crate) struct Guesses(Arc<Mutex<HashMap<Peer, Wrong>>>);

struct Wrong {
    since: Instant,
    tokens: Vec<KeyDigest>,
}

impl Guesses {
    /// What `check` makes of `token`, unless `peer` has guessed too often.
    pub(crate) fn try_token<T>(
        &self,
        (peer, token): (Peer, KeyDigest),
        counting: Counting,
        check: impl FnOnce(KeyDigest) -> Option<T>,
    ) -> Result<Option<T>, ApiError> {
        let mut peers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        peers.retain(|_, wrong| wrong.since.elapsed() < PERIOD);
        let has_room = peers.len() < MOST_PEERS || peers.contains_key(&peer);
        let peer = if has_room { peer } else { Peer::default() };
        if peers.get(&peer).is_some_and(|wrong| wrong.tokens.len() >= MOST_GUESSES) {
            let message = "too many wrong tokens came from this address; try again in a minute";
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        let found = check(token);
        if found.is_none() {
            let new = || Wrong { since: Instant::now(), tokens: Vec::new() };
            let wrong = &mut peers.entry(peer).or_insert_with(new).tokens;
            if counting == Counting::EveryTry || !wrong.contains(&token) {
                wrong.push(token);
            }
        }
        Ok(found)
    }
}
