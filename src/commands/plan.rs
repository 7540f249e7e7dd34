//! `holdgate plan`: from flags alone, or with `--route` from a running server's history.

use holdgate_holdout::describe::{count, dollars, planned_percent, rate};
use holdgate_holdout::plan::{Differences, Mode};
use holdgate_holdout::{MissingOutcome, Span};
use holdgate_pricing::Usd;
use holdgate_reports::{Alternative, Amounts, Forecast, ForecastRequest};

use super::named;
use crate::remote::{RemoteArgs, with_query};
use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The most the success rate may drop: 0.05 allows 5 points
    #[arg(long)]
    margin: f64,
    /// Today's success rate, such as 0.8
    #[arg(long, required_unless_present_any = ["route", "mode", "differences", "difference_rate"])]
    rate: Option<f64>,
    /// Take rates, traffic and costs from this route's recent jobs
    #[arg(long)]
    route: Option<String>,
    /// Only the jobs of these agents on that route, with commas between them
    #[arg(long, value_name = "NAMES", requires = "route")]
    agents: Option<String>,
    /// Each candidate's part of the units [default: an even split]
    #[arg(long)]
    share: Option<f64>,
    /// The share of units that get an outcome; where missing ones are scored, the share of the
    /// other kind that is reported [default: 1]
    #[arg(long)]
    reporting_rate: Option<f64>,
    /// Where a judge gives the outcomes: the share of jobs that people label
    #[arg(long)]
    audit_rate: Option<f64>,
    /// Units a day, over all arms
    #[arg(long, value_name = "UNITS")]
    per_day: Option<f64>,
    /// The time in which the smallest margin must be settled [default: 30]
    #[arg(long)]
    days: Option<f64>,
    /// How many candidates [default: 1]
    #[arg(long, value_name = "COUNT")]
    candidates: Option<usize>,
    /// The accepted chance of adopting a candidate that misses a bar [default: 0.05]
    #[arg(long)]
    alpha: Option<f64>,
    /// How a unit with no outcome counts: exclude, failure or success [default: exclude]
    #[arg(long, value_parser = named::<MissingOutcome>)]
    missing_outcome: Option<MissingOutcome>,
    /// The saving you expect, for the cost gate: 0.6 is 60%
    #[arg(long, requires = "route", conflicts_with = "candidate")]
    saving: Option<f64>,
    /// A `provider/model` whose prices give that saving
    #[arg(long, value_name = "TARGET", requires = "route")]
    candidate: Option<String>,
    /// The least cost must fall [default: 0.2]
    #[arg(long, requires = "route")]
    min_saving: Option<f64>,
    /// The cap on a job's cost
    #[arg(long, value_name = "USD", requires = "route")]
    max_job_cost: Option<Usd>,
    /// How long each job's outcome is waited for, such as 1h
    #[arg(long, value_name = "TIME", value_parser = named::<Span>)]
    outcome_window: Option<Span>,
    /// The least time that the test runs, such as 7d
    #[arg(long, value_name = "TIME", value_parser = named::<Span>)]
    min_duration: Option<Span>,
    /// The units at which the test ends undecided [default: three times the forecast]
    #[arg(long, value_name = "UNITS")]
    max_units: Option<u64>,
    /// The judge whose cost to forecast [default: with --audit-rate, the route's]
    #[arg(long, value_name = "NAME", requires = "route")]
    judge: Option<String>,
    /// The kind of test: live or shadow [default: live]
    #[arg(long, value_parser = named::<Mode>)]
    mode: Option<Mode>,
    /// How a shadow test settles differences: repeat, review or judge [default: review]
    #[arg(long, value_name = "HOW", value_parser = named::<Differences>)]
    differences: Option<Differences>,
    /// The share of a shadow test's pairs that differ [default: 0.1, and 1 with a judge]
    #[arg(long, value_name = "SHARE")]
    difference_rate: Option<f64>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let mut request = ForecastRequest::default();
    (request.margin, request.route, request.rate) = (args.margin, args.route, args.rate);
    (request.reporting_rate, request.audit_rate) = (args.reporting_rate, args.audit_rate);
    (request.per_day, request.days, request.share) = (args.per_day, args.days, args.share);
    (request.candidates, request.candidate) = (args.candidates, args.candidate);
    (request.alpha, request.missing_outcome) = (args.alpha, args.missing_outcome);
    (request.min_saving, request.saving) = (args.min_saving, args.saving);
    (request.max_job_cost, request.max_units) = (args.max_job_cost, args.max_units);
    (request.outcome_window, request.min_duration) = (args.outcome_window, args.min_duration);
    (request.judge, request.agents) = (args.judge, args.agents);
    (request.mode, request.differences) = (args.mode, args.differences);
    request.difference_rate = args.difference_rate;
    let forecast = match request.route {
        Some(_) => {
            args.remote.connect()?.get(&with_query("/api/plan", &request)?).await?.parse()?
        }
        None => request.forecast().map_err(Failure::from_control)?,
    };
    if args.remote.json {
        output::print_json(&forecast)?;
    } else {
        output::print(describe(&forecast));
    }
    Ok(())
}

