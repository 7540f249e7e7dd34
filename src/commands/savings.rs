//! `holdgate savings`: shows the dollars that a route's experiments saved.

use holdgate_holdout::describe::count;
use holdgate_reports::Savings;

use super::spend::Interval;
use crate::Failure;
use crate::output::{table, time};
use crate::remote::{RemoteArgs, path_of, with_query};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The route, as `holdgate routes` lists it
    route: String,
    #[command(flatten)]
    interval: Interval,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { route, interval, remote }: Args) -> Result<(), Failure> {
    let path = with_query(&format!("{}/savings", path_of("routes", &route)), interval)?;
    remote.report(&remote.connect()?.get(&path).await?, describe)
}

pub(super) fn describe(savings: &Savings) -> String {
    let route = &savings.route;
    let net = savings.net.describe().map(|net| format!(" {net}")).unwrap_or_default();
    if savings.periods.is_empty() {
        return format!("No candidate served a job on route `{route}` in that time.{net}");
    }
    let headline = match savings.label {
        Some(label) => {
            let (amount, jobs) = (savings.amounts.describe(), count(savings.jobs));
            format!("Route `{route}` saved {amount} on {jobs} jobs (95% interval; {label}).")
        }
        None => format!("Route `{route}` has too few priced jobs to say what it saved."),
    };
    let rows = savings.periods.iter().map(|it| {
        vec![
            it.experiment.clone(),
            it.arm.clone(),
            format!(
                "{}{}",
                it.stage,
                if it.ended_on_failing_calls { " (calls failed)" } else { "" }
            ),
            time(it.first_job_at),
            count(it.jobs),
            it.amounts.describe(),
            it.label.map_or("-".into(), |label| label.to_string()),
        ]
    });
    let header = ["experiment", "arm", "stage", "from", "jobs", "saved", "label"];
    format!("{headline}{net}\n\n{}", table(&header, rows))
}
