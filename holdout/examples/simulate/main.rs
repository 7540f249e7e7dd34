//! Measures the verdict's error rates on seeded, made-up traffic, and prints them as Markdown.
//!
//! `cargo run --release -p holdgate-holdout --example simulate [RUNS [COSTS.csv]]`, or
//! `… simulate judge [RUNS]` for the table on judges.

mod experiment;
mod judge;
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
    let mut arguments = std::env::args().skip(1).peekable();
    let of_judges = arguments.next_if_eq("judge").is_some();
    let runs = arguments.next().map_or(Ok(DEFAULT_RUNS), |runs| runs.parse())?.max(8);
    if of_judges {
        judges(runs);
        return Ok(());
    }
    let mut small_saving = scenarios::small_saving();
    if let Some(path) = arguments.next() {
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

fn judges(runs: u64) {
    header(&[
        "Judge",
        "False adopt",
        "If trusted",
        "Power",
        "Jobs",
        "Human labels",
        "People alone",
        "Labels saved",
    ]);
    for (name, world) in scenarios::judged() {
        let good = world.with_good_candidate();
        let [[corrected, _], [trusted, _]] =
            [&world, &world.trusting_its_judge()].map(|world| Tally::of(world, runs));
        let [[with_judge, _], [alone, _]] =
            [&good, &good.with_people_alone()].map(|world| Tally::of(world, runs / 4));
        let labels = [with_judge.mean(|ending| ending.audited), alone.mean(|ending| ending.jobs)];
        row(&[
            &name,
            &percent(corrected.share(&[Adopt])),
            &percent(trusted.share(&[Adopt])),
            &percent(with_judge.share(&[Adopt])),
            &count(with_judge.mean(|ending| ending.jobs)),
            &count(labels[0]),
            &count(labels[1]),
            &format!("{:.0}%", 100.0 * (1.0 - labels[0] as f64 / labels[1] as f64)),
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
            &count(tally[0].mean(|ending| ending.jobs)),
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
