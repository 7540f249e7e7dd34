//! A promotion, a stop or a rollback does what it said it would, to the traffic that it named.

use serde_json::json;

use crate::harness::assert_says;
use crate::scene::{PLAN, Scene, both_arms};
use crate::stage::assert_has;

const PROMOTE: &str = "/api/experiments/trial/promote";
const STOP: &str = "/api/experiments/trial/stop";

async fn adopted(keys: &str) -> Scene {
    let scene = Scene::start(&format!("{PLAN}{keys}")).await;
    scene.work(0..240).await;
    assert_eq!(scene.ripe_verdict().await["state"], "adopted");
    scene
}

#[tokio::test]
async fn only_the_tested_agents_move_until_all_are_asked_for() {
    let mut scene = adopted("agents = ['helper']").await;
    scene.post(PROMOTE, json!({})).await;
    scene.restart().await;
    for (agent, model) in [("helper", "small"), ("billing", "large"), ("", "large")] {
        assert_eq!(scene.serving(agent).await, [model], "{agent}");
    }
    let asked = json!({"route": "support", "task": "own-call", "agent": "billing"});
    assert_eq!(scene.call("/assignments", &[], &asked).await.json()["target"], "mock/large");
    let route = scene.get("/api/routes/support").await;
    assert_has(&route, json!({"target": "mock/large", "agent_targets": {"helper": "mock/small"}}));
    assert_says(scene.history("trial").await, "for agent `helper` only");

    let mixed = scene.try_plan(json!({"name": "next", "candidate": "mock/tiny"})).await;
    assert!(mixed.status == 422 && mixed.text().contains("--all-agents"), "{}", mixed.text());

    let widened = scene.run_json("promote trial --all-agents --admin ADMIN").await;
    assert_eq!(widened["history"].as_array().unwrap().last().unwrap()["all_agents"], true);
    assert_eq!(scene.serving("billing").await, ["small"]);
    scene.roll_back(json!({})).await;
    assert_eq!([scene.serving("helper").await, scene.serving("billing").await], [["large"]; 2]);
    assert_eq!(scene.verdict().await["state"], "rolled_back");
}

#[tokio::test]
async fn each_agent_keeps_its_own_promotion_and_its_savings() {
    let scene = adopted("agents = ['helper']").await;
    scene.post(PROMOTE, json!({})).await;
    scene.plan(json!({"name": "next", "candidate": "mock/tiny", "agents": ["billing"]})).await;
    assert_eq!(scene.serving("billing").await, ["large", "tiny"]);
    assert_eq!(scene.serving("helper").await, ["small"]);
    scene.force_promotion("next").await;
    assert_eq!(
        [scene.serving("helper").await, scene.serving("billing").await],
        [["small"], ["tiny"]]
    );

    let savings = scene.get("/api/routes/support/savings").await;
    let periods = savings["periods"].as_array().unwrap().iter();
    let promoted = periods.filter(|it| it["experiment"] == "trial" && it["stage"] == "promoted");
    assert_eq!(promoted.map(|it| it["jobs"].as_u64().unwrap()).sum::<u64>(), 80);

    scene.roll_back(json!({})).await;
    assert_eq!(
        [scene.serving("helper").await, scene.serving("billing").await],
        [["small"], ["large"]]
    );
    assert_eq!(scene.verdict().await["state"], "promoted");
}

#[tokio::test]
async fn an_action_that_was_offered_in_another_state_is_refused() {
    let scene = adopted("retain = 0.3").await;
    let stale = scene.ask(STOP, Some(&json!({"if_state": "running"}))).await;
    assert!(stale.status == 409 && stale.text().contains("is now `adopted`"), "{}", stale.text());
    let promoted = scene.post(PROMOTE, json!({"if_state": "adopted"})).await;
    assert_eq!(promoted["state"], "promoted");
    for (path, body) in [
        (STOP, json!({"if_state": "adopted"})),
        (STOP, json!({"if_revision": 2})),
        (PROMOTE, json!({"if_state": "adopted"})),
    ] {
        assert_eq!(scene.ask(path, Some(&body)).await.status, 409, "{path} {body}");
    }
    assert_eq!(scene.try_plan(json!({"name": "next", "if_revision": 2})).await.status, 409);
    assert_eq!(scene.served_by().await, ["large", "small"], "the retained share goes on");
}

#[tokio::test]
async fn throwing_an_adoption_away_is_said_before_and_after() {
    for (path, page) in
        [(STOP, "/experiments/trial"), ("/api/routes/support/rollback", "/routes/support")]
    {
        let scene = adopted("").await;
        assert_says(scene.page_text(page).await, "adopt of mock/small");
        scene.post(path, json!({})).await;
        assert_says(scene.history("trial").await, "threw away the `adopt` of `mock/small`");
    }
}

