//! How many runs of one scenario ended in each way.

use holdgate_holdout::Verdict;
use holdgate_holdout::describe::{count, rate};

use crate::experiment::{self, Ending};
use crate::world::World;

pub(crate) struct Tally(Vec<Ending>);

impl Tally {
    /// holdgate's endings, then the z-test's on the same jobs. Run `n` has the seed `n`.
    pub(crate) fn of(world: &World, runs: u64) -> [Self; 2] {
        let (ours, plain) = (0..runs).map(|seed| experiment::run(world, seed)).unzip();
        [Self(ours), Self(plain)]
    }

    pub(crate) fn share(&self, verdicts: &[Verdict]) -> f64 {
        let hits = self.0.iter().filter(|ending| verdicts.contains(&ending.verdict));
        hits.count() as f64 / self.0.len() as f64
    }

    pub(crate) fn mean(&self, of: fn(&Ending) -> u64) -> u64 {
        self.0.iter().map(of).sum::<u64>() / self.0.len() as u64
    }

    pub(crate) fn jobs(&self) -> Vec<u64> {
        self.0.iter().map(|ending| ending.jobs).collect()
    }
}

pub(crate) fn percent(share: f64) -> String {
    rate(Some(share))
}

pub(crate) fn median(mut values: Vec<u64>) -> String {
    values.sort_unstable();
    values.get(values.len() / 2).map_or("-".into(), |middle| count(*middle))
}
