//! Format 2, pinned like format 1, and what this release makes of records from a later one.

use std::fs;

use holdgate_ledger::{Event, GradingResult, LedgerError, read_decisions};
use holdgate_store::log::frame;

use crate::events::{DAY, START, call, decisions};
use crate::export::{assert_exported_as, export, restore};
use crate::folder::{Folder, files_under};
use crate::format::assert_written_as;
use crate::sample::commits_of_format_2;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-2");
const EXPORT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/export-2.jsonl");

#[test]
fn the_sample_is_written_as_in_the_fixtures() {
    let folder = Folder::new();
    let ledger = folder.open();
    commits_of_format_2().iter().for_each(|events| _ = ledger.store(events));
    assert_written_as(&folder, FIXTURE);
    assert_exported_as(&export(&ledger), EXPORT);
}

#[test]
fn the_fixtures_open_whole() {
    let (folder, restored) = (Folder::holding(&files_under(FIXTURE.as_ref())), Folder::new());
    restore(&restored, fs::read(EXPORT).unwrap()).unwrap();
    for ledger in [folder.open(), restored.open()] {
        let job = ledger.view(|views| views.job("new")).unwrap();
        assert_eq!((job.gradings[0].result, job.label.version), (GradingResult::Pass, 3));
        assert_eq!(job.outcome.unwrap().score, true.into());
        let look = ledger.look(1, START + DAY);
        let (health, row) = (&look.health[1], look.sums[1].total);
        assert_eq!(health.last_error.as_ref().unwrap().code.as_deref(), Some("no_tools"));
        assert_eq!((health.refused_requests, row.outcomes, row.score), (3, 1, 0));
    }
}

/// A closed ledger that holds `events`, and then a record with the payload that `next` makes from
/// the last of them.
fn ending_in(events: &[Event], next: impl Fn(&[u8]) -> Vec<u8>) -> Folder {
    let folder = Folder::new();
    let end = folder.open().store(events) as usize;
    let mut log = fs::read(folder.segment(0)).unwrap();
    let mut record = Vec::new();
    frame::push_payload(&mut record, false, &next(frame::payloads(&log[..end]).last().unwrap().1))
        .unwrap();
    frame::seal(&mut record, log.len() as u64);
    log.append(&mut record);
    fs::write(folder.segment(0), log).unwrap();
    folder
}

#[test]
fn a_record_from_a_later_release_is_called_newer_and_left_alone() {
    // These are a later format, a kind that format 2 lacks, and one that format 1 lacks.
    for (payload, format) in [(vec![7, 1, 2], 7), (vec![2, 9 << 3 | 2, 0], 3), (vec![1, 99], 3)] {
        let folder = ending_in(&decisions(&["kept"]), |_| payload.clone());
        let before = folder.log_files();
        for error in [folder.refusal(), read_decisions(&folder).unwrap_err()] {
            assert!(
                matches!(error, LedgerError::Newer { found, .. } if found == format),
                "{error}"
            );
        }
        assert_eq!(folder.log_files(), before);
    }
}

#[test]
fn a_field_that_a_later_release_adds_is_skipped_and_survives_an_export() {
    let with_a_new_field = |call: &[u8]| {
        // This is field 1 with the call in format 1, and then a text in field 16.
        [&[2, 1 << 3 | 2, call.len() as u8 - 1], &call[1..], &[0x82, 1, 3], b"new"].concat()
    };
    let (folder, copy) =
        (ending_in(&[Event::Call(call(1, "job", START))], with_a_new_field), Folder::new());
    let ledger = folder.open();
    assert_eq!(ledger.totals().calls, 2);
    restore(&copy, export(&ledger)).unwrap();
    assert!(fs::read(copy.segment(0)).unwrap().ends_with(b"new"));
    assert_eq!(copy.open().totals().calls, 2);
}
