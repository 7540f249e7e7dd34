//! Seeded fuzzing of the log's framing: whatever happens to a file, a reader gives back a prefix of
//! the commits that were written, or reports damage. `HOLDGATE_FUZZ_SECONDS` makes it run longer.
#![cfg(test)]

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use holdgate_store::StoreError;
use holdgate_store::log::{Reader, frame};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const QUICK_CASES: u64 = 2000;

type Commit = Vec<Vec<u8>>;

/// Returns the log's bytes and its commits, each written on its own.
fn random_log(random: &mut ChaCha8Rng) -> (Vec<u8>, Vec<Commit>) {
    let (mut log, mut commits) = (Vec::new(), Vec::new());
    for _ in 0..random.random_range(1..6) {
        let (mut batch, mut commit) = (Vec::new(), Commit::new());
        for left in (0..random.random_range(1..4)).rev() {
            // A payload may itself look like records, as a client chooses some of its bytes.
            let payload: Vec<u8> = match log.is_empty() || random.random() {
                true => (0..random.random_range(1..40)).map(|_| random.random()).collect(),
                false => log[..log.len().min(60)].to_vec(),
            };
            frame::push_payload(&mut batch, left > 0, &payload).unwrap();
            commit.push(payload);
        }
        frame::seal(&mut batch, log.len() as u64);
        assert!(frame::is_sealed(&batch, log.len() as u64));
        log.extend(batch);
        commits.push(commit);
    }
    (log, commits)
}

fn harm(log: &mut Vec<u8>, random: &mut ChaCha8Rng) {
    let at = random.random_range(0..=log.len());
    let end = log.len().min(at + random.random_range(1..30));
    match random.random_range(0..6) {
        0 => log.truncate(at),
        1 => log[at..end].fill(random.random()),
        2 => log.iter_mut().skip(at).take(1).for_each(|it| *it ^= 1 << random.random_range(0..8)),
        3 => _ = log.drain(at..end),
        4 => log.extend_from_within(at..),
        _ => _ = log.splice(at..at, [random.random(), 0, 0, 0xa6]),
    }
}

fn read_all(folder: &Path) -> Result<Commit, StoreError> {
    let mut reader = Reader::open(folder)?;
    let (end, mut position, mut payloads) = (reader.intact_end(0)?, 0, Vec::new());
    while position < end {
        let (payload, next) = reader.payload(position)?;
        payloads.push(payload.to_vec());
        position = next;
    }
    Ok(payloads)
}

fn check_case(seed: u64, folder: &Path) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let (whole, commits) = random_log(&mut random);
    let mut log = whole.clone();
    (0..random.random_range(0..3)).for_each(|_| harm(&mut log, &mut random));
    fs::write(folder.join(format!("{:020}.log", 0)), &log).unwrap();
    match read_all(folder) {
        Ok(read) => {
            let kept = (0..=commits.len()).find(|kept| commits[..*kept].concat() == read);
            assert!(kept.is_some(), "seed {seed}: it read what was never committed");
            assert!(!log.starts_with(&whole) || kept == Some(commits.len()), "seed {seed}: a loss");
        }
        Err(StoreError::Damaged { .. }) => assert!(!whole.starts_with(&log), "seed {seed}"),
        Err(error) => panic!("seed {seed}: {error}"),
    }
    // Rows from the database go through these, and may hold any bytes.
    let framed: usize = frame::payloads(&log).map(|(_, it)| frame::HEADER + it.len()).sum();
    frame::seal(&mut log, 0);
    assert_eq!(frame::is_sealed(&log, 0), framed == log.len(), "seed {seed}");
}

#[test]
fn a_harmed_log_gives_whole_commits_or_is_called_damaged() {
    let seconds = std::env::var("HOLDGATE_FUZZ_SECONDS").map_or(0, |it| it.parse().unwrap());
    let (folder, end) =
        (tempfile::tempdir().unwrap(), Instant::now() + Duration::from_secs(seconds));
    let seeds = (0..).take_while(|seed| *seed < QUICK_CASES || Instant::now() < end);
    println!("{} cases", seeds.map(|seed| check_case(seed, folder.path())).count());
}
