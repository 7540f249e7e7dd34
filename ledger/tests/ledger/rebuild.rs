//! Views can be lost or damaged at no cost but time.

use std::fs;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::events::decisions;
use crate::figures::{assert_same, figures, try_figures};
use crate::folder::{Files, Folder, checkpoint_every, files_under};
use crate::mix::Mix;

const CHECKPOINT_EVENTS: u64 = 40;

/// A stopped ledger's files, and its figures.
fn stored(mix: &Mix) -> (Files, Vec<String>) {
    let folder = Folder::new();
    let ledger = folder.open_with(checkpoint_every(CHECKPOINT_EVENTS));
    ledger.store(&mix.events);
    let want = figures(&ledger, mix);
    drop(ledger);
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

/// A start reads few of the pages, so damage may show only when a read meets it.
fn assert_figures_by_the_next_start(files: &Files, mix: &Mix, want: &[String], case: &str) -> bool {
    let folder = Folder::holding(files);
    let ledger = folder.open_with(checkpoint_every(CHECKPOINT_EVENTS));
    let got = try_figures(&ledger, mix);
    match &got {
        Ok(got) => assert_same(got, want, case),
        Err(error) => {
            assert!(error.to_string().contains("a restart rebuilds them"), "{case}: {error}");
            // A later checkpoint must not pass them off as sound.
            ledger.store(&decisions(&["later"; CHECKPOINT_EVENTS as usize]));
            drop(ledger);
            assert_figures(&folder, mix, want, case);
        }
    }
    got.is_err()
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
fn a_flipped_bit_in_the_views_gives_no_wrong_figure_and_a_restart_mends_it() {
    let (mix, mut random) = (Mix::new(304), ChaCha8Rng::seed_from_u64(304));
    let (files, want) = stored(&mix);
    let names: Vec<_> = files.keys().filter(|name| name.starts_with("views")).collect();
    let mut flip = || {
        let (mut files, name) = (files.clone(), *names.choose(&mut random).unwrap());
        let at = random.random_range(0..files[name].len());
        files.get_mut(name).unwrap()[at] ^= 4;
        assert_figures_by_the_next_start(&files, &mix, &want, &format!("{name:?} at {at}"))
    };
    // Many flips are caught at the start or lie where nothing is read, so some more may be needed.
    let was_met = (0..30).filter(|_| flip()).count() > 0 || (0..300).any(|_| flip());
    assert!(was_met, "no read met the damage");
}

#[test]
fn runs_are_merged_into_few_files_that_give_the_same_figures() {
    let (mix, folder) = (Mix::new(305), Folder::new());
    let (ledger, want) = (folder.open_with(checkpoint_every(2)), stored(&mix).1);
    ledger.store(&mix.events);
    let files = || fs::read_dir(folder.join("views/0")).unwrap().count();
    // A merge takes effect at the checkpoint after it.
    let mut checkpoints = (0..10_000).map(|_| ledger.store(&decisions(&["more"; 2])));
    assert!(checkpoints.any(|_| files() < 15), "{} files", files());
    assert_same(&figures(&ledger, &mix), &want, "merged");
}
