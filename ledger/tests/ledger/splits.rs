//! Spend split by users, tags and series, against sums made straight from the calls.

use std::collections::{BTreeMap, BTreeSet};

use holdgate_ledger::{
    Call, Cost, Dimension, Event, Filter, Micros, Split, SplitSpend, Tags, timestamp,
};
use holdgate_pricing::Usd;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::events::{DAY, HOUR, MINUTE, START, call, cents, repriced};
use crate::folder::{Folder, Opened, checkpoint_every};
use crate::retention::drop_before;

const WAYS: [&str; 10] = [
    "day", "month", "agent", "model", "provider", "key", "user", "tag:team", "tag:step", "tag:none",
];

type Keys = Vec<Option<String>>;
/// The cost, the calls, the jobs and the cache writes.
type Figures = (Usd, u64, u64, u64);

fn tags(pairs: &[(&str, &str)]) -> Tags {
    Tags::new(pairs.iter().copied()).unwrap()
}

fn key(call: &Call, way: &Dimension) -> Option<String> {
    let time = |format| Some(timestamp(call.ended()).strftime(format).to_string());
    match &*way.to_string() {
        "day" => time("%F"),
        "month" => time("%Y-%m"),
        "agent" => call.agent.as_deref().map(Into::into),
        "model" => Some(call.target.to_string()),
        "provider" => call.target.split('/').next().map(Into::into),
        "key" => call.key.as_deref().map(Into::into),
        "user" => call.user.as_deref().map(Into::into),
        tag => call.tags.get(&tag["tag:".len()..]).map(Into::into),
    }
}

