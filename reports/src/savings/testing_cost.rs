//! The cost of testing: the spend of a route's shadow tests, and of the judges that its live tests
//! relied on.

use std::ops::Range;

use holdgate_ledger::{Micros, Series, TrialKind};
use holdgate_pricing::Usd;

use super::{ALL_TIME, Read, Sources};
use crate::spending::judge_spend;

impl Sources<'_> {
    pub(super) fn testing_cost(&self, route: &str, times: &Range<Micros>) -> Read<Usd> {
        let mut cost = self.judging_cost(route, times)?;
        if self.registry.on_route(route).any(|it| it.plan.is_shadow()) {
            let is_wanted =
                |it: &Series| it.shadow_test().is_some() && it.route.as_deref() == Some(route);
            cost += self.snapshot.spend_where(times.clone(), None, is_wanted)?.totals.cost_usd;
        }
        Ok(cost)
    }

    /// Sums the judges' spend from the first job of each test or retained share until its last
    /// job's window closed.
    fn judging_cost(&self, route: &str, times: &Range<Micros>) -> Read<Usd> {
        let mut stretches = Vec::new();
        for experiment in self.registry.on_route(route).filter(|it| !it.plan.is_shadow()) {
            let Some(judge) = &experiment.plan.judged_by else { continue };
            let phases = experiment.phases.iter();
            for phase in phases.filter(|phase| !matches!(phase.kind, TrialKind::Count { .. })) {
                let (trial, window) = (phase.trial, experiment.plan.outcome_window.micros());
                let period = self.snapshot.period(trial, &ALL_TIME)?;
                let began =
                    period.jobs_began.map(|(first, last)| (first, last.saturating_add(window)));
                stretches.extend(began.map(|began| (judge.name.as_str(), began)));
            }
        }
        stretches.sort();
        let (mut cost, mut counted) = (Usd::ZERO, None::<(&str, Micros)>);
        for (judge, (first, last)) in stretches {
            // One judge's stretches may overlap, and no call may count twice.
            let until = counted.filter(|it| it.0 == judge).map_or(times.start, |it| it.1);
            let stretch = first.max(until)..last.min(times.end);
            if !stretch.is_empty() {
                cost += judge_spend(self.snapshot, judge, route, stretch.clone())?.cost_usd;
            }
            counted = Some((judge, until.max(stretch.end)));
        }
        Ok(cost)
    }
}
