//! Properties that hold for any mix of events.

use holdgate_holdout::{ArmSums, UnitRow};
use holdgate_ledger::{Event, Micros, Options};
use holdgate_pricing::Usd;

use crate::events::DAY;
use crate::figures::{GROUPINGS, assert_same, figures};
use crate::folder::{Folder, Opened, checkpoint_every};
use crate::mix::{Mix, TRIALS};
use crate::model;

fn assert_spend_and_jobs_agree(ledger: &Opened, mix: &Mix, seed: u64) {
    for (times, by) in mix.ranges.iter().flat_map(|times| GROUPINGS.map(|by| (times, Some(by)))) {
        let (asked, whole) = (times.clone(), model::spend(mix, times, None).remove(&None));
        let spend = ledger.view(move |views| views.spend(asked, by));
        assert_eq!(spend.groups, model::spend(mix, times, by), "seed {seed}, {times:?} {by:?}");
        assert_eq!(spend.totals, whole.unwrap_or_default(), "seed {seed}, {times:?} {by:?}");
    }
    for task in model::tasks(mix) {
        let (asked, calls) = (task.clone(), model::calls(mix, &task));
        let job = ledger.view(move |views| views.job(&asked)).unwrap();
        let cost: Usd = calls.iter().filter_map(|call| call.cost.known()).sum();
        assert_eq!(job.calls.iter().collect::<Vec<_>>(), calls, "seed {seed}");
        assert_eq!(job.cost, cost, "seed {seed}, {task}");
        assert_eq!(job.outcome.as_ref(), model::outcome(mix, &task, Micros::MAX), "seed {seed}");
    }
}

/// Returns the sum of the units that it compared.
fn assert_trial_agrees(ledger: &Opened, mix: &Mix, trial: u32, now: Micros, seed: u64) -> UnitRow {
    let look = ledger.look(trial, now);
    let mut evidence = ledger.view(move |views| views.evidence(trial));
    let units = evidence.units(look.position, look.mature_before).unwrap();
    assert_eq!(units, model::units(mix, trial, look.mature_before), "seed {seed}, trial {trial}");
    let (enrolled, mut total) = (model::units(mix, trial, Micros::MAX), UnitRow::default());
    for (place, arm) in ["control", "candidate"].into_iter().enumerate() {
        let mut sums = ArmSums::default();
        units.iter().filter(|unit| unit.arm == arm).for_each(|unit| sums.add(&unit.row));
        assert_eq!(look.sums[place], sums, "seed {seed}, trial {trial}, {arm}");
        let enrolled = enrolled.iter().filter(|unit| unit.arm == arm).count() as u64;
        assert_eq!(look.pending[place], enrolled - sums.units, "seed {seed}, trial {trial}, {arm}");
        total.add(&sums.total);
    }
    total
}

#[test]
fn spend_jobs_looks_and_evidence_agree_with_a_naive_model() {
    let mut seen = UnitRow::default();
    for seed in 0..16 {
        let (mix, folder) = (Mix::new(seed), Folder::new());
        let ledger = folder.open_with(checkpoint_every(10 + 20 * seed));
        ledger.store(&mix.events);
        assert_spend_and_jobs_agree(&ledger, &mix, seed);
        for (now, trial) in
            [mix.now, mix.now + DAY].into_iter().flat_map(|now| TRIALS.map(|it| (now, it)))
        {
            seen.add(&assert_trial_agrees(&ledger, &mix, trial, now, seed));
        }
    }
    let rare = [seen.late, seen.capped, seen.fell_back, seen.estimated_calls];
    assert!(rare.iter().all(|count| *count > 10), "the mixes have grown tame: {seen:?}");
}

#[test]
fn figures_do_not_depend_on_checkpoints_files_or_restarts() {
    for (seed, checkpoint_events) in (100..).zip([1, 2, 7, 31, 64, 200]) {
        let (mix, plain, folder) = (Mix::new(seed), Folder::new(), Folder::new());
        let ledger = plain.open();
        ledger.store(&mix.events);
        let want = figures(&ledger, &mix);

        let options = Options { segment_bytes: 2000, ..checkpoint_every(checkpoint_events) };
        for session in mix.events.chunks(70) {
            let ledger = folder.open_with(options);
            session.chunks(15).for_each(|commit| _ = ledger.store(commit));
        }
        let case = format!("seed {seed}, a checkpoint every {checkpoint_events} events");
        let ledger = folder.open_with(options);
        assert_same(&figures(&ledger, &mix), &want, &case);
        let calls = mix.calls.iter().filter(|call| call.key.as_deref() == Some("web"));
        let spent: Usd = calls.map(|call| call.cost.for_limits()).sum();
        assert_eq!(ledger.tally().key_spend("web", 0), spent, "{case}");
    }
}

#[test]
fn the_evidence_of_an_earlier_look_stays_as_it_was() {
    for seed in 200..204 {
        let (mix, folder) = (Mix::new(seed), Folder::new());
        let (ledger, mut looks) = (folder.open_with(checkpoint_every(23)), Vec::new());
        for events in mix.events.chunks(40) {
            ledger.store(events);
            let ends = events.iter().filter_map(|event| match event {
                Event::Call(call) => Some(call.ended()),
                _ => None,
            });
            looks.extend(
                ends.max().iter().flat_map(|now| [1, 2].map(|id| (id, ledger.look(id, *now)))),
            );
        }
        assert!(looks.iter().any(|(_, look)| look.sums[1].units > 0));
        for (trial, look) in looks {
            let mut evidence = ledger.view(move |views| views.evidence(trial));
            let mut sums = vec![ArmSums::default(); 2];
            for unit in evidence.units(look.position, look.mature_before).unwrap() {
                sums[usize::from(unit.arm == "candidate")].add(&unit.row);
            }
            assert_eq!(sums, look.sums, "seed {seed}, trial {trial} at {}", look.position);
        }
    }
}
