//! The words for what files and the API call by a key or a code.

use holdgate_economics::{Decision, Figure};
use holdgate_holdout::Verdict;
use holdgate_holdout::describe::{count, planned_percent};
use holdgate_pricing::Balance;
use serde_json::Value;

use self::Unit::{Choice, Money, Plain, Points, Share};
use super::inline::Inline;

/// How a key's value is written for people.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Plain,
    /// One of a few names, which reads well with spaces for its underscores.
    Choice,
    Share,
    Points,
    Money,
}

type Entry = (&'static str, &'static str, Unit);

const CONTRACT: [Entry; 24] = [
    ("min_success_rate", "Lowest success rate", Share),
    ("max_error_rate", "Highest error rate", Share),
    ("min_confirmed_rate", "Lowest confirmed rate", Share),
    ("max_cost_per_outcome", "Highest spend per outcome", Money),
    ("max_cost_per_success", "Highest cost per success", Money),
    ("max_p95_job_cost", "Highest cost of the 95th percentile job", Money),
    ("min_net_value", "Lowest net value per job", Money),
    ("min_gain_over_baseline", "Lowest gain over the baseline", Money),
    ("max_job_spend", "Most spend in one job", Money),
    ("max_job_calls", "Most calls in one job", Plain),
    ("budget", "Budget", Money),
    ("budget.usd", "Budget", Money),
    ("budget.period", "Budget period", Plain),
    ("budget.enforce", "Refuse calls once the budget is spent", Plain),
    ("value_per_success", "Value of a success", Money),
    ("human_hourly_cost", "Cost of a person's hour", Money),
    ("baseline.name", "Baseline's name", Plain),
    ("baseline.cost_per_attempt", "Baseline's cost per attempt", Money),
    ("baseline.success_rate", "Baseline's success rate", Share),
    ("baseline.value_per_success", "Value of a baseline's success", Money),
    ("window", "Time that is graded", Plain),
    ("min_outcomes", "Fewest outcomes needed", Plain),
    ("audit_rate", "Share that people check", Share),
    ("audit_rates", "Share checked in stratum", Share),
];

const PLAN: [Entry; 37] = [
    ("name", "Name", Plain),
    ("mode", "Kind of test", Choice),
    ("route", "Route", Plain),
    ("control", "Control", Plain),
    ("candidates", "Arm", Plain),
    ("agents", "Only these agents", Plain),
    ("margin", "Most that quality may drop", Points),
    ("min_saving", "Least saving", Share),
    ("differences", "When replies differ", Choice),
    ("spend_limit_usd", "Most to spend", Money),
    ("share", "Share of jobs", Share),
    ("outcome_window", "Wait for outcomes", Plain),
    ("unit", "Unit", Plain),
    ("enrol_untagged", "Include calls with no id", Plain),
    ("outcome_source", "Source of outcomes", Choice),
    ("judge", "Judge", Plain),
    ("judged_by.name", "Judged by", Plain),
    ("judged_by.model", "Judge's model", Plain),
    ("judged_by.rubric_digest", "Judge's rubric", Plain),
    ("trust_judge", "Trust the judge", Plain),
    ("missing_outcome", "A job with no outcome", Choice),
    ("cost_basis", "Costs counted", Choice),
    ("cost_metric", "Cost compared", Choice),
    ("max_job_cost", "Cap per job", Money),
    ("alpha", "Chance of a wrong adoption", Share),
    ("max_units", "Most units", Plain),
    ("planned_max_units", "Ends undecided at", Plain),
    ("base_rate", "Success rate assumed", Share),
    ("reporting_rate", "Outcomes assumed reported", Share),
    ("min_duration", "Shortest run", Plain),
    ("on_adopt", "Once adopted", Choice),
    ("retain", "Share kept after promotion", Share),
    ("fields", "Fields compared", Plain),
    ("extract", "Match compared", Plain),
    ("keep_text", "Pairs are kept for", Plain),
    ("then", "Live test to follow", Plain),
    ("apis", "APIs of", Plain),
];

const ROUTE: [Entry; 4] = [
    ("model", "Target", Plain),
    ("fallbacks", "Fallbacks", Plain),
    ("fallback_on", "Also falls back on", Choice),
    ("task_from", "Task id from", Plain),
];

