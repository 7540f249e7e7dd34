//! Dropping old calls changes no roll-up, no test and no job that stays.

use holdgate_holdout::CostMoments;
use holdgate_ledger::{
    Call, Endpoint, Event, LedgerError, LogStretch, Look, Micros, Options, QUARTER, Trial,
    TrialKind, VerdictPositions, Views,
};
use serde_json::json;

use crate::events::{
    DAY, HOUR, MINUTE, START, call, call_in_arm, cents, decisions, outcome, outcome_of_response,
    trial,
};
use crate::export::{export, restore};
use crate::figures::{GROUPINGS, assert_same};
use crate::folder::{Folder, Opened, checkpoint_every, wait};
use crate::mix::{Mix, TRIALS};
use crate::model;

const TEST: u32 = 3;

pub(crate) fn judged(looks: &[Look]) -> VerdictPositions {
    VerdictPositions {
        positions: looks.iter().map(|look| look.position).collect(),
        whole_until: u64::MAX,
    }
}

pub(crate) fn drop_before(ledger: &Opened, before: Micros, looks: &[Look]) {
    let dropped = wait(ledger.drop_detail(before, judged(looks))).unwrap();
    assert!(dropped.is_some(), "nothing was dropped");
}

/// A minute apart, each a job of its own.
pub(crate) fn calls(numbers: std::ops::Range<u64>, first: Micros) -> Vec<Event> {
    let nth = |(nth, number)| call(number, &format!("job-{number}"), first + nth * MINUTE);
    (0..).zip(numbers).map(nth).map(Event::Call).collect()
}

fn has_job(ledger: &Opened, task: &str) -> bool {
    let task = task.to_owned();
    ledger.view(move |views| views.job(&task)).is_some()
}

/// With the first two trials as phases after a promotion, whose jobs may go.
fn promoted_mix(seed: u64) -> Mix {
    let mut mix = Mix::new(seed);
    for event in &mut mix.events {
        if let Event::TrialOpened(Trial { id: 1 | 2, kind, .. }) = event {
            *kind = TrialKind::Watch { winner: 1 };
        }
    }
    mix.events.splice(0..0, calls(1000..1200, START - HOUR * 4));
    mix.events.insert(250, Event::Decision("early".into()));
    mix
}

fn lasting_figures(ledger: &Opened, mix: &Mix, looks: &[Look], tasks: &[String]) -> Vec<String> {
    let whole = |at: Micros| at / QUARTER * QUARTER;
    let ranges: Vec<_> = mix.ranges.iter().map(|it| whole(it.start)..whole(it.end)).collect();
    let (now, looks, tasks) = (mix.now + DAY, looks.to_vec(), tasks.to_vec());
    ledger.view(move |views| {
        let mut lines = views.decisions()?;
        for (times, by) in ranges.iter().flat_map(|times| GROUPINGS.map(|by| (times, by))) {
            lines.push(format!("{times:?} {:?}", views.spend(times.clone(), Some(by))?));
            lines.push(format!("{:?}", views.spend_lines(times.clone())?));
            for trial in TRIALS {
                lines.push(format!("{:?}", views.period(trial, times)?));
            }
        }
        lines.push(format!("{:?}", Look { position: 0, ..views.look(TEST, now)? }));
        let by_user = views.look(2, now)?.sums;
        lines.extend(by_user.iter().map(|sums| format!("{:?}", CostMoments::of(sums))));
        for look in looks {
            lines.push(format!(
                "{:?}",
                views.evidence(TEST)?.units(look.position, look.mature_before)?
            ));
        }
        for task in tasks {
            lines.push(format!("{task} {:?}", views.job(&task)?));
        }
        Ok(lines)
    })
}

