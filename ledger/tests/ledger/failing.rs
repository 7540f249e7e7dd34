//! The rule that ends a test whose candidate keeps failing calls.

use holdgate_ledger::{Call, Ending, Event, Failing, Look};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::events::{SECOND, START, call_in_arm, failed, trial};
use crate::folder::Folder;

/// One job a second, each in the arm and with the call that `shape` gives.
fn look_at(jobs: u64, mut shape: impl FnMut(u64, &dyn Fn(u8) -> Call) -> Call) -> Look {
    let mut events = vec![Event::TrialOpened(trial(1, START, json!({})))];
    events.extend((0..jobs).map(|job| {
        let at = START + job as i64 * SECOND;
        Event::Call(shape(job, &|arm| call_in_arm(arm, job, &format!("job-{job}"), at)))
    }));
    let folder = Folder::new();
    let ledger = folder.open();
    ledger.store(&events);
    ledger.look(1, START)
}

/// The arms take turns, and `change` is applied to the candidate's calls.
fn with_candidate(jobs: u64, change: impl Fn(u64, Call) -> Call) -> Look {
    look_at(jobs, |job, in_arm| if job % 2 == 0 { in_arm(0) } else { change(job, in_arm(1)) })
}

#[test]
fn a_candidate_that_always_fails_is_named_at_its_tenth_job() {
    assert_eq!(with_candidate(19, |_, call| failed(call)).failing, [None, None]);
    let look = with_candidate(20, |_, call| failed(call));
    assert_eq!(look.failing, [None, Some(Failing { failed: 10, jobs: 10 })]);
    assert_eq!([look.health[0].error_rate, look.health[1].error_rate], [Some(0.0), Some(1.0)]);
}

#[test]
fn a_candidate_that_breaks_later_is_named_and_stays_named() {
    let breaks = |job, call| if (1000..1060).contains(&job) { failed(call) } else { call };
    assert_eq!(with_candidate(1200, breaks).failing[1], Some(Failing { failed: 20, jobs: 40 }));
}

#[test]
fn an_outage_of_both_arms_names_neither() {
    for (seed, (share, failure_rate)) in
        (0..).zip([(0.5, 1.0), (0.05, 1.0), (0.9, 1.0), (0.5, 0.6), (0.1, 0.6)])
    {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let look = look_at(2000, |job, in_arm| {
            let call = in_arm(random.random_bool(share).into());
            let is_down = (500..1500).contains(&job) && random.random_bool(failure_rate);
            if is_down { failed(call) } else { call }
        });
        assert_eq!(look.failing, [None, None], "share {share}, {failure_rate} failing");
        assert!(look.health[1].error_rate.unwrap() > 0.15);
    }
}

#[test]
fn one_job_that_keeps_retrying_does_not_condemn_its_arm() {
    let retries = |job, call| match job % 20 {
        1 => call,
        _ => Call { task: Some("stuck".into()), ..failed(call) },
    };
    let look = with_candidate(2000, retries);
    assert_eq!((look.failing[1], look.health[1].error_rate), (None, Some(0.9)));
}

#[test]
fn clients_that_leave_and_fallbacks_that_fail_say_nothing_of_the_candidate() {
    let left = with_candidate(100, |_, call| Call { ending: Ending::ClientLeft, ..call });
    let fallbacks = with_candidate(100, |_, call| Call { is_fallback: true, ..failed(call) });
    assert_eq!([left.failing[1], fallbacks.failing[1]], [None, None]);
}

#[test]
fn latencies_are_within_one_percent() {
    let look = look_at(1000, |job, in_arm| Call { duration: (job + 1) * 1000, ..in_arm(1) });
    let health = &look.health[1];
    for (got, want) in [(health.latency_median_ms, 500.0), (health.latency_p95_ms, 950.0)] {
        assert!((got.unwrap() / want - 1.0).abs() < 0.01, "{got:?} for {want}");
    }
    assert_eq!(health.first_token_median_ms, None);
}
