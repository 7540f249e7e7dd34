//! Control under strain, driven as a library so that the fold can be held up at will.

use std::sync::mpsc;

use holdgate_config::ConfigFile;
use holdgate_control::{Control, Label, Rollback, State};
use holdgate_ledger::{Call, Cost, Event, Ledger, Options, now};
use holdgate_reports::ConcernKind;
use tokio::sync::oneshot;

use crate::harness::eventually;

const TESTING: &str = "
    routes.support.model = 'openai/gpt-4.1'
    [experiments.trial]
    route = 'support'
    candidate = 'openai/gpt-4.1-mini'
    margin = 0.05
    min_saving = 0.2
    outcome_window = '1h'
";

async fn open(folder: &tempfile::TempDir, config: &str) -> Control {
    let file = ConfigFile::parse("holdgate.toml".as_ref(), config).unwrap();
    let ledger = Ledger::open(folder.path(), Options::default()).unwrap();
    Control::open(file.settings(&|_| None).unwrap(), ledger, Label::Verified).await.unwrap()
}

#[tokio::test]
async fn a_rollback_passes_a_fold_that_is_held_up_and_the_reads_that_wait_for_it() {
    let folder = tempfile::tempdir().unwrap();
    let control = open(&folder, TESTING).await;
    let ((began, has_begun), (go_on, paused)) = (oneshot::channel(), mpsc::channel::<()>());
    let ledger = control.ledger().clone();
    tokio::spawn(
        async move { ledger.read(move |_| Ok(began.send(()).map(|()| paused.recv()))).await },
    );
    has_begun.await.unwrap();
    tokio::spawn(control.clone().keep_reviewing());
    let reader = control.clone();
    let verdict = tokio::spawn(async move { reader.verdict("trial").await });
    tokio::task::yield_now().await;

    let rolling_back = control.clone();
    let rollback =
        tokio::spawn(async move { rolling_back.roll_back("support", Rollback::default()).await });
    eventually("the rollback", async || rollback.is_finished().then_some(())).await;
    assert!(rollback.await.unwrap().unwrap().changed && !verdict.is_finished());
    assert!(control.routing().load().routes["support"].split.is_none());

    drop(go_on);
    let verdict = verdict.await.unwrap().unwrap();
    assert_eq!((verdict.state, verdict.is_final), (State::Ended, true));
}

#[tokio::test]
async fn a_budget_holds_for_an_agent_that_comes_after_100_000_series() {
    let folder = tempfile::tempdir().unwrap();
    let control = open(&folder, "").await;
    let recorder = control.ledger().recorder();
    let call = |agent: &str, target: String| {
        let (id, cost) = (recorder.next_call_id(), Cost::Listed("0.05".parse().unwrap()));
        let (task, agent) = (Some("job".into()), Some(agent.into()));
        Event::Call(Call {
            id,
            started: now(),
            task,
            agent,
            target: target.into(),
            cost,
            ..Call::default()
        })
    };
    (0..100_000).for_each(|number| recorder.record(&call("crowd", format!("openai/{number}"))));
    (0..3).for_each(|_| recorder.record(&call("late", "openai/gpt-4.1".into())));
    let budget = serde_json::json!({"budget": {"usd": 0.1, "period": "1d", "enforce": true}});
    control.set_contract("late", Some(serde_json::from_value(budget).unwrap())).await.unwrap();
    assert_eq!(control.ledger().tally().agent_spend("late").to_string(), "0.15");
    let concerns = control.attention().await.unwrap();
    let shown = concerns.iter().find(|concern| concern.kind == ConcernKind::TooManySeries);
    assert_eq!(shown.unwrap().count, Some(3));
}
