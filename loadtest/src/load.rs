//! An open-loop load: jobs start on a schedule, however the gateway copes with earlier ones.
//!
//! A job's first call is timed from when it was due, not from when it was sent, so a stall counts
//! against every job that it delayed. Each later step is due when the one before it ends.

mod job;
mod options;
mod report;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rand::RngExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::job::Run;
pub use self::options::{Load, parse_time};
pub use self::report::LoadReport;
use crate::listener::lock;
use crate::seed::seeded_by;
use crate::{Client, Deployment};

const SLOW_READER_BUFFER: usize = 128 << 10;

impl Load {
    /// When each job is due, from the start: a Poisson process.
    fn schedule(&self) -> impl Iterator<Item = Duration> + use<> {
        let mut random = seeded_by(&["schedule", &self.seed.to_string()]);
        let (rate, duration, mut seconds) = (self.rate, self.duration, 0.0);
        std::iter::from_fn(move || {
            seconds -= (1.0 - random.random::<f64>()).ln() / rate;
            Duration::try_from_secs_f64(seconds).ok().filter(|due| *due < duration)
        })
    }

    /// Returns once every job has ended.
    pub async fn run(&self, deployment: &Deployment) -> LoadReport {
        _ = rlimit::increase_nofile_limit(u64::MAX);
        let run = Arc::new(Run {
            load: self.clone(),
            deployment: deployment.clone(),
            id: rand::random(),
            client: Client::new(),
            slow_client: Client::with_receive_buffer(Some(SLOW_READER_BUFFER)),
            report: Mutex::default(),
        });
        let (schedule, began) = (self.schedule(), Instant::now());
        let (sender, mut due_times) = mpsc::channel(4096);
        // A thread's sleep, as tokio's timer would make every job up to a millisecond late.
        tokio::task::spawn_blocking(move || {
            schedule.map(|offset| began + offset).try_for_each(|due| {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                sender.blocking_send(due)
            })
        });
        let (mut open, mut number) = (JoinSet::new(), 0);
        while let Some(due) = due_times.recv().await {
            while open.try_join_next().is_some() {}
            if open.len() < self.max_open_jobs {
                open.spawn(Arc::clone(&run).job(number, due));
            } else {
                lock(&run.report).skipped_jobs += 1;
            }
            number += 1;
        }
        open.join_all().await;
        let mut report = std::mem::take(&mut *lock(&run.report));
        report.duration = self.duration;
        report
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schedule_has_the_rate_and_repeats_with_its_seed() {
        let load = Load { rate: 1000.0, duration: Duration::from_secs(10), ..Load::default() };
        let times: Vec<_> = load.schedule().collect();
        assert!((9_600..10_400).contains(&times.len()) && times.is_sorted());
        assert!(load.schedule().eq(times.clone()));
        assert!(Load { seed: 2, ..load }.schedule().ne(times));
    }
}
