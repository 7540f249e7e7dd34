//! Grades the agents under contract in the background, and records each change in how one stands.

use std::time::{Duration, Instant};

use holdgate_registry::Result;
use holdgate_reports::{Looks, Window};

use crate::writer::Writer;

const LEAST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// Grading pauses this many times as long as it works.
const REST: u32 = 50;

pub(crate) async fn keep_grading(writer: &Writer) {
    loop {
        let began = Instant::now();
        for (agent, _) in writer.registry().agents.iter().filter(|it| it.1.current().is_some()) {
            // The ledger reports its own faults, and the next round tries again.
            _ = grade(writer, agent).await;
        }
        tokio::time::sleep((began.elapsed() * REST).clamp(LEAST_PAUSE, LONGEST_PAUSE)).await;
    }
}

async fn grade(writer: &Writer, agent: &str) -> Result<()> {
    let card = writer.reports(Looks::new()).grade(agent, Window::default()).await?;
    let (guard, mut change) = writer.begin().await;
    change.note_standing(&card)?;
    match change.events.is_empty() || writer.replica_behind(&guard).is_some() {
        true => Ok(()),
        false => writer.commit(guard, change).await,
    }
}
