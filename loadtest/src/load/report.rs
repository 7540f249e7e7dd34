//! What a load counted and timed, as the clients saw it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;

/// The generator kept its schedule if 99% of jobs started no later than this.
const MOST_LAG: Duration = Duration::from_millis(10);
const QUANTILES: [f64; 5] = [0.5, 0.9, 0.99, 0.999, 1.0];

/// In microseconds, to three significant figures.
#[derive(Clone, Debug)]
pub(super) struct Times(Histogram<u64>);

impl Default for Times {
    #[expect(clippy::expect_used, reason = "only more than five figures are refused")]
    fn default() -> Self {
        Self(Histogram::new(3).expect("three figures are allowed"))
    }
}

impl Times {
    pub(super) fn record(&mut self, time: Duration) {
        // It grows to fit any value.
        _ = self.0.record(time.as_micros() as u64);
    }

    fn at(&self, quantile: f64) -> Duration {
        Duration::from_micros(self.0.value_at_quantile(quantile))
    }
}

#[derive(Clone, Debug, Default)]
pub struct LoadReport {
    /// Jobs that were due while `max_open_jobs` were open.
    pub skipped_jobs: u64,
    /// Jobs with a call that was answered, or abandoned on purpose.
    pub answered_jobs: u64,
    pub disconnects: u64,
    /// Stalled readers that the gateway cut off.
    pub cut_off: u64,
    /// Calls and outcomes refused with 503 and `retry-after`. They are not sent again.
    pub shed: u64,
    /// Everything else that went wrong, by cause.
    pub failures: BTreeMap<String, u64>,
    pub(super) duration: Duration,
    pub(super) json_calls: Times,
    pub(super) first_events: Times,
    pub(super) streams: Times,
    pub(super) slow_streams: Times,
    pub(super) outcomes: Times,
    lag: Times,
}

impl LoadReport {
    pub(super) fn start_job(&mut self, lag: Duration) {
        self.lag.record(lag);
    }

    pub fn started_jobs(&self) -> u64 {
        self.lag.0.len()
    }

    /// Calls that were read to their end.
    pub fn completed_calls(&self) -> u64 {
        self.json_calls.0.len() + self.streams.0.len() + self.slow_streams.0.len()
    }

    pub fn accepted_outcomes(&self) -> u64 {
        self.outcomes.0.len()
    }

    /// If not, the times include the generator's own delay, and may overstate the gateway's.
    pub fn kept_schedule(&self) -> bool {
        self.skipped_jobs == 0 && self.lag.at(0.99) <= MOST_LAG
    }
}

impl fmt::Display for LoadReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { duration, skipped_jobs, disconnects, cut_off, shed, .. } = self;
        let (jobs, calls) = (self.started_jobs(), self.completed_calls());
        writeln!(f, "{jobs} jobs started in {duration:?}, and {calls} calls completed")?;
        writeln!(f, "{disconnects} disconnected, {cut_off} cut off, {shed} shed with 503\n")?;
        write!(f, "{:<22}{:>10}", "ms from when due", "count")?;
        ["p50", "p90", "p99", "p99.9", "max"].iter().try_for_each(|it| write!(f, "{it:>10}"))?;
        let rows = [
            ("JSON call", &self.json_calls),
            ("stream, first event", &self.first_events),
            ("stream, whole", &self.streams),
            ("stream, read slowly", &self.slow_streams),
            ("outcome", &self.outcomes),
            ("generator's own lag", &self.lag),
        ];
        for (name, times) in rows.into_iter().filter(|(_, times)| !times.0.is_empty()) {
            write!(f, "\n{name:<22}{:>10}", times.0.len())?;
            for quantile in QUANTILES {
                write!(f, "{:>10.2}", times.at(quantile).as_secs_f64() * 1e3)?;
            }
        }
        writeln!(f)?;
        for (cause, count) in &self.failures {
            write!(f, "\nFAILED {count} times: {cause}")?;
        }
        if *skipped_jobs > 0 {
            write!(f, "\nBEHIND SCHEDULE: {skipped_jobs} jobs were skipped at `--max-open-jobs`")?;
        }
        if self.lag.at(0.99) > MOST_LAG {
            write!(
                f,
                "\nBEHIND SCHEDULE: over 1% of jobs started more than {MOST_LAG:?} late, and the \
                 times include that; give the generator cores of its own"
            )?;
        }
        if self.kept_schedule() { write!(f, "\nThe generator kept its schedule.") } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_one_late_job_in_a_hundred_is_reported() {
        let mut report = LoadReport::default();
        (0..199).for_each(|_| report.start_job(Duration::from_millis(1)));
        for is_kept in [true, true, false] {
            report.start_job(Duration::from_secs(1));
            assert_eq!(report.kept_schedule(), is_kept);
            assert_eq!(report.to_string().contains("BEHIND SCHEDULE"), !is_kept);
        }
    }
}
