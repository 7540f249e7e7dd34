//! Measures a shadow test's quality gate on seeded, made-up pairs, and prints Markdown.
//!
//! `cargo run --release -p holdgate-holdout --example simulate_shadow [RUNS]`

mod scenarios;
mod world;

use std::error::Error;

use holdgate_holdout::describe::{count, rate};

use crate::world::World;

const DEFAULT_RUNS: u64 = 2000;

fn main() -> Result<(), Box<dyn Error>> {
    let runs = std::env::args().nth(1).map_or(Ok(DEFAULT_RUNS), |runs| runs.parse())?.max(8);
    println!("| traffic | false adopt | pairs to pass | human labels | the planner's pairs |");
    println!("| --- | --- | --- | --- | --- |");
    for (name, world) in scenarios::usual() {
        let world = world?;
        let can_be_worse = world.decisive >= world.plan.margin;
        let false_adoption = can_be_worse.then(|| rate(Some(world.adoption_rate(runs))));
        let [pairs, labels] = world.medians(runs / 4).map(count);
        let planned = world.planned_pairs().map(count).unwrap_or_default();
        println!(
            "| {name} | {} | {pairs} | {labels} | {planned} |",
            false_adoption.unwrap_or_default()
        );
    }
    println!("\n| condition | false adopt |\n| --- | --- |");
    for (name, world) in scenarios::hostile() {
        let world: World = world?;
        println!("| {name} | {} |", rate(Some(world.adoption_rate(runs))));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_candidate_one_margin_worse_is_seldom_adopted_whatever_the_conditions() {
        for (name, world) in scenarios::hostile() {
            let mut world = world.unwrap();
            world.plan.planned_max_units = 600;
            // With 40 runs at a true rate of 5%, more than 6 has a chance of 0.3%.
            assert!(world.adoption_rate(40) <= 6.0 / 40.0, "{name}");
        }
    }

    #[test]
    fn an_unchecked_judge_that_passes_everything_does_get_it_adopted() {
        let keys = json!({"differences": "judge", "trust_judge": true});
        let world = World { judge: scenarios::FLATTERING, ..World::new(1.0, 0.16, &keys).unwrap() };
        assert!(world.adoption_rate(20) > 0.9);
    }

    #[test]
    fn the_planner_is_near_the_median() {
        let world = World::new(0.12, 0.1, &json!({})).unwrap();
        let ratio = world.planned_pairs().unwrap() as f64 / world.medians(100)[0] as f64;
        assert!((0.75..1.33).contains(&ratio), "{ratio}");
    }
}
