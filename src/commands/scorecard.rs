//! `holdgate scorecard`: grades an agent against its contract.

use holdgate_economics::{Decision, Scorecard};

use super::named;
use super::spend::Interval;
use crate::Failure;
use crate::output::{table, time, visible};
use crate::remote::{RemoteArgs, path_of, with_query};

#[derive(clap::Args)]
#[command(mut_arg("since", |it| it.help("A date in UTC, or an RFC 3339 time [default: the contract's window]")))]
pub(crate) struct Args {
    /// The agent, as `holdgate agents` lists it
    agent: String,
    #[command(flatten)]
    requirement: Requirement,
    #[command(flatten)]
    interval: Interval,
    #[command(flatten)]
    remote: RemoteArgs,
}

#[derive(clap::Args)]
pub(super) struct Requirement {
    /// Exit with status 3 on any other decision, such as `--require SCALE`
    #[arg(long, value_name = "DECISION", value_parser = |it: &str| named::<Decision>(&it.to_uppercase()))]
    pub(super) require: Option<Decision>,
}

pub(crate) async fn run(
    Args { agent, requirement, interval, remote }: Args,
) -> Result<(), Failure> {
    let path = with_query(&format!("{}/scorecard", path_of("agents", &agent)), interval)?;
    let answer = remote.connect()?.get(&path).await?;
    remote.report(&answer, describe)?;
    Failure::require(requirement.require, answer.parse::<Scorecard>()?.decision)
}

pub(super) fn describe(card: &Scorecard) -> String {
    let version = card.contract_version.map(|it| format!(", by version {it} of its contract"));
    let head = format!(
        "{}: {}\n{}\nJobs from {} up to {}{}.",
        visible(&card.agent),
        card.decision,
        card.reason,
        time(card.since),
        time(card.until),
        version.unwrap_or_default(),
    );
    let terms = card.terms.iter().map(|it| {
        let bias =
            it.tolerable_net_bias.map(|it| format!("; tolerates {:.1} points of bias", 100.0 * it));
        vec![
            it.term.to_string(),
            it.grade.to_string(),
            it.reason.clone() + &bias.unwrap_or_default(),
        ]
    });
    let figures = card.rows().map(|(title, value, label)| vec![title, value, label.to_string()]);
    let parts = [
        head,
        if card.terms.is_empty() { String::new() } else { table(&["term", "grade", "why"], terms) },
        table(&["figure", "value", "label"], figures),
        card.remarks().join("\n"),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
