//! The combinations of agent, target, route and key that spend is kept by.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::route_history::RouteTraffic;
use crate::{Call, Cost, Series};

/// Agents and models come from clients, so their combinations have a limit.
const MOST_SERIES: usize = 100_000;
const MOST_SERIES_PER_JOB: usize = 64;
const OVERFLOW: &str = "(other)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupBy {
    Day,
    Agent,
    Model,
    Provider,
    Route,
    Key,
}

/// In the order of their discriminants.
pub(super) const GROUPINGS: [GroupBy; 6] =
    [GroupBy::Day, GroupBy::Agent, GroupBy::Model, GroupBy::Provider, GroupBy::Route, GroupBy::Key];

impl Series {
    /// The judge whose own calls these are.
    pub(super) fn judge(&self) -> Option<&str> {
        self.key.as_ref()?.strip_prefix(Call::JUDGES)
    }

    pub(super) fn group(&self, by: GroupBy) -> Option<&str> {
        match by {
            GroupBy::Day => None,
            GroupBy::Agent => self.agent.as_deref(),
            GroupBy::Model => Some(&self.target),
            GroupBy::Provider => self.target.split('/').next(),
            // A judge's calls name the route that they grade, but are no part of its traffic.
            GroupBy::Route => self.route.as_deref().filter(|_| self.judge().is_none()),
            GroupBy::Key => self.key.as_deref(),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SeriesTable {
    all: Vec<Series>,
    ids: HashMap<Series, u32>,
}

impl SeriesTable {
    pub(super) fn id(&mut self, call: &Call) -> u32 {
        let Call { agent, target, route, key, .. } = call;
        self.id_of(Series {
            agent: agent.clone(),
            target: target.clone(),
            route: route.clone(),
            key: key.clone(),
        })
    }

    pub(super) fn get(&self, id: u32) -> Option<&Series> {
        self.all.get(id as usize)
    }

    pub(super) fn id_of(&mut self, mut series: Series) -> u32 {
        if self.all.len() >= MOST_SERIES && !self.ids.contains_key(&series) {
            (series.agent, series.target) = (Some(OVERFLOW.into()), OVERFLOW.into());
        }
        *self.ids.entry(series).or_insert_with_key(|series| {
            self.all.push(series.clone());
            self.all.len() as u32 - 1
        })
    }

    /// The routes, and the agents on them, that first appear in `ids[from..]`.
    pub(super) fn route_traffic<'a>(
        &'a self,
        ids: &'a [u32],
        from: usize,
    ) -> impl Iterator<Item = RouteTraffic<'a>> {
        let series = |id: &u32| &self.all[*id as usize];
        ids.iter().map(series).enumerate().skip(from).flat_map(move |(nth, own)| {
            let mut earlier = ids[..nth].iter().map(series).filter(|it| it.route == own.route);
            let whole = earlier.clone().next().is_none().then_some(None);
            let agent = own.agent.as_deref().filter(|_| earlier.all(|it| it.agent != own.agent));
            let agents = whole.into_iter().chain(agent.map(Some));
            agents.filter_map(|agent| Some(RouteTraffic { route: own.route.as_deref()?, agent }))
        })
    }

    /// The call's series, and a bit for each grouping in which it is its job's first. So a job
    /// counts once in a group, and totals of adjoining times add up.
    pub(super) fn count(&mut self, call: &Call, seen: &mut SmallVec<[u32; 4]>) -> (u32, u8) {
        let id = self.id(call);
        let starts_no_job =
            call.cost == Cost::Unmetered || call.is_charge() || call.is_by_a_judge();
        if starts_no_job || seen.contains(&id) || seen.len() >= MOST_SERIES_PER_JOB {
            return (id, 0);
        }
        let group = |id: u32, by| self.all[id as usize].group(by);
        let is_first = |by: &GroupBy| seen.iter().all(|other| group(*other, *by) != group(id, *by));
        let first_in = GROUPINGS.into_iter().filter(is_first).map(|by| 1 << by as u8).sum();
        seen.push(id);
        (id, first_in)
    }
}
