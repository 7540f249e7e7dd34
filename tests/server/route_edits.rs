//! Routes that are made, changed and deleted without the file, and which of the two wins.

use holdgate_loadtest::Answer;
use http::Method;
use serde_json::{Value, json};

use crate::harness::{Holdgate, assert_says, text};
use crate::scene::{PLAN, Scene};
use crate::stage::assert_has;

impl Holdgate {
    pub(crate) async fn put(&self, path: &str, body: Value) -> Answer {
        self.ask_by(Method::PUT, path, Some(&body)).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Answer {
        self.ask_by(Method::DELETE, path, None).await
    }

    /// The target that answers a call to `model`.
    pub(crate) async fn target_of(&self, model: &str) -> String {
        self.chat(model, "probe").await.header("x-holdgate-target").unwrap_or_default().into()
    }

    /// Each change's door and summary, oldest first.
    pub(crate) async fn changes(&self, query: &str) -> Vec<String> {
        let found = self.get(&format!("/api/changes?{query}")).await;
        let line = |it: &Value| {
            format!("{}: {}", it["door"].as_str().unwrap(), it["summary"].as_str().unwrap())
        };
        found["changes"].as_array().unwrap().iter().rev().map(line).collect()
    }
}

#[tokio::test]
async fn a_route_from_the_api_serves_at_once_and_outlasts_a_reload_and_a_restart() {
    let mut scene = Scene::start("").await;
    let made = scene.put("/api/routes/tagger", json!({"model": "mock/small"})).await.json();
    assert_has(&made, json!({"changed": true, "revision": 1, "version": 1, "notices": []}));
    assert_has(&made["history"][0], json!({"cause": "edit", "door": "api"}));
    assert_eq!(scene.target_of("tagger").await, "mock/small");
    assert_says(scene.send("GET /models", &[], "").await.text(), "\"tagger\"");
    let again = scene.put("/api/routes/tagger", made["settings"].clone()).await.json();
    assert_has(&again, json!({"changed": false, "version": 1}));

    scene.reload(&scene.config("")).await.unwrap();
    scene.restart().await;
    assert_eq!(scene.target_of("tagger").await, "mock/small");
    scene.put("/api/routes/tagger", json!({"model": "mock/tiny"})).await;
    assert_eq!(scene.post("/api/routes/tagger/rollback", json!({})).await["target"], "mock/small");
    let unmoved = scene.put("/api/routes/tagger", json!({"model": "mock/tiny"})).await;
    assert_says(&unmoved.json()["notices"][0], "calls still go to `mock/small`");

    assert_eq!(scene.delete("/api/routes/tagger").await.json()["changed"], true);
    assert_eq!(scene.delete("/api/routes/tagger").await.json()["changed"], false);
    assert_eq!(scene.delete("/api/routes/never").await.status, 404);
    assert_eq!(scene.target_of("tagger").await, "mock/tagger");
    scene.put("/api/routes/tagger", json!({"model": "mock/tiny"})).await;
    assert_eq!(scene.target_of("tagger").await, "mock/tiny");
    assert_eq!(
        scene.changes("kind=route&name=tagger").await,
        [
            "api: Set to `mock/small`.",
            "api: Changed `model` from `mock/small` to `mock/tiny`.",
            "api: Rolled back to `mock/small`, as revision 3.",
            "api: Deleted.",
            "api: Set to `mock/tiny`.",
        ]
    );
}

#[tokio::test]
async fn the_latest_change_wins_and_an_unedited_table_is_no_change() {
    let mut scene = Scene::start("").await;
    let as_at_first = scene.config("");
    let with_model = |model: &str| as_at_first.replace("model = \"mock/large\"", model);
    let without = as_at_first.replace("[routes.support]\nmodel = \"mock/large\"", "");
    scene.put("/api/routes/support", json!({"model": "mock/small"})).await;
    scene.reload(&as_at_first).await.unwrap();
    scene.restart().await;
    assert_eq!(scene.target_of("support").await, "mock/small");
    assert_says(text(&scene.run("check").await.stderr), "changed outside the file");

    scene.reload(&with_model("model = \"mock/tiny\"")).await.unwrap();
    assert_eq!(scene.target_of("support").await, "mock/tiny");
    scene.delete("/api/routes/support").await;
    scene.restart().await;
    assert_eq!(scene.get("/api/routes").await, json!([]));
    scene.reload(&as_at_first).await.unwrap();
    assert_eq!(scene.target_of("support").await, "mock/large");

    // Taking the table out removes the route only if nobody has changed it since.
    scene.put("/api/routes/support", json!({"model": "mock/huge"})).await;
    scene.reload(&without).await.unwrap();
    assert_eq!(scene.target_of("support").await, "mock/huge");
    scene.reload(&as_at_first).await.unwrap();
    assert_eq!(scene.target_of("support").await, "mock/large");
    scene.reload(&without).await.unwrap();
    assert_eq!(scene.get("/api/routes").await, json!([]));
    let changes = scene.changes("kind=route").await;
    let doors: Vec<_> = changes.iter().map(|it| it.split(':').next().unwrap()).collect();
    assert_eq!(doors, ["file", "api", "file", "api", "file", "api", "file", "file"]);
}

#[tokio::test]
async fn a_change_that_is_wrong_stale_or_would_spoil_a_test_is_refused() {
    let scene = Scene::start(PLAN).await;
    let before = scene.get("/api/changes").await;
    for (name, body, status, named) in [
        ("new", json!({}), 422, "model"),
        ("new", json!({"model": "large"}), 422, "provider/model"),
        ("new", json!({"model": "mokc/large"}), 422, "did you mean `mock`"),
        ("new", json!({"model": "mock/large", "fallback": []}), 422, "fallback"),
        ("new", json!({"model": "mock/large", "task_from": "header:x-api-key"}), 422, "a key"),
        ("gpt-*", json!({"model": "mock/large"}), 422, "no pattern"),
        ("new", json!({"model": "mock/large", "if_version": 1}), 409, "does not exist"),
        ("support", json!({"model": "mock/large", "if_version": 0}), 409, "already exists"),
        ("support", json!({"model": "mock/large", "if_version": 7}), 409, "meanwhile"),
        ("support", json!({"model": "mock/huge"}), 409, "`trial` splits it"),
    ] {
        let answer = scene.put(&format!("/api/routes/{name}"), body).await;
        assert_eq!(answer.status, status, "{}", answer.text());
        assert_says(answer.text(), named);
    }
    assert_eq!(scene.delete("/api/routes/support").await.status, 409);
    assert_eq!(scene.get("/api/changes").await, before);
    let safer = json!({"model": "mock/large", "fallbacks": ["mock/huge"], "if_version": 1});
    assert_eq!(scene.put("/api/routes/support", safer).await.json()["version"], 2);
    assert_eq!(scene.served_by().await, ["large", "small"]);
}

#[tokio::test]
async fn each_change_names_its_door() {
    let scene = Scene::start(PLAN).await;
    assert!(
        scene.run("promote trial --force --reason retired --admin ADMIN").await.status.success()
    );
    let url = format!("{}/api/routes/support/rollback", scene.admin);
    let from_a_page = [("x-holdgate-csrf", "")];
    let request = holdgate_loadtest::Client::json_request(&url, &from_a_page, &json!({})).unwrap();
    assert_eq!(scene.client.send(request).await.unwrap().status, 200);
    let budget = json!({"budget": {"usd": 5, "period": "1d"}});
    assert_eq!(scene.put("/api/agents/helper/contract", budget).await.status, 200);
    scene.set_success_rate("tiny", 0.0);
    scene.plan(json!({"name": "poor", "candidate": "mock/tiny"})).await;
    scene.work(0..300).await;
    crate::harness::eventually("a verdict", async || {
        (scene.get("/api/experiments/poor").await["state"] == "ended").then_some(())
    })
    .await;

    let listed = scene.get("/api/changes").await;
    let seen = listed["changes"].as_array().unwrap().iter().rev().map(|it| {
        it["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        ["kind", "name", "door"].map(|key| it[key].as_str().unwrap()).join(" ")
    });
    assert_eq!(
        seen.collect::<Vec<_>>(),
        [
            "route support file",
            "experiment trial file",
            "experiment trial command_line",
            "route support command_line",
            "experiment trial dashboard",
            "route support dashboard",
            "contract helper api",
            "experiment poor api",
            "experiment poor holdgate",
        ]
    );
    let page = scene.get("/api/changes?limit=2&before=4").await;
    assert_eq!((&page["changes"][0]["number"], &page["next_before"]), (&json!(3), &json!(2)));
    assert_eq!(scene.get("/api/changes?before=2").await["next_before"], json!(null));
}
