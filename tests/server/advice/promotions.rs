//! After a promotion: advice moves on, and attention says when the saving has gone.

use holdgate_loadtest::Behaviour;
use serde_json::{Value, json};

use super::{chat, dollars, reported};
use crate::harness::{assert_says, eventually};
use crate::scene::Scene;
use crate::stage::with;

impl Scene {
    async fn lost_saving(&self) -> Option<Value> {
        let concerns = self.get("/api/attention").await;
        concerns.as_array().unwrap().iter().find(|it| it["kind"] == "saving_gone").cloned()
    }

    /// A scene in which `small` was promoted, and has saved money since.
    async fn after_a_promotion(changes: Value) -> Self {
        let scene = Self::start("").await;
        scene.plan(changes).await;
        scene.work(0..120).await;
        assert_eq!(scene.only_advice().await["experiment"], "trial");
        scene.ripe_verdict().await;
        scene.force_promotion("trial").await;
        scene.work(120..240).await;
        assert_eq!(scene.lost_saving().await, None);
        scene
    }

    fn make_the_winner_wordy(&self) {
        self.mock.set_model("small", Behaviour { output_tokens: 20_000, ..Behaviour::default() });
    }
}

#[tokio::test]
async fn a_winner_that_has_grown_as_dear_as_control_was_needs_attention() {
    let scene = Scene::after_a_promotion(json!({})).await;
    assert_eq!(scene.only_advice().await["workload"]["model"], "mock/small");
    scene.make_the_winner_wordy();
    scene.work(240..400).await;
    let concern = scene.lost_saving().await.unwrap();
    assert_eq!(concern["subject"], "trial");
    assert_says(
        &concern["summary"],
        "So the saving has gone, unless the jobs themselves have grown",
    );
    assert_says(scene.page_text("/").await, "Saving gone");

    scene.run_json("rollback support --admin ADMIN").await;
    assert_eq!(scene.lost_saving().await, None);
    let plan = scene.only_advice().await["plan"].take();
    assert_eq!(plan["candidates"], json!({"tiny": "mock/tiny"}), "`small` was rolled back");
}

#[tokio::test]
async fn a_retained_share_shows_the_loss_side_by_side() {
    let scene = Scene::after_a_promotion(json!({"retain": 0.3})).await;
    scene.make_the_winner_wordy();
    scene.work(240..400).await;
    assert_says(
        &scene.lost_saving().await.unwrap()["summary"],
        "in the share that stays on `mock/large`",
    );
}

#[tokio::test]
async fn a_cut_in_the_old_model_s_price_ends_the_saving_too() {
    let scene = Scene::after_a_promotion(json!({})).await;
    let cut = "[prices.'mock/large']\ninput = 0.01\noutput = 0.01";
    let config = format!(
        "providers.mock.base_url = '{}'\nroutes.support.model = 'mock/large'\n\
                          prices.'mock/small' = {{ input = 0.2, output = 0.8 }}\n{cut}",
        scene.mock.base_url()
    );
    scene.reload(&config).await.unwrap();
    assert_says(&scene.lost_saving().await.unwrap()["summary"], "So the saving has gone");
}

#[tokio::test]
async fn the_form_prices_the_faster_ways_on_the_route_s_own_jobs() {
    let scene = Scene::start("").await;
    scene.work(0..30).await;
    let query = "margin=0.05&rate=0.8&per_day=40&route=support&candidate=mock/small";
    let offered = scene.get(&format!("/api/plan?{query}")).await["alternatives"][1].take();
    let alone = scene.get(&format!("/api/plan?{query}&differences=review")).await;
    assert_eq!(offered["cost_usd"], alone["testing_cost_usd"]);
    assert!(dollars(&offered["cost_usd"]) > 0.0);
    let form = scene.page_text(&format!("/new-experiment/forecast?{query}")).await;
    assert_says(form, &offered["summary"].as_str().unwrap().replace('`', ""));
}

#[tokio::test]
async fn advice_leads_to_a_promotion_whose_cost_is_then_watched() {
    let scene = Scene::start("").await;
    let body = chat("large", "", 200, 5);
    scene.import_calls((0..50).map(|nth| reported(nth, 60, json!({"agent": "tagger"})))).await;
    scene.ask_often("tagger", 40, &chat("large", "", 900, 5)).await;
    let plan = scene.only_advice().await["plan"].take();
    let quick = json!({"outcome_window": "3s", "margin": 0.25});
    scene.post("/api/experiments", with(plan, quick)).await;
    eventually("a winner", async || {
        scene.ask_often("tagger", 5, &body).await;
        let verdict = scene.get("/api/experiments/tagger-cheaper/verdict").await;
        (verdict["verdict"] == "adopt").then_some(())
    })
    .await;
    assert_says(&scene.only_advice().await["next_step"], "has found a winner");
    scene.post("/api/experiments/tagger-cheaper/promote", json!({})).await;
    scene.ask_often("tagger", 40, &body).await;
    assert_eq!(scene.lost_saving().await, None);
    assert_eq!(scene.advice().await, [] as [Value; 0], "neither `large` nor its past is left");
    scene.ask_often("tagger", 40, &chat("large", "", 200, 20_000)).await;
    assert_eq!(scene.lost_saving().await.unwrap()["subject"], "tagger-cheaper");

    // The test priced no tool's fee, so jobs that are mostly fees say nothing of its saving.
    for job in (0..40).map(|nth| format!("job-{nth}")) {
        let labels = [("x-holdgate-agent", "tagger"), ("x-holdgate-task", &job)];
        scene.call("/chat/completions", &labels, &body).await;
        scene
            .call("/costs", &[], &json!({"id": "1", "task": job, "name": "tool", "cost_usd": "1"}))
            .await;
    }
    assert_eq!(scene.lost_saving().await, None);
}
