//! A report reads the views as they stood, and holds up nobody while it does.

use std::sync::mpsc;
use std::time::Duration;

use holdgate_ledger::{Call, Cost, Event, Micros};
use serde_json::json;

use crate::events::{START, call, call_in_arm, cents, decisions, repriced, trial};
use crate::folder::{Folder, checkpoint_every, wait};

#[test]
fn a_snapshot_stays_as_it_was_through_later_events_checkpoints_and_merges() {
    let folder = Folder::new();
    let ledger = folder.open_with(checkpoint_every(4));
    let calls = |numbers: std::ops::Range<u64>| {
        numbers.map(|it| Event::Call(call(it, "job", START))).collect::<Vec<_>>()
    };
    ledger.store(&calls(0..10));
    let mut snapshot = ledger.view(|views| Ok(views.snapshot()));
    (1..20).for_each(|tens| _ = ledger.store(&calls(tens * 10..tens * 10 + 10)));
    assert_eq!(snapshot.spend(0..Micros::MAX, None).unwrap().totals.calls, 10);
    assert_eq!(snapshot.job("job").unwrap().unwrap().cost, cents(10));
    assert_eq!(snapshot.costliest_jobs(START)[0].calls, 10);
    assert_eq!(snapshot.call(call(10, "", START).id).unwrap(), None);
    assert_eq!(ledger.totals().calls, 200);
}

#[test]
fn a_query_that_takes_long_holds_up_no_other_read() {
    let folder = Folder::new();
    let (ledger, (go_on, paused)) = (folder.open(), mpsc::channel());
    let (began, has_begun) = mpsc::channel();
    let slow = ledger.query(move |snapshot| {
        began.send(()).unwrap();
        paused.recv().map(|()| Ok(snapshot.position())).unwrap()
    });
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| wait(slow));
        has_begun.recv().unwrap();
        ledger.store(&[Event::Call(call(1, "job", START))]);
        assert_eq!(ledger.totals().calls, 1);
        go_on.send(()).unwrap();
        assert_eq!(slow.join().unwrap().unwrap(), 0);
    });
}

#[test]
fn a_decision_is_stored_and_heard_while_the_fold_is_held_up() {
    let folder = Folder::new();
    let (ledger, (go_on, paused)) = (folder.open(), mpsc::channel());
    let (began, has_begun) = mpsc::channel();
    let stall = ledger.read(move |_| Ok(began.send(()).map(|()| paused.recv())));
    std::thread::scope(|scope| {
        scope.spawn(|| wait(stall));
        has_begun.recv().unwrap();
        wait(ledger.decide(&decisions(&["back"]), 0)).unwrap();
        wait(ledger.copy_latest_decisions());
        let heard = ledger.copied_decisions(0).map(|(decisions, _)| decisions);
        go_on.send(()).unwrap();
        assert_eq!(heard, ledger.is_shared().then(|| vec!["back".to_owned()]));
    });
    assert_eq!(ledger.decisions(), ["back"]);
}

#[test]
fn the_dearest_unit_is_found_again_whatever_changes_during_the_scan() {
    let costing = |number: u64, cost| Call {
        cost: Cost::Listed(cents(cost)),
        ..call_in_arm(1, number, &format!("job-{number}"), START)
    };
    let fall = |number, from, to| repriced(&costing(number, from), Cost::Listed(cents(to)), START);
    for (case, meanwhile, wanted) in [
        ("nothing", vec![], 9),
        ("the next dearest falls too", vec![fall(9, 9, 1)], 8),
        ("a dearer one comes", vec![Event::Call(costing(11, 10))], 10),
        ("a dearer one comes and falls", vec![Event::Call(costing(11, 10)), fall(11, 10, 2)], 9),
    ] {
        let (folder, test) = (Folder::new(), trial(1, START, json!({})));
        let (ledger, asked) = (folder.open(), [(1, test.plan.clone())]);
        ledger.store(&[Event::TrialOpened(test)]);
        ledger
            .store(&(1..10).chain([50]).map(|it| Event::Call(costing(it, it))).collect::<Vec<_>>());
        let look = |patience| wait(ledger.looks(&asked, patience)).unwrap().remove(0);
        assert_eq!(look(Duration::MAX).sums[1].cost_max, cents(50));
        ledger.store(&[fall(50, 50, 1)]);
        assert!(!look(Duration::ZERO).is_exact, "{case}");
        ledger.store(&meanwhile);
        assert_eq!(look(Duration::MAX).sums[1].cost_max, cents(wanted), "{case}");
    }
}
