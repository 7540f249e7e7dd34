//! `holdgate label-error`: what a judge's wrong labels do to a figure.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use holdgate_economics::label_error::*;
use holdgate_economics::{Estimate, JudgeError};
use holdgate_holdout::describe::{count, rate};
use serde::Serialize;

use crate::{Failure, output};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, arg_required_else_help = true)]
pub(crate) struct Args {
    /// A CSV of `judge` and `success`, the latter filled on a random sample of the rows
    #[arg(conflicts_with_all = ["rate", "disagreement", "judged_rate", "net_bias"])]
    file: Option<PathBuf>,
    /// The true success rate, such as 0.7
    #[arg(long, value_parser = within(f64::MIN_POSITIVE..=1.0), conflicts_with = "judged_rate")]
    rate: Option<f64>,
    /// How far cost per success is inside its limit: limit ÷ figure − 1
    #[arg(long, value_parser = within(0.0..=1e6))]
    slack: Option<f64>,
    /// The share of jobs on which judge and person differ [default: 0.15]
    #[arg(long, value_parser = within(0.0..=1.0), requires = "slack")]
    disagreement: Option<f64>,
    /// (false accepts − false rejects) ÷ jobs, to see how far it moves cost per success
    #[arg(long, value_parser = within(-1.0..=1.0), requires = "rate")]
    net_bias: Option<f64>,
    /// The share of jobs that the judge passes, to correct
    #[arg(long, value_parser = within(0.0..=1.0), requires_all = ["sensitivity", "specificity"])]
    judged_rate: Option<f64>,
    /// The share of successes that the judge passes
    #[arg(long, value_parser = within(0.0..=1.0), requires = "judged_rate")]
    sensitivity: Option<f64>,
    /// The share of failures that the judge fails
    #[arg(long, value_parser = within(0.0..=1.0), requires = "judged_rate")]
    specificity: Option<f64>,
    /// Net value per job, to find the net bias that wipes it out
    #[arg(long, value_name = "USD", value_parser = within(0.0..=1e9), requires = "max_value")]
    net_value: Option<f64>,
    /// The highest value of one success
    #[arg(long, value_name = "USD", value_parser = within(1e-9..=1e9), requires = "net_value")]
    max_value: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn within(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let least = if *range.start() > 0.0 {
            "above 0".into()
        } else {
            format!("at least {}", range.start())
        };
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("it must be {least} and at most {}", range.end()))
    }
}

/// The command's results. Each is null if the flags do not ask for it, or the data cannot tell.
#[derive(Default, Serialize)]
struct Findings {
    audit: Option<JudgeError>,
    net_bias: Option<Estimate>,
    standard_error: Option<f64>,
    corrected_rate: Option<f64>,
    /// The judged cost per success ÷ the true one − 1.
    cost_per_success_error: Option<f64>,
    tolerable_net_bias: Option<f64>,
    sufficient_agreement: Option<f64>,
    disagreement: Option<f64>,
    labels_needed: Option<u64>,
    net_bias_that_flips_value: Option<f64>,
}

fn from_file(path: &Path) -> anyhow::Result<Findings> {
    let labels = holdgate_import::labels::read(&holdgate_import::text::read(path)?)?;
    let (Some(audit), Some(bias)) = (labels.error(), labels.net_bias_in_general()) else {
        anyhow::bail!("no row has both a `judge` and a `success`");
    };
    Ok(Findings {
        net_bias: Some(bias),
        standard_error: audit
            .disagreement
            .map(|it| standard_error(bias.value, it, audit.audited as f64)),
        corrected_rate: audit.corrected_rate.map(|it| it.value),
        disagreement: audit.disagreement,
        audit: Some(audit),
        ..Findings::default()
    })
}

fn work_out(args: &Args) -> anyhow::Result<Findings> {
    let mut found = match &args.file {
        Some(path) => from_file(path).map_err(|error| anyhow!("{}: {error}", path.display()))?,
        None => Findings::default(),
    };
    if let (Some(judged), Some(se), Some(sp)) =
        (args.judged_rate, args.sensitivity, args.specificity)
    {
        let refusal =
            anyhow!("sensitivity + specificity must be above 1.1; this judge is near a coin flip");
        found.corrected_rate = Some(true_rate(judged, se, sp).ok_or(refusal)?);
    }
    let (rate, bias) =
        (args.rate.or(found.corrected_rate), args.net_bias.or(found.net_bias.map(|it| it.value)));
    found.cost_per_success_error = rate.zip(bias).and_then(|(rate, bias)| inflation(rate, -bias));
    if let Some((rate, slack)) = rate.zip(args.slack) {
        let tolerable = tolerable_net_bias(rate, slack);
        let disagreement =
            *found.disagreement.get_or_insert(args.disagreement.unwrap_or(USUAL_DISAGREEMENT));
        (found.tolerable_net_bias, found.sufficient_agreement) =
            (Some(tolerable), Some(1.0 - tolerable));
        found.labels_needed = labels_needed(tolerable, disagreement).filter(|_| disagreement > 0.0);
    }
    found.net_bias_that_flips_value =
        args.net_value.zip(args.max_value).map(|it| bias_that_flips_value(it.0, it.1));
    Ok(found)
}

fn describe(found: &Findings) -> Vec<String> {
    let percent = |share: f64| format!("{:.2}%", 100.0 * share);
    let audit = found.audit.as_ref().zip(found.net_bias).map(|(audit, bias)| {
        let corrected = match audit.corrected_rate {
            Some(corrected) => format!("corrected, {} succeed", corrected.as_rate()),
            None => {
                "the audit does not show that it beats a coin flip, so no rate is corrected".into()
            }
        };
        format!(
            "On {} audited rows the net bias is {}, with sensitivity {} and specificity {}.\n\
             The judge passed {} of {} rows; {corrected}.",
            count(audit.audited),
            bias.as_points(),
            rate(audit.sensitivity),
            rate(audit.specificity),
            rate(Some(audit.judged_rate)),
            count(audit.judged_jobs),
        )
    });
    let lines = [
        audit.or(found.corrected_rate.map(|it| format!("The true success rate is {}.", percent(it)))),
        found.cost_per_success_error.map(|error| {
            let way = if error < 0.0 { "low" } else { "high" };
            format!("On the judge's word, cost per success is {} too {way}.", percent(error.abs()))
        }),
        found.tolerable_net_bias.map(|bias| {
            let (bias, agreement) = (percent(bias), percent(1.0 - bias));
            format!("A net bias of up to {bias} is tolerable. In the worst case that takes {agreement} agreement.")
        }),
        found.labels_needed.map(|labels| {
            let (labels, disagreement) = (count(labels), rate(found.disagreement));
            format!("At {disagreement} disagreement, {labels} labels measure it to within half of that.")
        }),
        found.net_bias_that_flips_value.map(|it| format!("A net bias of {} wipes out the net value.", percent(it))),
    ];
    lines.into_iter().flatten().collect()
}

pub(crate) fn run(args: Args) -> Result<(), Failure> {
    let found = work_out(&args).map_err(Failure::input)?;
    let lines = describe(&found);
    if lines.is_empty() {
        return Err(Failure::input(anyhow!(
            "give `--rate` with `--slack`, or with a `--net-bias` above minus that rate"
        )));
    }
    if args.json {
        return Ok(output::print_json(&found)?);
    }
    output::print(lines.join("\n"));
    Ok(())
}
