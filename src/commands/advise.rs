//! `holdgate advise`: says where the money goes and what to try first, and starts an item's test.

use anyhow::anyhow;
use holdgate_holdout::describe::{count, dollars};
use holdgate_reports::{Advice, AdviceItem};

use super::experiments;
use crate::Failure;
use crate::output::{self, table, visible};
use crate::remote::RemoteArgs;

const MOST_WORKLOADS: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Start the shadow test that the advice offers under this name
    #[arg(long, value_name = "NAME")]
    start: Option<String>,
    /// How many items to show; --json has all
    #[arg(long, value_name = "COUNT", default_value_t = 10, conflicts_with = "start")]
    top: usize,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { start, top, remote }: Args) -> Result<(), Failure> {
    let admin = remote.connect()?;
    let answer = admin.get("/api/advice").await?;
    let Some(name) = start else { return remote.report(&answer, |it| describe(it, top)) };
    let advice: Advice = answer.parse()?;
    let mut offered = advice.advice.iter().filter_map(|it| it.plan.as_ref().zip(it.test.as_ref()));
    let (plan, test) = offered.find(|(plan, _)| plan["name"] == *name).ok_or_else(|| {
        Failure::input(anyhow!("the advice offers no test named `{name}`; run `holdgate advise`"))
    })?;
    if let Some(refusal) = &test.refusal {
        return Err(Failure::input(anyhow!("{refusal}")));
    }
    [&test.summary].into_iter().chain(&test.notices).for_each(|it| output::notice(visible(it)));
    remote.report(&admin.post("/api/experiments", plan).await?, experiments::describe_latest)
}

pub(super) fn describe(advice: &Advice, top: usize) -> String {
    let rows = advice.workloads.iter().take(MOST_WORKLOADS).map(|it| {
        let at_least = if it.unpriced_calls > 0 { "at least " } else { "" };
        let spend = it.monthly_spend_usd.map(|spend| format!("{at_least}{}", dollars(Some(spend))));
        vec![
            it.workload.agent.clone().unwrap_or("-".into()),
            it.workload.model.clone(),
            it.workload.describe_source(),
            count(it.calls),
            spend.unwrap_or("unknown".into()),
        ]
    });
    let header = ["agent", "model", "source", "calls", "a month"];
    let mut parts = vec![advice.summary.clone()];
    parts.extend((!advice.workloads.is_empty()).then(|| table(&header, rows)));
    parts.extend((1..).zip(&advice.advice).take(top).map(|(rank, it)| describe_item(rank, it)));
    let further = advice.advice.len().saturating_sub(top);
    parts.extend((further > 0).then(|| format!("Further items, which `--top` shows: {further}.")));
    parts.extend(advice.notes.iter().cloned());
    parts.join("\n\n")
}

fn describe_item(rank: usize, item: &AdviceItem) -> String {
    let (title, saving) = (item.kind.in_words(), dollars(Some(item.monthly_saving_usd)));
    let mut lines = vec![item.subject.clone(), item.summary.clone()];
    lines.extend(item.arithmetic.iter().map(|step| format!("- {step}")));
    lines.extend(item.describe_overlaps());
    lines.push(item.next_step.clone());
    if let Some((plan, test)) = item.plan.as_ref().zip(item.test.as_ref()) {
        let name = plan["name"].as_str().unwrap_or_default();
        let lead = if test.refusal.is_some() { "After that, start it with" } else { "To start it" };
        lines.extend(test.refusal.clone());
        lines.push(format!("{lead}: holdgate advise --start {name}"));
    }
    let lines: String = lines.iter().map(|line| format!("\n   {}", visible(line))).collect();
    format!("{rank}. {title}: {saving} a month ({}){lines}", item.label)
}
