//! `holdgate replay`, between two scripted providers.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use holdgate_loadtest::{Client, Received, Reply, ScriptedProvider};
use http::Method;
use serde_json::{Value, json};

use crate::harness::{Holdgate, assert_says, eventually, text};
use crate::shadow::{differing, number_in, question};
use crate::stage::{assert_has, healthy, with};

const REPLAY: &str =
    "replay in.jsonl --control main/large --candidate other/small --min-saving 0.2";

struct Bench {
    folder: Holdgate,
    main: ScriptedProvider,
    other: ScriptedProvider,
}

impl Bench {
    async fn new(
        lines: impl Iterator<Item = Value>,
        other: impl Fn(&Received) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::between(lines, healthy, other).await
    }

    async fn between(
        lines: impl Iterator<Item = Value>,
        main: impl Fn(&Received) -> Reply + Send + Sync + 'static,
        other: impl Fn(&Received) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let (main, other) = (
            ScriptedProvider::start(main).await.unwrap(),
            ScriptedProvider::start(other).await.unwrap(),
        );
        let config = format!(
            "providers.main.base_url = \"{}\"\nproviders.other.base_url = \"{}\"\n\
             prices.large = {{ input = 2, cache_read = 0.5, output = 8 }}\n\
             prices.small = {{ input = 0.2, cache_read = 0.05, output = 0.8 }}",
            main.base_url(),
            other.base_url()
        );
        let folder = Holdgate::new(&config, &[]);
        folder.write("in.jsonl", lines.map(|line| format!("{line}\n")).collect::<String>());
        Self { folder, main, other }
    }

    async fn verdict(&self, flags: &str) -> Value {
        self.folder.run_json(&format!("{REPLAY} {flags}")).await
    }

    async fn failure(&self, flags: &str) -> (Option<i32>, String) {
        let output = self.folder.run(&format!("{REPLAY} {flags}")).await;
        (output.status.code(), text(&output.stderr))
    }

    fn calls(&self) -> [usize; 2] {
        [self.main.received().len(), self.other.received().len()]
    }
}

#[tokio::test]
async fn it_states_the_cost_and_stops_at_the_first_final_verdict() {
    let bench = Bench::new((0..400).map(question), healthy).await;
    let flags = "--margin 0.05 --spend-limit-usd 5 --differences repeat --out run";
    let (status, said) = bench.failure(&format!("{flags} --require reject_cost")).await;
    assert_eq!(status, Some(3));
    assert_says(said, "Running 400 lines would cost about $2.");
    let calls = bench.calls();
    let verdict = bench.verdict(flags).await;
    assert_has(
        &verdict,
        json!({"verdict": "adopt", "final": true, "mode": "shadow", "scope": "job"}),
    );
    assert_eq!((&verdict["arms"]["candidate"]["pairs"], bench.calls()), (&json!(108), calls));
    assert!(calls[0] < 108 + 8 && bench.main.received().iter().any(|it| number_in(it) > 300));
    assert_eq!(bench.folder.run_json("verify run/record.json").await["verdict"], "adopt");
}

#[tokio::test]
async fn expected_decides_and_all_runs_every_line() {
    let expected = |number| ["Teal.", "marigold.", "Puce."][number as usize % 3];
    let batch = |it| json!({"custom_id": format!("row-{it}"), "body": question(it), "expected": expected(it)});
    let bench = Bench::new((0..300).map(batch), differing(|number| number < 30)).await;
    let verdict = bench.verdict("--margin 0.2 --spend-limit-usd 5 --all").await;
    assert_has(
        &verdict["arms"]["candidate"],
        json!({"pairs": 300, "same": 270, "better": 10, "worse": 10}),
    );
    assert_eq!((bench.calls(), &verdict["test_cost_usd"]), ([300, 300], &json!("0.528")));
    assert!(bench.other.received().iter().all(|it| !it.text().contains("expected")));
}

