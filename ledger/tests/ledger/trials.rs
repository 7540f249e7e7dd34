//! What counts toward an arm, and when.

use holdgate_holdout::UnitRow;
use holdgate_ledger::{Call, Cost, Event, JobKey, Look, Micros, Outcome, Source};
use serde_json::{Value, json};

use crate::events::{
    DAY, HOUR, MINUTE, START, call, call_in_arm, capped, cents, from_source, outcome,
    outcome_of_response, repriced, trial,
};
use crate::folder::{Folder, Opened, checkpoint_every};

const PASS: u64 = 1_000_000;

fn open(folder: &Folder, plan: Value) -> Opened {
    let ledger = folder.open_with(checkpoint_every(2));
    ledger.store(&[Event::TrialOpened(trial(1, START, plan))]);
    ledger
}

fn look_after(plan: Value, events: &[Event]) -> Look {
    let folder = Folder::new();
    let ledger = open(&folder, plan);
    ledger.store(events);
    ledger.look(1, START + DAY)
}

/// The row of one candidate job that began at the start.
fn row_with(outcomes: &[Outcome]) -> UnitRow {
    let mut events = vec![Event::Call(call_in_arm(1, 1, "job", START))];
    events.extend(outcomes.iter().cloned().map(Event::Outcome));
    look_after(json!({}), &events).sums[1].total
}

#[test]
fn a_unit_waits_for_its_window_even_with_an_outcome() {
    let folder = Folder::new();
    let ledger = open(&folder, json!({}));
    let call = Event::Call(call_in_arm(1, 1, "job", START));
    ledger.store(&[call, Event::Outcome(outcome("job", true, START + 1))]);
    let counts = |look: Look| (look.sums[1].units, look.pending[1]);
    assert_eq!(counts(ledger.look(1, START + HOUR - 1)), (0, 1));
    assert_eq!(counts(ledger.look(1, START + HOUR + HOUR / 1024)), (1, 0));
}

#[test]
fn the_outcome_that_counts_is_the_best_known_when_the_window_closes() {
    let after = |minutes: Micros, success| outcome("job", success, START + minutes * MINUTE);
    let dated_back = |outcome| Outcome { at: START, ..outcome };
    for (case, outcomes, want) in [
        ("on the deadline", vec![after(60, true)], (1, PASS, 0)),
        ("late", vec![after(61, true)], (0, 0, 1)),
        ("late and dated back", vec![dated_back(after(61, true))], (0, 0, 1)),
        ("corrected", vec![after(1, true), after(2, false)], (1, 0, 0)),
        ("corrected late", vec![after(1, true), after(61, false)], (1, PASS, 1)),
        ("repeated late", vec![after(1, true), after(61, true)], (1, PASS, 0)),
        ("older news", vec![after(1, true), dated_back(after(2, false))], (1, PASS, 0)),
        (
            "a person's",
            vec![from_source(Source::Human, after(1, false)), after(2, true)],
            (1, 0, 0),
        ),
        ("a judge's", vec![from_source(Source::Judge, after(1, true))], (0, 0, 0)),
    ] {
        let row = row_with(&outcomes);
        assert_eq!((row.outcomes, row.score, row.late), want, "{case}");
    }
}

#[test]
fn an_outcome_before_its_call_is_unmatched_until_the_call_comes() {
    for early in [outcome("job", true, START), outcome_of_response("reply", true, START)] {
        let folder = Folder::new();
        let ledger = open(&folder, json!({}));
        ledger.store(&[Event::Outcome(early)]);
        assert_eq!(ledger.look(1, START).unmatched_outcomes, 1);
        drop(ledger);
        let ledger = folder.open();
        let call = Call { response_id: Some("reply".into()), ..call_in_arm(1, 1, "job", START) };
        ledger.store(&[Event::Call(call)]);
        let look = ledger.look(1, START + DAY);
        assert_eq!((look.unmatched_outcomes, look.sums[1].total.score), (0, PASS));
    }
}

#[test]
fn every_call_of_a_job_counts_toward_its_first_arm() {
    let calls = [
        call_in_arm(1, 1, "job", START),
        Call { is_fallback: true, ..call_in_arm(1, 2, "job", START) },
        call(3, "job", START + MINUTE),
        call_in_arm(0, 4, "job", START + 5 * HOUR),
    ];
    let sums = look_after(json!({}), &calls.map(Event::Call)).sums;
    let row = sums[1].total;
    assert_eq!((sums[0].units, row.jobs, row.cost, row.fell_back), (0, 1, cents(4), 1));
}

