//! Each route's jobs of the last week, summed by the day on which they began, for the planner.

use std::collections::BTreeMap;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_holdout::{ArmSums, UnitRow};
use serde::{Deserialize, Serialize};

use super::{DAY, Views};
use crate::Micros;

/// A whole week, and the part of today that has passed.
const DAYS: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct RouteHistory(HashMap<CompactString, BTreeMap<Micros, Day>>);

#[derive(Serialize, Deserialize)]
struct Day {
    sums: ArmSums,
    began: Range<Micros>,
}

impl RouteHistory {
    /// At a job's first call on `route`.
    pub(super) fn add(&mut self, route: &str, started: Micros, row: &UnitRow) {
        let days = self.0.entry(route.into()).or_default();
        let new = || Day { sums: ArmSums::default(), began: started..started };
        let day = days.entry(started.div_euclid(DAY)).or_insert_with(new);
        day.sums.add(row);
        day.began = day.began.start.min(started)..day.began.end.max(started);
        if days.len() > DAYS {
            days.pop_first();
        }
    }

    /// A job of a day that is no longer kept changes nothing.
    pub(super) fn replace(
        &mut self,
        route: &str,
        started: Micros,
        before: &UnitRow,
        after: &UnitRow,
    ) {
        if let Some(day) = self.0.get_mut(route).and_then(|it| it.get_mut(&started.div_euclid(DAY)))
        {
            day.sums.remove(before);
            day.sums.add(after);
        }
    }
}

impl Views {
    /// The jobs that called `route` on its latest day with any and in the week before, each as a
    /// unit, and the times between which they began.
    pub fn recent_jobs(&self, route: &str) -> (ArmSums, Option<Range<Micros>>) {
        let (mut sums, mut began) = (ArmSums::default(), None::<Range<Micros>>);
        let Some(days) = self.state.route_history.0.get(route) else { return (sums, began) };
        // A day that has not come yet is a wrong clock's.
        let latest = days.range(..=crate::now() / DAY).next_back().map_or(0, |(day, _)| *day);
        for (_, day) in days.range(latest - DAYS as Micros + 1..=latest) {
            sums.merge(&day.sums);
            began.get_or_insert(day.began.clone()).end = day.began.end;
        }
        (sums, began)
    }
}
