//! Checks each judge against the rest of the settings, and finds the judge of a route or a plan.

use std::sync::Arc;

use holdgate_holdout::plan::{Differences, JudgedBy, NAME_RULE, OutcomeSource, Plan, is_name};
use holdgate_holdout::{Assigner, PlanError};

use super::Settings;
use crate::judge::{Judge, RawJudge};
use crate::key::SpendLimit;
use crate::source::{ConfigError, did_you_mean};
use crate::text::read_text;
use crate::value::timeout;

const LONGEST_RUBRIC: usize = 64 << 10;

pub(super) fn check(raw: RawJudge, name: &str, settings: &Settings) -> Result<Judge, ConfigError> {
    let source = &settings.source;
    let error = |key, problem: &str| source.error(&["judges", name, key], problem);
    let upstream = settings.upstream(&raw.model).map_err(|problem| error("model", &problem))?;
    let rubric = match (raw.rubric, &raw.rubric_file) {
        (Some(rubric), None) => rubric,
        (None, Some(path)) => read_text(&source.resolve(path)).map_err(|problem| {
            error("rubric_file", &format!("{} cannot be read: {problem}", path.display()))
        })?,
        _ => return Err(error("rubric", "a judge needs one of `rubric` and `rubric_file`")),
    };
    // Line endings are evened out, so that saving the file on another system keeps its digest.
    let rubric = rubric.replace("\r\n", "\n").trim().to_owned();
    for route in &raw.routes {
        settings.route(route).map_err(|problem| error("routes", &problem))?;
    }
    let is_taken = |other: &Arc<Judge>| {
        other.routes.iter().any(|it| raw.routes.contains(it))
            || other.experiments.iter().any(|it| raw.experiments.contains(it))
    };
    let (share, provider) = (raw.share.unwrap_or(1.0), &upstream.provider);
    let (queue_mib, concurrency) = (raw.queue_mib.unwrap_or(128), raw.concurrency.unwrap_or(4));
    let rules = [
        ("", is_name(name), &*format!("a judge's name {NAME_RULE}")),
        ("rubric", (1..=LONGEST_RUBRIC).contains(&rubric.len()), "a rubric is 1 byte to 64 KiB"),
        ("share", share > 0.0 && share <= 1.0, "`share` must be above 0 and at most 1"),
        ("spend_limit", raw.spend_limit.has_valid_period(), SpendLimit::PERIOD_RULE),
        ("queue_mib", (1..=2047).contains(&queue_mib), "`queue_mib` must be from 1 to 2047"),
        ("concurrency", (1..=256).contains(&concurrency), "`concurrency` must be from 1 to 256"),
        (
            "",
            !settings.judges.values().any(is_taken),
            "another judge covers one of these routes or experiments",
        ),
        (
            "model",
            settings.has_price(&raw.model),
            "this model has no price, so `spend_limit` could not hold; add a `[prices]` table",
        ),
        (
            "model",
            provider.credential.is_some() || provider.tls.is_none(),
            "a judge never uses a client's key, so its provider needs `api_key_env`",
        ),
    ];
    if let Some((key, _, problem)) = rules.into_iter().find(|(_, holds, _)| !holds) {
        return Err(error(key, problem));
    }
    Ok(Judge {
        name: name.into(),
        api: settings.api_of(provider),
        sampler: Assigner::new(&format!("{name}/judge"), 0, share, 1),
        share,
        enforces_schema: provider.takes_schemas,
        quiet: timeout(source, &["judges", name, "quiet"], raw.quiet, 30)?,
        timeout: timeout(source, &["judges", name, "timeout"], raw.timeout, 60)?,
        routes: raw.routes,
        experiments: raw.experiments,
        spend_limit: raw.spend_limit,
        queue_bytes: queue_mib << 20,
        upstream,
        rubric,
        concurrency,
    })
}

impl Settings {
    /// The judge of a route's jobs: the one of the experiment on it, or else its own.
    pub fn judge_on(&self, route: &str, plan: Option<&Plan>) -> Option<&Arc<Judge>> {
        let listing = |lists: &dyn Fn(&Judge) -> bool| self.judges.values().find(|it| lists(it));
        let of_plan = plan.and_then(|plan| match &plan.judge {
            Some(name) => self.judges.get(name),
            None => listing(&|judge| judge.experiments.contains(&plan.name)),
        });
        of_plan.or_else(|| listing(&|judge| judge.routes.iter().any(|it| it == route)))
    }

    /// What a plan freezes of its judge; `None` where the application posts the labels itself.
    pub fn judged_by(&self, plan: &Plan) -> Result<Option<JudgedBy>, PlanError> {
        if let Some(name) = plan.judge.as_ref().filter(|it| !self.judges.contains_key(*it)) {
            let hint = did_you_mean(name, self.judges.keys().map(String::as_str));
            return Err(PlanError {
                key: "judge",
                problem: format!("names no `[judges]` table; {hint}"),
            });
        }
        let judge = self.judge_on(&plan.route, Some(plan));
        if plan.differences == Some(Differences::Judge) {
            let problem = "is missing; name the `[judges.NAME]` table that grades the pairs".into();
            return Ok(Some(judge.ok_or(PlanError { key: "judge", problem })?.frozen()));
        }
        match judge.filter(|_| plan.outcome_source == OutcomeSource::Judge) {
            Some(judge) if judge.quiet >= plan.outcome_window.duration() => Err(PlanError {
                key: "outcome_window",
                problem: format!(
                    "must be longer than the `quiet` of judge `{}`, or every label is late",
                    judge.name
                ),
            }),
            judge => Ok(judge.map(|judge| judge.frozen())),
        }
    }
}
