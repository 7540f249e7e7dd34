//! A promoted route under the monitor, with 5% of its jobs retained on the old target.

use holdgate_holdout::{Counts, Monitor, Score};
use rand::{RngExt, SeedableRng};

use crate::world::{Design, Rng, World};
use crate::z_test::ZTest;

const RETAIN: f64 = 0.05;
const BATCH: u64 = 20;

/// The candidate's success rate falls by `drop` once `after` jobs have run.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub(crate) after: u64,
    pub(crate) drop: f64,
}

impl Change {
    pub(crate) const NONE: Self = Self { after: 0, drop: 0.0 };
}

pub(crate) struct Watch {
    runs: u64,
    /// Jobs from the change to each rollback that followed it.
    pub(crate) delays: Vec<u64>,
}

impl Watch {
    /// The monitor's rollbacks, then the z-test's; none for a design that the monitor cannot watch.
    pub(crate) fn of(world: &World, jobs: u64, change: Change, runs: u64) -> Option<[Self; 2]> {
        (world.design == Design::Jobs).then(|| {
            let delays: Vec<_> = (0..runs).map(|seed| run(world, jobs, change, seed)).collect();
            [0, 1].map(|rule| Self {
                runs,
                delays: delays.iter().filter_map(|both| both[rule]).collect(),
            })
        })
    }

    pub(crate) fn share(&self) -> f64 {
        self.delays.len() as f64 / self.runs as f64
    }
}

/// Alarms before the change are ignored, so that both rules are timed on every run.
fn run(world: &World, jobs: u64, change: Change, seed: u64) -> [Option<u64>; 2] {
    let mut rng = Rng::seed_from_u64(seed);
    let (mut monitor, mut z_test) = (Monitor::default(), ZTest::new(&world.rules));
    let mut delays = [None; 2];
    for start in (0..jobs).step_by(BATCH as usize) {
        let changed = start >= change.after;
        let luck = [0.0, if changed { -change.drop } else { 0.0 }];
        let mut batch = [Counts::default(); 2];
        for nth in start..start + BATCH {
            let side = usize::from(!rng.random_bool(RETAIN));
            let outcome = world.outcome(&mut rng, side, nth, luck[side]);
            // Costs matter here only where they change outcomes, and are slow to draw.
            let job = if world.cuts_off {
                world.job(&mut rng, side, nth, outcome, 1.0)
            } else {
                world.feedback[side].report(&mut rng, outcome)
            };
            z_test.add(side, &job);
            batch[side].units += 1;
            batch[side].reported += job.outcomes;
            batch[side].successes += job.score / Score::PASS.millionths();
        }
        let harm = monitor.observe(&world.rules, batch[0], batch[1]);
        for (delay, alarm) in
            delays.iter_mut().zip([harm.is_some(), z_test.sees_harm(&world.rules)])
        {
            *delay = delay.or((changed && alarm).then(|| start + BATCH - change.after));
        }
        if delays.iter().all(Option::is_some) {
            break;
        }
    }
    delays
}
