use holdgate_holdout::{ArmSums, CostMoments, Saved, savings};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{arm, job};

fn saved(control: &ArmSums, candidate: &ArmSums) -> Option<Saved> {
    savings(&CostMoments::of(control), &CostMoments::of(candidate))
}

#[test]
fn the_saving_is_the_gap_per_job_times_the_candidates_jobs() {
    let gain = saved(&arm(50, 8, 1.0), &arm(950, 8, 0.25)).unwrap();
    assert_eq!(gain.saved, 712.5);
    assert!(gain.lower < 712.5 && gain.upper > 712.5, "equal costs prove no certainty");
    assert_eq!(saved(&arm(50, 8, 1.0), &arm(50, 8, 3.0)).unwrap().saved, -100.0);
    assert_eq!(saved(&arm(19, 8, 1.0), &arm(950, 8, 0.25)), None);
}

#[test]
fn the_interval_covers_the_truth_about_95_times_in_100() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut exponential = |mean: f64| {
        let mut sums = ArmSums::default();
        (0..100).for_each(|_| sums.add(&job(true, -mean * (1.0 - rng.random::<f64>()).ln())));
        sums
    };
    let intervals = (0..500).map(|_| saved(&exponential(1.0), &exponential(0.4)).unwrap());
    let covered = intervals.filter(|one| (one.lower..one.upper).contains(&60.0)).count();
    assert!((460..=490).contains(&covered), "{covered} of 500");
}
