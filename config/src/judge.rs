//! `[judges.NAME]`: a model that grades finished jobs by a rubric.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdgate_holdout::plan::{JudgedBy, NAME_RULE, OutcomeSource, Plan, digest, is_name};
use holdgate_holdout::{Assigner, PlanError, Span, Target};
use serde::Deserialize;

use crate::file::read_text;
use crate::server::timeout;
use crate::{ConfigError, Settings, SpendLimit, Upstream};

const LONGEST_RUBRIC: usize = 64 << 10;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RawJudge {
    #[serde(alias = "target")]
    model: Target,
    rubric: Option<String>,
    rubric_file: Option<PathBuf>,
    #[serde(default)]
    routes: Vec<String>,
    #[serde(default)]
    experiments: Vec<String>,
    share: Option<f64>,
    spend_limit: SpendLimit,
    quiet: Option<Span>,
    timeout: Option<Span>,
    queue_mib: Option<usize>,
    concurrency: Option<usize>,
}

#[derive(Debug)]
pub struct Judge {
    pub name: String,
    pub upstream: Arc<Upstream>,
    pub rubric: String,
    routes: Vec<String>,
    experiments: Vec<String>,
    /// The part of its jobs that it grades.
    pub share: f64,
    sampler: Assigner,
    pub spend_limit: SpendLimit,
    /// How long a job must make no call before it is graded.
    pub quiet: Duration,
    pub timeout: Duration,
    pub queue_bytes: usize,
    pub concurrency: usize,
}

impl RawJudge {
    pub(crate) fn check(self, name: &str, settings: &Settings) -> Result<Judge, ConfigError> {
        let source = &settings.source;
        let error = |key, problem: &str| source.error(&["judges", name, key], problem);
        let upstream =
            settings.upstream(&self.model).map_err(|problem| error("model", &problem))?;
        let rubric = match (self.rubric, &self.rubric_file) {
            (Some(rubric), None) => rubric,
            (None, Some(path)) => read_text(&source.resolve(path)).map_err(|problem| {
                error("rubric_file", &format!("{} cannot be read: {problem}", path.display()))
            })?,
            _ => return Err(error("rubric", "a judge needs one of `rubric` and `rubric_file`")),
        };
        // So that saving the file on another system does not change its digest.
        let rubric = rubric.replace("\r\n", "\n").trim().to_owned();
        for route in &self.routes {
            settings.route(route).map_err(|problem| error("routes", &problem))?;
        }
        let is_taken = |other: &Arc<Judge>| {
            other.routes.iter().any(|it| self.routes.contains(it))
                || other.experiments.iter().any(|it| self.experiments.contains(it))
        };
        let (share, provider) = (self.share.unwrap_or(1.0), &upstream.provider);
        let (queue_mib, concurrency) =
            (self.queue_mib.unwrap_or(128), self.concurrency.unwrap_or(4));
        let rules = [
            ("", is_name(name), &*format!("a judge's name {NAME_RULE}")),
            (
                "rubric",
                (1..=LONGEST_RUBRIC).contains(&rubric.len()),
                "a rubric is 1 byte to 64 KiB",
            ),
            ("share", share > 0.0 && share <= 1.0, "`share` must be above 0 and at most 1"),
            ("spend_limit", self.spend_limit.has_valid_period(), SpendLimit::PERIOD_RULE),
            ("queue_mib", (1..=2047).contains(&queue_mib), "`queue_mib` must be from 1 to 2047"),
            (
                "concurrency",
                (1..=256).contains(&concurrency),
                "`concurrency` must be from 1 to 256",
            ),
            (
                "",
                !settings.judges.values().any(is_taken),
                "another judge covers one of these routes or experiments",
            ),
            (
                "model",
                settings.has_price(&self.model),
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
            sampler: Assigner::new(&format!("{name}/judge"), 0, share, 1),
            share,
            quiet: timeout(source, &["judges", name, "quiet"], self.quiet, 30)?,
            timeout: timeout(source, &["judges", name, "timeout"], self.timeout, 60)?,
            routes: self.routes,
            experiments: self.experiments,
            spend_limit: self.spend_limit,
            queue_bytes: queue_mib << 20,
            upstream,
            rubric,
            concurrency,
        })
    }
}

impl Judge {
    /// The same for every call of a job, on every replica, and independent of its arm.
    pub fn samples(&self, task: &str) -> bool {
        self.sampler.arm(task.as_bytes()) == 1
    }

    fn frozen(&self) -> JudgedBy {
        let target = &self.upstream.target;
        let model = match target.has_edits() {
            true => serde_json::json!(target).to_string(),
            false => target.model.clone(),
        };
        JudgedBy { name: self.name.clone(), model, rubric_digest: digest(&self.rubric) }
    }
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
            let hint = crate::did_you_mean(name, self.judges.keys().map(String::as_str));
            return Err(PlanError {
                key: "judge",
                problem: format!("names no `[judges]` table; {hint}"),
            });
        }
        let judge = self.judge_on(&plan.route, Some(plan));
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
