//! Views can be lost or damaged at no cost but time.

use std::fs;
use std::ops::Range;
use std::path::Path;

use holdgate_ledger::Event;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::events::{START, call};
use crate::figures::{assert_same, figures};
use crate::folder::{Files, Folder, checkpoint_every, files_under, wait};
use crate::mix::Mix;

const CHECKPOINT_EVENTS: u64 = 40;

/// A stopped ledger's files, and its figures.
fn stored(mix: &Mix) -> (Files, Vec<String>) {
    let folder = Folder::new();
    folder.open_with(checkpoint_every(CHECKPOINT_EVENTS)).store(&mix.events);
    // sled writes a snapshot at each start, and after that trusts what it covers.
    let want = figures(&folder.open_with(checkpoint_every(CHECKPOINT_EVENTS)), mix);
    (files_under(&folder), want)
}

fn assert_figures(folder: &Folder, mix: &Mix, want: &[String], case: &str) {
    let ledger = folder.try_open(checkpoint_every(CHECKPOINT_EVENTS));
    assert_same(&figures(&ledger.expect(case), mix), want, case);
}

/// Were checkpoints never saved or never read back, every other test here would still pass.
#[test]
fn a_start_resumes_from_the_checkpoint_and_reads_nothing_before_it() {
    let mix = Mix::new(299);
    let (mut files, _) = stored(&mix);
    let open = |folder: &Folder| folder.open_with(checkpoint_every(CHECKPOINT_EVENTS)).totals();
    let want = open(&Folder::holding(&files));
    files.iter_mut().find(|(name, _)| name.starts_with("log")).unwrap().1[20] ^= 1;
    assert_eq!(open(&Folder::holding(&files)), want);
}

#[test]
fn deleted_views_are_rebuilt() {
    let mix = Mix::new(300);
    let (files, want) = stored(&mix);
    let folder = Folder::holding(&files);
    folder.delete_views();
    assert_figures(&folder, &mix, &want, "deleted");
    folder.delete_views();
    fs::write(folder.join("views"), "a file").unwrap();
    assert_figures(&folder, &mix, &want, "a file in their place");
}

#[test]
fn views_of_another_log_are_rebuilt() {
    let mix = Mix::new(301);
    let ((mut files, want), (others, _)) = (stored(&mix), stored(&Mix::new(302)));
    files.retain(|name, _| !name.starts_with("views"));
    files.extend(others.into_iter().filter(|(name, _)| name.starts_with("views")));
    assert_figures(&Folder::holding(&files), &mix, &want, "another log's");
}

#[test]
fn views_with_a_file_missing_short_or_overwritten_are_rebuilt() {
    let mix = Mix::new(303);
    let (files, want) = stored(&mix);
    let names: Vec<_> = files.keys().filter(|name| name.starts_with("views")).collect();
    assert!(names.len() >= 2, "{names:?}");
    type Harm = fn(&mut Vec<u8>);
    let harms: [(&str, Harm); 3] = [
        ("empty", Vec::clear),
        ("halved", |bytes| bytes.truncate(bytes.len() / 2)),
        ("overwritten", |bytes| bytes.fill(0x5a)),
    ];
    for name in names {
        for (case, harm) in harms {
            let mut files = files.clone();
            harm(files.get_mut(name).unwrap());
            assert_figures(&Folder::holding(&files), &mix, &want, &format!("{name:?} {case}"));
        }
        let folder = Folder::holding(&files);
        fs::remove_file(folder.join(name)).unwrap();
        assert_figures(&folder, &mix, &want, &format!("{name:?} missing"));
    }
}

#[test]
fn views_with_a_flipped_bit_are_rebuilt() {
    let (mix, mut random) = (Mix::new(304), ChaCha8Rng::seed_from_u64(304));
    let (files, want) = stored(&mix);
    let pages = Path::new("views/db");
    let used: Vec<_> = (0..files[pages].len()).filter(|at| files[pages][*at] != 0).collect();
    for _ in 0..20 {
        let (mut files, at) = (files.clone(), used[random.random_range(0..used.len())]);
        files.get_mut(pages).unwrap()[at] ^= 4;
        assert_figures(&Folder::holding(&files), &mix, &want, &format!("byte {at}"));
    }
}

/// A start reads only a few of the pages of large views.
#[test]
fn damage_that_a_start_does_not_meet_is_an_error_until_the_next_start() {
    const MARKED: u64 = 0x1234_5678_9abc_def0;
    let numbered = |number| call(number, &format!("job-{number}"), START);
    let calls = |numbers: Range<u64>| numbers.map(numbered).map(Event::Call).collect::<Vec<_>>();
    let (folder, options) = (Folder::new(), checkpoint_every(2000));
    folder.open_with(options).store(&calls(MARKED - 5000..MARKED + 25_000));
    let folder = Folder::holding(&files_under(&folder));
    drop(folder.open_with(options));

    let mut files = files_under(&folder);
    let pages = files.get_mut(Path::new("views/db")).unwrap();
    while let Some(at) = pages.windows(8).position(|bytes| bytes == MARKED.to_be_bytes()) {
        pages[at] ^= 4;
    }
    let (folder, id) = (Folder::holding(&files), numbered(MARKED).id);
    let ledger = folder.open_with(options);
    let error = wait(ledger.read(move |views| views.call(id))).unwrap_err();
    assert!(error.to_string().contains("a restart rebuilds them"), "{error}");
    // A later checkpoint must not pass them off as sound.
    ledger.store(&calls(0..2000));
    drop(ledger);
    let folder = Folder::holding(&files_under(&folder));
    assert_eq!(folder.open().view(move |views| views.call(id)), Some(numbered(MARKED)));
}
