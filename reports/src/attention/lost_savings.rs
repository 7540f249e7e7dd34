//! Promotions that no longer save what they were made for.

use std::ops::Range;

use holdgate_holdout::describe::{dollars, planned_percent};
use holdgate_holdout::{CostMoments, savings_per_job};
use holdgate_ledger::{CostSums, DAY, LedgerError, Micros, QUARTER, Series, Snapshot, now};
use holdgate_pricing::{Usage, Usd};
use holdgate_registry::{Experiment, PlanArm, Result, State};
use jiff::Timestamp;

use crate::Reports;

type Read<T> = Result<T, LedgerError>;

/// Pricing the mean call ignores tiers and cache writes, so a smaller fall may be no change of price.
const CLEAR_PRICE_CUT: f64 = 0.75;

/// The moments of an arm's jobs, unless over 1% of their calls are of unknown cost.
fn priced(sums: Option<&CostSums>) -> Option<CostMoments> {
    sums.filter(|it| it.unknown_calls.saturating_mul(100) <= it.calls).map(CostSums::moments)
}

fn per_job(moments: &CostMoments) -> String {
    dollars(Some(Usd::nearest(moments.cost_per_job)))
}

/// Whether the route's calls to `model` are nearly all that these jobs cost. A shadow test priced
/// only the calls that it copied, so jobs with other calls or charges cannot be held against it.
fn is_most_of(
    snapshot: &Snapshot,
    test: &Experiment,
    model: &str,
    began: Micros,
    jobs: &CostMoments,
) -> Read<bool> {
    let own = snapshot.spend_where(began..Micros::MAX, None, |it| is_tested(test, model, it))?;
    Ok(own.totals.cost_usd.as_f64() >= 0.9 * jobs.cost_per_job * jobs.jobs as f64)
}

/// Whether these are calls to `model` by the clients that the test covers.
fn is_tested(test: &Experiment, model: &str, series: &Series) -> bool {
    series.target == model
        && series.route.as_deref() == Some(&test.plan.route)
        && !series.is_own()
        && test.plan.covers(series.agent.as_deref())
}

impl Reports {
    /// Each standing promotion whose saving has gone: its name, and what shows that.
    pub(super) async fn lost_savings(&self) -> Result<Vec<(String, String)>> {
        if self.registry.experiments.values().all(|it| it.state != State::Promoted) {
            return Ok(Vec::new());
        }
        let reports = self.clone();
        let read = self.ledger.query(move |snapshot| {
            let (registry, mut lost) = (&reports.registry, Vec::new());
            for test in registry.routes.keys().flat_map(|route| registry.promotions_on(route)) {
                let found = reports.lost_saving(snapshot, test)?;
                lost.extend(found.map(|summary| (test.plan.name.clone(), summary)));
            }
            Ok(lost)
        });
        Ok(read.await?)
    }

    /// Looks at the last day, or at the last week if a day has too few jobs to tell.
    fn lost_saving(&self, snapshot: &Snapshot, test: &Experiment) -> Read<Option<String>> {
        let phase = test.phases.last().filter(|it| it.trial != test.test_trial());
        let Some((phase, arm)) = phase.zip(test.promoted()) else { return Ok(None) };
        let (old, new, route) = (&test.plan.control.model, &arm.target.model, &test.plan.route);
        let remedy = format!("Check its tokens, cache hits and prices, or roll `{route}` back.");
        for (days, when) in [(1, "day"), (7, "week")] {
            let period = snapshot.period(phase.trial, &(now() - days * DAY..Micros::MAX))?;
            let Some(winner) = priced(period.arms.get(&arm.place)) else { continue };
            let lead = format!("In the last {when} a job cost {} on `{new}`", per_job(&winner));
            if let Some(control) = priced(period.arms.get(&0))
                && let Some(saved) = savings_per_job(&control, &winner)
            {
                let required = test.plan.min_saving;
                return Ok((saved.upper < required * control.cost_per_job).then(|| {
                    format!(
                        "{lead}, and {} in the share that stays on `{old}`. That is less than the \
                         saving of {}% that the plan required. {remedy}",
                        per_job(&control),
                        planned_percent(required)
                    )
                }));
            }
            let began = period.jobs_began.map_or(0, |(first, _)| first);
            if test.plan.is_shadow() && !is_most_of(snapshot, test, new, began, &winner)? {
                continue;
            }
            let Some(control) = self.control_in_the_test(snapshot, test, arm)? else { continue };
            if let Some(saved) = savings_per_job(&control, &winner) {
                return Ok((saved.upper <= 0.0).then(|| {
                    format!(
                        "{lead}, and the test's jobs would cost {} on `{old}`. So the saving has \
                         gone, unless the jobs themselves have grown. {remedy}",
                        per_job(&control)
                    )
                }));
            }
        }
        Ok(None)
    }

    /// What control's jobs cost in the test, lowered by any cut in its price since then.
    fn control_in_the_test(
        &self,
        snapshot: &Snapshot,
        test: &Experiment,
        arm: PlanArm<'_>,
    ) -> Read<Option<CostMoments>> {
        let then = match test.plan.is_shadow() {
            true => {
                let look = test.evaluations.iter().find(|it| it.candidates.contains_key(arm.name));
                look.map(|it| CostMoments::of(&it.control.sums))
            }
            false => priced(snapshot.period(test.test_trial(), &(0..Micros::MAX))?.arms.get(&0)),
        };
        let promotion = test.history.iter().find(|step| step.state == State::Promoted);
        let Some((then, promotion)) = then.zip(promotion) else { return Ok(None) };
        let quarter = |at: Timestamp| at.as_microsecond() / QUARTER * QUARTER;
        let times = quarter(test.started)..quarter(promotion.at) + QUARTER;
        let ratio = self.price_ratio(snapshot, test, times)?.filter(|it| *it < CLEAR_PRICE_CUT);
        let ratio = ratio.unwrap_or(1.0);
        let (cost_per_job, squares) = (then.cost_per_job * ratio, then.squares * ratio * ratio);
        Ok(Some(CostMoments { cost_per_job, squares, ..then }))
    }

    /// What control's calls within `times` would cost today, as a share of what they did.
    fn price_ratio(
        &self,
        snapshot: &Snapshot,
        test: &Experiment,
        times: Range<Micros>,
    ) -> Read<Option<f64>> {
        let plan = &test.plan;
        let is_control = |it: &Series| is_tested(test, &plan.control.model, it);
        let totals = snapshot.spend_where(times, None, is_control)?.totals;
        let calls = totals.calls.saturating_sub(totals.unpriced_calls).max(1);
        let mean_call = Usage {
            input: totals.input_tokens / calls,
            cache_read: totals.cache_read_tokens / calls,
            output: totals.output_tokens / calls,
            ..Usage::default()
        };
        let price = self.settings.price(&plan.control.model, None, Timestamp::now());
        let today = price.and_then(|it| it.cost(&mean_call).ok());
        Ok(today.map(|it| it.as_f64() * calls as f64 / totals.cost_usd.as_f64()))
    }
}
