use holdgate_holdout::{Counts, MissingOutcome, Monitor, Rules};

use crate::rules;

fn passing(successes: u64, units: u64) -> Counts {
    Counts { units, reported: units, successes }
}

#[test]
fn a_block_waits_for_enough_outcomes_in_both_arms() {
    let mut monitor = Monitor::default();
    assert_eq!(monitor.observe(&rules(), passing(19, 19), passing(0, 400)), None);
    assert_eq!(monitor.observe(&rules(), passing(1, 1), Counts::default()).unwrap().diff, -1.0);
}

#[test]
fn a_long_good_history_hides_no_regression_and_stays_bounded() {
    let mut monitor = Monitor::default();
    let stored = |monitor: &Monitor| serde_json::to_string(monitor).unwrap();
    let mut sizes = Vec::new();
    for _ in 0..2 {
        assert!(
            (0..1030)
                .all(|_| monitor.observe(&rules(), passing(16, 20), passing(304, 380)).is_none())
        );
        sizes.push(stored(&monitor).len());
    }
    assert_eq!(sizes[0], sizes[1]);
    let mut restarted: Monitor = serde_json::from_str(&stored(&monitor)).unwrap();
    assert_eq!(restarted, monitor);
    let harm = (0..4).find_map(|_| restarted.observe(&rules(), passing(16, 20), passing(152, 380)));
    assert!(harm.unwrap().window <= 4);
}

#[test]
fn a_certain_drop_inside_the_margin_is_no_harm() {
    let observe = |successes| {
        Monitor::default().observe(&rules(), passing(80_000, 100_000), passing(successes, 100_000))
    };
    assert!(observe(76_000).is_none() && observe(74_000).is_some());
}

#[test]
fn outcomes_that_go_missing_are_harm_unless_silence_means_success() {
    let quiet = Counts { units: 1000, reported: 500, successes: 400 };
    for (missing_outcome, harm) in [
        (MissingOutcome::Exclude, true),
        (MissingOutcome::Failure, true),
        (MissingOutcome::Success, false),
    ] {
        let rules = Rules { missing_outcome, ..rules() };
        assert_eq!(Monitor::default().observe(&rules, passing(800, 1000), quiet).is_some(), harm);
    }
}
