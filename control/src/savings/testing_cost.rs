//! What it cost to find out: the spend of the judges that a route's tests relied on.

use std::ops::Range;

use holdgate_ledger::{Micros, TrialKind};
use holdgate_pricing::Usd;

use super::ALL_TIME;
use crate::Control;
use crate::error::Result;
use crate::registry::Registry;

impl Control {
    /// From the first job of each test or retained share until its last job's window closed.
    pub(super) async fn testing_cost(
        &self,
        registry: &Registry,
        route: &str,
        times: &Range<Micros>,
    ) -> Result<Usd> {
        let mut stretches = Vec::new();
        for experiment in registry.on_route(route) {
            let Some(judge) = &experiment.plan.judged_by else { continue };
            let phases = experiment.phases.iter();
            for phase in phases.filter(|phase| !matches!(phase.kind, TrialKind::Count { .. })) {
                let (trial, window) = (phase.trial, experiment.plan.outcome_window.micros());
                let period =
                    self.ledger().read(move |views| views.period(trial, &ALL_TIME)).await?;
                let began =
                    period.jobs_began.map(|(first, last)| (first, last.saturating_add(window)));
                stretches.extend(began.map(|began| (judge.name.clone(), began)));
            }
        }
        stretches.sort();
        let (route, times) = (route.to_owned(), times.clone());
        let add_up = self.ledger().read(move |views| {
            let (mut cost, mut counted) = (Usd::ZERO, None::<(String, Micros)>);
            for (judge, (first, last)) in stretches {
                // One judge's stretches may overlap, and no call may count twice.
                let until = counted.filter(|it| it.0 == judge).map_or(times.start, |it| it.1);
                let stretch = first.max(until)..last.min(times.end);
                if !stretch.is_empty() {
                    cost += views.judge_spend(&judge, &route, stretch.clone())?.cost_usd;
                }
                counted = Some((judge, until.max(stretch.end)));
            }
            Ok(cost)
        });
        Ok(add_up.await?)
    }
}
