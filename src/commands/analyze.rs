//! `holdgate analyze`: the verdict on a CSV, with no server.

mod text;

use std::path::PathBuf;

use anyhow::anyhow;
use holdgate_holdout::plan::Unit;
use holdgate_holdout::{CostMetric, MissingOutcome, Rules, Verdict};
use holdgate_import::analyze::{AnalyzeError, Selection, analyze};
use holdgate_pricing::Usd;

use super::named;
use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A CSV with the columns task, arm, cost_usd and success, and optionally user and judge
    file: PathBuf,
    /// The arm that the others are compared with
    #[arg(long, value_name = "ARM")]
    control: String,
    /// An arm to judge; may be repeated [default: every other arm]
    #[arg(long, value_name = "ARM")]
    candidate: Vec<String>,
    /// The most the success rate may drop: 0.05 allows 5 points
    #[arg(long)]
    margin: f64,
    /// The least cost must fall: 0.2 asks for 20%
    #[arg(long)]
    min_saving: f64,
    /// Exit with status 3 on any other verdict, such as `--require adopt`
    #[arg(long, value_name = "VERDICT", value_parser = |it: &str| it.to_lowercase().parse::<Verdict>())]
    require: Option<Verdict>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    plan: FurtherPlanKeys,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Further plan keys")]
struct FurtherPlanKeys {
    /// What was split between the arms: job or user
    #[arg(long, default_value = "job", value_parser = named::<Unit>)]
    unit: Unit,
    /// What the saving is measured on: per_success or per_job
    #[arg(long, default_value = "per_success", value_parser = named::<CostMetric>)]
    cost_metric: CostMetric,
    /// How a row with no outcome counts: exclude, failure or success
    #[arg(long, default_value = "exclude", value_parser = named::<MissingOutcome>)]
    missing_outcome: MissingOutcome,
    /// Take the judge column as the outcomes, uncorrected; the verdict is then an estimate
    #[arg(long)]
    trust_judge: bool,
    /// The accepted chance of adopting a candidate that misses a bar [default: 0.05]
    #[arg(long)]
    alpha: Option<f64>,
    /// Each candidate's intended part of the units, where tasks differ [default: an even split]
    #[arg(long)]
    share: Option<f64>,
    /// The cap in USD that the jobs ran under
    #[arg(long, value_name = "USD")]
    max_job_cost: Option<Usd>,
    /// Outcomes needed in each arm [default: 20]
    #[arg(long)]
    min_outcomes: Option<u64>,
    /// Units from which an undecided test is inconclusive [default: the planner's]
    #[arg(long)]
    max_units: Option<u64>,
    /// The planner's guess of the success rate [default: 0.5]
    #[arg(long)]
    base_rate: Option<f64>,
    /// The share of units with an outcome; where missing ones are scored, the share of the other
    /// kind that is reported, which scales the margin [default: 1]
    #[arg(long)]
    reporting_rate: Option<f64>,
}

impl Args {
    fn rules(&self, candidates: usize) -> Rules {
        let (plan, defaults) = (&self.plan, Rules::new(self.margin, self.min_saving, candidates));
        Rules {
            cost_metric: plan.cost_metric,
            missing_outcome: plan.missing_outcome,
            alpha: plan.alpha.unwrap_or(defaults.alpha),
            share: plan.share.unwrap_or(defaults.share),
            max_job_cost: plan.max_job_cost,
            min_outcomes: plan.min_outcomes.unwrap_or(defaults.min_outcomes),
            max_units: plan.max_units,
            base_rate: plan.base_rate.unwrap_or(defaults.base_rate),
            reporting_rate: plan.reporting_rate.unwrap_or(defaults.reporting_rate),
            ..defaults
        }
    }

    fn explain(&self, error: AnalyzeError) -> Failure {
        Failure::input(match error {
            AnalyzeError::Plan(error) if error.key == "candidates" => {
                anyhow!("choose at most {} candidates with `--candidate`", Rules::MAX_CANDIDATES)
            }
            AnalyzeError::Plan(error) => {
                anyhow!("`--{}` {}", error.key.replace('_', "-"), error.problem)
            }
            error => anyhow!("{}: {error}", self.file.display()),
        })
    }
}

pub(crate) fn run(args: Args) -> Result<(), Failure> {
    let csv = holdgate_import::text::read(&args.file)
        .map_err(|error| Failure::input(anyhow!("cannot read {}: {error}", args.file.display())))?;
    let selection = Selection {
        control: &args.control,
        candidates: &args.candidate,
        unit: args.plan.unit,
        trust_judge: args.plan.trust_judge,
    };
    let report = analyze(&csv, &selection, |candidates| args.rules(candidates))
        .map_err(|error| args.explain(error))?;
    if args.json {
        output::print_json(&report)?;
    } else {
        output::print(text::describe(&report));
    }
    Failure::require(args.require, report.conclusion.verdict)
}
