//! The few jobs that go on far longer than the rest, and what a cap on each job would save.

use holdgate_holdout::describe::count;
use holdgate_ledger::JobBucket;
use holdgate_pricing::Usd;

use super::answer::AdviceKind;
use super::finding::{Finding, about, money, round_up};
use super::profile::Profile;

const FEWEST_JOBS: u64 = 20;
/// One such job is an accident, which says nothing of next month.
const FEWEST_RUNAWAYS: u64 = 2;
/// A cap is at least this many times the median job. It is also as far above the job at this
/// quantile as that is above the median, and at least twice. So it spares the long tail that
/// ordinary work has, however long that is.
const TIMES_THE_MEDIAN: f64 = 10.0;
const ORDINARY: f64 = 0.95;

fn mean(bucket: &JobBucket) -> f64 {
    bucket.cost.as_f64() / bucket.jobs as f64
}

pub(super) fn find(profile: &Profile) -> Option<Finding> {
    let jobs = Some(profile.jobs()).filter(|jobs| *jobs >= FEWEST_JOBS)?;
    let buckets = || profile.sums.jobs.values();
    let quantile = |share: f64| {
        let mut below = 0;
        buckets().find(|it| {
            below += it.jobs;
            below as f64 >= share * jobs as f64
        })
    };
    let median = Some(mean(quantile(0.5)?)).filter(|it| *it > 0.0)?;
    let tail = mean(quantile(ORDINARY)?);
    let cap = round_up((TIMES_THE_MEDIAN * median).max(tail * (tail / median).max(2.0)));
    let (mut stopped, mut calls, mut cost, mut saved) = (0, 0, 0.0, 0.0);
    for bucket in buckets() {
        // A cap stops the call after the one that reaches it, so it never stops a job's first.
        let one_call = bucket.cost.as_f64() / bucket.calls.max(1) as f64;
        let capped = (cap / one_call).ceil() * one_call;
        if mean(bucket) - capped >= one_call / 2.0 {
            (stopped, calls) = (stopped + bucket.jobs, calls + bucket.calls);
            cost += bucket.cost.as_f64();
            saved += (mean(bucket) - capped) * bucket.jobs as f64;
        }
    }
    if stopped < FEWEST_RUNAWAYS {
        return None;
    }
    let summary = format!(
        "{} of {} jobs ran to about {} calls and {} each, where the median job costs {}. A cap of {} \
         would have stopped them unfinished.",
        count(stopped),
        count(jobs),
        about(calls as f64 / stopped as f64),
        money(cost / stopped as f64),
        money(median),
        money(cap),
    );
    let steps = vec![
        "The cap is at least ten times the median job, and as far above the 95th percentile as that \
         is above the median, or twice it.".into(),
        format!(
            "The {} jobs above it cost {} with all of their calls and charges. Stopped at the cap \
             they cost {}, which saves {}.",
            count(stopped),
            money(cost),
            money(cost - saved),
            money(saved),
        ),
    ];
    Some(Finding {
        cap: Some(Usd::nearest(cap)),
        next_step: format!(
            "See on the Jobs page whether the costliest jobs were worth it. If not, have the agent \
             stop a job that has spent {}. During a live test, `max_job_cost` does that.",
            money(cap)
        ),
        ..Finding::new(AdviceKind::RunawayJobs, saved, summary, steps)
    })
}