#[test]
fn roll_ups_tests_and_their_evidence_outlast_two_rounds_a_rebuild_and_an_export() {
    let mut gone = 0;
    for seed in 400..408 {
        let (mix, folder) = (promoted_mix(seed), Folder::new());
        let options = Options { segment_bytes: 4000, ..checkpoint_every(20 + seed % 8 * 30) };
        let (ledger, mut looks) = (folder.open_with(options), Vec::new());
        for events in mix.events.chunks(40) {
            ledger.store(events);
            looks.extend(
                wait(ledger.read(|views| Ok(views.look(TEST, START + 3 * DAY).ok()))).unwrap(),
            );
        }
        let (recent, old): (Vec<_>, Vec<_>) = model::tasks(&mix).into_iter().partition(|task| {
            model::calls(&mix, task).iter().any(|call| {
                call.ended() >= START + 2 * DAY
                    || call.assignment.is_some_and(|it| it.trial == TEST)
            })
        });
        let want = lasting_figures(&ledger, &mix, &looks, &recent);
        let check = |ledger: &Opened, case: &str| {
            let got = lasting_figures(ledger, &mix, &looks, &recent);
            assert_same(&got, &want, &format!("seed {seed}, {case}"));
        };
        for day in [1, 2] {
            drop_before(&ledger, START + day * DAY, &looks);
            check(&ledger, &format!("day {day}"));
        }
        assert!(looks[0].position < ledger.view(|views| Ok(views.position())));
        gone += old.iter().filter(|task| !has_job(&ledger, task)).count();
        let copy = Folder::new();
        restore(&copy, export(&ledger)).unwrap();
        check(&copy.open(), "restored");
        drop(ledger);
        check(&folder.open_with(options), "restarted");
        folder.delete_views();
        check(&folder.open(), "rebuilt");
    }
    assert!(gone > 100, "only {gone} jobs were dropped");
}

#[test]
fn a_job_stays_whole_while_any_of_its_events_is_recent() {
    let folder = Folder::new();
    let (ledger, cut) = (folder.open(), START + DAY);
    let replied = Call { response_id: Some("reply".into()), ..call(2, "early", cut + 1) };
    ledger.store(&calls(100..150, START));
    ledger.store(&[
        Event::Call(call(1, "long", START)),
        Event::Outcome(outcome_of_response("reply", true, cut - 1)),
        Event::Call(replied),
        Event::Outcome(outcome("long", true, cut + 9 * DAY)),
    ]);
    drop_before(&ledger, cut, &[]);
    for task in ["long", "early"] {
        let job = ledger.view(|views| views.job(task)).unwrap();
        assert_eq!((job.cost, job.outcome.is_some()), (cents(1), true), "{task}");
    }
    assert!(!has_job(&ledger, "job-100"));
    assert_eq!((ledger.totals().jobs, ledger.totals().cost_usd), (52, cents(52)));
    assert!(wait(ledger.drop_detail(cut, judged(&[]))).unwrap().is_none());
}

#[test]
fn an_outcome_waits_for_its_reply_until_the_next_day_ends_wherever_checkpoints_fall() {
    let replied = |number: u64, at| {
        let response_id = Some(format!("reply-{number}").into());
        Event::Call(Call { response_id, ..call(number, &format!("job-{number}"), at) })
    };
    let early = |id| Event::Outcome(outcome_of_response(id, true, START));
    let last = START + 2 * DAY;
    let events = [early("reply-1"), early("reply-2"), replied(1, last - 1), replied(2, last)];
    for every in [1, 3, 1000] {
        let folder = Folder::new();
        let ledger = folder.open_with(checkpoint_every(every));
        ledger.store(&[&calls(100..150, START), &events[..]].concat());
        let matched = || {
            ["job-1", "job-2"]
                .map(|it| ledger.view(|views| views.job(it)).unwrap().outcome.is_some())
        };
        assert_eq!(matched(), [true, false]);
        drop_before(&ledger, START + DAY, &[]);
        assert_eq!(matched(), [true, false]);
    }
}

#[test]
fn a_dropped_call_counts_at_the_start_of_its_quarter_of_an_hour() {
    let folder = Folder::new();
    let ledger = folder.open();
    ledger.store(&calls(0..60, START));
    drop_before(&ledger, START + DAY, &[]);
    let split = START + 20 * MINUTE;
    let parts = [0..split, split..Micros::MAX].map(|times| ledger.view(|it| it.spend(times, None)));
    assert_eq!(parts.map(|it| it.totals.calls), [30, 30]);
}

#[test]
fn a_report_from_a_dropped_time_is_left_out_and_a_logged_duplicate_never_counts() {
    let folder = Folder::new();
    let (ledger, cut) = (folder.open(), START + DAY);
    let reported = |number, task, at| {
        let response_id = Some(format!("reply-{at}").into());
        Event::Call(Call { endpoint: Endpoint::Reported, response_id, ..call(number, task, at) })
    };
    ledger.store(&calls(100..150, START));
    let recent = Event::Call(call(3, "kept", cut));
    ledger.store(&[reported(1, "gone", START), reported(2, "kept", START), recent]);
    drop_before(&ledger, cut, &[]);
    let new = wait(ledger.ingest(vec![
        reported(1, "gone", START),
        reported(4, "new", cut + HOUR),
        reported(5, "near", cut),
    ]))
    .unwrap();
    assert_eq!((new.calls, new.too_old, new.duplicates), (1, 2, 0));
    assert_eq!(ledger.totals().calls, 53);
}

