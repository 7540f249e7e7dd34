//! Advice follows the ledger: imports, repricings, withdrawals and restarts.

use serde_json::{Value, json};

use super::{chat, dollars, reported};
use crate::harness::{Holdgate, assert_says};
use crate::scene::Scene;
use crate::stage::{assert_has, with};

const PRICES: &str = "
    providers.mock.base_url = 'http://127.0.0.1:1/v1'
    prices.'mock/large' = { input = 20, cache_read = 2, output = 100 }
    prices.'mock/small' = { input = 2, cache_read = 0.2, output = 10 }
";

/// Calls of two cents each, all at one time yesterday.
fn calls(numbers: std::ops::Range<u64>) -> Vec<Value> {
    let call = reported(0, 24 * 60, json!({}));
    numbers.map(|nth| with(call.clone(), json!({"id": nth.to_string()}))).collect()
}

fn withdrawn(calls: &[Value]) -> impl Iterator<Item = Value> {
    calls.iter().map(|it| with(it.clone(), json!({"withdrawn": true})))
}

#[tokio::test]
async fn too_little_traffic_says_so() {
    let holdgate = Holdgate::start(PRICES).await;
    assert_says(holdgate.printed("advise --admin ADMIN").await, "have answered no call");
    holdgate.import_calls(calls(0..29)).await;
    assert_says(holdgate.page_text("/advice").await, "and the most so far is 29");
    assert_eq!(holdgate.advice().await, [] as [Value; 0]);
    holdgate.import_calls(calls(29..30)).await;
    let item = holdgate.only_advice().await;
    assert_has(&item, json!({"monthly_saving_usd": "16.2", "plan": null}));
    assert_says(&item["next_step"], "holdgate replay");
    assert_says(&item["arithmetic"], "$0.600 − $0.0600 = $0.540");
}

#[tokio::test]
async fn it_follows_withdrawals_and_prices_and_survives_a_restart() {
    let mut holdgate = Holdgate::start(&PRICES.replace("mock/large", "mock/other")).await;
    let calls = calls(0..100);
    holdgate.import_calls(calls.clone()).await;
    let unpriced = holdgate.get("/api/advice").await;
    assert_has(&unpriced, json!({"advice": [], "monthly_spend_usd": null}));
    assert_says(&unpriced["notes"], "their cost is unknown: 100");

    holdgate.reload(PRICES).await.unwrap();
    let saving = async |it: &Holdgate| dollars(&it.only_advice().await["monthly_saving_usd"]);
    crate::harness::eventually("the new price", async || holdgate.advice().await.pop()).await;
    assert_eq!(saving(&holdgate).await, 54.0);
    holdgate.import_calls(withdrawn(&calls[..50])).await;
    assert_eq!(saving(&holdgate).await, 27.0);

    holdgate.reload(&PRICES.replace("input = 20,", "input = 60,")).await.unwrap();
    holdgate.run_json("reprice mock/large --admin ADMIN").await;
    assert_eq!(saving(&holdgate).await, 57.0);

    let before = holdgate.get("/api/advice").await;
    holdgate.restart().await;
    assert_eq!(holdgate.run_json("advise --admin ADMIN").await, before);
    holdgate.terminate().await;
    std::fs::remove_dir_all(holdgate.path("holdgate-data/views")).unwrap();
    holdgate.launch().await;
    assert_eq!(holdgate.get("/api/advice").await, before);
}

