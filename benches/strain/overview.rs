//! What one view of the overview costs, beside that of a small ledger.

use std::time::Duration;

use anyhow::Result;
use holdgate_ledger::{Call, DAY, Event, Outcome, Subject, now};

use crate::server::{MODELS, Server, experiment, job};

const VIEWS: u32 = 20;
const JOBS_PER_EXPERIMENT: u64 = 500;

/// The CPU time of one view, with whatever the server does in the background meanwhile.
async fn cpu_per_view(agents: u64, experiments: u64) -> Result<Duration> {
    let names: Vec<_> = (0..experiments).map(|number| format!("test-{number:03}")).collect();
    let tests = names.iter().map(|name| experiment(name, "outcome_window = '1h'"));
    let config = MODELS.to_owned() + &tests.collect::<String>();
    let of_an_agent = |number| {
        let started = now() - (agents - number) as i64 * (28 * DAY / agents as i64);
        Event::Call(Call {
            agent: Some(format!("agent-{number}").into()),
            ..job(number, started, None)
        })
    };
    let in_a_test = |nth: u64| {
        let (place, started) = (nth / JOBS_PER_EXPERIMENT, now() - DAY);
        let call = job(agents + nth, started, Some((place as u32 + 1, &names[place as usize])));
        let outcome =
            Outcome::new(Subject::Task(call.task_id()), (!nth.is_multiple_of(5)).into(), started);
        [Event::Call(call), Event::Outcome(outcome)]
    };
    let in_tests = (0..experiments * JOBS_PER_EXPERIMENT).flat_map(in_a_test);
    let server = Server::start(&config, (0..agents).map(of_an_agent).chain(in_tests)).await?;
    server.ask("/", None).await?;
    let before = server.cpu()?;
    for _ in 0..VIEWS {
        server.ask("/", None).await?;
    }
    Ok((server.cpu()? - before) / VIEWS)
}

pub(crate) async fn measure() -> Result<()> {
    let small = cpu_per_view(100, 2).await?;
    println!("the overview with 100 agents and 2 running tests: {small:.0?} of CPU");
    for (agents, experiments) in [(110_000, 2), (100, 200)] {
        let cpu = cpu_per_view(agents, experiments).await?;
        let times = cpu.div_duration_f64(small);
        println!(
            "the overview with {agents} agents and {experiments} running tests: {cpu:.0?} of CPU, {times:.0} times the small one's"
        );
    }
    Ok(())
}
