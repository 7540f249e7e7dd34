//! A disk that refuses writes, or stalls.

use std::fs;
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use holdgate_ledger::{Event, Gap, LedgerError, Options, Recorder};
use serde_json::json;

use crate::events::{START, call, decisions, trial};
use crate::folder::{Folder, Opened, wait};

const BACKLOG_BYTES: usize = 4000;

fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(30), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Holds one decision. Every write needs a new file, and a folder is in the way of the next.
fn blocked(folder: &Folder) -> (Opened, impl FnOnce()) {
    let options = Options { segment_bytes: 1, backlog_bytes: BACKLOG_BYTES, ..Options::default() };
    let ledger = folder.open_with(options);
    let obstacle = folder.segment(ledger.store(&decisions(&["before"])));
    fs::create_dir(&obstacle).unwrap();
    (ledger, || fs::remove_dir(obstacle).unwrap())
}

/// Records calls for as long as the gateway would admit them, and returns how many.
fn record_until_full(ledger: &Opened, recorder: &Recorder, first: u64, pause: impl Fn()) -> u64 {
    let mut count = 0;
    while ledger.has_room(recorder) {
        recorder.record(&Event::Call(call(first + count, "job", START)));
        count += 1;
        assert!(count < BACKLOG_BYTES as u64 / 50, "no call is as small as 50 bytes");
        pause();
    }
    count
}

#[test]
fn calls_wait_within_a_bound_and_are_written_once_when_the_disk_is_back() {
    let folder = Folder::new();
    let (ledger, unblock) = blocked(&folder);
    let recorder = ledger.recorder();
    let confirm = || assert!(wait(ledger.commit(&[])).is_err(), "an unwritten call was confirmed");
    let recorded = record_until_full(&ledger, &recorder, 0, confirm);
    assert!((BACKLOG_BYTES..BACKLOG_BYTES + 100).contains(&ledger.backlog()));
    assert!(ledger.fault().unwrap().contains("cannot be written"));
    let refused = wait(ledger.commit(&decisions(&["refused"])));
    assert!(matches!(refused, Err(LedgerError::Unwritable(_))));
    assert_eq!(ledger.decisions(), ["before"]);
    assert_eq!(ledger.totals().calls, 0);

    unblock();
    eventually("the fault to clear", || ledger.fault().is_none());
    assert_eq!(ledger.totals().calls, recorded);
    assert!(ledger.has_room(&recorder) && ledger.backlog() == 0);
    ledger.store(&decisions(&["after"]));
    ledger.close().unwrap();
    let ledger = folder.open();
    assert_eq!(ledger.decisions(), ["before", "after"]);
    assert_eq!(ledger.totals().calls, recorded);
}

/// A server that is not ready gets no traffic, so recovery cannot wait for any.
#[test]
fn the_fault_clears_with_nothing_to_write() {
    let folder = Folder::new();
    let (ledger, unblock) = blocked(&folder);
    wait(ledger.commit(&decisions(&["refused"]))).unwrap_err();
    assert_eq!(ledger.decisions(), ["before"]);
    assert!(ledger.fault().is_some());
    unblock();
    eventually("the fault to clear", || ledger.fault().is_none());
    ledger.store(&decisions(&["after"]));
    ledger.close().unwrap();
    assert_eq!(folder.open().decisions(), ["before", "after"]);
}

#[test]
fn unrecorded_calls_become_one_gap_in_the_trials_that_were_open() {
    let folder = Folder::new();
    let opened = |id| Event::TrialOpened(trial(id, START, json!({})));
    folder.open().store(&[opened(1), Event::TrialClosed(1), opened(2)]);
    let (ledger, unblock) = blocked(&folder);
    for ended in [START + 5, START + 1, START + 3] {
        ledger.leave_unrecorded(ended);
        wait(ledger.commit(&[])).unwrap_err();
    }
    unblock();
    ledger.store(&[opened(3)]);
    drop(ledger);
    let ledger = folder.open();
    let gap = Gap { since: Some(START + 1), until: START + 5, crashes: 0, unrecorded_calls: 3 };
    assert_eq!(ledger.gaps(), [gap]);
    assert_eq!([1, 2, 3].map(|id| ledger.look(id, START).unrecorded_calls), [0, 3, 0]);
}

