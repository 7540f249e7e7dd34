//! Format 1, pinned by a data folder that is checked in. `tests/data/README.md` says how it is made.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use holdgate_ledger::{Cost, Event, Micros, Options, RollUp, Split, Tags, Totals, TrialRollUp};

use crate::events::{DAY, START, call, cents, decisions};
use crate::export::{assert_exported_as, export, restore};
use crate::folder::{Files, Folder, Opened, files_under};
use crate::retention::drop_before;
use crate::sample::{commits, commits_of_a_shadow_test, commits_of_format_2, commits_to_shorten};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1");
const SHORTENED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1-shortened");
const SHORTENED_EXPORT: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/export-1-shortened.jsonl");
const TAGGED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-2-tags");
const TAGGED_EXPORT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/export-2-tags.jsonl");

/// Call it before the ledger closes, which adds the time of day.
pub(crate) fn assert_written_as(folder: &Folder, fixture: &str) {
    let log = folder.log_files().into_iter().map(|(name, it)| (Path::new("log").join(name), it));
    let (written, fixture) = (log.collect::<Files>(), Path::new(fixture));
    if std::env::var_os("HOLDGATE_WRITE_FIXTURE").is_some() && !fixture.exists() {
        fs::create_dir_all(fixture.join("log")).unwrap();
        fs::copy(folder.join("FORMAT"), fixture.join("FORMAT")).unwrap();
        written.iter().for_each(|(name, bytes)| fs::write(fixture.join(name), bytes).unwrap());
    }
    let mut wanted = files_under(fixture);
    wanted.retain(|name, _| name.starts_with("log"));
    assert!(wanted == written, "the format has changed");
}

fn holding_the_sample(folder: &Folder) -> Opened {
    let ledger = folder.open_with(Options { segment_bytes: 1000, ..Options::default() });
    commits().iter().for_each(|events| _ = ledger.store(events));
    ledger
}

#[test]
fn the_sample_is_written_as_in_the_fixture() {
    let folder = Folder::new();
    let _ledger = holding_the_sample(&folder);
    assert_written_as(&folder, FIXTURE);
}

#[test]
fn the_sample_is_written_shortened_as_in_its_fixtures() {
    let folder = Folder::new();
    let ledger = holding_the_sample(&folder);
    let look = ledger.look(1, START + DAY);
    let (tags, mut commits) =
        (Tags::new([("team", "search"), ("city", "München")]), commits_to_shorten());
    for event in commits.iter_mut().flatten() {
        if let Event::Call(call) = event {
            (call.tags, call.usage.cache_write, call.usage.cache_write_1h) =
                (tags.clone().unwrap(), 3, 2);
        }
    }
    commits.iter().for_each(|events| _ = ledger.store(events));
    drop_before(&ledger, START + DAY, &[look]);
    assert_written_as(&folder, TAGGED);
    assert_exported_as(&export(&ledger), TAGGED_EXPORT);
}

#[test]
fn the_shortened_fixtures_open_whole() {
    let judged = Folder::holding(&files_under(FIXTURE.as_ref())).open().end();
    for (fixture, exported) in [(SHORTENED, SHORTENED_EXPORT), (TAGGED, TAGGED_EXPORT)] {
        let (folder, restored) = (Folder::holding(&files_under(fixture.as_ref())), Folder::new());
        restore(&restored, fs::read(exported).unwrap()).unwrap();
        for ledger in [folder.open(), restored.open()] {
            let totals = ledger.totals();
            assert_eq!((totals.calls, totals.jobs, totals.cost_usd), (43, 42, cents(41)));
            let units = ledger.view(|views| views.evidence(1)).units(judged, START + DAY).unwrap();
            assert_eq!(
                units.iter().map(|it| it.row.cost).collect::<Vec<_>>(),
                [cents(3), cents(6)]
            );
            let period = ledger.view(|views| views.period(4, &(START..START + DAY)));
            assert_eq!(period.arms[&1].cost, cents(15));
            assert!(ledger.view(|views| views.job("job-100")).is_none());
            let by_city = Split::new(0..Micros::MAX, vec!["tag:city".parse().unwrap()], vec![]);
            let spend = ledger.view(move |views| views.snapshot().split(&by_city)).unwrap();
            let (keys, dearest) = &spend.groups[0];
            // Format 1 kept no count of cache writes, and unknown is not zero.
            let wanted =
                if fixture == TAGGED { (Some("München"), 31, Some(93)) } else { (None, 43, None) };
            assert_eq!(
                (keys[0].as_deref(), dearest.totals.calls, dearest.cache_write_tokens),
                wanted
            );
        }
    }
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

#[test]
fn a_folder_keeps_format_1_until_it_holds_what_the_first_release_would_misread() {
    for newer in [decisions(&["{}"]), commits_of_format_2().remove(2)] {
        let folder = Folder::holding(&files_under(FIXTURE.as_ref()));
        let format = || fs::read_to_string(folder.join("FORMAT")).unwrap();
        folder.open().store(&[Event::Call(call(99, "job", START))]);
        assert_eq!(format(), "holdgate ledger format 1\n");
        folder.open().store(&newer);
        assert_eq!(format(), "holdgate ledger format 2\n");
    }
}

#[derive(serde::Deserialize)]
struct Line {
    event: Option<Event>,
}

/// A new variant stops this from compiling: give it the next number, and a place in the sample.
#[test]
fn the_sample_holds_every_kind_of_event_and_cost() {
    let (mut events, mut costs) = (BTreeSet::new(), BTreeSet::new());
    let shortened = fs::read_to_string(SHORTENED_EXPORT).unwrap();
    let lines = shortened.lines().map(|line| serde_json::from_str::<Line>(line).unwrap());
    for event in [commits(), commits_of_format_2(), commits_of_a_shadow_test()]
        .concat()
        .concat()
        .into_iter()
        .chain(lines.filter_map(|line| line.event))
    {
        events.insert(match event {
            Event::Call(call) => {
                costs.insert(match call.cost {
                    Cost::Listed(_) => 0,
                    Cost::Reported(_) => 1,
                    Cost::Unbilled => 2,
                    Cost::Unknown { .. } => 3,
                    Cost::Unmetered => 4,
                    Cost::Unrated { .. } => 5,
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
            Event::Shortened(_) => 11,
            Event::Moved(_) => 12,
            Event::RolledUp(RollUp::Spend(_)) => 13,
            Event::RolledUp(RollUp::Trial { part, .. }) => match part {
                TrialRollUp::Period(_) => 14,
                TrialRollUp::User { .. } => 15,
                TrialRollUp::UnmatchedOutcomes(_) => 16,
                TrialRollUp::Watched { .. } => 17,
            },
            Event::Graded(_) => 18,
            Event::Labelled(_) => 19,
            Event::ErrorCode(_) => 20,
            Event::Refused(_) => 21,
            Event::Mirrored(_) => 22,
        });
    }
    assert_eq!((events, costs), ((0..=22).collect(), (0..=5).collect()));
}
