//! `kill -9` at random moments under load. `HOLDGATE_CRASH_ROUNDS` sets how often.

use std::cell::RefCell;
use std::fs;
use std::time::Duration;

use futures_util::future::{join_all, join3};
use holdgate_loadtest::Client;
use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::eventually;
use crate::scene::Scene;

const CLIENTS: usize = 6;
/// Every third call goes to this route, so that kills also cut copies off.
const SHADOW_TEST: &str = "
[routes.copied]
model = 'mock/large'
[experiments.copy]
mode = 'shadow'
route = 'copied'
candidate = 'mock/small'
differences = 'repeat'
margin = 0.01
min_saving = 0.2
min_duration = '1d'
spend_limit_usd = 1000
";

/// A job of one call, as its client saw it.
struct Job {
    task: String,
    completed: Option<Timestamp>,
    has_outcome: bool,
}

/// What the server had answered when it died.
#[derive(Default)]
struct Promises {
    jobs: Vec<Job>,
    /// An admin path, a JSON pointer into its answer, and what must be there.
    decisions: Vec<(String, String, Value)>,
    /// When the latest acknowledged outcome was sent. Calls that ended earlier precede it on disk.
    synced: Option<Timestamp>,
}

#[derive(Debug, Default)]
struct Totals {
    stored_calls: u64,
    completed_calls: u64,
    outcomes: u64,
    decisions: usize,
    /// Of the completed calls.
    lost_calls: usize,
    /// At the kill.
    oldest_loss: SignedDuration,
    copies: u64,
}

/// `None` once the server is gone.
async fn post(scene: &Scene, url: &str, task: &str, body: Value) -> Option<Value> {
    let request = Client::json_request(url, &[("x-holdgate-task", task)], &body).unwrap();
    let answer = scene.client.send(request).await.ok()?;
    assert!(answer.status.is_success(), "{url}: {}", answer.text());
    Some(answer.json())
}

async fn work(scene: &Scene, name: String, reports: bool, kept: &RefCell<Promises>) -> Option<()> {
    let [chat, outcomes] =
        ["chat/completions", "outcomes"].map(|it| format!("{}/{it}", scene.gateway));
    for number in 0.. {
        let (task, place) = (format!("{name}-{number}"), kept.borrow().jobs.len());
        kept.borrow_mut().jobs.push(Job {
            task: task.clone(),
            completed: None,
            has_outcome: false,
        });
        let messages = json!([{"role": "user", "content": task}]);
        let route = if number % 3 == 2 { "copied" } else { "support" };
        let body = json!({"model": route, "stream": number % 2 == 0, "messages": messages});
        post(scene, &chat, &task, body).await?;
        let completed = Some(Timestamp::now());
        kept.borrow_mut().jobs[place].completed = completed;
        if reports {
            post(scene, &outcomes, &task, json!({"task": task, "success": true})).await?;
            let mut kept = kept.borrow_mut();
            (kept.jobs[place].has_outcome, kept.synced) = (true, kept.synced.max(completed));
        }
    }
    Some(())
}

/// Starts tests and rolls them back, which also makes their verdicts final.
async fn operate(scene: &Scene, round: u64, kept: &RefCell<Promises>) -> Option<()> {
    let post = async |path, body| post(scene, &format!("{}{path}", scene.admin), "-", body).await;
    let keep = |path: &str, pointer: &str, answer: &Value| {
        let value = answer.pointer(pointer).unwrap().clone();
        kept.borrow_mut().decisions.push((path.into(), pointer.into(), value));
    };
    for number in 0.. {
        let name = format!("test-{round}-{number}");
        let (path, verdict_path) =
            (format!("/api/experiments/{name}"), format!("/api/experiments/{name}/verdict"));
        let plan = json!({
            "name": name, "route": "support", "candidate": "mock/small", "margin": 0.2,
            "min_saving": 0.2, "outcome_window": "10ms",
        });
        keep(&path, "/plan", &post("/api/experiments", plan).await?);
        sleep(Duration::from_millis(30)).await;

        let route = post("/api/routes/support/rollback", json!({})).await?;
        assert_eq!(route["changed"], true);
        let latest = route["history"].as_array().unwrap().len() - 1;
        keep("/api/routes/support", &format!("/history/{latest}"), &route);

        let verdict =
            scene.client.get(&format!("{}{verdict_path}", scene.admin)).await.ok()?.json();
        assert_eq!(verdict["final"], true, "{verdict}");
        for pointer in ["/verdict", "/state", "/as_of", "/arms"] {
            keep(&verdict_path, pointer, &verdict);
        }
    }
    Some(())
}

/// Returns what was promised, and when the signal was sent.
async fn kill_under_load(scene: &Scene, round: u64) -> (Promises, Timestamp) {
    // Any acknowledged write syncs the calls before it, so every other round has calls alone.
    let (kept, has_writes) = (RefCell::<Promises>::default(), round.is_multiple_of(2));
    let clients = (0..CLIENTS).map(|client| {
        work(scene, format!("job-{round}-{client}"), has_writes && client < 3, &kept)
    });
    let operator = async { if has_writes { operate(scene, round, &kept).await } else { None } };
    let killer = async {
        eventually("each kind of promise", async || {
            let kept = kept.borrow();
            let has_all = kept.synced.is_some() && kept.decisions.len() > 2;
            (kept.jobs.len() > CLIENTS && (has_all || !has_writes)).then_some(())
        })
        .await;
        sleep(Duration::from_millis(ChaCha8Rng::seed_from_u64(round).random_range(0..300))).await;
        scene.signal(Signal::KILL);
        Timestamp::now()
    };
    let (_, _, killed) = join3(join_all(clients), operator, killer).await;
    (kept.into_inner(), killed)
}

