//! Which APIs each route's clients have lately called it in, so that a new target can be checked.

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::spend::DAY;
use crate::{Call, Ending, Endpoint, Micros};

const RECENT: Micros = 7 * DAY;
/// A time is kept only to the hour, so that nearly every call leaves the view as it is.
const PRECISION: Micros = DAY / 24;
/// Clients name agents, so past this many a route's further ones count as calls without an agent.
const MOST_USES: usize = 2000;

/// When each agent last had an answer from each route in each API. An empty name stands for none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RouteApis(HashMap<CompactString, HashMap<(CompactString, Endpoint), Micros>>);

impl RouteApis {
    pub(super) fn note(this: &mut Arc<Self>, call: &Call) {
        let is_answered = call.ending == Ending::Complete && call.endpoint != Endpoint::Other;
        let Some(route) = call.route.as_ref().filter(|_| is_answered && !call.is_own()) else {
            return;
        };
        let mut key = (call.agent.clone().unwrap_or_default(), call.endpoint);
        if let Some(uses) = this.0.get(route) {
            if uses.len() >= MOST_USES && !uses.contains_key(&key) {
                key.0.clear();
            }
            if uses.get(&key).is_some_and(|last| last.abs_diff(call.started) < PRECISION as u64) {
                return;
            }
        }
        let uses = Arc::make_mut(this).0.entry(route.clone()).or_default();
        uses.retain(|_, last| *last > call.started.saturating_sub(RECENT));
        uses.insert(key, call.started);
    }

    pub(super) fn recent(&self, route: &str, agents: Option<&[String]>) -> Vec<Endpoint> {
        let uses = self.0.get(route).into_iter().flatten().filter(|((agent, _), last)| {
            **last > crate::now() - RECENT
                && agents.is_none_or(|all| all.iter().any(|it| it == agent))
        });
        let mut endpoints: Vec<_> = uses.map(|((_, endpoint), _)| *endpoint).collect();
        endpoints.sort_by_key(|endpoint| *endpoint as u8);
        endpoints.dedup();
        endpoints
    }
}
