//! What a candidate would save and a judge would cost, at list prices on the route's own tokens.

use std::sync::Arc;

use holdgate_config::{Judge, Settings, did_you_mean};
use holdgate_holdout::plan::Differences;
use holdgate_pricing::{Usage, Usd};
use holdgate_registry::{ControlError, Experiment, Result};
use jiff::Timestamp;

use super::ForecastRequest;
use super::history::last_week;
use crate::Reports;
use crate::spending::judge_spend;

/// From this many gradings on, a judge's own calls tell its cost better than its prices do.
const FEWEST_GRADINGS: u64 = 20;
/// The judge's instructions, and its answer of one sentence and a verdict.
const INSTRUCTION_TOKENS: u64 = 120;
const ANSWER_TOKENS: u64 = 60;
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct ListSaving {
    pub(super) expected: f64,
    /// The saving if the candidate gets none of the route's cache hits, and if it gets them all.
    pub(super) range: [f64; 2],
}

impl Reports {
    fn list_cost(&self, target: &str, usage: &Usage) -> Option<Usd> {
        self.settings.price(target, None, Timestamp::now())?.cost(usage).ok()
    }

    /// Returns the saving at list prices, if the candidate used as many tokens as control does.
    pub(super) fn saving_at_list_prices(
        &self,
        call: &Usage,
        control: &str,
        candidate: &str,
    ) -> Option<ListSaving> {
        let today = self.list_cost(control, call).filter(|cost| *cost > Usd::ZERO)?;
        let saving =
            |usage| Some(1.0 - self.list_cost(candidate, usage)?.as_f64() / today.as_f64());
        let uncached = Usage { cache_read: 0, ..call.clone() };
        let (without_hits, with_hits) = (saving(&uncached)?, saving(call)?);
        // Another provider caches by other rules, or only where the client asks it to.
        let provider = |target: &'_ str| target.split('/').next().map(str::to_owned);
        let expected =
            if provider(control) == provider(candidate) { with_hits } else { without_hits };
        Some(ListSaving { expected, range: [without_hits, with_hits] })
    }

    /// The route's own judge, or else the one of its latest test that had any.
    fn usual_judge<'a>(&self, settings: &'a Settings, route: &str) -> Option<&'a Arc<Judge>> {
        let registry = &self.registry;
        let mut tests: Vec<_> = registry.on_route(route).collect();
        tests.sort_by_key(|test| test.started);
        let of_a_test = |test: &&Experiment| settings.judge_on(route, Some(&test.plan));
        settings.judge_on(route, None).or_else(|| tests.iter().rev().find_map(of_a_test))
    }

    /// Returns the judge's mean cost over all of the route's jobs, graded or not, or `None` without
    /// a judge or without calls.
    pub(super) async fn judge_cost_per_job(
        &self,
        request: &ForecastRequest,
        route: &str,
        mean_call: Option<&Usage>,
    ) -> Result<Option<f64>> {
        let settings = &self.settings;
        let judge = match &request.judge {
            None => self.usual_judge(settings, route).filter(|_| {
                request.audit_rate.is_some() || request.differences == Some(Differences::Judge)
            }),
            Some(name) => Some(settings.judges.get(name).ok_or_else(|| {
                let hint = did_you_mean(name, settings.judges.keys().map(String::as_str));
                ControlError::BadValue(format!("`judge` names no `[judges]` table; {hint}"))
            })?),
        };
        let Some(judge) = judge else { return Ok(None) };
        let (name, route) = (judge.name.clone(), route.to_owned());
        let spent = self
            .ledger
            .query(move |snapshot| judge_spend(snapshot, &name, &route, last_week()))
            .await?;
        let gradings = spent.calls.saturating_sub(spent.unpriced_calls);
        let measured =
            (gradings >= FEWEST_GRADINGS).then(|| spent.cost_usd.as_f64() / gradings as f64);
        let listed = mean_call.and_then(|call| {
            let instructions = INSTRUCTION_TOKENS + judge.rubric.len() as u64 / BYTES_PER_TOKEN;
            let input = call.input + call.output + instructions;
            let grading = Usage { input, output: ANSWER_TOKENS, ..Usage::default() };
            self.list_cost(&judge.upstream.target.model, &grading).map(Usd::as_f64)
        });
        Ok(measured.or(listed).map(|per_grading| per_grading * judge.share))
    }
}