/// Returns when each lost call had completed.
async fn check_jobs(scene: &Scene, kept: &Promises, totals: &mut Totals) -> Vec<Timestamp> {
    let mut lost = Vec::new();
    for Job { task, completed, has_outcome } in &kept.jobs {
        let answer = scene.ask(&format!("/api/jobs/{task}"), None).await;
        assert!(matches!(answer.status.as_u16(), 200 | 404), "{}", answer.text());
        let job = answer.json();
        let calls = job["calls"].as_array().map_or(0, Vec::len) as u64;
        assert!(calls <= 1, "counted twice: {job}");
        assert!(!has_outcome || !job["outcome"].is_null(), "{task} lost its outcome");
        lost.extend(completed.filter(|_| calls == 0));
        totals.stored_calls += calls;
        totals.completed_calls += u64::from(completed.is_some());
        totals.outcomes += u64::from(*has_outcome);
    }
    lost
}

async fn crash_repeatedly(durability: &str) -> Totals {
    let rounds = std::env::var("HOLDGATE_CRASH_ROUNDS").map_or(4, |text| text.parse().unwrap());
    let settings = format!("[server]\ndurability = '{durability}'{SHADOW_TEST}");
    let mut scene = Scene::start(&settings).await;
    let mut totals = Totals::default();
    for round in 0..rounds {
        let (kept, killed) = kill_under_load(&scene, round).await;
        scene.exit_status().await;
        scene.launch().await;
        for (path, pointer, value) in &kept.decisions {
            assert_eq!(scene.get(path).await.pointer(pointer), Some(value), "{path} {pointer}");
        }
        totals.decisions += kept.decisions.len();

        let lost = check_jobs(&scene, &kept, &mut totals).await;
        // The clients name no agent, and copies have one.
        let spend = scene.get("/api/spend?where=agent=").await;
        assert_eq!([&spend["calls"], &spend["jobs"]], [totals.stored_calls; 2], "round {round}");
        let gaps = spend["gaps"].as_array().unwrap();
        assert!(spend["incomplete"] == true && gaps.len() as u64 == round + 1, "{spend}");
        assert!(scene.ask("/", None).await.text().contains("≥\u{a0}$"), "round {round}");
        let [since, until] = ["since", "until"].map(|end| {
            serde_json::from_value::<Option<Timestamp>>(gaps[round as usize][end].clone()).unwrap()
        });
        assert!(Some(killed) < until);
        if let Some(&oldest) = lost.iter().min() {
            assert!(since <= Some(oldest), "round {round} lost a call before its gap");
            assert!(kept.synced < Some(oldest), "round {round} lost a call before an outcome");
            totals.lost_calls += lost.len();
            totals.oldest_loss = totals.oldest_loss.max(killed.duration_since(oldest));
        }
        // The operator may have been cut off in the middle of a test.
        scene.roll_back(json!({})).await;
    }
    let copies = async || scene.get("/api/spend?where=agent=shadow/copy").await;
    scene.chat("copied", "after-the-kills").await;
    eventually("a copy", async || (copies().await["calls"] != 0).then_some(())).await;
    // A clean stop waits for the open copies, so the figures stand still after it.
    scene.terminate().await;
    scene.launch().await;
    let copies = scene.get("/api/spend?where=agent=shadow/copy").await;
    let verdict = scene.get("/api/experiments/copy/verdict").await;
    assert_eq!(verdict["test_cost_usd"], copies["cost_usd"]);
    totals.copies = copies["calls"].as_u64().unwrap();
    let spend = scene.get("/api/spend?by=model").await;
    scene.terminate().await;
    fs::remove_dir_all(scene.path("holdgate-data/views")).unwrap();
    scene.launch().await;
    assert_eq!(scene.get("/api/spend?by=model").await, spend);
    println!("{durability}, {rounds} rounds: {totals:?}");
    totals
}

#[tokio::test]
async fn confirmed_keeps_every_completed_call() {
    assert_eq!(crash_repeatedly("confirmed").await.lost_calls, 0);
}

/// The age of what is lost depends on the machine's load, so it is printed and not judged.
#[tokio::test]
async fn batched_loses_only_calls_of_the_recorded_gap() {
    assert!(crash_repeatedly("batched").await.stored_calls > 0);
}

#[tokio::test]
async fn a_batched_call_reaches_the_disk_with_nothing_after_it() {
    let mut scene = Scene::start("").await;
    let log = scene.path("holdgate-data/log/00000000000000000000.log");
    let before = fs::metadata(&log).unwrap().len();
    scene.chat("support", "alone").await;
    eventually("the write", async || (fs::metadata(&log).unwrap().len() > before).then_some(()))
        .await;
    scene.crash_and_restart().await;
    assert_eq!(scene.get("/api/spend").await["calls"], 1);
}
