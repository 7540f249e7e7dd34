//! Spend over stretches of time that fit no roll-up.

use std::ops::Range;

use holdgate_ledger::{Call, Cost, Event, GroupBy, Micros, Totals};

use crate::events::{DAY, HOUR, MINUTE, START, call, cents, repriced};
use crate::folder::{Folder, Opened, checkpoint_every};

fn totals(ledger: &Opened, times: Range<Micros>) -> Totals {
    ledger.view(|views| views.spend(times, None)).totals
}

#[test]
fn five_single_days_add_up_to_the_range_in_any_zone() {
    let india = 5 * HOUR + 30 * MINUTE;
    for (offset, checkpoint_events) in [(india, 1000), (india, 37), (india + 7 * MINUTE + 1, 37)] {
        let midnight = |day: i64| START + day * DAY - offset;
        let mut times: Vec<_> = (midnight(-1)..midnight(6)).step_by(47 * MINUTE as usize).collect();
        times.extend((0..=5).flat_map(|day| [-1, 0, 1].map(|micros| midnight(day) + micros)));
        times.sort_unstable();
        // Jobs of three calls, so that some run past midnight.
        let calls = (0..).zip(&times).map(|(number, at)| {
            let cost = Cost::Listed(cents(number + 1));
            Event::Call(Call { cost, ..call(number, &format!("job-{}", number / 3), *at) })
        });
        let folder = Folder::new();
        let ledger = folder.open_with(checkpoint_every(checkpoint_events));
        ledger.store(&calls.collect::<Vec<_>>());

        let figures = |days: Range<i64>| {
            let range = midnight(days.start)..midnight(days.end);
            let numbers = (0..).zip(&times).filter(|(_, at)| range.contains(at)).map(|it| it.0);
            let got = totals(&ledger, range.clone());
            assert_eq!(got.cost_usd, cents(numbers.map(|number: u64| number + 1).sum()));
            [got.calls.into(), got.jobs.into(), got.input_tokens.into(), got.cost_usd.units()]
        };
        let days: Vec<_> = (0..5).map(|day| figures(day..day + 1)).collect();
        let sum: [u128; 4] = std::array::from_fn(|nth| days.iter().map(|day| day[nth]).sum());
        assert_eq!(sum, figures(0..5));
    }
}

#[test]
fn a_call_counts_when_it_ended_also_after_repricing() {
    for checkpoint_events in [1, 1000] {
        let folder = Folder::new();
        let ledger = folder.open_with(checkpoint_every(checkpoint_events));
        let late = Call { duration: 2 * MINUTE as u64, ..call(1, "job", START - MINUTE) };
        let correction = repriced(&late, Cost::Listed(cents(5)), START + 9 * DAY);
        ledger.store(&[Event::Call(late), correction]);
        let days = ledger.view(|views| views.spend(0..Micros::MAX, Some(GroupBy::Day))).groups;
        let days: Vec<_> =
            days.iter().map(|(day, it)| (day.as_deref(), it.calls, it.cost_usd)).collect();
        assert_eq!(days, [(Some("2025-01-01"), 1, cents(5))]);
    }
}

#[test]
fn empty_backward_and_endless_ranges_are_answered() {
    let folder = Folder::new();
    let ledger = folder.open_with(checkpoint_every(1));
    ledger.store(&[Event::Call(call(1, "job", START))]);
    for (start, end, calls) in [
        (START, START, 0),
        (START, START + 1, 1),
        (START + DAY, START - DAY, 0),
        (Micros::MIN, START, 0),
        (Micros::MIN, Micros::MAX, 1),
        (Micros::MAX - 1, Micros::MAX, 0),
    ] {
        assert_eq!(totals(&ledger, start..end).calls, calls, "{start}..{end}");
    }
}
