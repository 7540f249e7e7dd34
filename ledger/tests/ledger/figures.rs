//! Everything that a ledger says about a mix, as text that two ledgers can be compared by.

use holdgate_ledger::{Dimension, GroupBy, LedgerError, Look, Micros, Split};

use crate::folder::{Opened, wait};
use crate::mix::{Mix, TRIALS};
use crate::model;

pub(crate) const GROUPINGS: [GroupBy; 6] =
    [GroupBy::Day, GroupBy::Agent, GroupBy::Model, GroupBy::Provider, GroupBy::Route, GroupBy::Key];

/// Log positions are left out, as each stop adds an event of its own.
pub(crate) fn try_figures(ledger: &Opened, mix: &Mix) -> Result<Vec<String>, LedgerError> {
    let (ranges, tasks, now) = (mix.ranges.clone(), model::tasks(mix), mix.now);
    let ids: Vec<_> = mix.calls.iter().map(|call| call.id).collect();
    let mut lines = wait(ledger.read(move |views| {
        let mut lines = Vec::new();
        for (times, by) in ranges.iter().flat_map(|times| GROUPINGS.map(|by| (times, by))) {
            lines.push(format!("{times:?} {:?}", views.spend(times.clone(), Some(by))?));
        }
        for times in ranges {
            let by = vec![Dimension::Day, Dimension::User, Dimension::Agent];
            lines.push(format!("{:?}", views.snapshot().split(&Split::new(times, by, vec![]))?));
        }
        for task in tasks {
            lines.push(format!("{task} {:?}", views.job(&task)?));
        }
        for id in ids {
            lines.push(format!("{id} {:?}", views.call(id)?));
        }
        for trial in TRIALS {
            let look = views.look(trial, now)?;
            let units = views.evidence(trial)?.units(look.position, look.mature_before)?;
            lines.push(format!("{:?}", Look { position: 0, ..look }));
            lines.push(format!("{units:?}"));
            lines.push(format!("{:?}", views.period(trial, &(0..Micros::MAX))?));
        }
        for (target, it) in views.unsettled() {
            lines.push(format!("{target} {} {}", it.lacking_a_price, it.lacking_an_estimate));
        }
        let workloads = views.snapshot().workloads();
        let mut workloads: Vec<_> = workloads.iter().map(|it| format!("{it:?}")).collect();
        workloads.sort();
        lines.append(&mut workloads);
        Ok(lines)
    }))?;
    lines.push(format!("{:?}", ledger.tally().calibration("mock/large")));
    Ok(lines)
}

pub(crate) fn figures(ledger: &Opened, mix: &Mix) -> Vec<String> {
    try_figures(ledger, mix).unwrap()
}

/// Shows the first line that differs, and not all of them.
pub(crate) fn assert_same(got: &[String], want: &[String], case: &str) {
    got.iter().zip(want).for_each(|(got, want)| assert_eq!(got, want, "{case}"));
    assert_eq!(got.len(), want.len(), "{case}");
}
