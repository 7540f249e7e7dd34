//! What retention leaves on the disk, wherever it is interrupted.

use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use holdgate_ledger::{Call, Event, LedgerError, Micros, Options};

use crate::events::{DAY, START, call};
use crate::folder::{Files, Folder, Opened, checkpoint_every, files_under, wait};
use crate::retention::{calls, drop_before, judged};

const CUT: Micros = START + DAY;

fn options() -> Options {
    Options { segment_bytes: 2000, ..checkpoint_every(100) }
}

fn filled(folder: &Folder) -> Opened {
    let ledger = folder.open_with(options());
    let old = Event::Call(Call { agent: Some("a".into()), ..call(5000, "private", START) });
    let events = [vec![old], calls(0..600, START), calls(600..700, CUT)].concat();
    events.chunks(20).for_each(|commit| _ = ledger.store(commit));
    ledger
}

fn holds(files: &Files, text: &str) -> bool {
    files.values().any(|bytes| bytes.windows(text.len()).any(|it| it == text.as_bytes()))
}

#[test]
fn dropped_calls_leave_the_disk() {
    let folder = Folder::new();
    let ledger = filled(&folder);
    let before = folder.log_files();
    drop_before(&ledger, CUT, &[]);
    let size = |files: &Files| files.values().map(Vec::len).sum::<usize>();
    assert!(size(&folder.log_files()) * 3 < size(&before));
    assert_eq!(fs::read_dir(folder.join("views")).unwrap().count(), 1);
    drop(ledger);
    assert!(holds(&before, "private") && !holds(&files_under(&folder), "private"));
}

fn is_kept(name: &Path) -> bool {
    name.extension().is_some_and(|it| it == "kept")
}

#[test]
fn a_crash_on_either_side_of_the_rename_keeps_every_total() {
    let folder = Folder::new();
    let want = filled(&folder).totals();
    let before = files_under(&folder);
    drop_before(&folder.open_with(options()), CUT, &[]);
    let (name, bytes) = files_under(&folder).into_iter().find(|it| is_kept(&it.0)).unwrap();
    let half = bytes[..bytes.len() / 2].to_vec();
    for (name, bytes) in [(name.with_extension("draft"), half), (name, bytes)] {
        let is_committed = is_kept(&name);
        let crashed = Folder::holding(&before.clone().into_iter().chain([(name, bytes)]).collect());
        assert_eq!(crashed.open().totals(), want);
        let left = files_under(&crashed);
        assert_eq!(holds(&left, "private"), !is_committed);
        assert!(left.keys().all(|name| name.extension().is_none_or(|it| it != "draft")));
    }
}

#[test]
fn after_a_round_that_failed_past_its_rename_only_a_start_goes_on() {
    let (folder, twin) = (Folder::new(), Folder::new());
    let ledger = filled(&folder);
    let want = ledger.totals();
    drop_before(&filled(&twin), CUT, &[]);
    let (name, bytes) = files_under(&twin).into_iter().find(|it| is_kept(&it.0)).unwrap();
    fs::write(folder.join(name), bytes).unwrap();
    let refused = wait(ledger.drop_detail(CUT, judged(&[])));
    assert!(matches!(refused, Err(LedgerError::HalfShortened)), "{refused:?}");
    assert_eq!(ledger.totals(), want);
    drop(ledger);
    assert_eq!(folder.open().totals(), want);
    assert!(!holds(&files_under(&folder), "private"));
}

#[test]
fn a_missing_or_cut_kept_file_is_damage() {
    let folder = Folder::new();
    drop_before(&filled(&folder), CUT, &[]);
    folder.delete_views();
    let mut files = files_under(&folder);
    let name = files.keys().find(|it| is_kept(it)).unwrap().clone();
    files.get_mut(&name).unwrap().pop();
    assert!(matches!(Folder::holding(&files).refusal(), LedgerError::Damaged { .. }));
    files.remove(&name);
    assert!(matches!(Folder::holding(&files).refusal(), LedgerError::Damaged { .. }));
}

#[test]
fn a_read_that_is_under_way_keeps_its_files() {
    let folder = Folder::new();
    let ledger = filled(&folder);
    let mut jobs = ledger.view(|views| views.agent_jobs("a", 0..Micros::MAX));
    thread::scope(|scope| {
        let round = scope.spawn(|| wait(ledger.drop_detail(CUT, judged(&[]))));
        while ledger.view(|views| Ok(views.dropped_before())).is_none() {
            assert!(!round.is_finished());
        }
        let mut positions = Vec::new();
        jobs.visit(|job| positions.push(job.position)).unwrap();
        assert_eq!(jobs.task(positions[0]).unwrap(), "private");
        drop(jobs);
    });
    assert!(!holds(&folder.log_files(), "private"));
}

#[test]
fn calls_that_end_meanwhile_all_count() {
    let folder = Folder::new();
    let (ledger, mut stored) = (filled(&folder), 701);
    thread::scope(|scope| {
        let round = scope.spawn(|| drop_before(&ledger, CUT, &[]));
        while !round.is_finished() {
            ledger.store(&calls(stored..stored + 1, CUT));
            stored += 1;
            assert_eq!(ledger.totals().calls, stored);
        }
    });
    assert_eq!(ledger.totals().calls, stored);
}

#[test]
fn a_new_day_begins_a_new_file() {
    let folder = Folder::new();
    drop(folder.open());
    let yesterday = SystemTime::now() - Duration::from_hours(24);
    fs::File::open(folder.segment(0)).unwrap().set_modified(yesterday).unwrap();
    drop(folder.open());
    assert_eq!(folder.log_files().len(), 2);
}
