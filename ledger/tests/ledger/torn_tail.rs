//! What a crash leaves at the end of the log.

use std::fs;

use holdgate_ledger::{Event, Options, read_decisions};

use crate::events::{START, call, decisions};
use crate::folder::Folder;

/// Each commit is one call and these decisions.
const COMMITS: [&[&str]; 3] = [&["a"], &["b", "c"], &["d", "e", "f"]];

/// Stores [`COMMITS`], and returns where each ends.
fn fill(folder: &Folder, options: Options) -> Vec<u64> {
    let ledger = folder.open_with(options);
    let store = |(texts, number): (&[&str], u64)| {
        ledger.store(&[vec![Event::Call(call(number, "job", START))], decisions(texts)].concat())
    };
    let ends = COMMITS.into_iter().zip(1..).map(store).collect();
    drop(ledger);
    folder.forget_its_length();
    ends
}

fn set_aside(folder: &Folder) -> Vec<u8> {
    let is_torn = |name: &std::path::Path| name.to_string_lossy().contains(".torn-");
    folder.log_files().into_iter().filter(|(name, _)| is_torn(name)).flat_map(|it| it.1).collect()
}

/// The first `commits` are there once, and the log goes on from them.
fn assert_continues_after(folder: &Folder, commits: usize, case: &str) {
    let mut kept = COMMITS[..commits].concat();
    assert_eq!(read_decisions(folder).unwrap(), kept, "{case}");
    let ledger = folder.open();
    assert_eq!(ledger.decisions(), kept, "{case}");
    assert_eq!(ledger.totals().calls, commits as u64, "{case}");
    ledger.store(&decisions(&["next"]));
    ledger.close().unwrap();
    folder.forget_its_length();
    kept.push("next");
    assert_eq!(read_decisions(folder).unwrap(), kept, "{case}");
}

#[test]
fn a_cut_at_any_byte_keeps_whole_commits_and_no_others() {
    let folder = Folder::new();
    let ends = fill(&folder, Options::default());
    let whole = fs::read(folder.segment(0)).unwrap();
    for length in 0..=*ends.last().unwrap() as usize {
        fs::remove_dir_all(folder.join("log")).unwrap();
        fs::create_dir(folder.join("log")).unwrap();
        fs::write(folder.segment(0), &whole[..length]).unwrap();
        let commits = ends.iter().filter(|end| **end as usize <= length).count();
        assert_continues_after(&folder, commits, &format!("cut at {length}"));
        let intact = ends[..commits].last().map_or(0, |end| *end as usize);
        assert_eq!(set_aside(&folder), whole[intact..length], "cut at {length}");
    }
}

#[test]
fn a_last_write_that_reached_the_disk_in_pieces_is_dropped_whole() {
    type Tear = fn(&mut [u8]);
    let tears: [(&str, Tear); 4] = [
        ("only its length", |write| write.fill(0)),
        ("all but its start", |write| write[..20].fill(0)),
        ("all but its last byte", |write| *write.last_mut().unwrap() ^= 1),
        ("an earlier file's bytes", |write| write.fill(0xa6)),
    ];
    for (case, tear) in tears {
        let folder = Folder::new();
        let ends = fill(&folder, Options::default());
        let mut bytes = fs::read(folder.segment(0)).unwrap();
        bytes.truncate(ends[2] as usize);
        tear(&mut bytes[ends[1] as usize..]);
        fs::write(folder.segment(0), bytes).unwrap();
        assert_continues_after(&folder, 2, case);
    }
}

#[test]
fn a_record_repeated_at_the_end_does_not_count_twice() {
    let folder = Folder::new();
    fill(&folder, Options::default());
    let whole = fs::read(folder.segment(0)).unwrap();
    fs::write(folder.segment(0), whole.repeat(2)).unwrap();
    assert_continues_after(&folder, 3, "the log twice over");
    assert_eq!(set_aside(&folder), whole);
}

#[test]
fn a_crash_just_after_a_roll_over_loses_nothing_before_it() {
    for length in [0, 1, 30] {
        let folder = Folder::new();
        let ends = fill(&folder, Options { segment_bytes: 1, ..Options::default() });
        fs::remove_file(folder.segment(ends[2])).unwrap();
        let last = folder.segment(ends[1]);
        fs::write(&last, &fs::read(&last).unwrap()[..length]).unwrap();
        assert_continues_after(&folder, 2, &format!("{length} bytes in the new file"));
    }
}
