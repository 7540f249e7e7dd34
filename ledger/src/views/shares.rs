//! Each agent's part in one job.

use std::hash::BuildHasher;

use compact_str::CompactString;
use foldhash::HashMap;
use foldhash::fast::FixedState;
use holdgate_pricing::Usd;
use smallvec::SmallVec;

use crate::{Call, Cost, FailedCall, Micros};

/// A job's first agents are found by a search, and any further ones through a table.
const SEARCHED_AGENTS: usize = 16;
const REPEATS_THAT_WARN: u32 = 3;
/// A job's row is written again whenever the job changes, so it lists only this many failed calls.
const MOST_FAILED_CALLS: usize = 100;

#[derive(Clone, Debug, Default)]
pub(super) struct Shares {
    pub(super) all: SmallVec<[Share; 1]>,
    /// The first stratum that a call named.
    pub(super) stratum: Option<CompactString>,
    /// The positions of the charges that came before the job had an agent.
    orphans: Vec<u64>,
    /// The place in `all` of each agent after the first [`SEARCHED_AGENTS`].
    further_places: HashMap<CompactString, usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Share {
    /// The agent, or `None` while the job has only charges that name no agent.
    pub(super) agent: Option<CompactString>,
    /// The position and start of its first call or charge.
    pub(super) position: u64,
    pub(super) began: Micros,
    pub(super) spend: Usd,
    pub(super) calls: u32,
    pub(super) charges: u32,
    pub(super) unpriced: u32,
    /// The calls among `unpriced` that failed or were cut off.
    pub(super) failed: Vec<FailedCall>,
    pub(super) repeats_a_tool: bool,
    /// The hash of the latest tool's name, and how often it came in a row.
    streak: (u32, u32),
}

impl Share {
    fn add_cost(&mut self, call: &Call) {
        let cost = call.cost;
        if self.failed.len() < MOST_FAILED_CALLS {
            self.failed.extend(FailedCall::of(call));
        }
        self.spend += cost.known().unwrap_or_default();
        self.unpriced = self.unpriced.saturating_add(cost.unpriced().is_some().into());
    }

    fn remove_cost(&mut self, call: &Call, cost: Cost) {
        self.failed.retain(|failed| failed.id != call.id.short());
        self.spend = self.spend.saturating_sub(cost.known().unwrap_or_default());
        self.unpriced = self.unpriced.saturating_sub(cost.unpriced().is_some().into());
    }

    fn add_charge(&mut self, name: &str) {
        let tool = FixedState::default().hash_one(name) as u32;
        let before = if self.streak.0 == tool { self.streak.1 } else { 0 };
        self.streak = (tool, before.saturating_add(1));
        self.repeats_a_tool |= self.streak.1 >= REPEATS_THAT_WARN;
        self.charges = self.charges.saturating_add(1);
    }
}

impl Shares {
    pub(super) fn first_agent(&self) -> Option<&CompactString> {
        self.all.first()?.agent.as_ref()
    }

    fn of(&mut self, call: &Call) -> Option<&mut Share> {
        let place = match &call.agent {
            None => call.is_charge().then_some(0),
            Some(agent) => (self.all.iter().take(SEARCHED_AGENTS))
                .position(|it| it.agent.as_ref().is_none_or(|own| own == agent))
                .or_else(|| self.further_places.get(agent).copied()),
        };
        self.all.get_mut(place?)
    }

    pub(super) fn add(&mut self, call: &Call, position: u64) {
        self.stratum = self.stratum.take().or_else(|| call.stratum.clone());
        if call.agent.is_none() && call.is_charge() && self.first_agent().is_none() {
            self.orphans.push(position);
        }
        if self.of(call).is_none() && (call.agent.is_some() || call.is_charge()) {
            let further = call.agent.clone().filter(|_| self.all.len() >= SEARCHED_AGENTS);
            self.further_places.extend(further.map(|agent| (agent, self.all.len())));
            self.all.push(Share { position, began: call.started.max(0), ..Share::default() });
        }
        let Some(share) = self.of(call) else { return };
        share.agent = share.agent.take().or_else(|| call.agent.clone());
        share.add_cost(call);
        match call.is_charge() {
            true => share.add_charge(&call.target),
            false => share.calls = share.calls.saturating_add(1),
        }
    }

    /// Takes the positions of the charges that had no agent, once the job has one.
    pub(super) fn take_adopted(&mut self) -> Vec<u64> {
        if self.first_agent().is_some() { std::mem::take(&mut self.orphans) } else { Vec::new() }
    }

    pub(super) fn reprice(&mut self, call: &Call, was: Cost) {
        if let Some(share) = self.of(call) {
            share.remove_cost(call, was);
            share.add_cost(call);
        }
    }

    pub(super) fn withdraw(&mut self, call: &Call) {
        if let Some(share) = self.of(call) {
            share.remove_cost(call, call.cost);
            share.calls = share.calls.saturating_sub(1);
        }
    }
}
