//! The commits in the fixtures of each format: every kind of event and cost, and every field in use.

use holdgate_holdout::Score;
use holdgate_holdout::shadow::{Edge, Finding, SecondAnswer};
use holdgate_ledger::{
    Acceptable, AnsweredBy, Assignment, Call, CallCost, CallId, Compared, Cost, Ending, Endpoint,
    Enrolled, ErrorCode, Event, Gap, Grading, GradingResult, LabelChange, Labelling, MirrorEnd,
    MirrorStep, PairId, Refused, Skip, Source, Trial, TrialKind,
};
use holdgate_pricing::{Tier, Unpriced, Usage};

use crate::events::{
    DAY, MINUTE, START, call, call_in_arm, capped, cents, from_source, outcome,
    outcome_of_response, repriced, shadow_test, unknown,
};

/// As it was frozen, so that later defaults change nothing.
const PLAN: &str = r#"{"name":"trial","method":"holdgate/1","route":"support","control":"mock/large","candidates":{"candidate":"mock/small"},"margin":0.05,"min_saving":0.2,"outcome_window":"1h","share":0.5,"seed":7,"unit":"job","agents":null,"enrol_untagged":false,"outcome_source":"reported","missing_outcome":"failure","cost_basis":"spend","cost_metric":"per_success","human_hourly_cost":null,"max_job_cost":"0.05","alpha":0.05,"min_outcomes":30,"max_units":null,"base_rate":0.8,"reporting_rate":1.0,"min_duration":null,"on_adopt":"wait","retain":0.0,"planned_max_units":5000}"#;

fn opened(id: u32, kind: TrialKind) -> Event {
    Event::TrialOpened(Trial {
        id,
        kind,
        plan: PLAN.to_string().try_into().unwrap(),
        opened: START,
    })
}

/// No two fields are alike, so that a change of their order shows.
fn full_call() -> Call {
    let mut call = call_in_arm(1, 1, "new", START);
    (call.first_byte, call.duration, call.streamed) = (Some(250_000), 900_000, true);
    [call.agent, call.user, call.stratum, call.key, call.route] =
        ["triage", "ana", "billing", "web", "support"].map(|text| Some(text.into()));
    (call.target, call.reply_model) = ("mock/small".into(), Some("small-1".into()));
    (call.response_id, call.request_bytes, call.reply_bytes) = (Some("reply".into()), 4000, 700);
    call.usage = Usage { input: 1000, output: 200, tier: Tier::new("flex"), ..Usage::default() };
    let usage = &mut call.usage;
    (usage.cache_read, usage.cache_write, usage.cache_write_1h, usage.input_audio) =
        (90, 80, 70, 60);
    (usage.output_audio, usage.reasoning, usage.web_searches) = (50, 40, 3);
    call
}

fn odd_calls() -> Vec<Event> {
    use {Ending::*, Endpoint::*};
    let estimated = Cost::Unknown { why: Unpriced::Interrupted, estimate: Some(cents(30)) };
    let shapes = [
        (Completions, Unreachable, Cost::Unbilled),
        (Embeddings, Complete, Cost::Unrated { why: Unpriced::NoTierPrice, tokens: cents(7) }),
        (Responses, Complete, unknown(Unpriced::UnratedCharge)),
        (Messages, Complete, unknown(Unpriced::BadUsage)),
        (Other, Complete, Cost::Unmetered),
        (Chat, Complete, unknown(Unpriced::NoUsage)),
        (Chat, Failed, unknown(Unpriced::ProviderError)),
        (Chat, Interrupted, estimated),
        (Chat, ClientLeft, unknown(Unpriced::ClientLeft)),
        (Chat, Timeout, unknown(Unpriced::Timeout)),
    ];
    let shaped = |(number, (endpoint, ending, cost))| {
        Event::Call(Call { endpoint, ending, cost, task: None, ..call(number, "", START) })
    };
    (10..).zip(shapes).map(shaped).collect()
}

