//! Clients choose the names of agents and models. However many they use, an agent's spend is exact.

use holdgate_ledger::{Call, Event, GroupBy, Micros, Series};

use crate::events::{START, call, cents};
use crate::folder::Folder;

fn by_agent(agent: &str, number: u64, task: &str) -> Event {
    Event::Call(Call {
        agent: Some(agent.into()),
        key: Some("web".into()),
        ..call(number, task, START)
    })
}

#[test]
fn past_the_cap_on_series_only_the_model_is_lost() {
    let folder = Folder::new();
    let ledger = folder.open();
    let model = |number| {
        Event::Call(Call {
            target: format!("mock/{number}").into(),
            ..call(number, "crowd", START)
        })
    };
    ledger.store(&(0..100_000).map(model).collect::<Vec<_>>());
    ledger.store(&[
        by_agent("late", 100_001, "a"),
        by_agent("later", 100_002, "b"),
        by_agent("late", 100_003, "c"),
    ]);
    let cost = |by, group: &str| {
        let spend = ledger.view(move |views| views.spend(0..Micros::MAX, Some(by)));
        spend.groups[&Some(group.into())].cost_usd
    };
    assert_eq!([cost(GroupBy::Agent, "late"), cost(GroupBy::Agent, "later")], [cents(2), cents(1)]);
    assert_eq!(
        [cost(GroupBy::Key, "web"), cost(GroupBy::Model, Series::OTHER_MODELS)],
        [cents(3); 2]
    );
}

#[test]
fn each_of_a_job_s_many_agents_has_its_own_share() {
    let folder = Folder::new();
    let ledger = folder.open();
    let calls = (0..200).map(|number| by_agent(&format!("agent-{}", number % 100), number, "job"));
    ledger.store(&calls.collect::<Vec<_>>());
    for agent in ["agent-0", "agent-16", "agent-63", "agent-99"] {
        let mut spent = Vec::new();
        let jobs = ledger.view(move |views| views.agent_jobs(agent, 0..Micros::MAX));
        jobs.visit(|job| spent.push(job.facts.spend)).unwrap();
        assert_eq!(spent, [cents(2)], "{agent}");
    }
}
