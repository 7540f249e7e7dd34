//! An export restores the same ledger, and anything less than a whole one restores nothing.

use std::fs;

use holdgate_ledger::{Call, Cost, Event, Export, Exporter, LedgerError, LogStretch};
use holdgate_pricing::Usd;

use crate::events::{START, call, decisions};
use crate::figures::{assert_same, figures};
use crate::folder::{Folder, Opened, checkpoint_every, wait};
use crate::mix::Mix;
use crate::sample::commits;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/export-1.jsonl");

pub(crate) fn export(ledger: &Opened) -> String {
    let (mut exporter, mut text) = Exporter::begin();
    let mut next = Some(LogStretch::default());
    while let Some(stretch) = next {
        let page = wait(ledger.log_page(stretch)).unwrap();
        exporter.note(&page);
        text += &page.lines;
        next = page.following();
    }
    text + &exporter.finish()
}

fn export_of(events: &[Event]) -> String {
    let folder = Folder::new();
    let ledger = folder.open();
    ledger.store(events);
    export(&ledger)
}

pub(crate) fn restore(folder: &Folder, text: impl AsRef<[u8]>) -> Result<u64, LedgerError> {
    let export = Export::open(text.as_ref())?;
    match &folder.1 {
        Some(database) => wait(export.into_database(database)),
        None => export.into_folder(folder),
    }
}

/// An export without its first and last line, which depend on the release that wrote it.
fn event_lines(text: &str) -> Vec<&str> {
    text.lines().filter(|line| line.starts_with("{\"position\"")).collect()
}

pub(crate) fn assert_exported_as(text: &str, fixture: &str) {
    if std::env::var_os("HOLDGATE_WRITE_FIXTURE").is_some() && !fs::exists(fixture).unwrap() {
        fs::write(fixture, text).unwrap();
    }
    let wanted = fs::read_to_string(fixture).unwrap();
    assert_eq!(event_lines(text), event_lines(&wanted), "the format has changed");
    assert!(!text.contains("\"payload\""), "an ordinary event is not readable JSON");
}

#[test]
fn the_sample_is_written_as_in_the_export_s_fixture() {
    assert_exported_as(&export_of(&commits().concat()), FIXTURE);
}

#[test]
fn the_fixture_restores_also_with_other_line_endings() {
    let text = fs::read_to_string(FIXTURE).unwrap();
    for saved in [text.clone(), text.replace('\n', "\r\n"), text.trim().into(), text.clone() + "\n"]
    {
        let folder = Folder::new();
        assert_eq!(restore(&folder, saved).unwrap(), commits().concat().len() as u64);
        assert_eq!(event_lines(&export(&folder.open())), event_lines(&text));
    }
}

#[test]
fn a_restored_ledger_has_the_same_figures_at_the_same_positions() {
    for seed in 300..304 {
        let (mix, folder, copy) = (Mix::new(seed), Folder::new(), Folder::new());
        let ledger = folder.open_with(checkpoint_every(50));
        let end = ledger.store(&mix.events);
        restore(&copy, export(&ledger)).unwrap();
        let restored = copy.open();
        assert_eq!(restored.end(), end);
        assert_same(&figures(&restored, &mix), &figures(&ledger, &mix), &format!("seed {seed}"));
    }
}

#[test]
fn a_log_of_several_pages_ends_where_it_ended_at_the_first() {
    let (folder, copy, text) = (Folder::new(), Folder::new(), "x".repeat(900_000));
    let ledger = folder.open();
    let end = ledger.store(&decisions(&[text.as_str(); 7]));
    restore(&copy, export(&ledger)).unwrap();
    assert_eq!(copy.open().decisions().len(), 7);
    let first = wait(ledger.log_page(LogStretch::default())).unwrap();
    ledger.store(&decisions(&["later"]));
    let second = wait(ledger.log_page(first.following().unwrap())).unwrap();
    assert_eq!((first.end, second.next, second.lines.lines().count()), (end, None, 2));
    for (from, end) in [(1, None), (u64::MAX, None), (0, Some(u64::MAX))] {
        let stretch = LogStretch { from: Some(from), start: None, end };
        assert!(matches!(wait(ledger.log_page(stretch)), Err(LedgerError::NoRecord(_))));
    }
}

#[test]
fn a_cost_that_no_file_may_state_is_restored_too() {
    let cost = Usd::from_units(1 << 100);
    let text =
        export_of(&[Event::Call(Call { cost: Cost::Listed(cost), ..call(1, "job", START) })]);
    let folder = Folder::new();
    restore(&folder, text).unwrap();
    assert_eq!(folder.open().totals().cost_usd, cost);
}

#[test]
fn a_cut_or_edited_export_restores_nothing() {
    let (text, folder) = (fs::read_to_string(FIXTURE).unwrap(), Folder::new());
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let cuts = (0..text.len() - 1).step_by(211).map(|end| text[..end].to_string());
    let prefixes = (0..lines.len()).map(|kept| lines[..kept].concat());
    let holes = (0..lines.len()).map(|gone| [&lines[..gone], &lines[gone + 1..]].concat().concat());
    let edits = [
        text.replacen("\"0.06\"", "\"0.07\"", 1),
        text.replacen("\"triage\"", "\"tirage\"", 1),
        text.replacen(lines[3], &lines[3].repeat(2), 1),
        text.replacen(":1}", ":2}", 1),
        text.replacen(":1}", ":3}", 1),
        text.repeat(2),
        format!("{}{}", lines[0], "x".repeat(9 << 20)),
    ];
    for (case, broken) in cuts.chain(prefixes).chain(holes).chain(edits).enumerate() {
        let refused = restore(&folder, broken);
        assert!(matches!(refused, Err(LedgerError::BadExport { .. })), "case {case}: {refused:?}");
    }
    restore(&folder, &text).unwrap();
    assert_eq!(event_lines(&export(&folder.open())), event_lines(&text));
}

#[test]
fn a_ledger_that_holds_anything_is_refused_and_left_alone() {
    let folder = Folder::new();
    folder.open().store(&decisions(&["mine"]));
    let refused = restore(&folder, fs::read(FIXTURE).unwrap());
    assert!(matches!(refused, Err(LedgerError::NotEmpty(_))), "{refused:?}");
    assert_eq!(folder.open().decisions(), ["mine"]);
}