#[test]
fn closing_says_how_many_calls_were_lost() {
    let folder = Folder::new();
    let (ledger, unblock) = blocked(&folder);
    let recorder = ledger.recorder();
    (0..3).for_each(|number| recorder.record(&Event::Call(call(number, "job", START))));
    ledger.leave_unrecorded(START);
    let error = ledger.close().unwrap_err().to_string();
    assert!(error.contains("4 calls were not recorded"), "{error}");
    unblock();
    assert_eq!(folder.open().gaps()[0].crashes, 1);
}

/// The fold reads ahead, and so may have seen a write that failed and was cut off again.
#[test]
fn a_write_that_was_taken_back_is_never_read() {
    let (twin, folder) = (Folder::new(), Folder::new());
    let (twin_ledger, ledger) = (twin.open(), folder.open());
    twin_ledger.store(&decisions(&["first"]));
    twin_ledger.store(&decisions(&["failed"]));
    let end = ledger.store(&decisions(&["first"]));
    fs::write(folder.segment(0), fs::read(twin.segment(0)).unwrap()).unwrap();
    assert_eq!(ledger.decisions(), ["first"]);
    fs::File::options().write(true).open(folder.segment(0)).unwrap().set_len(end).unwrap();
    ledger.store(&decisions(&["second"]));
    assert_eq!(ledger.decisions(), ["first", "second"]);
}

/// Starts a future, and gives its result if it has one at once.
fn start<T>(future: impl Future<Output = T>) -> Poll<T> {
    std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// A fold that is held up stalls the writer in the end, as a hanging disk does.
#[test]
fn a_stall_is_a_fault_and_bounds_both_calls_and_commits() {
    let folder = Folder::new();
    let stall_after = Duration::from_secs(1);
    let options = Options { backlog_bytes: BACKLOG_BYTES, stall_after, ..Options::default() };
    let ledger = folder.open_with(options);
    let (release, held) = mpsc::channel::<()>();
    _ = start(ledger.read(move |_| Ok(held.recv())));
    eventually("the stall to show", || {
        _ = start(ledger.read(|_| Ok(())));
        ledger.fault().is_some_and(|fault| fault.contains("stalled"))
    });

    let recorded = record_until_full(&ledger, &ledger.recorder(), 0, || ());
    let text = "x".repeat(BACKLOG_BYTES / 4);
    // Their senders hang up at once, which must not let the queue grow.
    let queued = (0..100).filter(|_| start(ledger.commit(&decisions(&[&text]))).is_pending());
    assert_eq!(queued.count(), 4);
    let reported = start(ledger.ingest(vec![Event::Call(call(recorded, "job", START))]));
    assert!(matches!(reported, Poll::Ready(Err(LedgerError::Unwritable(_)))));

    drop(release);
    assert_eq!(ledger.totals().calls, recorded);
    assert_eq!(ledger.decisions().len(), 4);
    eventually("the fault to clear", || ledger.fault().is_none());
}

/// A limit on file size lets a write through in part, as a disk that fills up does. It holds for a
/// whole process, so the test runs again in one of its own.
#[cfg(unix)]
#[test]
fn half_a_write_is_taken_back() {
    use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
    use tokio::signal::unix::{SignalKind, signal};

    const IS_ALONE: &str = "HOLDGATE_TEST_IS_ALONE";
    if std::env::var_os(IS_ALONE).is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        alone.args(["--exact", "refusal::half_a_write_is_taken_back"]).env(IS_ALONE, "1");
        let printed = String::from_utf8(alone.output().unwrap().stdout).unwrap();
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let _survives = runtime.block_on(async { signal(SignalKind::from_raw(Signal::XFSZ.as_raw())) });

    let folder = Folder::new();
    let ledger = folder.open();
    let end = ledger.store(&decisions(&["before"]));
    let usual = getrlimit(Resource::Fsize);
    setrlimit(Resource::Fsize, Rlimit { current: Some(end + 200), ..usual }).unwrap();
    wait(ledger.commit(&decisions(&["fits", &"x".repeat(300)]))).unwrap_err();
    let recorder = ledger.recorder();
    (0..20).for_each(|number| recorder.record(&Event::Call(call(number, "job", START))));
    wait(ledger.commit(&[])).unwrap_err();

    setrlimit(Resource::Fsize, usual).unwrap();
    ledger.store(&decisions(&["after"]));
    assert_eq!(ledger.fault(), None);
    ledger.close().unwrap();
    let ledger = folder.open();
    assert_eq!(ledger.decisions(), ["before", "after"]);
    assert_eq!(ledger.totals().calls, 20);
    assert_eq!(folder.log_files().len(), 1, "nothing was left to set aside");
}
