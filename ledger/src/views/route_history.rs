//! Each route's jobs of the last week, summed by the day on which they began, for the planner.

use std::collections::BTreeMap;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_holdout::{ArmSums, UnitRow};
use serde::{Deserialize, Serialize};

use super::spend::DAY;
use crate::Micros;

/// The days that are kept: a whole week, and today so far.
const DAYS: usize = 8;
/// Clients name agents, so a route keeps a history for only this many at a time.
const MOST_AGENTS: usize = 1000;

/// The jobs on a route: all of them, or those in which one agent called it.
#[derive(Clone, Copy)]
pub(super) struct RouteTraffic<'a> {
    pub(super) route: &'a str,
    pub(super) agent: Option<&'a str>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RouteHistory(HashMap<CompactString, Route>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Route {
    all: Days,
    agents: HashMap<CompactString, Days>,
}

type Days = BTreeMap<Micros, Day>;

#[derive(Clone, Serialize, Deserialize)]
struct Day {
    sums: ArmSums,
    began: Range<Micros>,
}

impl RouteHistory {
    /// Adds a job at its first call in `traffic`.
    pub(super) fn add(&mut self, traffic: RouteTraffic<'_>, started: Micros, row: &UnitRow) {
        let route = self.0.entry(traffic.route.into()).or_default();
        let days = match traffic.agent {
            None => &mut route.all,
            Some(agent) if route.agents.len() < MOST_AGENTS || route.agents.contains_key(agent) => {
                route.agents.entry(agent.into()).or_default()
            }
            Some(_) => return,
        };
        let new = || Day { sums: ArmSums::default(), began: started..started };
        let day = days.entry(started.div_euclid(DAY)).or_insert_with(new);
        day.sums.add(row);
        day.began = day.began.start.min(started)..day.began.end.max(started);
        if days.len() > DAYS
            && let Some((dropped, _)) = days.pop_first()
            && traffic.agent.is_none()
        {
            route.agents.retain(|_, days| days.keys().next_back() > Some(&dropped));
        }
    }

    /// Replaces a job's row. Does nothing if the job's day is no longer kept.
    pub(super) fn replace(
        &mut self,
        traffic: RouteTraffic<'_>,
        started: Micros,
        before: &UnitRow,
        after: &UnitRow,
    ) {
        let days = self.0.get_mut(traffic.route).and_then(|route| match traffic.agent {
            None => Some(&mut route.all),
            Some(agent) => route.agents.get_mut(agent),
        });
        if let Some(day) = days.and_then(|days| days.get_mut(&started.div_euclid(DAY))) {
            day.sums.remove(before);
            day.sums.add(after);
        }
    }

    /// The sums of the route's jobs, or of those of `agents`, and the times between which they
    /// began.
    pub(super) fn last_week(
        &self,
        route: &str,
        agents: Option<&[String]>,
    ) -> (ArmSums, Option<Range<Micros>>) {
        let (mut sums, mut began) = (ArmSums::default(), None::<Range<Micros>>);
        let Some(route) = self.0.get(route) else { return (sums, began) };
        // A day in the future can only come from a wrong clock.
        let latest = route.all.range(..=crate::now() / DAY).next_back().map_or(0, |(day, _)| *day);
        let histories: Vec<_> = match agents {
            None => vec![&route.all],
            Some(agents) => agents.iter().filter_map(|it| route.agents.get(it.as_str())).collect(),
        };
        let week = latest - DAYS as Micros + 1..=latest;
        for (_, day) in histories.into_iter().flat_map(|days| days.range(week.clone())) {
            sums.merge(&day.sums);
            let known = began.get_or_insert(day.began.clone());
            *known = known.start.min(day.began.start)..known.end.max(day.began.end);
        }
        (sums, began)
    }
}