#[test]
fn a_clock_that_is_far_ahead_does_not_refuse_the_reports_to_come() {
    let folder = Folder::new();
    let ledger = folder.open();
    ledger.store(&calls(0..50, START));
    drop_before(&ledger, START + 3650 * DAY, &[]);
    assert_eq!(ledger.view(|views| Ok(views.dropped_before())), Some(START + DAY));
    assert_eq!(wait(ledger.ingest(calls(50..51, START + 2 * DAY))).unwrap().calls, 1);
}

#[test]
fn a_round_stops_where_a_verdict_may_yet_rest() {
    let folder = Folder::new();
    let ledger = folder.open();
    let whole_until = ledger.store(&calls(0..50, START));
    ledger.store(&calls(50..100, START));
    wait(ledger.drop_detail(START + DAY, VerdictPositions { whole_until, ..judged(&[]) })).unwrap();
    assert_eq!([has_job(&ledger, "job-49"), has_job(&ledger, "job-50")], [false, true]);
    assert_eq!(ledger.totals().calls, 100);
}

#[test]
fn a_duplicate_whose_original_would_go_stops_the_round_and_loses_nothing() {
    let folder = Folder::new();
    let (ledger, cut) = (folder.open(), START + DAY);
    let reported =
        |task, at| Event::Call(Call { endpoint: Endpoint::Reported, ..call(1, task, at) });
    ledger.store(&calls(100..150, START));
    ledger.store(&[reported("first", START), reported("again", cut)]);
    let refused = wait(ledger.drop_detail(cut, judged(&[])));
    assert!(matches!(refused, Err(LedgerError::WouldChangeFigures)), "{refused:?}");
    assert!(has_job(&ledger, "first"));
    drop_before(&ledger, cut + DAY, &[]);
    assert_eq!(ledger.totals().calls, 51);
}

#[test]
fn a_key_s_spend_limit_still_counts_dropped_calls_after_a_restart() {
    let folder = Folder::new();
    let keyed = |number| Call { key: Some("web".into()), ..call(number, "job", START) };
    folder.open().store(&(0..50).map(keyed).map(Event::Call).collect::<Vec<_>>());
    let ledger = folder.open();
    drop_before(&ledger, START + DAY, &[]);
    assert_eq!(ledger.tally().key_spend("web", START), cents(50));
    drop(ledger);
    assert_eq!(folder.open().tally().key_spend("web", START), cents(50));
}

#[test]
fn harm_shows_at_the_same_job_and_with_the_same_bounds() {
    let watch = Trial { kind: TrialKind::Watch { winner: 1 }, ..trial(1, START, json!({})) };
    let job = |number: u64| {
        let (task, at, arm) =
            (format!("job-{number}"), START + number as Micros * MINUTE, number % 2);
        let succeeds = arm == 0 || number < 2000 || number % 6 == 1;
        [
            Event::Call(call_in_arm(arm as u8, number, &task, at)),
            Event::Outcome(outcome(&task, succeeds, at)),
        ]
    };
    let [plain, shortened] = [false, true].map(|is_shortened| {
        let folder = Folder::new();
        let ledger = folder.open();
        ledger.store(&[Event::TrialOpened(watch.clone())]);
        ledger.store(&(0..1990).flat_map(job).collect::<Vec<_>>());
        ledger.look(1, START + 1990 * MINUTE);
        if is_shortened {
            drop_before(&ledger, START + DAY, &[]);
        }
        ledger.store(&(1990..2600).flat_map(job).collect::<Vec<_>>());
        ledger.look(1, START + 3 * DAY).harm
    });
    assert!(plain.is_some());
    assert_eq!(shortened, plain);
}

#[test]
fn an_export_that_retention_overtakes_is_refused_not_mixed() {
    let (folder, text) = (Folder::new(), "x".repeat(900_000));
    let ledger = folder.open();
    ledger.store(&decisions(&[text.as_str(); 7]));
    ledger.store(&calls(0..50, START));
    let first = wait(ledger.log_page(LogStretch::default())).unwrap();
    drop_before(&ledger, START + DAY, &[]);
    let second = wait(ledger.log_page(first.following().unwrap()));
    assert!(matches!(second, Err(LedgerError::ShortenedMeanwhile)), "{second:?}");
    assert_eq!(ledger.view(Views::decisions).len(), 7);
}
