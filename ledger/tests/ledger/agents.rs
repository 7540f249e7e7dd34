//! Agents' jobs, charges and reported calls, wherever the checkpoints fall.

use holdgate_economics::JobFacts;
use holdgate_ledger::{Call, Cost, Endpoint, Event, GroupBy, Micros, Views};
use holdgate_pricing::Usd;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::events::{DAY, START, call, cents, outcome, repriced};
use crate::folder::{Folder, Opened, checkpoint_every, wait};

fn by(agent: &str, call: Call) -> Call {
    Call { agent: Some(agent.into()), ..call }
}

fn charge(number: u64, task: &str, name: &str) -> Call {
    let target = format!("charge/{name}").into();
    Call { endpoint: Endpoint::Charge, target, ..call(number, task, START) }
}

fn reported(number: u64, response: &str) -> Call {
    let response_id = Some(response.into());
    by("a", Call { endpoint: Endpoint::Reported, response_id, ..call(number, "span", START) })
}

fn jobs_of(
    ledger: &Opened,
    agent: &'static str,
    times: std::ops::Range<Micros>,
) -> Vec<(String, JobFacts)> {
    let (mut jobs, mut rows) =
        (ledger.view(move |views| views.agent_jobs(agent, times)), Vec::new());
    jobs.visit(|job| rows.push(job.clone())).unwrap();
    let mut named: Vec<_> = rows
        .into_iter()
        .map(|it| (String::from(jobs.task(it.position).unwrap()), it.facts))
        .collect();
    named.sort_by(|left, right| left.0.cmp(&right.0));
    named
}

fn spend_of(ledger: &Opened, agent: Option<&str>) -> Option<Usd> {
    let spend = ledger.view(|views| views.spend(0..Micros::MAX, Some(GroupBy::Agent)));
    spend.groups.get(&agent.map(Into::into)).map(|totals| totals.cost_usd)
}

#[test]
fn rows_do_not_depend_on_checkpoints_and_add_up_to_spend() {
    let mut random = ChaCha8Rng::seed_from_u64(5);
    let mut event = |number: u64| {
        let task = format!("job-{}", random.random_range(0..40));
        let (agent, at) =
            (["a", "b"][random.random_range(0..2)], START + random.random_range(0..3 * DAY));
        match random.random_range(0..5) {
            0 => Event::Outcome(outcome(&task, random.random_bool(0.5), at)),
            1 => Event::Call(charge(number, &task, "search")),
            2 => Event::Call(call(number, &task, at)),
            _ => Event::Call(by(agent, call(number, &task, at))),
        }
    };
    let events: Vec<_> = (0..300).map(&mut event).collect();
    let rows = [1000, 7, 1].map(|every| {
        let folder = Folder::new();
        for part in events.chunks(150) {
            folder.open_with(checkpoint_every(every)).store(part);
        }
        let ledger = folder.open_with(checkpoint_every(every));
        let all = jobs_of(&ledger, "a", 0..Micros::MAX);
        assert_eq!(Some(all.iter().map(|(_, job)| job.spend).sum()), spend_of(&ledger, Some("a")));
        let middle = START + DAY + DAY / 2;
        let halves =
            [0..middle, middle..Micros::MAX].map(|times| jobs_of(&ledger, "a", times).len());
        assert!(halves[0] + halves[1] == all.len() && !halves.contains(&0));
        all
    });
    assert!(rows[0] == rows[1] && rows[0] == rows[2]);
}

#[test]
fn a_charge_joins_its_jobs_first_agent_even_if_it_comes_first() {
    let folder = Folder::new();
    let ledger = folder.open_with(checkpoint_every(1));
    ledger.store(&[charge(1, "job", "search"), charge(2, "job", "search")].map(Event::Call));
    assert_eq!(spend_of(&ledger, None), Some(cents(2)));
    let calls = [
        by("a", call(3, "job", START)),
        by("b", call(4, "job", START)),
        charge(5, "job", "search"),
    ];
    ledger.store(&calls.map(Event::Call));
    assert_eq!(
        [None, Some("a"), Some("b")].map(|it| spend_of(&ledger, it)),
        [None, Some(cents(4)), Some(cents(1))]
    );
    let job = jobs_of(&ledger, "a", 0..Micros::MAX).remove(0).1;
    assert_eq!((job.calls, job.charges, job.repeats_a_tool), (1, 3, true));
    let totals = ledger.totals();
    assert_eq!([totals.jobs, totals.calls, totals.charges], [1, 2, 3]);
}

#[test]
fn a_reported_call_counts_once_before_or_after_the_gateways_own() {
    let proxied = |number, response: &str| {
        Event::Call(Call { response_id: Some(response.into()), ..call(number, "job", START) })
    };
    for every in [1, 1000] {
        let folder = Folder::new();
        let ledger = folder.open_with(checkpoint_every(every));
        let early = Event::Call(reported(2, "second"));
        ledger.store(&[
            proxied(1, "first"),
            early.clone(),
            early,
            Event::Call(reported(3, "first")),
        ]);
        assert_eq!(ledger.totals().calls, 2);
        ledger.store(&[proxied(4, "second")]);
        let withdrawals = ledger.view(Views::withdrawals);
        ledger.store(&[withdrawals.clone(), withdrawals].concat());
        ledger.store(&[repriced(&reported(3, "first"), Cost::Listed(cents(9)), START)]);
        let again = wait(ledger.ingest(vec![Event::Call(reported(2, "second"))])).unwrap();
        let totals = ledger.totals();
        assert_eq!(
            (totals.jobs, totals.calls, totals.cost_usd, again.duplicates),
            (1, 2, cents(2), 1)
        );
        assert!(
            jobs_of(&ledger, "a", 0..Micros::MAX).is_empty()
                && ledger.view(Views::withdrawals).is_empty()
        );
    }
}
