//! Which arm a unit belongs to. This is a format: every release and every auditor gets the same
//! arm.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

/// Assigns the units of one experiment.
#[derive(Clone, Debug)]
pub struct Assigner {
    prefix: Sha256,
    /// Where each candidate's slice of the draws ends, in units of 2⁻⁶⁴.
    slice_ends: Vec<u128>,
}

impl Assigner {
    pub fn new(experiment: &str, seed: u64, share: f64, candidates: usize) -> Self {
        // Scaling by a power of two is exact, so comparing integers equals comparing draw ÷ 2⁶⁴.
        let slice_ends = (1..=candidates)
            .map(|nth| (nth as f64 * share * 2f64.powi(64)).ceil() as u128)
            .collect();
        Self {
            prefix: Sha256::new().chain_update(format!("holdgate/1\0{experiment}\0{seed}\0")),
            slice_ends,
        }
    }

    /// Returns the unit's arm: 0 for control, or else the candidate's place in name order, from 1.
    pub fn arm(&self, unit_id: &[u8]) -> usize {
        let draw = u128::from(self.draw(unit_id));
        self.slice_ends.iter().position(|end| draw < *end).map_or(0, |index| index + 1)
    }

    /// The seeded hash that decides the arm. It also puts ids into a seeded order.
    pub fn draw(&self, unit_id: &[u8]) -> u64 {
        ChaCha8Rng::from_seed(self.prefix.clone().chain_update(unit_id).finalize().into())
            .next_u64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_never_change() {
        let assigner = Assigner::new("try-mini", 42, 0.5, 1);
        assert_eq!(assigner.draw(b"ticket-1"), 5_660_029_313_816_765_373);
        assert_eq!(assigner.draw(b"ticket-2"), 13_537_070_436_673_250_825);
        assert_eq!([assigner.arm(b"ticket-1"), assigner.arm(b"ticket-2")], [1, 0]);
    }

    #[test]
    fn candidates_take_consecutive_slices_from_zero() {
        // The two draws are 0.307 and 0.734.
        for (share, candidates, want) in
            [(0.25, 3, [2, 3]), (0.2, 3, [2, 0]), (0.3, 1, [0, 0]), (0.31, 1, [1, 0])]
        {
            let assigner = Assigner::new("try-mini", 42, share, candidates);
            assert_eq!(
                [assigner.arm(b"ticket-1"), assigner.arm(b"ticket-2")],
                want,
                "{candidates} at {share}"
            );
        }
    }
}
