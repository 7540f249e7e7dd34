//! A shadow test's pairs: when they count, and that nothing which rewrites or rereads the log
//! changes them.

use std::fs;

use holdgate_holdout::shadow::{Finding, PairCounts};
use holdgate_ledger::{
    Acceptable, Call, Compared, Cost, Event, Micros, MirrorEnd, MirrorStep, PairId, ShadowLook,
};

use crate::events::{DAY, MINUTE, SECOND, START, call, cents, repriced, shadow_test};
use crate::export::{assert_exported_as, export, restore};
use crate::folder::{Folder, Opened, checkpoint_every, files_under};
use crate::format::assert_written_as;
use crate::retention::{calls, drop_before};
use crate::sample::commits_of_a_shadow_test;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-2-shadow");
const EXPORT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/export-2-shadow.jsonl");

fn look(ledger: &Opened, now: Micros) -> ShadowLook {
    ledger.look(1, now).shadow.unwrap()
}

fn counts(ledger: &Opened, now: Micros) -> PairCounts {
    look(ledger, now).evidence[0].counts()
}

/// The step that takes `call`, whose copy counts as lost three minutes later.
fn taken(call: &Call) -> Event {
    let (task, due) = (call.task_id(), Some(call.started + 3 * MINUTE));
    MirrorStep::Taken { task, call: call.id, cost: call.cost.into(), due }.at(1, call.started)
}

fn compared(call: &Call, finding: Finding) -> Event {
    MirrorStep::Compared(Compared::new(PairId::new(call.id, 1), finding)).at(1, call.started)
}

#[test]
fn the_sample_is_written_as_in_the_fixtures() {
    let folder = Folder::new();
    let ledger = folder.open();
    commits_of_a_shadow_test().iter().for_each(|events| _ = ledger.store(events));
    assert_written_as(&folder, FIXTURE);
    assert_exported_as(&export(&ledger), EXPORT);
}

#[test]
fn the_fixtures_open_whole() {
    let (folder, restored) = (Folder::holding(&files_under(FIXTURE.as_ref())), Folder::new());
    restore(&restored, fs::read(EXPORT).unwrap()).unwrap();
    for ledger in [folder.open(), restored.open()] {
        let (it, mirroring) = (counts(&ledger, START + MINUTE), look(&ledger, START).mirroring);
        assert_eq!(
            [it.pairs, it.same, it.better, it.worse, it.labelled, it.waiting, it.missing],
            [14, 1, 3, 5, 1, 2, 2]
        );
        assert_eq!((mirroring.skipped.len(), mirroring.end), (8, Some(MirrorEnd::SpendLimit)));
    }
}

#[test]
fn a_slow_copy_holds_back_the_later_jobs_until_it_counts_as_lost() {
    let folder = Folder::new();
    let (ledger, slow, quick) =
        (folder.open(), call(1, "slow", START), call(2, "quick", START + SECOND));
    let twice = [taken(&slow), taken(&quick), compared(&quick, Finding::Same)];
    ledger.store(&[&[shadow_test(START)], &twice[..], &twice[..]].concat());
    assert_eq!(
        (counts(&ledger, START + 2 * MINUTE).pairs, look(&ledger, START + 2 * MINUTE).pending),
        (0, 2)
    );
    let lost = counts(&ledger, START + 3 * MINUTE);
    assert_eq!([lost.pairs, lost.missing, lost.several_calls], [2, 1, 0]);
    ledger.store(&[compared(&slow, Finding::Different)]);
    for (now, waiting, missing) in
        [(START + 4 * MINUTE, 1, 0), (START + DAY, 0, 1), (START + 4 * MINUTE, 1, 0)]
    {
        assert_eq!(
            [counts(&ledger, now).waiting, counts(&ledger, now).missing],
            [waiting, missing]
        );
    }
}

#[test]
fn the_call_with_the_lowest_hash_is_the_pair_in_whatever_order_replicas_report() {
    let Event::TrialOpened(trial) = shadow_test(START) else { panic!() };
    let mut calls: Vec<_> = (1..=5).map(|number| call(number, "talk", START)).collect();
    calls.sort_by_key(|it| trial.plan.pair_assigner().draw(it.id.text().as_bytes()));
    for turn in 0..calls.len() {
        let folder = Folder::new();
        let ledger = folder.open();
        ledger.store(&[shadow_test(START)]);
        for place in (0..calls.len()).map(|place| (place + turn) % calls.len()) {
            let finding = if place == 0 { Finding::Refused } else { Finding::Same };
            ledger.store(&[taken(&calls[place]), compared(&calls[place], finding)]);
        }
        let it = counts(&ledger, START + MINUTE);
        assert_eq!([it.pairs, it.refused, it.several_calls], [1, 1, 1]);
    }
}

#[test]
fn retention_a_checkpoint_a_rebuild_and_an_export_change_no_pair() {
    let (folder, copy, now) = (Folder::new(), Folder::new(), START + 9 * DAY);
    let ledger = folder.open_with(checkpoint_every(16));
    let (control, account) = (call(1, "job", START), Some(Call::account_of_shadow_test("copy")));
    let own = Call {
        agent: account.clone(),
        key: account,
        cost: Cost::Listed(cents(3)),
        ..call(2, "own", START)
    };
    let label = Some(Acceptable::new(true, false));
    ledger.store(&[
        shadow_test(START),
        Event::Call(control.clone()),
        taken(&control),
        Event::Call(own),
    ]);
    ledger.store(&[
        compared(&control, Finding::Different),
        repriced(&control, Cost::Listed(cents(77)), START),
    ]);
    ledger.store(&[MirrorStep::Labelled { pair: PairId::new(control.id, 1), label }.at(1, START)]);
    ledger.store(&[calls(100..400, START), calls(400..401, START + 5 * DAY)].concat());
    let state = |ledger: &Opened| {
        let it = look(ledger, now);
        let mut log = crate::folder::wait(ledger.read(|views| views.pair_log(1))).unwrap();
        (log.pairs(1, it.steps, now).unwrap(), it.evidence, it.mirroring)
    };
    let before = state(&ledger);
    assert_eq!(
        (before.0[0].1.control.cost, before.1[0].counts().worse, before.2.cost),
        (cents(77), 1, cents(3))
    );
    drop_before(&ledger, START + 2 * DAY, &[]);
    assert_eq!(state(&ledger), before);
    restore(&copy, export(&ledger)).unwrap();
    assert_eq!(state(&copy.open()), before);
    drop(ledger);
    assert_eq!(state(&folder.open()), before);
    folder.delete_views();
    assert_eq!(state(&folder.open()), before);
}
