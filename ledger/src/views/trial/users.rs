//! Each user's jobs added up, where users are the units.
//!
//! A test may have millions of users, so their rows are packed. Once it has ended they move to a
//! segment file, from which a late outcome or price recalls the one row that it changes.

use std::collections::{BTreeMap, BTreeSet};

use holdgate_holdout::UnitRow;
use holdgate_store::StoreError;
use holdgate_store::checkpoint::Segments;
use holdgate_store::segment::{Key, SegmentWriter};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::error::Result;
use crate::views::tables;

const USERS_PER_PAGE: usize = 256;
/// The longest that postcard can make a [`UnitRow`], with room to spare.
const LONGEST_ROW: usize = 256;

/// An arm's place, and the hash of a user's id.
type User = (u8, u64);

/// A row in postcard, less the zeros at its end. Most take a tenth of a [`UnitRow`]'s bytes.
#[derive(Clone, Default, Serialize, Deserialize)]
struct PackedRow(SmallVec<[u8; 16]>);

impl PackedRow {
    fn new(row: &UnitRow) -> Self {
        let mut buffer = [0; LONGEST_ROW];
        let bytes = postcard::to_slice(row, &mut buffer).unwrap_or_default();
        let length = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        Self(SmallVec::from_slice(&bytes[..length]))
    }

    fn row(&self) -> UnitRow {
        let mut buffer = [0; LONGEST_ROW];
        buffer.iter_mut().zip(&self.0).for_each(|(place, byte)| *place = *byte);
        postcard::from_bytes(&buffer).unwrap_or_default()
    }
}

/// One arm's rows, by user. Unlike a hash table, a tree never needs twice its size in order to
/// grow.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct PackedRows(BTreeMap<u64, PackedRow>);

impl PackedRows {
    /// Replaces one job's part in a user's row. Returns that row before and after.
    pub(super) fn replace(
        &mut self,
        user: u64,
        before: Option<&UnitRow>,
        after: &UnitRow,
    ) -> (UnitRow, UnitRow) {
        let packed = self.0.entry(user).or_default();
        let (earlier, mut row) = (packed.row(), packed.row());
        before.into_iter().for_each(|before| row.remove(before));
        row.add(after);
        *packed = PackedRow::new(&row);
        (earlier, row)
    }

    pub(super) fn into_rows(self) -> impl Iterator<Item = (u64, UnitRow)> {
        self.0.into_iter().map(|(user, packed)| (user, packed.row()))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Arm {
    /// Each user's mature jobs. A row here is newer than any on disk.
    mature: PackedRows,
    /// The users who have only jobs that are still inside their window.
    waiting: BTreeSet<u64>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::views) struct Users {
    arms: Vec<Arm>,
    /// How many times rows have been moved to disk.
    spills: u16,
}

fn page_key(trial: u32, spill: u16, (arm, user): User) -> Key {
    (tables::USERS, u64::from(trial) << 32 | u64::from(spill) << 8 | u64::from(arm), user)
}

impl Users {
    pub(super) fn new(arms: usize) -> Self {
        Self { arms: vec![Arm::default(); arms], spills: 0 }
    }

    pub(super) fn in_memory(&self) -> usize {
        self.arms.iter().map(|arm| arm.mature.0.len() + arm.waiting.len()).sum()
    }

    /// Enrols a user, and returns whether the user is new.
    pub(super) fn enrol(&mut self, (arm, user): User) -> bool {
        let arm = self.arms.get_mut(usize::from(arm));
        arm.is_some_and(|arm| !arm.mature.0.contains_key(&user) && arm.waiting.insert(user))
    }

    /// Replaces one mature job's part in a user's row. Returns that row before and after.
    pub(super) fn replace(
        &mut self,
        (arm, user): User,
        before: Option<&UnitRow>,
        after: &UnitRow,
    ) -> (UnitRow, UnitRow) {
        let Some(arm) = self.arms.get_mut(usize::from(arm)) else { return Default::default() };
        arm.waiting.remove(&user);
        arm.mature.replace(user, before, after)
    }

    /// The mature rows that are in memory, in the order of their users.
    pub(super) fn rows(&self) -> impl Iterator<Item = (User, UnitRow)> {
        (0..).zip(&self.arms).flat_map(|(place, arm)| {
            arm.mature.0.iter().map(move |(user, packed)| ((place, *user), packed.row()))
        })
    }

    /// Brings a user's row back into memory, if it is on disk.
    pub(super) fn recall(&mut self, trial: u32, user: User, segments: &Segments) -> Result<()> {
        let arm = self.arms.get_mut(usize::from(user.0)).filter(|_| self.spills > 0);
        let Some(arm) = arm.filter(|arm| !arm.mature.0.contains_key(&user.1)) else {
            return Ok(());
        };
        for spill in (0..self.spills).rev() {
            // A page is filed under its last user.
            let key = page_key(trial, spill, user);
            let keys = key..(key.0, key.1 + 1, 0);
            for segment in segments {
                let Some(page) = segment.pages(keys.clone()).first() else { continue };
                let mut rows = segment.read::<Vec<(u64, PackedRow)>>(page)?.into_iter();
                if let Some((user, packed)) = rows.find(|(other, _)| *other == user.1) {
                    arm.mature.0.insert(user, packed);
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub(in crate::views) fn write_run(
        &self,
        trial: u32,
        writer: &mut SegmentWriter,
    ) -> Result<(), StoreError> {
        for (place, arm) in (0..).zip(&self.arms) {
            let mut rows = arm.mature.0.iter();
            while let page @ [.., (last, _)] =
                &rows.by_ref().take(USERS_PER_PAGE).collect::<Vec<_>>()[..]
            {
                writer.add(page_key(trial, self.spills, (place, **last)), &page)?;
            }
        }
        Ok(())
    }

    /// What remains in memory once [`Self::write_run`] has put every row on disk.
    pub(in crate::views) fn spilled(&self) -> Self {
        Self { spills: self.spills.saturating_add(1), ..Self::new(self.arms.len()) }
    }
}
