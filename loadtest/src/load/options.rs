//! What a load is made of, and its flags.

use std::time::Duration;

use clap::{Args, Command, FromArgMatches, value_parser};
use jiff::SignedDuration;

const LONGEST_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// The same options give the same jobs at the same times, under task ids that are new in each run.
#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Load {
    /// Jobs started a second, on average
    #[arg(long, value_name = "JOBS", default_value_t = 100.0, value_parser = parse_rate)]
    pub rate: f64,
    /// How long jobs keep starting
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_time)]
    pub duration: Duration,
    /// Draws the schedule, and what each job does
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// A job makes from 1 to this many calls in turn, then posts its outcome
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    pub max_calls: u16,
    /// The size of each prompt
    #[arg(long, value_name = "KIB", default_value_t = 1)]
    pub prompt_kib: u16,
    /// The share of calls that are streams
    #[arg(long, value_name = "SHARE", default_value_t = 0.3, value_parser = parse_share)]
    pub streams: f64,
    /// Events in a stream, beside those that carry its answer and usage
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub events: u32,
    /// The mock's pause before each of those events, in whole milliseconds
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_time)]
    pub event_gap: Duration,
    /// The mock's wait before each reply, in whole milliseconds
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_time)]
    pub provider_latency: Duration,
    /// The share of jobs that end by hanging up on a stream
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = parse_share)]
    pub disconnects: f64,
    /// The share of jobs that end by reading a stream of 8 MB at 1 MB a second
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = parse_share)]
    pub slow_readers: f64,
    /// The share of jobs that end by leaving such a stream unread, and expect to be cut off
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = parse_share)]
    pub stalled_readers: f64,
    /// How long they leave it; more than four times the gateway's `send_timeout`
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_time)]
    pub stall: Duration,
    /// A call or an outcome that takes longer has failed
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_time)]
    pub timeout: Duration,
    /// A job that is due while this many are open is skipped, and reported
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    pub max_open_jobs: usize,
}

impl Default for Load {
    /// The flags' defaults.
    #[expect(clippy::expect_used, reason = "it reads no input, and every flag has a default")]
    fn default() -> Self {
        let no_flags = Self::augment_args(Command::new("load")).get_matches_from(["load"]);
        Self::from_arg_matches(&no_flags).expect("every flag has a default")
    }
}

/// A flag's value such as `250ms` or `15m`.
pub fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<SignedDuration>().ok().and_then(|time| time.try_into().ok());
    time.filter(|time| *time <= LONGEST_TIME).ok_or("write a time such as 250ms or 15m, up to 720h")
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("write a number from 0 to 1")
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| *rate > 0.0 && *rate <= 1e6);
    rate.ok_or("write a number above 0, up to 1000000")
}
