//! Damage anywhere but in the last write is reported, and never written over.

use std::fs;
use std::path::Path;

use holdgate_ledger::{Event, LedgerError, Options, accept_lost_log, read_decisions};

use crate::events::{START, call, decisions};
use crate::folder::{Folder, checkpoint_every, files_under, wait};

/// Stores three records and stops in good order. Returns where each begins, and the last one's end.
fn fill(folder: &Folder, options: Options) -> Vec<u64> {
    let ledger = folder.open_with(options);
    let ends = ["first", "second", "third"].map(|text| ledger.store(&decisions(&[text])));
    [&[0], &ends[..]].concat()
}

fn flip(file: &Path, offset: u64) {
    let mut bytes = fs::read(file).unwrap();
    bytes[offset as usize] ^= 0x10;
    fs::write(file, bytes).unwrap();
}

fn assert_damaged_at(folder: &Folder, file: &Path, byte: u64) {
    let before = folder.log_files();
    for error in [folder.refusal(), read_decisions(folder).unwrap_err()] {
        let LedgerError::Damaged { path, offset } = &error else { panic!("{error}") };
        assert_eq!((path.as_path(), *offset), (file, byte));
    }
    assert_eq!(folder.log_files(), before);
}

#[test]
fn a_flipped_bit_in_any_byte_names_its_record_and_a_restored_file_opens() {
    let folder = Folder::new();
    let (starts, file) = (fill(&folder, Options::default()), folder.segment(0));
    for record in starts.windows(2) {
        for offset in record[0]..record[1] {
            flip(&file, offset);
            assert_damaged_at(&folder, &file, record[0]);
            flip(&file, offset);
        }
    }
    assert_eq!(folder.open().decisions(), ["first", "second", "third"]);
}

#[test]
fn an_earlier_file_that_is_changed_short_or_missing_is_damage() {
    let folder = Folder::new();
    let starts = fill(&folder, Options { segment_bytes: 1, ..Options::default() });
    let middle = folder.segment(starts[1]);
    let whole = fs::read(&middle).unwrap();

    flip(&middle, 10);
    assert_damaged_at(&folder, &middle, 0);
    fs::write(&middle, &whole[..5]).unwrap();
    assert_damaged_at(&folder, &middle, 5);
    fs::remove_file(&middle).unwrap();
    assert_damaged_at(&folder, &folder.segment(0), starts[1]);
    fs::write(&middle, whole).unwrap();
    fs::remove_file(folder.segment(0)).unwrap();
    assert_damaged_at(&folder, &folder.segment(0), 0);
}

#[test]
fn damage_behind_a_checkpoint_is_reported_when_the_record_is_needed() {
    let folder = Folder::new();
    let calls: Vec<_> =
        (0..6).map(|number| Event::Call(call(number, &format!("job-{number}"), START))).collect();
    folder.open_with(checkpoint_every(2)).store(&calls);
    flip(&folder.segment(0), 12);

    let ledger = folder.open_with(checkpoint_every(2));
    assert_eq!(ledger.totals().calls, 6);
    let error = wait(ledger.read(|views| views.job("job-0"))).unwrap_err();
    assert!(matches!(error, LedgerError::Damaged { offset: 0, .. }), "{error}");

    // The fold needs it too, once the job goes on. Recording outlasts the figures.
    wait(ledger.commit(&[Event::Call(call(6, "job-0", START))])).unwrap();
    assert!(wait(ledger.read(|views| Ok(views.position()))).is_err());
    assert!(ledger.fault().unwrap().contains("damaged at byte 0"));
    wait(ledger.commit(&[Event::Call(call(7, "job-7", START))])).unwrap();
    ledger.close().unwrap();
    assert_damaged_at(&folder, &folder.segment(0), 0);

    flip(&folder.segment(0), 12);
    assert_eq!(folder.open().totals().calls, 8);
}

#[test]
fn a_closed_log_that_has_lost_its_end_is_refused_until_the_loss_is_accepted_as_a_gap() {
    let (folder, options) = (Folder::new(), checkpoint_every(20));
    let ledger = folder.open_with(options);
    let at = |number: u64| START + number as i64 * 1_000_000;
    let ends: Vec<_> =
        (0..70).map(|it| ledger.store(&[Event::Call(call(it, "job", at(it)))])).collect();
    drop(ledger);
    assert_eq!(accept_lost_log(&folder).unwrap(), None);
    let whole = fs::read(folder.segment(0)).unwrap();
    fs::write(folder.segment(0), &whole[..ends[29] as usize + 5]).unwrap();

    let before = files_under(&folder);
    for error in [folder.refusal(), read_decisions(&folder).unwrap_err()] {
        let wanted = format!("ends at byte {}, but it had reached byte {}", ends[29], ends[69]);
        assert!(error.to_string().contains(&wanted), "{error}");
    }
    assert!(files_under(&folder) == before, "the views that show the loss must stay");

    let gap = accept_lost_log(&folder).unwrap().unwrap();
    assert!((at(28)..=at(29)).contains(&gap.since.unwrap()) && gap.until > at(69), "{gap:?}");
    for _ in 0..2 {
        let ledger = folder.open_with(options);
        assert_eq!((ledger.totals().calls, ledger.gaps()), (30, vec![gap]));
    }
}
