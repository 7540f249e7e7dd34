//! The combinations of agent, target, route and key that spend is kept by.

use std::sync::Arc;

use foldhash::HashMap;
use holdgate_store::SharedList;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::route_history::RouteTraffic;
use crate::{Call, Cost, Series};

/// Past this many series, a new one keeps its agent, route and key, but not its model. Budgets,
/// limits and contracts rest on those three, so they stay exact.
const MOST_SERIES: usize = 100_000;
/// A job's calls in further series or facets still count as spend, but do not count the job in their groups.
pub(super) const MOST_SERIES_PER_JOB: usize = 64;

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

/// Every grouping, in the order of the discriminants.
pub(super) const GROUPINGS: [GroupBy; 6] =
    [GroupBy::Day, GroupBy::Agent, GroupBy::Model, GroupBy::Provider, GroupBy::Route, GroupBy::Key];

impl Series {
    /// The target that calls are booked to once there are too many series to keep their own.
    pub const OTHER_MODELS: &str = "(other)";

    /// The judge whose own calls these are.
    pub fn judge(&self) -> Option<&str> {
        Call::judge_of_account(self.key.as_deref())
    }

    /// Whether holdgate made these calls for itself, to grade or to test.
    pub fn is_own(&self) -> bool {
        Call::is_own_account(self.key.as_deref())
    }

    /// The shadow test whose cost these calls are.
    pub fn shadow_test(&self) -> Option<&str> {
        Call::shadow_test_of_account(self.agent.as_deref(), self.key.as_deref())
    }

    /// The name of the group that the series belongs to, if it has one.
    pub fn group(&self, by: GroupBy) -> Option<&str> {
        match by {
            GroupBy::Day => None,
            GroupBy::Agent => self.agent.as_deref(),
            GroupBy::Model => Some(&self.target),
            GroupBy::Provider => self.target.split('/').next(),
            // holdgate's own calls name the route that they test, but are no part of its traffic.
            GroupBy::Route => self.route.as_deref().filter(|_| !self.is_own()),
            GroupBy::Key => self.key.as_deref(),
        }
    }
}

pub(super) fn starts_no_job(call: &Call) -> bool {
    call.cost == Cost::Unmetered || call.is_charge() || call.is_own()
}

#[derive(Default, Serialize, Deserialize)]
#[serde(from = "SharedList<Arc<Series>>")]
pub(super) struct SeriesTable {
    /// A series' id is its place in this list.
    pub(super) all: SharedList<Arc<Series>>,
    #[serde(skip)]
    ids: HashMap<Arc<Series>, u32>,
}

impl From<SharedList<Arc<Series>>> for SeriesTable {
    fn from(all: SharedList<Arc<Series>>) -> Self {
        Self { ids: all.iter().cloned().zip(0..).collect(), all }
    }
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
        self.all.get(id as usize).map(Arc::as_ref)
    }

    pub(super) fn id_of(&mut self, mut series: Series) -> u32 {
        if self.all.len() >= MOST_SERIES && !self.ids.contains_key(&series) {
            series.target = Series::OTHER_MODELS.into();
        }
        self.ids.get(&series).copied().unwrap_or_else(|| {
            let (id, series) = (self.all.len() as u32, Arc::new(series));
            self.all.push(Arc::clone(&series));
            self.ids.insert(series, id);
            id
        })
    }

    /// The routes, and the agents on them, that first appear in `ids[from..]`.
    pub(super) fn route_traffic<'a>(
        &'a self,
        ids: &'a [u32],
        from: usize,
    ) -> impl Iterator<Item = RouteTraffic<'a>> {
        let series = |id: &u32| self.get(*id);
        ids.iter().filter_map(series).enumerate().skip(from).flat_map(move |(nth, own)| {
            let mut earlier =
                ids[..nth].iter().filter_map(series).filter(|it| it.route == own.route);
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
        if starts_no_job(call) || seen.contains(&id) || seen.len() >= MOST_SERIES_PER_JOB {
            return (id, 0);
        }
        let group = |id: u32, by| self.get(id)?.group(by);
        let is_first = |by: &GroupBy| seen.iter().all(|other| group(*other, *by) != group(id, *by));
        let first_in = GROUPINGS.into_iter().filter(is_first).map(|by| 1 << by as u8).sum();
        seen.push(id);
        (id, first_in)
    }
}