#[tokio::test]
async fn it_keeps_to_its_limit_and_goes_on_with_a_higher_one_without_paying_twice() {
    let bench = Bench::new((0..150).map(question), healthy).await;
    let flags = "--margin 0.05 --differences repeat --all --out run --spend-limit-usd";
    let first = bench.verdict(&format!("{flags} 0.1")).await;
    let spent: f64 = first["test_cost_usd"].as_str().unwrap().parse().unwrap();
    assert!(first["verdict"] == "inconclusive" && (0.09..=0.1).contains(&spent), "{first}");
    let (status, said) = bench.failure(&format!("{flags} 1 --alpha 0.1")).await;
    assert_eq!(status, Some(2));
    assert_says(said, "began with another `--alpha`");
    assert_has(
        &bench.verdict(&format!("{flags} 1")).await,
        json!({"verdict": "adopt", "test_cost_usd": "0.264"}),
    );
    assert_eq!(bench.calls(), [150, 150]);
    bench.folder.write("in.jsonl", question(0).to_string());
    assert_says(bench.failure(&format!("{flags} 1")).await.1, "began with other requests");
}

#[tokio::test]
async fn an_interrupted_replay_stores_every_line_that_it_paid_for() {
    let slow = |it: &Received| healthy(it).delay_headers(std::time::Duration::from_millis(100));
    let bench = Bench::new((0..120).map(question), slow).await;
    let flags = "--margin 0.05 --differences repeat --all --out run --spend-limit-usd 1";
    let mut command = bench.folder.command();
    let mut replay =
        command.args(format!("{REPLAY} {flags}").split(' ')).stderr(Stdio::null()).spawn().unwrap();
    eventually("some lines", async || (bench.calls()[1] > 20).then_some(())).await;
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&replay),
        rustix::process::Signal::INT,
    )
    .unwrap();
    assert_eq!(eventually("its end", async || replay.try_wait().unwrap()).await.code(), Some(1));
    assert!(bench.calls()[1] < 120);
    assert_eq!(
        (bench.verdict(flags).await["verdict"].take(), bench.calls()),
        (json!("adopt"), [120, 120])
    );
}

#[tokio::test]
async fn a_bad_line_or_a_wrong_key_costs_next_to_nothing() {
    let lines = (0..50).map(question).chain([json!({"prompt": "?"})]);
    let bench = Bench::new(lines, |_| Reply::json(401, "{}")).await;
    let flags = "--margin 0.05 --spend-limit-usd 1";
    let (status, said) = bench.failure(flags).await;
    assert_says(said, "line 51 has no `messages`");
    assert_eq!((status, bench.calls()), (Some(2), [0, 0]));
    let line =
        |it| format!("{}\n", with(question(it), json!({"expected": (it != 6).then_some("Teal.")})));
    bench.folder.write("in.jsonl", (0..50).map(line).collect::<String>());
    assert_says(
        bench.failure(flags).await.1,
        "`request-7` has no `expected`, so give `--differences`",
    );
    assert_says(
        bench.failure(&format!("{flags} --differences review --out run")).await.1,
        "HOLDGATE_TEXT_KEY",
    );
    assert_says(
        bench.failure(&format!("{flags} --differences repeat")).await.1,
        "`other/small` answered 401",
    );
    assert_eq!(bench.calls(), [1, 1]);
}

