//! A job matures by its own age, whatever a wrong clock has said.

use holdgate_holdout::ArmSums;
use holdgate_ledger::{Call, Event, Look, Micros, Trial, TrialKind, now};
use serde_json::json;

use crate::events::{DAY, HOUR, MINUTE, START, call, call_in_arm, outcome, trial};
use crate::folder::{Folder, Opened, checkpoint_every};

fn job(number: u64, at: Micros) -> [Event; 2] {
    let (task, user) = (format!("job-{number}"), Some(format!("user-{}", number % 3).into()));
    [
        Event::Call(Call { user, ..call_in_arm(1, number, &task, at) }),
        Event::Outcome(outcome(&task, true, at)),
    ]
}

/// Mature jobs, their successes, and the jobs that wait.
fn counts(look: &Look) -> (u64, u64, u64) {
    (look.sums[1].total.jobs, look.sums[1].total.score / 1_000_000, look.pending_totals[1].jobs)
}

fn assert_matches_its_evidence(ledger: &Opened, look: &Look) {
    let mut sums = ArmSums::default();
    let units = ledger.view(|views| views.evidence(1)).units(look.position, look.mature_before);
    units.unwrap().iter().for_each(|unit| sums.add(&unit.row));
    assert_eq!(look.sums[1], sums);
}

#[test]
fn jobs_that_a_wrong_clock_matured_wait_again_once_it_is_right() {
    for (unit, by_an_event) in [("job", false), ("job", true), ("user", false)] {
        let folder = Folder::new();
        let ledger = folder.open_with(checkpoint_every(2));
        ledger.store(&[Event::TrialOpened(trial(1, START, json!({"unit": unit})))]);
        let later = START + 2 * HOUR;
        ledger.store(&[job(1, START), job(2, later), job(4, later)].concat());
        match by_an_event {
            true => _ = ledger.store(&[Event::Outcome(outcome("job-1", true, later + DAY))]),
            false => _ = ledger.look(1, later + DAY),
        }
        ledger.store(&job(3, later + MINUTE));
        let look = ledger.look(1, later + 2 * MINUTE);
        assert_eq!(counts(&look), (1, 1, 3), "{unit}");
        assert_matches_its_evidence(&ledger, &look);

        ledger.store(&[Event::Outcome(outcome("job-3", false, later + 3 * MINUTE))]);
        let look = ledger.look(1, later + 2 * HOUR);
        assert_eq!(counts(&look), (4, 3, 0), "{unit}");
        assert_matches_its_evidence(&ledger, &look);
    }
}

#[test]
fn a_clock_that_goes_back_shows_the_harm_monitor_no_job_twice() {
    let folder = Folder::new();
    let ledger = folder.open();
    let plan = json!({"outcome_window": "1s", "retain": 0.5});
    let watch = Trial { kind: TrialKind::Watch { winner: 1 }, ..trial(1, START, plan) };
    ledger.store(&[Event::TrialOpened(watch)]);
    // The winner is unlucky in these jobs, though not beyond chance.
    for number in 0..200 {
        let (task, arm) = (format!("job-{number}"), (number % 2) as u8);
        let at = START + HOUR + number as Micros * 100_000;
        let succeeds = number / 2 % 10 < if arm == 0 { 9 } else { 7 };
        let call = Event::Call(call_in_arm(arm, number, &task, at));
        ledger.store(&[call, Event::Outcome(outcome(&task, succeeds, at))]);
    }
    let now = START + HOUR + MINUTE;
    for at in [now, now - 2 * MINUTE].repeat(10) {
        assert!(ledger.look(1, at).harm.is_none());
    }
    assert_eq!(ledger.look(1, now).sums[1].units, 100);
}

#[test]
fn an_event_from_tomorrow_matures_nothing_today() {
    let (folder, began) = (Folder::new(), now());
    let ledger = folder.open();
    ledger.store(&[Event::TrialOpened(trial(1, began, json!({})))]);
    let jobs = (0..20).flat_map(|number| job(number, began));
    ledger.store(&jobs.chain(job(20, began + DAY)).collect::<Vec<_>>());
    assert_eq!(ledger.view(|views| views.milestones(1)), []);
    assert_eq!(counts(&ledger.look(1, now())), (0, 0, 21));
}

#[test]
fn a_route_s_history_is_the_same_whatever_is_cached() {
    let folder = Folder::new();
    let on_route = |number: u64, at| {
        Event::Call(Call {
            route: Some("support".into()),
            ..call(number, &format!("job-{number}"), at)
        })
    };
    let history = |ledger: &Opened| {
        let (sums, began) = ledger.view(|views| Ok(views.recent_jobs("support")));
        (sums.units, sums.reported, began)
    };
    let ledger = folder.open_with(checkpoint_every(4));
    ledger.store(&[on_route(100, START - 30 * DAY), on_route(101, now() + 400 * DAY)]);
    ledger
        .store(&(0..30).map(|nth| on_route(nth, START + nth as Micros * HOUR)).collect::<Vec<_>>());
    let late_labels = ["job-100", "job-0"].map(|task| outcome(task, true, START + 2 * DAY));
    ledger.store(&late_labels.map(Event::Outcome));
    let wanted = (30, 1, Some(START..START + 29 * HOUR));
    assert_eq!(history(&ledger), wanted);
    drop(ledger);
    assert_eq!(history(&folder.open_with(checkpoint_every(4))), wanted);
}
