//! One experiment, looked at after every batch until holdgate and the z-test have both ended.

use std::collections::VecDeque;

use holdgate_holdout::{
    ArmSums, Comparison, PairedSums, UnitRow, Verdict, compare, compare_paired, conclude, size,
};
use rand::{RngExt, SeedableRng};

use crate::judge::Judge;
use crate::world::{Design, Rng, World};
use crate::z_test::ZTest;

/// A batch is this many jobs, or 1% of those so far if that is more.
const SMALLEST_BATCH: u64 = 10;
/// How many jobs after its window a late outcome shows.
const LATE_BY_JOBS: u64 = 200;
const NEW_USER_CHANCE: f64 = 0.2;

#[derive(Clone, Copy)]
pub(crate) struct Ending {
    pub(crate) verdict: Verdict,
    pub(crate) jobs: u64,
    /// The jobs among them that were audited.
    pub(crate) audited: u64,
}

/// holdgate's ending, then the z-test's.
pub(crate) fn run(world: &World, seed: u64) -> (Ending, Ending) {
    let mut experiment = Experiment::new(world, seed);
    let (mut ours, mut plain) = (None, None);
    loop {
        let look_at = experiment.jobs + SMALLEST_BATCH.max(experiment.jobs / 100);
        while experiment.jobs < look_at {
            experiment.arrive();
        }
        let audited = experiment.audited();
        let ending = |verdict| Ending { verdict, jobs: look_at, audited };
        ours = ours.or_else(|| experiment.look().map(ending));
        plain = plain.or_else(|| experiment.plain_look().map(ending));
        if let Some(endings) = ours.zip(plain) {
            return endings;
        }
    }
}

struct User {
    arm: usize,
    luck: f64,
    row: UnitRow,
}

struct Experiment<'a> {
    world: &'a World,
    rng: Rng,
    jobs: u64,
    /// Control, then the candidates.
    arms: Vec<ArmSums>,
    paired: PairedSums,
    users: Vec<User>,
    /// When each late outcome will show, and in which arm.
    late: VecDeque<(u64, usize)>,
    /// By candidate, once its test has ended.
    ended: Vec<Option<Comparison>>,
    z_test: ZTest,
}

impl<'a> Experiment<'a> {
    fn new(world: &'a World, seed: u64) -> Self {
        Self {
            world,
            rng: Rng::seed_from_u64(seed),
            jobs: 0,
            arms: vec![ArmSums::default(); world.rules.candidates + 1],
            paired: PairedSums::default(),
            users: Vec::new(),
            late: VecDeque::new(),
            ended: vec![None; world.rules.candidates],
            z_test: ZTest::new(&world.rules),
        }
    }

    fn arrive(&mut self) {
        match self.world.design {
            Design::Jobs | Design::Scores => self.add_job(),
            Design::Users => self.add_job_of_user(),
            Design::Paired { discordant } => {
                let [control, candidate] = self.world.task(&mut self.rng, self.jobs, discordant);
                self.paired.add(&control, &candidate);
                self.z_test.add_pair(&control, &candidate);
                self.jobs += 2;
            }
        }
    }

    fn audited(&self) -> u64 {
        let arms = self.arms.iter().chain([self.paired.control(), self.paired.candidate()]);
        arms.map(|arm| arm.total.audit.audited()).sum()
    }

    fn draw_arm(&mut self) -> usize {
        let slice = (self.rng.random::<f64>() / self.world.rules.share) as usize;
        if slice < self.world.rules.candidates { slice + 1 } else { 0 }
    }

    fn draw_job(&mut self, arm: usize, luck: f64) -> UnitRow {
        let outcome = self.world.outcome(&mut self.rng, arm.min(1), self.jobs, luck);
        let size = self.world.observed_sizes(&mut self.rng).map_or(1.0, |sizes| sizes[arm.min(1)]);
        let mut job = self.world.job(&mut self.rng, arm.min(1), self.jobs, outcome, size);
        if let Some(judge) = self.world.judge {
            let drawn = Judge::is_drawn(&mut self.rng, &self.world.rules);
            job = judge.label(&mut self.rng, arm.min(1), job, drawn);
        }
        self.z_test.add(arm, &job);
        self.jobs += 1;
        job
    }

    fn add_job(&mut self) {
        let arm = self.draw_arm();
        if arm > 0 && self.rng.random_bool(self.world.lost) {
            return;
        }
        let job = self.draw_job(arm, 0.0);
        self.arms[arm].add(&UnitRow { late: 0, ..job });
        if job.late > 0 {
            self.late.push_back((self.jobs + LATE_BY_JOBS, arm));
        }
        while let Some((_, arm)) = self.late.pop_front_if(|(due, _)| *due <= self.jobs) {
            self.arms[arm].total.late += 1;
        }
    }

    fn add_job_of_user(&mut self) {
        let index = if self.users.is_empty() || self.rng.random_bool(NEW_USER_CHANCE) {
            let luck = if self.rng.random_ratio(2, 3) { 0.2 } else { -0.4 };
            let user = User { arm: self.draw_arm(), luck, row: UnitRow::default() };
            self.arms[user.arm].add(&user.row);
            self.users.push(user);
            self.users.len() - 1
        } else {
            self.rng.random_range(0..self.users.len())
        };
        let job = self.draw_job(self.users[index].arm, self.users[index].luck);
        let User { arm, row, .. } = &mut self.users[index];
        self.arms[*arm].remove(row);
        row.add(&job);
        self.arms[*arm].add(row);
    }

    /// The first final verdict, or `incomplete` if that still stands at `max_units`.
    fn look(&mut self) -> Option<Verdict> {
        let (rules, control) = (&self.world.rules, &self.arms[0]);
        for (ended, sums) in self.ended.iter_mut().zip(&self.arms[1..]) {
            if ended.is_none() {
                let (comparison, units) = match self.world.design {
                    Design::Paired { .. } => (compare_paired(rules, &self.paired), self.jobs),
                    _ => (compare(rules, control, sums, true), control.units + sums.units),
                };
                let over = comparison.verdict.is_final() || units >= comparison.max_units;
                *ended = over.then_some(comparison);
            }
        }
        let ended: Vec<_> = self.ended.iter().flatten().map(|one| ("candidate", one)).collect();
        let adopted = ended.iter().any(|(_, one)| one.verdict == Verdict::Adopt);
        (adopted || ended.len() == rules.candidates)
            .then(|| conclude(rules, control, &ended).verdict)
    }

    fn plain_look(&mut self) -> Option<Verdict> {
        let units = match self.world.design {
            Design::Paired { .. } => self.jobs,
            _ => self.arms[0].units + self.arms[1].units,
        };
        let out_of_time = units >= size(&self.world.rules).max_units;
        self.z_test.look(&self.world.rules).or(out_of_time.then_some(Verdict::Inconclusive))
    }
}
