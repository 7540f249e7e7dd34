//! A test's users move to disk once it has ended, and late news about them still counts.

use std::fs;

use holdgate_holdout::ArmSums;
use holdgate_ledger::{Call, Cost, Event, now};
use serde_json::json;

use crate::events::{START, call_in_arm, cents, outcome, repriced, trial};
use crate::folder::{Folder, Opened, checkpoint_every};

const USERS: u64 = 600;

fn job(number: u64) -> Call {
    let (user, task) = (number % USERS, format!("job-{number}"));
    Call {
        user: Some(format!("user-{user}").into()),
        ..call_in_arm((user % 2) as u8, number, &task, START)
    }
}

fn assert_matches_its_evidence(ledger: &Opened, units: u64) {
    let (look, mut sums) = (ledger.look(1, now()), vec![ArmSums::default(); 2]);
    let rows = ledger.view(|views| views.evidence(1)).units(look.position, look.mature_before);
    rows.unwrap().iter().for_each(|it| sums[usize::from(it.arm != "control")].add(&it.row));
    assert_eq!(
        (&look.sums, sums[0].units + sums[1].units, &look.pending),
        (&sums, units, &vec![0, 0])
    );
}

#[test]
fn an_ended_test_keeps_its_users_on_disk_and_its_sums_true() {
    let (folder, options) = (Folder::new(), checkpoint_every(100));
    let state_bytes = || fs::metadata(folder.join("views/0/state")).unwrap().len();
    let ledger = folder.open_with(options);
    ledger.store(&[Event::TrialOpened(trial(1, START, json!({"unit": "user"})))]);
    ledger.store(&(0..2 * USERS).map(job).map(Event::Call).collect::<Vec<_>>());
    assert_matches_its_evidence(&ledger, USERS);
    ledger.store(&vec![Event::Stopped(START); 500]);
    let while_running = state_bytes();
    ledger.store(&[Event::TrialClosed(1)]);
    ledger.store(&vec![Event::Stopped(START); 500]);
    assert!(while_running - state_bytes() > 10 * USERS, "{while_running}, {}", state_bytes());

    // So many users come back that they move to disk a second time.
    let dearer = |number| repriced(&job(number), Cost::Listed(cents(3 + number % 7)), START);
    ledger.store(&(0..300).map(dearer).collect::<Vec<_>>());
    assert_matches_its_evidence(&ledger, USERS);
    drop(ledger);
    let ledger = folder.open_with(options);
    let newcomer = Call { user: Some("new".into()), ..job(2 * USERS + 1) };
    ledger.store(&[
        Event::Call(job(2 * USERS + 2)),
        Event::Call(newcomer),
        dearer(USERS + 5),
        dearer(599),
    ]);
    ledger.store(&[Event::Outcome(outcome("job-7", true, START))]);
    assert_matches_its_evidence(&ledger, USERS + 1);
}