#[tokio::test]
async fn with_review_it_serves_the_page_and_waits_for_the_labels() {
    let bench = Bench::new((0..40).map(question), differing(|number| number < 10)).await;
    let line =
        format!("{REPLAY} --margin 0.2 --spend-limit-usd 1 --differences review --all --json");
    let mut command = bench.folder.command();
    let mut replay = command
        .args(line.split(' '))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(replay.stderr.take().unwrap()).lines();
    let url = said.next().unwrap().unwrap().replace("Review the pairs at ", "");
    let ask = async |method, path: &str, headers: &[(&str, &str)], body: Value| {
        let mut request = Client::json_request(&format!("{url}{path}"), headers, &body).unwrap();
        *request.method_mut() = method;
        bench.folder.client.send(request).await
    };
    let list = "api/experiments/replay/pairs";
    let all_waiting = async || {
        Some(ask(Method::GET, list, &[], json!({})).await.unwrap().json())
            .filter(|it| it["waiting"] == 10)
    };
    let waiting = eventually("the pairs", all_waiting).await;
    assert_says(
        text(&ask(Method::GET, "", &[], json!({})).await.unwrap().body),
        "10 pairs waiting",
    );
    let foreign = ask(Method::GET, list, &[("origin", "https://example.com")], json!({})).await;
    assert_eq!(foreign.unwrap().status, 403);
    for pair in waiting["pairs"].as_array().unwrap() {
        // The replay ends, and its listener with it, as soon as the labels decide.
        _ = ask(
            Method::PUT,
            &format!("{list}/{}/label", pair["id"].as_str().unwrap()),
            &[],
            json!({"a": true, "b": true}),
        )
        .await;
    }
    let output = tokio::task::spawn_blocking(|| replay.wait_with_output().unwrap()).await.unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["verdict"], "adopt");
}

#[tokio::test]
async fn an_expected_answer_that_never_matches_adopts_nothing() {
    let lines = (0..150).map(|it| with(question(it), json!({"expected": "T"})));
    let bench = Bench::new(lines, differing(|_| true)).await;
    let verdict = bench.verdict("--margin 0.05 --spend-limit-usd 1").await;
    assert_has(&verdict, json!({"verdict": "incomplete", "final": true}));
    assert_says(&verdict["summary"], "`expected` matched neither reply in any of the 150 pairs");
    let narrowed = bench.verdict("--margin 0.05 --spend-limit-usd 1 --extract ^.").await;
    assert_eq!(narrowed["verdict"], "reject_quality");
}

#[tokio::test]
async fn once_a_candidate_has_answered_its_403_counts_as_worse() {
    let turn = AtomicUsize::new(0);
    let filtering = move |it: &Received| match turn.fetch_add(1, Ordering::SeqCst) {
        5..8 => Reply::json(403, "{}"),
        _ => healthy(it),
    };
    let bench = Bench::new((0..40).map(question), filtering).await;
    let verdict =
        bench.verdict("--margin 0.05 --spend-limit-usd 1 --differences repeat --all").await;
    assert_has(&verdict["arms"]["candidate"], json!({"pairs": 40, "worse": 3, "refused": 3}));
}

#[tokio::test]
async fn a_line_that_control_refuses_is_skipped_but_an_outage_uses_up_no_line() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = Arc::clone(&is_down);
    let control = move |it: &Received| match down.load(Ordering::SeqCst) || number_in(it) == 7 {
        true => Reply::json(400, "{}"),
        false => healthy(it),
    };
    let bench = Bench::between((0..40).map(question), control, healthy).await;
    let flags = "--margin 0.25 --spend-limit-usd 1 --differences repeat --all --out run";
    assert_says(bench.failure(flags).await.1, "refused the request with status 400");
    is_down.store(false, Ordering::SeqCst);
    let verdict = bench.verdict(flags).await;
    assert_has(&verdict, json!({"verdict": "adopt", "skipped": {"control_failed": 1}}));
    assert_eq!(verdict["arms"]["candidate"]["pairs"], 39);
}

#[tokio::test]
async fn a_judge_that_cannot_be_reached_stops_it_at_the_first_line() {
    let control = |it: &Received| {
        if it.json()["model"] == "small" { Reply::json(401, "{}") } else { healthy(it) }
    };
    let bench = Bench::between((0..40).map(question), control, differing(|_| true)).await;
    let judge = "judges.grader = { model = 'main/small', rubric = 'Right?', spend_limit = { usd = 1, period = '1d' } }";
    let config = std::fs::read_to_string(bench.folder.path("holdgate.toml")).unwrap();
    bench.folder.write_config(&format!("{config}\n{judge}"));
    let flags =
        "--margin 0.25 --spend-limit-usd 1 --differences judge --judge grader --trust-judge";
    assert_says(bench.failure(flags).await.1, "mend that in its `[judges]` table");
    assert_eq!(bench.calls()[1], 1);
}
