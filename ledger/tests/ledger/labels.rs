//! Which label counts where: a judge's by its name, and a person's by the state that they saw.

use holdgate_holdout::plan::{FIRST_METHOD, JudgedBy, METHOD, Plan};
use holdgate_ledger::{
    CallId, Event, Grading, GradingResult, LabelChange, Labelling, Source, Trial,
};
use serde_json::json;

use crate::events::{DAY, MINUTE, START, call_in_arm, from_source, outcome, trial};
use crate::folder::{Folder, checkpoint_every};

fn graded(judge: &str, result: GradingResult, minute: i64) -> Event {
    let at = START + minute * MINUTE;
    Event::Graded(Grading::new("job".into(), judge, result, at, at))
}

fn give(id: &str, success: bool, if_version: Option<u32>) -> Event {
    let outcome = from_source(Source::Human, outcome("job", success, START + MINUTE)).into();
    labelled(id, LabelChange::Give { outcome, if_version })
}

fn labelled(id: &str, change: LabelChange) -> Event {
    Event::Labelled(Labelling::new(
        "job",
        CallId::derived(&[id.as_bytes()]),
        change,
        START + MINUTE,
    ))
}

#[test]
fn a_plan_counts_only_its_own_judge() {
    use GradingResult::{Fail, Pass, Timeout};
    let unnamed = || Event::Outcome(from_source(Source::Judge, outcome("job", true, START)));
    for (case, method, judge, labels, wanted) in [
        ("another's", METHOD, Some("own"), vec![graded("other", Pass, 1)], (0, 0)),
        (
            "its own first",
            METHOD,
            Some("own"),
            vec![graded("own", Fail, 1), graded("other", Pass, 2)],
            (1, 0),
        ),
        (
            "a later miss",
            METHOD,
            Some("own"),
            vec![graded("own", Pass, 1), graded("own", Timeout, 2)],
            (1, 1),
        ),
        ("a posted one", METHOD, Some("own"), vec![unnamed()], (0, 0)),
        ("as format 1 stored it", FIRST_METHOD, Some("own"), vec![unnamed()], (1, 1)),
        (
            "after an upgrade",
            FIRST_METHOD,
            Some("own"),
            vec![unnamed(), graded("own", Fail, 1)],
            (1, 0),
        ),
        ("the application's", METHOD, None, vec![unnamed(), graded("other", Fail, 1)], (1, 1)),
    ] {
        let opened = trial(1, START, json!({"outcome_source": "judge", "trust_judge": true}));
        let judged_by = judge.map(|name| JudgedBy {
            name: name.into(),
            model: "p/m".into(),
            rubric_digest: "".into(),
        });
        let plan = Plan { method: method.into(), judged_by, ..Plan::clone(&opened.plan) }.into();
        let folder = Folder::new();
        let ledger = folder.open_with(checkpoint_every(1));
        ledger.store(&[
            Event::TrialOpened(Trial { plan, ..opened }),
            Event::Call(call_in_arm(1, 1, "job", START)),
        ]);
        ledger.store(&labels);
        let row = ledger.look(1, START + DAY).sums[1].total;
        assert_eq!((row.outcomes, row.score / 1_000_000), wanted, "{case}");
    }
}

#[test]
fn a_person_s_label_applies_once_and_only_to_the_state_that_they_saw() {
    let withdraw = |id| labelled(id, LabelChange::Withdraw);
    let posted = || Event::Outcome(outcome("job", true, START));
    for (case, events, wanted) in [
        ("the second person", vec![give("a", true, None), give("b", false, None)], Some(true)),
        ("a correction", vec![give("a", true, None), give("b", false, Some(1))], Some(false)),
        (
            "a stale one",
            vec![posted(), give("a", false, Some(1)), give("b", true, Some(1))],
            Some(false),
        ),
        ("a system's news", vec![posted(), posted(), give("a", true, Some(1))], None),
        ("withdrawn", vec![give("a", true, None), withdraw("a")], None),
        ("a late copy", vec![give("a", true, None), withdraw("a"), give("a", true, None)], None),
        (
            "another's withdrawal",
            vec![give("a", true, None), give("b", false, Some(1)), withdraw("a")],
            Some(false),
        ),
    ] {
        let folder = Folder::new();
        let ledger = folder.open_with(checkpoint_every(1));
        let plan = json!({"outcome_source": "judge", "audit_rate": 1});
        ledger.store(&[
            Event::TrialOpened(trial(1, START, plan)),
            Event::Call(call_in_arm(1, 1, "job", START)),
        ]);
        ledger.store(&events);
        let outcomes = ledger.view(|views| views.job("job")).unwrap().outcomes;
        let label =
            outcomes.iter().find(|it| it.source == Source::Human).map(|it| it.score.passes());
        let waiting = ledger.view(|views| views.waiting_audits(1, START + DAY)).len();
        let audited = ledger.look(1, START + DAY).sums[1].total.audit.audited();
        assert_eq!(
            (label, waiting == 0, audited == 1),
            (wanted, wanted.is_some(), wanted.is_some()),
            "{case}"
        );
    }
}
