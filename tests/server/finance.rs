//! Savings, decision records and the planner, on recorded traffic.

use std::fs;

use serde_json::{Value, json};

use crate::harness::text;
use crate::scene::{PLAN, Scene, number};

#[tokio::test]
async fn savings_come_from_concurrent_arms_or_are_marked_as_an_estimate() {
    let scene = Scene::start(&format!("{PLAN}min_duration = \"1d\"\nretain = 0.3")).await;
    assert!(scene.get("/api/routes/support/savings").await["saved_usd"].is_null());
    scene.work(0..200).await;
    let arms = &scene.ripe_verdict().await["arms"];
    let per_job = |arm: &str| number(&arms[arm]["cost_usd"]) / number(&arms[arm]["jobs"]);
    let rate = per_job("control") - per_job("candidate");
    let tested = scene.get("/api/routes/support/savings").await;
    let [lower, saved, upper] =
        ["lower_usd", "saved_usd", "upper_usd"].map(|it| number(&tested[it]));
    assert!((saved - rate * number(&arms["candidate"]["jobs"])).abs() < 1e-8, "{tested}");
    assert!(0.0 < lower && lower < saved && saved < upper && tested["label"] == "verified");

    scene.force_promotion("trial").await;
    scene.work(200..320).await;
    scene.post("/api/experiments/trial/stop", json!({})).await;
    scene.work(320..370).await;
    let all = scene.get("/api/routes/support/savings?since=2020-01-01&until=").await;
    let periods = all["periods"].as_array().unwrap();
    let kinds: Vec<_> = periods.iter().map(|it| [&it["stage"], &it["label"]]).collect();
    assert_eq!(kinds, [["test", "verified"], ["retained", "verified"], ["promoted", "estimate"]]);
    assert!((number(&periods[2]["saved_usd"]) - 50.0 * rate).abs() < 1e-8);
    assert_eq!(all["label"], "estimate");
    assert_eq!(scene.get("/api/routes/support/savings?until=2020-01-01").await["jobs"], 0);
}

#[tokio::test]
async fn a_dearer_candidate_shows_as_a_loss() {
    let scene = Scene::start(&PLAN.replace("small", "huge").replace("1500ms", "1h")).await;
    scene.work(0..100).await;
    assert!(number(&scene.get("/api/routes/support/savings").await["upper_usd"]) < 0.0);
    assert!(text(&scene.run("savings support --admin ADMIN").await.stdout).contains("saved -$"));
}

#[tokio::test]
async fn a_final_record_verifies_and_never_changes() {
    let mut scene = Scene::start(PLAN).await;
    let verify = async |scene: &Scene, record: &Value, flags: &str| {
        fs::write(scene.path("record.json"), record.to_string()).unwrap();
        scene.run(&format!("verify record.json {flags}")).await.status.code()
    };
    let early = scene.get("/api/experiments/trial/record").await;
    assert_eq!((verify(&scene, &early, "").await, &early["final"]), (Some(0), &json!(false)));
    scene.work(0..200).await;
    scene.ripe_verdict().await;
    let record = scene.get("/api/experiments/trial/record").await;
    assert_eq!(record["result"]["verdict"], "adopt");

    scene.work(0..40).await;
    scene.report(json!({"task": "job-3", "success": false})).await;
    scene.terminate().await;
    fs::remove_dir_all(scene.path("holdgate-data/views")).unwrap();
    scene.launch().await;
    assert_eq!(scene.get("/api/experiments/trial/record").await, record);
    let pinned = format!("--digest {} --card card.html", record["digest"].as_str().unwrap());
    assert_eq!(verify(&scene, &record, &pinned).await, Some(0));
    assert!(fs::read_to_string(scene.path("card.html")).unwrap().contains("trial"));
    assert_eq!(verify(&scene, &early, &pinned).await, Some(1));
}

#[tokio::test]
async fn the_planner_reads_a_route_s_history_and_warns_of_a_hopeless_test() {
    let scene = Scene::start("").await;
    let blind = scene.ask("/api/plan?margin=0.05&route=support", None).await;
    assert!(blind.status == 422 && blind.text().contains("`rate`"), "{}", blind.text());
    scene.set_success_rate("large", 0.8);
    scene.work(0..100).await;

    let cheap = scene.get("/api/plan?margin=0.05&route=support&candidate=mock/small").await;
    assert!((number(&cheap["expected_saving"]) - 0.9).abs() < 1e-9, "{cheap}");
    assert!((0.7..0.9).contains(&number(&cheap["rate"])));
    assert_eq!((&cheap["per_day"], &cheap["warnings"]), (&json!(2400.0), &json!([])));
    let [cap, mean] =
        ["suggested_max_job_cost_usd", "cost_per_job_usd"].map(|it| number(&cheap["history"][it]));
    assert!((2.0..10.0).contains(&(cap / mean)), "{cheap}");
    let narrow = scene.run("plan --route support --margin 0.05 --saving 0.23 --admin ADMIN").await;
    assert!(text(&narrow.stdout).contains("The cost gate is the slower one"), "{narrow:?}");

    let warning = scene.plan(json!({"margin": 0.002})).await["warnings"][0].to_string();
    assert!(
        warning.contains("days of this traffic") && warning.contains("widen `margin` to 0.01"),
        "{warning}"
    );
}