fn describe(forecast: &Forecast) -> String {
    let taking =
        |days: Option<f64>| days.map_or(String::new(), |days| format!(" ({days:.1} days)"));
    let (assumption, units) = match forecast.difference_rate {
        Some(differing) => (format!("If {} of the replies differ", rate(Some(differing))), "pairs"),
        None => (format!("At a success rate of {}", rate(Some(forecast.rate))), "units"),
    };
    let is_live = forecast.mode.is_live();
    let mut lines = vec![format!(
        "{assumption}, an equally good candidate passes the quality gate after about {} \
         {units}{}.\nAn undecided test ends at {} {units}{}.",
        count(forecast.expected_units),
        taking(forecast.days),
        count(forecast.max_units),
        taking(forecast.max_days),
    )];
    lines.extend(forecast.expected_labels.map(|labels| match labels {
        _ if is_live => format!(
            "The audit takes about {} human labels, and fewer if the judge is good.",
            count(labels)
        ),
        0 => "Nobody has to label anything.".into(),
        _ => format!("People label about {} of the pairs.", count(labels)),
    }));
    lines.extend(forecast.smallest_margin.map(|margin| {
        let (days, points) = (forecast.within_days, planned_percent(margin));
        format!(
            "In {days} days this traffic settles a margin of {margin} ({points} points) or more."
        )
    }));
    lines.extend(forecast.saving_range.filter(|[low, high]| low != high).map(|range| {
        let [without_hits, with_hits] = range.map(|saving| rate(Some(saving)));
        format!("At list prices it saves {without_hits} with no cache hits, and {with_hits} if they all carry over.")
    }));
    lines.extend(describe_testing_cost(forecast));
    lines.extend(forecast.cost_gate_units.map(|units| {
        let saving = rate(forecast.expected_saving);
        format!("At a saving of {saving}, the cost gate passes after about {} units.", count(units))
    }));
    if let Some(history) = &forecast.history
        && let Some(per_day) = history.jobs_per_day
    {
        lines.push(format!(
            "The route's last {} jobs came at {} a day and cost {} each.",
            count(history.jobs),
            count(per_day.round() as u64),
            dollars(history.cost_per_job_usd),
        ));
        lines.extend(
            history.suggested_max_job_cost_usd.filter(|_| is_live).map(|cap| {
                format!("`max_job_cost = {cap}` would have cut off at most 1% of them.")
            }),
        );
    }
    lines.extend(is_live.then(|| {
        format!(
            "For a plan of this size, set `base_rate = {:.3}` and `reporting_rate = {:.3}` in it.",
            forecast.rate, forecast.reporting_rate
        )
    }));
    lines.extend(forecast.warnings.iter().map(|warning| format!("\nWarning: {warning}")));
    if !forecast.alternatives.is_empty() {
        lines.push(format!("\nThese kinds of test finish within {} days:", forecast.within_days));
        lines.extend(forecast.alternatives.iter().map(describe_alternative));
    }
    lines.join("\n")
}

fn describe_alternative(way: &Alternative) -> String {
    let differences = way.differences.map(|it| serde_json::json!(it));
    let flags = [
        differences.as_ref().and_then(|it| it.as_str()).map(|it| format!("--differences {it}")),
        way.audit_rate.map(|rate| format!("--audit-rate {rate}")),
        way.mode.is_live().then(|| "--reporting-rate 1".into()),
    ];
    let flags: Vec<_> = flags.into_iter().flatten().collect();
    format!("- {} Plan it with `{}`.", way.summary, flags.join(" "))
}

fn describe_testing_cost(forecast: &Forecast) -> Option<String> {
    let cost = dollars(Some(forecast.testing_cost_usd?));
    let net = forecast.net_usd.as_deref().map(|net| {
        format!(
            " With what the candidate saves meanwhile, the test nets {}.",
            Amounts::describe_one(net)
        )
    });
    let payback = forecast
        .payback_days
        .map(|days| format!(" A promotion earns that back in {days:.1} days."));
    let rest: String = net.into_iter().chain(payback).collect();
    let spender = if forecast.mode.is_live() { "judge" } else { "test" };
    Some(format!("The {spender} will cost about {cost} until then.{rest}"))
}