#[tokio::test]
async fn the_end_of_a_retained_share_is_said_before_and_after() {
    let warning = "ends the retained share of";
    for by_the_file in [false, true] {
        let scene = Scene::start(&format!("{PLAN}retain = 0.3")).await;
        scene.force_promotion("trial").await;
        scene.work(0..40).await;
        let page = scene.page_text("/experiments/trial").await;
        assert_says(
            &page,
            "now goes to mock/small, except that trial keeps 30% of the units on mock/large",
        );
        assert_says(&page, "Since the promotion");
        let retained = scene.verdict().await["retained"].take();
        let jobs = |arm: &str| {
            retained[arm]["units"].as_u64().unwrap() + retained[arm]["pending"].as_u64().unwrap()
        };
        assert!(jobs("control") > 0 && jobs("control") + jobs("candidate") == 40, "{retained}");
        if by_the_file {
            let edited = scene
                .config(&format!("{PLAN}retain = 0.3"))
                .replace("model = \"mock/large\"", "model = 'mock/tiny'");
            scene.write_config(&edited);
            assert_says(scene.printed("check").await, warning);
            scene.reload(&edited).await.unwrap();
            assert_says(scene.page_text("/experiments/trial").await, "now goes to mock/tiny.");
        } else {
            assert_says(
                scene.page_text("/new-experiment/forecast?margin=0.1&route=support").await,
                warning,
            );
            scene.plan(json!({"name": "next", "candidate": "mock/tiny"})).await;
        }
        assert_says(
            scene.history("trial").await,
            "ended the retained share. Harm is no longer watched",
        );
    }
}

#[tokio::test]
async fn a_return_to_a_rolled_back_model_warns_and_can_be_rolled_back() {
    let scene = Scene::start(PLAN).await;
    scene.force_promotion("trial").await;
    scene.roll_back(json!({})).await;
    let warning = "was rolled back in revision 4";
    assert_says(scene.page_text("/routes/support").await, warning);
    let printed = scene.printed("rollback support --to 3 --admin ADMIN").await;
    assert!(printed.starts_with("Returned:") && printed.contains(warning), "{printed}");
    assert_eq!(scene.get("/api/routes/support").await["history"][4]["cause"], "return");
    assert_eq!(scene.served_by().await, ["small"]);
    assert_has(&scene.roll_back(json!({})).await, json!({"changed": true, "target": "mock/large"}));
    assert_eq!(scene.roll_back(json!({})).await["changed"], false, "a retry changes nothing");
}

#[tokio::test]
async fn a_job_that_another_agent_began_counts_once_a_tested_agent_joins_it() {
    let scene = Scene::start(&format!("{PLAN}agents = ['billing']")).await;
    let body = json!({"model": "support", "messages": [{"role": "user", "content": "Hi"}]});
    for (job, agents) in (0..30).zip([&["triage", "billing"][..], &["triage"]].iter().cycle()) {
        for agent in *agents {
            let task = format!("job-{job}");
            let headers = [("x-holdgate-task", task.as_str()), ("x-holdgate-agent", agent)];
            scene.call("/chat/completions", &headers, &body).await;
        }
    }
    let verdict = scene.ripe_verdict().await;
    assert_eq!([both_arms(&verdict, "units"), both_arms(&verdict, "calls")], [15.0, 30.0]);
    assert_has(&verdict, json!({"unenrolled": 15}));
    scene.write("record.json", scene.run("record trial --admin ADMIN").await.stdout);
    assert!(scene.run("verify record.json").await.status.success());
}

#[tokio::test]
async fn a_return_is_told_by_each_agent_s_own_history() {
    let scene = Scene::start(&format!("{PLAN}agents = ['helper']")).await;
    scene.force_promotion("trial").await;
    scene.plan(json!({"name": "next", "agents": ["billing"]})).await;
    scene.force_promotion("next").await;
    scene.roll_back(json!({})).await;
    let returned = scene.roll_back(json!({"to": 5})).await;
    assert_says(&returned["notices"][0], "`mock/small` was rolled back in revision 6");
    assert_eq!(scene.roll_back(json!({})).await["changed"], true);
    assert_eq!(scene.serving("billing").await, ["large"]);
}

#[tokio::test]
async fn a_model_that_a_rollback_skipped_over_counts_as_rolled_back() {
    let scene = Scene::start(PLAN).await;
    scene.force_promotion("trial").await;
    let edited = scene.config(PLAN).replace("model = \"mock/large\"", "model = 'mock/tiny'");
    scene.reload(&edited).await.unwrap();
    scene.roll_back(json!({"to": 1})).await;
    assert_eq!(scene.roll_back(json!({"to": 3})).await["history"][5]["cause"], "return");
    assert_has(&scene.roll_back(json!({})).await, json!({"changed": true, "target": "mock/large"}));
}

#[tokio::test]
async fn moving_all_agents_names_the_promotions_that_it_replaces() {
    let billing = json!({"name": "next", "candidate": "mock/tiny", "agents": ["billing"]});
    for (keys, model) in [("agents = ['helper']", "small"), ("", "tiny")] {
        let scene = Scene::start(&format!("{PLAN}{keys}")).await;
        scene.force_promotion("trial").await;
        scene.plan(billing.clone()).await;
        scene.force_promotion("next").await;
        scene.post(PROMOTE, json!({"all_agents": true})).await;
        assert_eq!(scene.serving("billing").await, [model]);
        let replaced = "This replaces the promoted `mock/tiny` for agent `billing`.";
        assert_eq!(scene.history("trial").await.contains(replaced), model == "small");
    }
}

#[tokio::test]
async fn a_test_between_a_promotion_and_its_widening_does_not_split_their_rollback() {
    let scene = Scene::start(&format!("{PLAN}agents = ['helper']")).await;
    scene.force_promotion("trial").await;
    scene.plan(json!({"name": "next", "candidate": "mock/tiny", "agents": ["billing"]})).await;
    scene.post("/api/experiments/next/stop", json!({})).await;
    scene.post(PROMOTE, json!({"all_agents": true})).await;
    scene.roll_back(json!({})).await;
    assert_eq!([scene.serving("helper").await, scene.serving("billing").await], [["large"]; 2]);
}