#[tokio::test]
async fn repeats_that_are_withdrawn_are_no_waste() {
    let holdgate = Holdgate::start(PRICES).await;
    let sent = |id: &str, minutes| -> Vec<_> {
        let call = |job| json!({"task": format!("job-{job}"), "model": "mock/small"});
        (0..40).map(|job| reported(id, minutes, call(job))).collect()
    };
    let again = sent("again", 9);
    holdgate.import_calls(sent("first", 10).into_iter().chain(again.clone())).await;
    let wanted = json!({"kind": "failed_and_repeated_calls", "monthly_saving_usd": "2.4"});
    assert_has(&holdgate.only_advice().await, wanted);
    holdgate.import_calls(withdrawn(&again)).await;
    assert_eq!(holdgate.advice().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_month_is_thirty_days_of_the_last_week_s_pace() {
    let holdgate = Holdgate::start(PRICES).await;
    // Each makes 48 calls a day, from a file that ends 40 days ago. One stopped long before that.
    for (agent, halves) in [("old", 0..48 * 20), ("young", 0..48 * 3), ("gone", 48 * 10..48 * 20)] {
        let call = |nth: i64| {
            reported(format!("{agent}{nth}"), 40 * 1440 + 30 * nth, json!({"agent": agent}))
        };
        holdgate.import_calls(halves.map(call)).await;
    }
    let answer = holdgate.get("/api/advice").await;
    let workloads = answer["workloads"].as_array().unwrap();
    assert_eq!(workloads.len(), 2, "{answer}");
    for workload in workloads {
        assert_eq!(workload["monthly_spend_usd"], "28.8", "{workload}");
    }
}

#[tokio::test]
async fn items_that_overlap_count_once() {
    let holdgate = Holdgate::start(PRICES).await;
    let thinking = json!({"output_tokens": 1900, "reasoning_tokens": 1800});
    holdgate.import_calls(calls(0..50).into_iter().map(|it| with(it, thinking.clone()))).await;
    let other = json!({"agent": "other", "task": "t"});
    holdgate.import_calls(calls(0..50).into_iter().map(|it| with(it, other.clone()))).await;
    let answer = holdgate.get("/api/advice").await;
    let items = answer["advice"].as_array().unwrap().iter();
    let items: Vec<_> = items.map(|it| [&it["monthly_saving_usd"], &it["overlaps"]]).collect();
    assert_eq!(json!(items), json!([["270", [2]], ["135", [1]], ["27", []]]));
    assert_has(&answer, json!({"monthly_saving_usd": "297", "monthly_spend_usd": "330"}));
}

#[tokio::test]
async fn an_imported_past_gives_way_to_the_gateway_s_own_calls() {
    let scene = Scene::start("").await;
    scene.import_calls(calls(0..500)).await;
    assert_eq!(scene.only_advice().await["workload"]["api"], Value::Null);
    scene.ask_often("importer", 30, &chat("support", "", 500, 10)).await;
    let item = scene.only_advice().await;
    assert_eq!(item["workload"]["api"], "chat");
    assert_says(&item["arithmetic"], "Its imported calls came at 500 a day");
    // Each candidate takes its own reviews, so free text tries only the cheapest.
    scene.ask_often("writer", 30, &chat("support", "", 500, 200)).await;
    let [labels, prose] = scene.advice().await.try_into().unwrap();
    let arms = |item: &Value| item["plan"]["candidates"].as_object().unwrap().len();
    assert_eq!([arms(&labels), arms(&prose)], [2, 1]);
}

#[tokio::test]
async fn calls_of_too_many_workloads_are_counted_as_left_out() {
    let holdgate = Holdgate::start(PRICES).await;
    let call = |nth| reported(nth, 1, json!({"agent": format!("user-{nth}")}));
    holdgate.import_calls((0..2010).map(call)).await;
    assert_says(&holdgate.get("/api/advice").await["notes"], "too many workloads: 10.");
}

#[tokio::test]
async fn a_workload_whose_calls_mostly_fail_is_not_too_small_for_that_advice() {
    let holdgate = Holdgate::start(PRICES).await;
    let failing = calls(5..45).into_iter().map(|it| with(it, json!({"failed": true})));
    holdgate.import_calls(calls(0..5).into_iter().chain(failing)).await;
    let wanted = json!({"kind": "failed_and_repeated_calls", "monthly_saving_usd": "24"});
    assert_has(&holdgate.only_advice().await, wanted);
}

#[tokio::test]
async fn the_largest_counts_and_oddest_names_are_advised_on() {
    let holdgate = Holdgate::start(PRICES).await;
    let (most, name) = (1u64 << 40, format!("\u{1b}[2J`{}", "é".repeat(100)));
    let odd = json!({"agent": name, "output_tokens": most, "reasoning_tokens": u64::MAX});
    holdgate.import_calls(calls(0..40).into_iter().map(|it| with(it, odd.clone()))).await;
    let [cheaper, effort] = holdgate.advice().await.try_into().unwrap();
    let spend = 30.0 * 40.0 * most as f64 * 1e-4;
    for (item, share) in [(cheaper, 0.9), (effort, 0.5)] {
        assert!((dollars(&item["monthly_saving_usd"]) / spend - share).abs() < 1e-6, "{item}");
    }
    assert!(!holdgate.printed("advise --admin ADMIN").await.contains('\u{1b}'));
}

#[tokio::test]
async fn a_cap_on_one_agent_s_jobs_is_not_added_to_a_cheaper_model_for_another_within_them() {
    let holdgate = Holdgate::start(PRICES).await;
    let steps =
        (0..100).flat_map(|job| (0..if job < 3 { 200 } else { 2 }).map(move |step| (job, step)));
    let call = |(job, step)| {
        let agent = if step == 0 { "router" } else { "worker" };
        let changes =
            json!({"agent": agent, "task": format!("job-{job}"), "input_tokens": 500 + step});
        reported(step, i64::from(300 - step), changes)
    };
    holdgate.import_calls(steps.map(call)).await;
    let answer = holdgate.get("/api/advice").await;
    let items = answer["advice"].as_array().unwrap();
    let cap = items.iter().find(|it| it["kind"] == "runaway_jobs").unwrap();
    assert_eq!(cap["overlaps"].as_array().unwrap().len(), items.len() - 1, "{answer}");
    assert!(
        dollars(&answer["monthly_saving_usd"]) < dollars(&answer["monthly_spend_usd"]),
        "{answer}"
    );
}

#[tokio::test]
async fn an_old_file_is_not_added_to_today_s_traffic_under_another_name() {
    let scene = Scene::start("").await;
    scene.import_calls((0..500).map(|nth| reported(nth, 40 * 1440 + nth, json!({})))).await;
    scene.ask_often("renamed", 30, &chat("support", "", 500, 10)).await;
    let answer = scene.get("/api/advice").await;
    assert_eq!(answer["workloads"].as_array().unwrap().len(), 1, "{answer}");
    assert_says(&answer["summary"], "Taking the calls so far as a whole day's");
}

#[tokio::test]
async fn one_trial_call_long_ago_does_not_thin_out_the_first_day() {
    let holdgate = Holdgate::start(PRICES).await;
    holdgate.import_calls([reported("trial", 12 * 1440, json!({}))]).await;
    holdgate.import_calls(calls(0..30)).await;
    assert_eq!(holdgate.only_advice().await["monthly_saving_usd"], "16.2");
}

#[tokio::test]
async fn the_long_tail_of_ordinary_jobs_is_no_runaway() {
    let holdgate = Holdgate::start(PRICES).await;
    // These are 400 quantiles of a log-logistic count of calls, whose 95th is over ten times its median.
    let steps =
        |job: i32| (2.0 * ((f64::from(job) + 2.0) / (402.0 - f64::from(job)))).ceil() as i64;
    let all = (0..400).flat_map(|job| (0..steps(job)).map(move |step| (job, step)));
    let call = |(job, step)| {
        reported(
            step,
            300 - step,
            json!({"task": format!("job-{job}"), "input_tokens": 500 + step}),
        )
    };
    holdgate.import_calls(all.map(call)).await;
    let kinds: Vec<_> =
        holdgate.advice().await.into_iter().map(|mut it| it["kind"].take()).collect();
    assert_eq!(kinds, ["cheaper_model"]);
}
