//! The money that is set aside for open calls, so that a burst cannot spend the same room twice.
//!
//! Only calls under a limit come here. Each replica has reservations of its own.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_ledger::JobKey;
use holdgate_pricing::Usd;
use smallvec::SmallVec;

/// Whose spend a limit bounds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Account {
    Key(CompactString),
    Agent(CompactString),
    Job(JobKey),
}

/// The sum that is reserved in each account with open calls.
#[derive(Default)]
pub(crate) struct Reservations(Mutex<HashMap<Account, Usd>>);

/// One call's share of the reservations, which is given back on drop.
pub(crate) struct SpendReservation {
    all: Arc<Reservations>,
    accounts: SmallVec<[Account; 1]>,
    amount: Usd,
}

/// A bound on an account's spend.
pub(crate) trait Limit {
    fn account(&self) -> &Account;

    /// What is left of the limit after recorded spend.
    fn room(&self) -> Usd;
}

impl Reservations {
    fn lock(&self) -> MutexGuard<'_, HashMap<Account, Usd>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reserves `amount` under all of `limits`, or returns the first whose room is taken.
    ///
    /// Any room at all admits a call, so that an estimate which is too high never shuts out a client
    /// that calls in turn. The room is read under the lock, and a call's cost is recorded before its
    /// reservation is given back, so no call is ever in neither sum.
    pub(crate) fn reserve<'a, L: Limit>(
        self: &Arc<Self>,
        limits: &'a [L],
        amount: Usd,
    ) -> Result<SpendReservation, &'a L> {
        let mut reserved = self.lock();
        let is_taken = |it: &&L| reserved.get(it.account()).is_some_and(|sum| *sum >= it.room());
        limits.iter().find(is_taken).map_or(Ok(()), Err)?;
        let mut accounts: SmallVec<[Account; 1]> =
            limits.iter().map(|it| it.account().clone()).collect();
        // Two tests may cap one job.
        accounts.dedup();
        for account in &accounts {
            *reserved.entry(account.clone()).or_default() += amount;
        }
        Ok(SpendReservation { all: Arc::clone(self), accounts, amount })
    }
}

impl Drop for SpendReservation {
    fn drop(&mut self) {
        let mut reserved = self.all.lock();
        for account in self.accounts.drain(..) {
            if let Entry::Occupied(mut sum) = reserved.entry(account) {
                match sum.get().saturating_sub(self.amount) {
                    Usd::ZERO => _ = sum.remove(),
                    rest => *sum.get_mut() = rest,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Limit for (Account, u64) {
        fn account(&self) -> &Account {
            &self.0
        }

        fn room(&self) -> Usd {
            Usd::from_dollars(self.1)
        }
    }

    #[test]
    fn a_call_reserves_under_all_of_its_limits_or_under_none() {
        let (all, two) = (Arc::<Reservations>::default(), Usd::from_dollars(2));
        let limits = [(Account::Key("app".into()), 5), (Account::Agent("helper".into()), 3)];
        let open = [all.reserve(&limits, two).unwrap(), all.reserve(&limits, two).unwrap()];
        assert_eq!(all.reserve(&limits, two).err(), Some(&limits[1]));
        assert!(all.reserve(&limits[..1], two).is_ok());
        drop(open);
        assert!(all.lock().is_empty());
    }
}
