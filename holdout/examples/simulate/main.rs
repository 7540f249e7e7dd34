//! Measures the verdict's error rates on seeded, made-up traffic, and prints them as Markdown.
//!
//! `cargo run --release -p holdgate-holdout --example simulate [RUNS [COSTS.csv]]`

mod experiment;
mod observed;
mod scenarios;
mod tally;
#[cfg(test)]
mod tests;
mod watch;
mod world;
mod z_test;

use std::error::Error;

use holdgate_holdout::Verdict::{Adopt, Incomplete, Inconclusive, RejectCost, RejectQuality};
use holdgate_holdout::describe::count;
use holdgate_holdout::size;

use crate::tally::{Tally, median, percent};
use crate::watch::{Change, Watch};

const DEFAULT_RUNS: u64 = 2000;

fn main() -> Result<(), Box<dyn Error>> {
    let runs = std::env::args().nth(1).map_or(Ok(DEFAULT_RUNS), |runs| runs.parse())?.max(8);
    let mut small_saving = scenarios::small_saving();
    if let Some(path) = std::env::args().nth(2) {
        let text = std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
        small_saving.extend(scenarios::observed_costs(observed::costs(&text)?));
    }
    error_rates("Candidate one margin worse", scenarios::worse_quality(), runs);
    error_rates("Saving exactly `min_saving`", small_saving, runs / 2);
    speed(runs / 8);
    rollbacks(runs / 8);
    Ok(())
}

fn row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}

fn header(cells: &[&str]) {
    println!();
    row(cells);
    row(&vec!["---"; cells.len()]);
}

/// Ours, with the z-test's in brackets.
fn beside(ours: impl Fn(usize) -> String) -> String {
    format!("{} ({})", ours(0), ours(1))
}

fn error_rates(title: &str, scenarios: Vec<scenarios::Scenario>, runs: u64) {
    header(&[title, "False adopt", "Power", "Median jobs", "False rollback"]);
    for (name, world) in scenarios {
        let good = world.with_good_candidate();
        let [when_bad, when_good] = [Tally::of(&world, runs), Tally::of(&good, runs.div_ceil(8))];
        let watch = Watch::of(&good, 50_000, Change::NONE, runs.div_ceil(16));
        row(&[
            &name,
            &beside(|rule| percent(when_bad[rule].share(&[Adopt]))),
            &beside(|rule| percent(when_good[rule].share(&[Adopt]))),
            &beside(|rule| median(when_good[rule].jobs())),
            &watch.map_or("-".into(), |watch| beside(|rule| percent(watch[rule].share()))),
        ]);
    }
}

fn speed(runs: u64) {
    header(&[
        "Situation",
        "Adopt",
        "Reject",
        "Inconclusive",
        "Incomplete",
        "Median jobs",
        "Mean",
        "Planned",
    ]);
    for (name, world) in scenarios::speed() {
        let tally = Tally::of(&world, runs);
        row(&[
            &name,
            &beside(|rule| percent(tally[rule].share(&[Adopt]))),
            &beside(|rule| percent(tally[rule].share(&[RejectQuality, RejectCost]))),
            &percent(tally[0].share(&[Inconclusive])),
            &percent(tally[0].share(&[Incomplete])),
            &beside(|rule| median(tally[rule].jobs())),
            &count(tally[0].jobs().iter().sum::<u64>() / runs),
            &count(size(&world.rules).expected_units),
        ]);
    }
}

fn rollbacks(runs: u64) {
    header(&["Monitor, up to a million jobs", "Rolled back", "Median jobs until then"]);
    for (name, world, change) in scenarios::promoted() {
        if let Some(watch) = Watch::of(&world, 1_000_000, change, runs) {
            row(&[
                &name,
                &beside(|rule| percent(watch[rule].share())),
                &beside(|rule| median(watch[rule].delays.clone())),
            ]);
        }
    }
}