fn entries() -> impl Iterator<Item = Entry> {
    PLAN.into_iter()
        .chain(CONTRACT)
        .chain(ROUTE)
        .chain([("seed", "Seed", Choice), ("method", "Method", Plain)])
}

/// A key in words, with its place in the order of keys. What follows a known key after a dot is the
/// user's own name for something, and stays as it is. So does a key that is not known.
pub(super) fn key(key: &str) -> (usize, String, Unit) {
    let exact = entries().enumerate().find(|(_, it)| it.0 == key);
    let inner = || {
        let (first, rest) = key.split_once('.')?;
        let (place, (_, title, unit)) = entries().enumerate().find(|(_, it)| it.0 == first)?;
        Some((place, format!("{title} {rest}"), unit))
    };
    let exact = exact.map(|(place, (_, title, unit))| (place, title.into(), unit));
    exact.or_else(inner).unwrap_or((usize::MAX, key.into(), Plain))
}

pub(super) fn title(name: &str) -> String {
    key(name).1
}

/// A setting's value in words. It is never rounded, as it is what someone agreed to.
pub(super) fn value(value: &Value, unit: Unit) -> String {
    match (value, value.as_f64(), unit) {
        (_, Some(share), Share) => format!("{}%", planned_percent(share)),
        (_, Some(share), Points) => format!("{} points", planned_percent(share)),
        (Value::Number(number), _, Plain) => number.as_u64().map_or(number.to_string(), count),
        (Value::String(amount), _, Money) => exact_dollars(amount),
        (Value::String(name), _, Choice) => name.replace('_', " "),
        (Value::String(text), ..) => text.clone(),
        (Value::Bool(is), ..) => if *is { "yes" } else { "no" }.into(),
        (Value::Array(items), ..) if items.is_empty() => "none".into(),
        (Value::Array(items), ..) => {
            items.iter().map(|it| self::value(it, unit)).collect::<Vec<_>>().join(", ")
        }
        (other, ..) => other.to_string(),
    }
}

fn exact_dollars(amount: &str) -> String {
    let decimals = amount.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let (sign, size) = amount.strip_prefix('-').map_or(("", amount), |size| ("-", size));
    match amount.parse::<Balance>() {
        Ok(usd) if decimals <= 2 && usd.as_f64().abs() >= 1.0 => {
            Figure::describe(Some(Figure::Money(usd)))
        }
        _ => format!("{sign}${size}{}", [".00", "0"].get(decimals).unwrap_or(&"")),
    }
}

pub(super) fn decision(decision: Decision) -> &'static str {
    match decision {
        Decision::Scale => "Give it more work",
        Decision::Assist => "Keep it, with oversight",
        Decision::Stop => "Stop using it",
        Decision::Incomplete => "No decision yet",
    }
}

/// A sentence about a scorecard, with its terms and decisions in words. The ledger holds such
/// sentences as the API gives them, so they are reworded only here.
pub(super) fn reworded(sentence: &str) -> String {
    use Decision::{Assist, Incomplete, Scale, Stop};
    let mut sentence = sentence.to_owned();
    for (key, title, _) in CONTRACT {
        sentence = sentence.replace(&format!("`{key}`"), &format!("“{}”", title.to_lowercase()));
    }
    for it in [Scale, Assist, Stop, Incomplete] {
        sentence = sentence.replace(&it.to_string(), decision(it));
    }
    sentence
}

pub(super) fn prose(sentence: &str) -> Inline {
    Inline::Prose(reworded(sentence))
}

/// Why an agent has its decision.
pub(super) fn reason(contract_version: Option<u32>, reason: &str) -> String {
    match contract_version {
        Some(_) => reworded(reason),
        None => "It has no contract for this period. Write one to grade it.".into(),
    }
}

/// A line of an experiment's history, with the verdict that it gives in words.
pub(super) fn history(sentence: &str) -> Inline {
    use Verdict::{Incomplete, Inconclusive, InsufficientEvidence, RejectCost, RejectQuality};
    let verdicts = [RejectQuality, RejectCost, Inconclusive, InsufficientEvidence, Incomplete];
    Inline::Prose(verdicts.into_iter().fold(sentence.to_owned(), |sentence, it| {
        sentence.replace(&format!("verdict `{it}`"), &format!("verdict “{}”", it.in_words()))
    }))
}
