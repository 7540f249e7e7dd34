//! The log says where it may lack calls.

use holdgate_ledger::{Event, Gap, Micros, now};

use crate::events::{SECOND, START, call};
use crate::folder::{Folder, checkpoint_every, files_under};

/// What a crash would leave of a folder that is in use.
fn crashed(folder: &Folder) -> Folder {
    Folder::holding(&files_under(folder))
}

#[test]
fn a_crash_leaves_one_gap_from_the_last_call_to_the_restart() {
    let folder = Folder::new();
    let ledger = folder.open();
    ledger.store(&[Event::Call(call(1, "job", START))]);
    let (folder, before) = (crashed(&folder), now());
    let gaps = folder.open_with(checkpoint_every(1)).gaps();
    let [Gap { since: Some(since), until, crashes: 1, unrecorded_calls: 0 }] = gaps[..] else {
        panic!("{gaps:?}")
    };
    assert!((START - SECOND..START).contains(&since) && until >= before, "{gaps:?}");
    assert_eq!(folder.open().gaps(), gaps);
    folder.delete_views();
    assert_eq!(folder.open().gaps(), gaps);
}

#[test]
fn a_crash_before_the_first_write_of_a_run_is_a_gap_and_a_stop_is_none() {
    let folder = Folder::new();
    let first_run = folder.open();
    assert_eq!(crashed(&folder).open().gaps()[0].since, None);
    let before_stop = now();
    drop(first_run);
    let second_run = folder.open();
    assert_eq!(second_run.gaps(), []);
    assert!(crashed(&folder).open().gaps()[0].since >= Some(before_stop));
}

fn one_call(at: Micros) -> Event {
    Event::Gap(Gap { since: Some(at), until: at, crashes: 0, unrecorded_calls: 1 })
}

#[test]
fn a_gap_touches_only_the_times_that_it_overlaps() {
    let folder = Folder::new();
    let ledger = folder.open();
    ledger.store(&[one_call(START)]);
    let count = |times| ledger.view(move |views| Ok(views.gaps(&times).len()));
    assert_eq!([0..START, START..START + 1, START + 1..Micros::MAX].map(count), [0, 1, 0]);
}

#[test]
fn very_many_gaps_are_joined_and_keep_their_sum_and_reach() {
    let folder = Folder::new();
    let ledger = folder.open();
    ledger.store(&(START..START + 3000).map(one_call).collect::<Vec<_>>());
    let gaps = ledger.gaps();
    assert_eq!((gaps.len(), gaps[0].since, gaps[999].until), (1000, Some(START), START + 2999));
    assert_eq!(gaps.iter().map(|gap| gap.unrecorded_calls).sum::<u64>(), 3000);
}
