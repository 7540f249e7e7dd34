//! A process's memory and descriptors, read from `/proc` each second, and whether they are flat.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};

/// The ledger's memory rises until its third checkpoint, and then follows each run of events.
const RUN_EVENTS: f64 = 28_672.0;
const EVENTS_PER_JOB: f64 = 3.0;
const MOST_GROWTH: f64 = 1.1;

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    memory_kib: u64,
    pub(crate) descriptors: u64,
}

pub(crate) struct Samples {
    folder: PathBuf,
    taken: Vec<Sample>,
}

/// The medians of the earlier and the later half of some samples, and the highest of all.
pub(crate) struct Trend {
    earlier: f64,
    later: f64,
    peak: f64,
}

/// The time to the third checkpoint. Each half of the rest must hold a whole run.
pub(crate) fn warm_up(rate: f64, duration: Duration) -> Result<Duration> {
    let run = Duration::from_secs_f64(RUN_EVENTS / EVENTS_PER_JOB / rate);
    ensure!(duration >= run * 5, "at this rate, `--duration` must be over {:.0?}", run * 5);
    Ok(run * 3)
}

/// The ledger holds up to seven more of these open each time that its log grows eightfold.
fn is_of_the_views(descriptor: &fs::DirEntry) -> bool {
    fs::read_link(descriptor.path()).is_ok_and(|file| file.iter().any(|part| part == "views"))
}

fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = sorted.len().saturating_sub(1) as f64 * share;
    sorted.get(rank as usize).copied().unwrap_or(f64::NAN)
}

/// Memory in MiB, and descriptors.
fn columns(samples: &[Sample]) -> (Vec<f64>, Vec<f64>) {
    samples.iter().map(|it| (it.memory_kib as f64 / 1024.0, it.descriptors as f64)).unzip()
}

impl Samples {
    pub(crate) fn of(process: u32) -> Self {
        Self { folder: format!("/proc/{process}").into(), taken: Vec::new() }
    }

    pub(crate) fn now(&self) -> Result<Sample> {
        let status = fs::read_to_string(self.folder.join("status")).context("/proc is needed")?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let memory_kib = resident.and_then(|it| it.split_whitespace().next()?.parse().ok());
        let open = fs::read_dir(self.folder.join("fd"))?.flatten();
        Ok(Sample {
            memory_kib: memory_kib.context("the server has exited")?,
            descriptors: open.filter(|it| !is_of_the_views(it)).count() as u64,
        })
    }

    /// Prints a line each minute.
    pub(crate) async fn keep_taking(&mut self, duration: Duration) -> Result<()> {
        println!("minute  MiB: median    peak  descriptors: median    peak");
        let mut seconds = tokio::time::interval(Duration::from_secs(1));
        for second in 1..=duration.as_secs() {
            seconds.tick().await;
            self.taken.push(self.now()?);
            if second % 60 == 0 {
                let (memory, descriptors) = columns(&self.taken[self.taken.len() - 60..]);
                let [a, b] = [0.5, 1.0].map(|share| quantile(&memory, share));
                let [c, d] = [0.5, 1.0].map(|share| quantile(&descriptors, share));
                println!("{:>6}{a:>13.0}{b:>8.0}{c:>21}{d:>8}", second / 60);
            }
        }
        Ok(())
    }

    /// Of memory, and of descriptors.
    pub(crate) fn trends(&self, warm_up: Duration) -> (Trend, Trend) {
        let warm = self.taken.get(warm_up.as_secs() as usize..).unwrap_or_default();
        let (memory, descriptors) = columns(warm);
        (Trend::of(&memory), Trend::of(&descriptors))
    }
}

impl Trend {
    fn of(values: &[f64]) -> Self {
        let (earlier, later) = values.split_at(values.len() / 2);
        let [earlier, later] = [earlier, later].map(|half| quantile(half, 0.5));
        Self { earlier, later, peak: quantile(values, 1.0) }
    }

    pub(crate) fn is_flat(&self) -> bool {
        self.later <= self.earlier * MOST_GROWTH
    }
}

impl fmt::Display for Trend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { earlier, later, peak } = self;
        write!(f, "median {earlier:.0} in the first half, {later:.0} in the second; peak {peak:.0}")
    }
}
