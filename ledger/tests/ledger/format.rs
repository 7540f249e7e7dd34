//! Format 1, pinned by a data folder that is checked in. `tests/data/README.md` says how it is made.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use holdgate_ledger::{Cost, Event, Options, Totals};

use crate::events::{DAY, START, cents};
use crate::folder::{Folder, files_under};
use crate::sample::commits;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1");

#[test]
fn the_sample_is_written_as_in_the_fixture() {
    let folder = Folder::new();
    let ledger = folder.open_with(Options { segment_bytes: 1000, ..Options::default() });
    commits().iter().for_each(|events| _ = ledger.store(events));
    // Before the ledger closes, which adds the time of day.
    let log = folder.log_files().into_iter().map(|(name, it)| (Path::new("log").join(name), it));
    let written =
        log.chain([("FORMAT".into(), fs::read(folder.join("FORMAT")).unwrap())]).collect();
    if std::env::var_os("HOLDGATE_WRITE_FIXTURE").is_some() {
        _ = fs::remove_dir_all(FIXTURE);
        fs::create_dir_all(Path::new(FIXTURE).join("log")).unwrap();
        for (name, bytes) in &written {
            fs::write(Path::new(FIXTURE).join(name), bytes).unwrap();
        }
    }
    assert!(files_under(FIXTURE.as_ref()) == written, "the format has changed");
}

#[test]
fn the_fixture_opens_whole() {
    let files = files_under(FIXTURE.as_ref());
    let folder = Folder::holding(&files);
    let ledger = folder.open();
    let log = files.iter().filter(|(name, _)| name.starts_with("log"));
    assert_eq!(ledger.end(), log.map(|(_, bytes)| bytes.len() as u64).sum::<u64>());
    assert_eq!(ledger.decisions(), [r#"{"any":"text"}"#]);
    let totals = Totals {
        calls: 12,
        charges: 1,
        unpriced_calls: 8,
        estimated_calls: 1,
        unmetered_calls: 1,
        jobs: 11,
        cost_usd: cents(10),
        estimate_usd: cents(30),
        input_tokens: 2300,
        cache_read_tokens: 90,
        output_tokens: 330,
    };
    assert_eq!(ledger.totals(), totals);
    let rows = ledger.look(1, START + DAY).sums.into_iter().map(|sums| sums.total);
    let rows: Vec<_> =
        rows.map(|it| (it.calls, it.cost, it.score, it.capped, it.fell_back)).collect();
    assert_eq!(rows, [(1, cents(6), 1_000_000, 1, 0), (2, cents(3), 750_000, 0, 1)]);
    assert_eq!(ledger.look(3, START + 1).pending, [0, 1]);
    let outcome = ledger.view(|views| views.job("new")).unwrap().outcome.unwrap();
    assert_eq!((outcome.human_minutes, outcome.incident), (Some(2.5), Some(cents(900))));
}

/// A new variant stops this from compiling: give it the next number, and a place in the sample.
#[test]
fn the_sample_holds_every_kind_of_event_and_cost() {
    let (mut events, mut costs) = (BTreeSet::new(), BTreeSet::new());
    for event in commits().concat() {
        events.insert(match event {
            Event::Call(call) => {
                costs.insert(match call.cost {
                    Cost::Listed(_) => 0,
                    Cost::Reported(_) => 1,
                    Cost::Unbilled => 2,
                    Cost::Unknown { .. } => 3,
                    Cost::Unmetered => 4,
                });
                0
            }
            Event::Outcome(_) => 1,
            Event::Capped(_) => 2,
            Event::Repriced(_) => 3,
            Event::TrialOpened(_) => 4,
            Event::TrialClosed(_) => 5,
            Event::Decision(_) => 6,
            Event::Stopped(_) => 7,
            Event::Gap(_) => 8,
            Event::Enrolled(_) => 9,
            Event::Withdrawn(_) => 10,
        });
    }
    assert_eq!((events, costs), ((0..=10).collect(), (0..=4).collect()));
}