pub(crate) fn commits() -> Vec<Vec<Event>> {
    let reported = Call { cost: Cost::Reported(cents(6)), ..call_in_arm(0, 2, "old", START) };
    let unpriced =
        Call { cost: unknown(Unpriced::NoPrice), is_fallback: true, ..call(3, "new", START) };
    let mut full =
        from_source(Source::Human, outcome("new", Score::new(0.75).unwrap(), START + MINUTE));
    (full.at, full.error_flagged, full.confirmed) = (START + 1, Some(false), Some(true));
    (full.value, full.human_minutes) = (Some(cents(500)), Some(2.5));
    (full.remediation, full.incident) = (Some(cents(40)), Some(cents(900)));
    full.import_id = Some(CallId::derived(&[b"row"]));
    let elsewhere = Call { endpoint: Endpoint::Reported, ..call(4, "elsewhere", START) };
    let charge = Call { endpoint: Endpoint::Charge, ..call(5, "tooling", START) };
    let judged = from_source(Source::Judge, outcome("old", false, START));
    vec![
        vec![Event::Decision(r#"{"any":"text"}"#.into()), opened(1, TrialKind::Test)],
        [full_call(), reported, unpriced.clone()].map(Event::Call).into(),
        odd_calls(),
        [outcome_of_response("reply", true, START), full, judged].map(Event::Outcome).into(),
        vec![capped("old", 1, START + MINUTE)],
        vec![repriced(&unpriced, Cost::Listed(cents(2)), START + 2 * MINUTE)],
        vec![Event::TrialClosed(1), opened(2, TrialKind::Watch { winner: 1 })],
        vec![Event::TrialClosed(2), opened(3, TrialKind::Count { winner: 1 })],
        vec![Event::Call(elsewhere.clone()), Event::Withdrawn(elsewhere), Event::Call(charge)],
        vec![Event::Enrolled(Enrolled {
            task: "asked".into(),
            user: Some("bo".into()),
            assignment: Assignment { trial: 3, arm: Some(1) },
            at: START,
        })],
        vec![Event::Gap(Gap {
            since: Some(START),
            until: START + 1,
            crashes: 2,
            unrecorded_calls: 3,
        })],
        vec![Event::Stopped(START + 3 * MINUTE)],
    ]
}

/// Follows [`commits`] with what gives every kind of roll-up, and with one call of the next day.
pub(crate) fn commits_to_shorten() -> Vec<Vec<Event>> {
    let plan = PLAN.replace(r#""unit":"job""#, r#""unit":"user""#).try_into().unwrap();
    let watch = Trial { id: 4, kind: TrialKind::Watch { winner: 1 }, plan, opened: START };
    let job = |number: u64| {
        let (task, arm) = (format!("job-{number}"), number as u8 % 2);
        let (user, assignment) = (format!("user-{arm}"), Assignment { trial: 4, arm: Some(arm) });
        let (id, task) = (call(number, "", START).id, Some(task.into()));
        Event::Call(Call {
            id,
            task,
            user: Some(user.into()),
            assignment: Some(assignment),
            ..full_call()
        })
    };
    vec![
        vec![Event::TrialOpened(watch), Event::Outcome(outcome("nobody's", true, START))],
        (100..130).map(job).collect(),
        vec![Event::Call(call(200, "recent", START + DAY))],
    ]
}

/// Every kind of event and code that only format 2 holds, after the call that they are about.
pub(crate) fn commits_of_format_2() -> Vec<Vec<Event>> {
    use GradingResult::*;
    let (call, at) = (Call { status: Some(400), ..full_call() }, START + MINUTE);
    let assignment = call.assignment.unwrap();
    let results = [
        Fail,
        CallFailed,
        SpendLimit,
        Timeout,
        ProviderFailed,
        Unparsable,
        TooLong,
        Unfinished,
        EmptyReply,
        NoQuestion,
        Pass,
    ];
    let graded =
        |result| Event::Graded(Grading::new("new".into(), "grader", result, START + 1, at));
    let labelled = |id: &[u8], change| {
        Event::Labelled(Labelling::new("new", CallId::derived(&[id]), change, at))
    };
    let give = |success, if_version| {
        let outcome = from_source(Source::Human, outcome("new", success, at)).into();
        LabelChange::Give { outcome, if_version }
    };
    let refused = |answered_by| Event::Refused(Refused::new("new", assignment, answered_by, at));
    vec![
        vec![opened(1, TrialKind::Test)],
        vec![
            Event::ErrorCode(ErrorCode::new(&call, assignment, "no_tools".into())),
            Event::Call(call),
        ],
        [AnsweredBy::Nobody, AnsweredBy::Fallback, AnsweredBy::Control].map(refused).into(),
        results.map(graded).into(),
        vec![
            labelled(b"first", give(false, None)),
            labelled(b"first", LabelChange::Withdraw),
            labelled(b"second", give(true, Some(2))),
        ],
    ]
}

/// One job for each finding, and then every other kind of step.
pub(crate) fn commits_of_a_shadow_test() -> Vec<Vec<Event>> {
    use Skip::*;
    let seconds =
        [SecondAnswer::LikeTheCandidate, SecondAnswer::LikeItsFirst, SecondAnswer::LikeNeither];
    let plain =
        [Finding::Different, Finding::Same, Finding::Refused, Finding::NoReply, Finding::Lost];
    let findings = [
        &plain[..],
        &Edge::ALL.map(Finding::Judged),
        &Edge::ALL.map(Finding::Expected),
        &seconds.map(Finding::Repeated),
    ];
    let pair = |number: u8| PairId::new(CallId::derived(&[&[number]]), 1);
    let costs = [CallCost::Known(cents(1)), CallCost::Estimated(cents(2)), CallCost::Unknown];
    let mut steps = Vec::new();
    for (number, finding) in (0..).zip(findings.concat()) {
        let (task, due) = (format!("job-{number}").into(), (number > 0).then_some(START + MINUTE));
        let mut compared = Compared::new(pair(number), finding);
        (compared.copy, compared.cost) =
            (Some(pair(100 + number).call), costs[usize::from(number % 3)]);
        compared.status = (finding == Finding::Refused).then_some(400);
        steps.push(MirrorStep::Taken {
            task,
            call: pair(number).call,
            cost: CallCost::Known(cents(9)),
            due,
        });
        steps.push(MirrorStep::Compared(compared));
    }
    let skips = [
        QueueFull,
        StoredState,
        Background,
        HostedTool,
        UnsupportedApi,
        TooLarge,
        ControlFailed,
        Late,
    ];
    steps.extend(skips.map(|why| MirrorStep::Skipped { task: format!("{why:?}").into(), why }));
    let labels = [Some(Acceptable::new(true, false)), None, Some(Acceptable::new(false, true))];
    steps.extend(labels.map(|label| MirrorStep::Labelled { pair: pair(0), label }));
    steps.extend([MirrorStep::TextLost(pair(5)), MirrorStep::Dropped { arm: 2 }]);
    steps.extend(
        [MirrorEnd::MaxUnits, MirrorEnd::EndOfFile, MirrorEnd::SpendLimit].map(MirrorStep::Ended),
    );
    vec![vec![shadow_test(START)], steps.into_iter().map(|step| step.at(1, START)).collect()]
}