/// Calls around the turn of a month, in jobs whose calls differ in every way.
fn random_calls(random: &mut ChaCha8Rng) -> Vec<Call> {
    let mut make = |number: u64| {
        let task = format!("job-{}", number / 12 + random.random_range(0..3));
        let at = START - 2 * DAY + number as Micros * 9 * MINUTE + random.random_range(0..HOUR);
        let mut call = Call { cost: Cost::Listed(cents(number)), ..call(number, &task, at) };
        call.usage.cache_write = number % 7;
        let mut one_of = |values: &[&'static str]| *values.choose(random).unwrap();
        let [agent, key, user] = [&["", "a", "b"][..], &["", "web"], &["", "", "ana", "bo"]]
            .map(|values| Some(one_of(values)).filter(|it| !it.is_empty()).map(Into::into));
        call.target = one_of(&["one/large", "one/small", "two/large"]).into();
        let tags =
            tags(&[("team", one_of(&["", "ads", "München"])), ("step", one_of(&["", "", "plan"]))]);
        Call { agent, key, user, tags, ..call }
    };
    (1..=600).map(&mut make).collect()
}

fn random_split(random: &mut ChaCha8Rng, calls: &[Call]) -> Split {
    let mut ways: Vec<Dimension> = WAYS.map(|it| it.parse().unwrap()).into();
    ways.shuffle(random);
    let by = ways[..random.random_range(0..=3)].to_vec();
    ways.shuffle(random);
    let example = calls.choose(random).unwrap();
    let filtered = ways[..random.random_range(0..=2)].iter();
    let filters =
        filtered.map(|way| Filter::new(way.clone(), key(example, way).as_deref())).collect();
    let ends = [0, START - DAY, START + 7 * HOUR + 1, START + DAY, example.ended(), Micros::MAX];
    let [one, other] = [(); 2].map(|()| *ends.choose(random).unwrap());
    Split::new(one.min(other)..one.max(other), by, filters)
}

fn expected(calls: &[Call], split: &Split, by: &[Dimension]) -> BTreeMap<Keys, Figures> {
    let (mut groups, mut seen) = (BTreeMap::<_, Figures>::new(), BTreeSet::new());
    for call in calls {
        let passes = |it: &Filter| key(call, &it.dimension).unwrap_or_default() == it.value;
        if !split.filters.iter().filter(|it| !it.dimension.is_time()).all(passes) {
            continue;
        }
        let timeless: Keys = by.iter().filter(|it| !it.is_time()).map(|it| key(call, it)).collect();
        let is_first = seen.insert((call.task.clone(), timeless));
        if split.times.contains(&call.ended()) && split.filters.iter().all(passes) {
            let sums = groups.entry(by.iter().map(|it| key(call, it)).collect()).or_default();
            sums.0 += call.cost.known().unwrap();
            *sums =
                (sums.0, sums.1 + 1, sums.2 + u64::from(is_first), sums.3 + call.usage.cache_write);
        }
    }
    groups
}

fn ask(ledger: &Opened, split: &Split) -> SplitSpend {
    let split = split.clone();
    ledger.view(move |views| views.snapshot().split(&split)).unwrap()
}

fn figures(it: &holdgate_ledger::SplitTotals) -> Figures {
    (it.totals.cost_usd, it.totals.calls, it.totals.jobs, it.cache_write_tokens.unwrap())
}

fn by(ledger: &Opened, way: &str) -> Vec<(Option<String>, Figures)> {
    let spend = ask(ledger, &Split::new(0..Micros::MAX, vec![way.parse().unwrap()], vec![]));
    spend.groups.iter().map(|(keys, it)| (keys[0].clone(), figures(it))).collect()
}

#[test]
fn every_split_is_exact_in_memory_in_segments_and_after_merges() {
    for (seed, checkpoint_events) in [(1, 10_000), (2, 250), (3, 7)] {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (folder, mut calls) = (Folder::new(), random_calls(&mut random));
        let mut events: Vec<_> = calls.iter().cloned().map(Event::Call).collect();
        for call in calls.iter_mut().step_by(31) {
            events.push(repriced(call, Cost::Listed(cents(1000)), START + 3 * DAY));
            call.cost = Cost::Listed(cents(1000));
        }
        let ledger = folder.open_with(checkpoint_every(checkpoint_events));
        events.chunks(20).for_each(|some| _ = ledger.store(some));
        for _ in 0..120 {
            let split = random_split(&mut random, &calls);
            let got = ask(&ledger, &split);
            let all = expected(&calls, &split, &[]).into_values().next().unwrap_or_default();
            assert_eq!(figures(&got.all), all, "{split:?}");
            let groups = got.groups.iter().map(|(keys, it)| (keys.clone(), figures(it)));
            let mut wanted = expected(&calls, &split, &split.by);
            wanted.remove(&Keys::new());
            assert_eq!(BTreeMap::from_iter(groups), wanted, "{split:?}");
            assert_eq!(got.group_count, wanted.len());
        }
    }
}

#[test]
fn groups_come_costliest_first_within_each_time_and_pages_join_up() {
    let (folder, calls) = (Folder::new(), random_calls(&mut ChaCha8Rng::seed_from_u64(4)));
    let ledger = folder.open_with(checkpoint_every(100));
    ledger.store(&calls.into_iter().map(Event::Call).collect::<Vec<_>>());
    let mut split = Split::new(0..Micros::MAX, vec![Dimension::Month, Dimension::User], vec![]);
    let whole = ask(&ledger, &split).groups;
    assert_eq!(whole.len(), 6);
    assert!(whole.is_sorted_by_key(|(keys, it)| (&keys[0], std::cmp::Reverse(it.totals.cost_usd))));
    let pages = [0..4, 4..8, 8..12].map(|shown| {
        split.shown = shown;
        ask(&ledger, &split).groups
    });
    assert_eq!(pages.concat(), whole);
}

#[test]
fn a_tag_of_its_own_on_every_call_loses_nothing() {
    let folder = Folder::new();
    let ledger = folder.open_with(checkpoint_every(150));
    let tagged = |number: u64| {
        let tags = tags(&[(&format!("name-{number}"), "x"), ("team", "ads")]);
        Event::Call(Call { tags, ..call(number, "one job", START) })
    };
    ledger.store(&(0..400).map(tagged).collect::<Vec<_>>());
    assert_eq!(by(&ledger, "tag:team"), [(Some("ads".into()), (cents(400), 400, 1, 0))]);
    assert_eq!(by(&ledger, "tag:name-7")[1], (Some("x".into()), (cents(1), 1, 1, 0)));
    assert_eq!(ledger.view(|views| Ok(views.snapshot().tag_names().len())), 100);
}

#[test]
fn retention_keeps_tags_and_cache_writes_and_drops_users() {
    let folder = Folder::new();
    let ledger = folder.open_with(checkpoint_every(70));
    let made = |number: u64| {
        let at = START + number as Micros * 10 * MINUTE;
        let tags = tags(&[("team", ["ads", "search", ""][number as usize % 3])]);
        let mut call =
            Call { tags, user: Some("ana".into()), ..call(number, &format!("job-{number}"), at) };
        call.usage.cache_write = 5;
        Event::Call(call)
    };
    ledger.store(&(0..432).map(made).collect::<Vec<_>>());
    let before = by(&ledger, "tag:team");
    assert_eq!(before[0].1, (cents(144), 144, 144, 720));
    for days in [1, 2] {
        drop_before(&ledger, START + days * DAY, &[]);
        assert_eq!(by(&ledger, "tag:team"), before);
    }
    let users: Vec<_> =
        by(&ledger, "user").into_iter().map(|(user, it)| (user.unwrap(), it.1)).collect();
    assert_eq!(users, [("(dropped)".into(), 288), ("ana".into(), 144)]);
}
