//! What editing the file does to routes and experiments that the ledger already holds.

use serde_json::json;

use crate::harness::text;
use crate::scene::{PLAN, Scene};

#[tokio::test]
async fn edits_that_would_spoil_a_test_are_refused_by_reload_check_and_serve() {
    let mut scene = Scene::start(PLAN).await;
    let good = scene.config(PLAN);
    let edits = [
        (good.replace("seed = 7", "seed = 7\nshare = 0.1"), "`share` differs"),
        (good.replace("model = \"mock/large\"", "model = \"mock/huge\""), "cannot change while"),
        (good.clone() + &PLAN.replace("trial", "second"), "already splits"),
        (scene.config("").replace("routes.support", "routes.other"), "is gone"),
        (
            good.clone()
                + "[routes.b]\nmodel = \"mock/free\""
                + &PLAN.replace("trial", "b").replace("support", "b"),
            "no price",
        ),
    ];
    for (edited, problem) in &edits {
        let logged = scene.reload(edited).await.unwrap_err();
        assert!(logged.contains(problem) && logged.contains("holdgate.toml:"), "{logged}");
        let checked = scene.run("check").await;
        assert_eq!(checked.status.code(), Some(2));
        assert!(text(&checked.stderr).contains(problem), "{checked:?}");
    }
    assert_eq!(scene.served_by().await, ["large", "small"]);
    assert_eq!(scene.get("/api/routes").await.as_array().unwrap().len(), 1);
    scene.terminate().await;
    scene.write_config(&edits[0].0);
    let refused = scene.run("serve --listen 127.0.0.1:0 --admin 127.0.0.1:0").await;
    assert_eq!(refused.status.code(), Some(2));
}

#[tokio::test]
async fn removing_an_experiment_from_the_file_does_not_end_it() {
    let mut scene = Scene::start(PLAN).await;
    scene.reload(&scene.config("")).await.unwrap();
    scene.restart().await;
    assert_eq!(scene.verdict().await["state"], "running");
    assert_eq!(scene.served_by().await, ["large", "small"]);
}

#[tokio::test]
async fn a_model_makes_a_revision_only_when_the_file_changes_it() {
    let mut scene = Scene::start(&format!("{PLAN}retain = 0.5")).await;
    scene.force_promotion("trial").await;
    let with_model = |model: &str| {
        scene.config("").replace("model = \"mock/large\"", &format!("model = \"{model}\""))
    };
    let (caught_up, changed) = (with_model("mock/small"), with_model("mock/tiny"));
    scene.reload(&caught_up).await.unwrap();
    assert_eq!(scene.get("/api/routes/support").await["revision"], 3);

    scene.reload(&changed).await.unwrap();
    assert_eq!(scene.served_by().await, ["tiny"]);
    assert_eq!(scene.verdict().await["state"], "promoted");
    assert_eq!(scene.roll_back(json!({})).await["target"], "mock/small");
    scene.restart().await;
    assert_eq!(scene.served_by().await, ["small"]);
}