#[test]
fn a_job_that_began_before_the_trial_takes_no_part() {
    let calls = [call(1, "job", START - MINUTE), call_in_arm(1, 2, "job", START + MINUTE)];
    let look = look_after(json!({}), &calls.map(Event::Call));
    assert_eq!((look.unenrolled, look.sums[1].units, look.pending[1]), (1, 0, 0));
}

#[test]
fn a_capped_job_passes_in_control_alone_and_stays_capped_after_a_restart() {
    let folder = Folder::new();
    let ledger = open(&folder, json!({"max_job_cost": "0.01"}));
    for (arm, task) in [(0, "old"), (1, "new")] {
        let call = Event::Call(call_in_arm(arm, arm.into(), task, START));
        ledger.store(&[call, capped(task, 1, START), Event::Outcome(outcome(task, false, START))]);
    }
    drop(ledger);
    let ledger = folder.open();
    let sums = ledger.look(1, START + DAY).sums;
    assert_eq!(
        [0, 1].map(|arm| (sums[arm].total.capped, sums[arm].total.score)),
        [(1, PASS), (1, 0)]
    );
    let spend = ledger.tally().job_spend(JobKey::of("old"));
    assert_eq!((spend.spent, spend.capped_by), (cents(1), Some(1)));
}

#[test]
fn a_user_is_one_unit_with_their_mature_jobs() {
    let folder = Folder::new();
    let ledger = open(&folder, json!({"unit": "user"}));
    let jobs = [("ana", 0), ("ana", 1), ("ben", 2), ("ana", 120), ("cal", 121)];
    for (number, (user, minutes)) in (0..).zip(jobs) {
        let (task, at) = (format!("job-{number}"), START + minutes * MINUTE);
        let call = Call { user: Some(user.into()), ..call_in_arm(1, number, &task, at) };
        ledger.store(&[Event::Call(call), Event::Outcome(outcome(&task, true, at))]);
    }
    for (now, pending, want) in [
        (START + 150 * MINUTE, 1, vec![("ana", 2), ("ben", 1)]),
        (START + DAY, 0, vec![("ana", 3), ("ben", 1), ("cal", 1)]),
    ] {
        let (look, mut evidence) = (ledger.look(1, now), ledger.view(|views| views.evidence(1)));
        let units = evidence.units(look.position, look.mature_before).unwrap();
        assert_eq!(units.iter().map(|it| (&it.id[..], it.row.jobs)).collect::<Vec<_>>(), want);
        assert_eq!((look.sums[1].units, look.pending[1]), (want.len() as u64, pending));
        assert_eq!(look.sums[1].cost_max, cents(want[0].1));
    }
}

#[test]
fn the_dearest_unit_is_found_again_when_it_gets_cheaper() {
    for repriced_at in [START + MINUTE, START + 2 * HOUR] {
        let dear = Call { cost: Cost::Listed(cents(90)), ..call_in_arm(1, 1, "dear", START) };
        let next = Call { cost: Cost::Listed(cents(7)), ..call_in_arm(1, 2, "next", START) };
        let correction = repriced(&dear, Cost::Listed(cents(2)), repriced_at);
        let look = look_after(json!({}), &[Event::Call(dear), Event::Call(next), correction]);
        assert_eq!((look.sums[1].cost_max, look.sums[1].total.cost), (cents(7), cents(9)));
    }
}

#[test]
fn effective_cost_adds_people_and_incidents_even_when_reported_late() {
    let mut report = outcome("job", false, START + 2 * HOUR);
    report.human_minutes = Some(1.5);
    (report.remediation, report.incident) = (Some(cents(20)), Some(cents(300)));
    let events = [Event::Call(call_in_arm(1, 1, "job", START)), Event::Outcome(report)];
    let effective = json!({"cost_basis": "effective", "human_hourly_cost": "60"});
    assert_eq!(look_after(effective, &events).sums[1].total.cost, cents(1 + 150 + 20 + 300));
    assert_eq!(look_after(json!({}), &events).sums[1].total.cost, cents(1));
}

#[test]
fn a_job_s_cap_counts_an_unrated_cost_the_same_after_a_restart() {
    let (folder, options) = (Folder::new(), crate::folder::checkpoint_every(2));
    let cost = Cost::Unrated { why: holdgate_pricing::Unpriced::NoTierPrice, tokens: cents(7) };
    folder.open_with(options).store(&[
        Event::TrialOpened(trial(1, START, json!({"max_job_cost": 0.05}))),
        Event::Call(Call { cost, ..call_in_arm(1, 1, "job", START) }),
    ]);
    let spend = folder.open_with(options).tally().job_spend(holdgate_ledger::JobKey::of("job"));
    assert_eq!((spend.spent, spend.capped_by), (cost.for_limits(), Some(1)));
}
