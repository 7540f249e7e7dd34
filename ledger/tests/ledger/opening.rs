//! Which folders open, who may hold one, and how a log grows and closes.

use std::path::PathBuf;

use holdgate_ledger::{Event, LedgerError, Options, read_decisions};

use crate::events::{START, call, decisions};
use crate::folder::{Files, Folder, files_under, wait};

fn one_file(name: &str, text: &str) -> Files {
    [(PathBuf::from(name), text.into())].into()
}

#[test]
fn a_folder_has_one_writer_and_any_number_of_readers() {
    let folder = Folder::new();
    let ledger = folder.open();
    ledger.store(&decisions(&["kept"]));
    assert!(matches!(folder.refusal(), LedgerError::Locked(_)));
    assert_eq!(read_decisions(&folder).unwrap(), ["kept"]);
    ledger.store(&decisions(&["still kept"]));
    ledger.close().unwrap();
    assert_eq!(folder.open().decisions(), ["kept", "still kept"]);
}

#[test]
fn newer_and_foreign_folders_are_refused_untouched() {
    for (name, text, complaint) in [
        ("FORMAT", "holdgate ledger format 999\n", "format 999, from a newer holdgate"),
        ("FORMAT", "another program's format 1\n", "not holdgate's"),
        ("FORMAT", "", "not holdgate's"),
        ("notes.txt", "mine", "not holdgate's"),
        ("views/holiday.jpg", "mine", "not holdgate's"),
    ] {
        let files = one_file(name, text);
        let folder = Folder::holding(&files);
        for error in [folder.refusal(), read_decisions(&folder).unwrap_err()] {
            assert!(error.to_string().contains(complaint), "{name}: {error}");
        }
        assert_eq!(files_under(&folder), files);
        assert!(!folder.join("log").exists());
    }
}

#[test]
fn a_fresh_volume_or_an_interrupted_first_start_counts_as_empty() {
    for name in ["lost+found/1", ".gitkeep", "LOCK", "FORMAT.new"] {
        let folder = Folder::holding(&one_file(name, "hold"));
        folder.open().store(&decisions(&["kept"]));
        assert_eq!(folder.open().decisions(), ["kept"], "{name}");
    }
}

#[test]
fn reading_a_folder_that_is_not_there_creates_nothing() {
    let folder = Folder::new();
    assert!(read_decisions(&folder.join("absent")).unwrap().is_empty());
    assert!(!folder.join("absent").exists());
}

#[test]
fn the_log_rolls_over_between_writes_into_files_named_by_position() {
    let (folder, options) = (Folder::new(), Options { segment_bytes: 300, ..Options::default() });
    for round in 0..3 {
        let ledger = folder.open_with(options);
        for number in round * 10..round * 10 + 10 {
            ledger.store(&[Event::Call(call(number, "long", START))]);
        }
    }
    let (files, mut position) = (folder.log_files(), 0);
    assert!(files.len() >= 5, "{:?}", files.keys());
    for (nth, (name, bytes)) in files.iter().enumerate() {
        assert_eq!(folder.join("log").join(name), folder.segment(position));
        assert!(bytes.len() < 400 && (bytes.len() >= 300 || nth + 1 == files.len()));
        position += bytes.len() as u64;
    }
    let job = folder.open().view(|views| views.job("long")).unwrap();
    assert_eq!(job.calls, (0..30).map(|number| call(number, "long", START)).collect::<Vec<_>>());
}

#[test]
fn closing_writes_what_every_thread_recorded_and_refuses_what_follows() {
    let folder = Folder::new();
    let ledger = folder.open();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let recorder = ledger.recorder();
                for _ in 0..500 {
                    let mut call = call(0, "", START);
                    (call.id, call.task) = (recorder.next_call_id(), None);
                    recorder.record(&Event::Call(call));
                }
            });
        }
    });
    ledger.close().unwrap();
    assert!(matches!(wait(ledger.commit(&decisions(&["late"]))), Err(LedgerError::Closed)));
    assert!(matches!(wait(ledger.read(|views| views.decisions())), Err(LedgerError::Closed)));
    let totals = folder.open().totals();
    assert_eq!([totals.calls, totals.jobs], [2000; 2]);
}

#[test]
fn a_commit_with_an_oversized_event_stores_nothing() {
    let folder = Folder::new();
    let ledger = folder.open();
    let refused = wait(ledger.commit(&decisions(&["small", &"x".repeat(1 << 20)])));
    assert!(matches!(refused, Err(LedgerError::TooLarge)));
    assert_eq!(ledger.end(), 0);
}
