//! The commands that change routes, experiments, contracts and keys.

use serde_json::json;

use crate::harness::{Holdgate, assert_says, text};
use crate::scene::Scene;
use crate::stage::{assert_has, plain};

/// What a command that must succeed prints on stdout.
async fn done(holdgate: &Holdgate, line: &str) -> String {
    let output = holdgate.run(&format!("{line} --admin ADMIN")).await;
    assert!(output.status.success(), "{line}: {}", text(&output.stderr));
    text(&output.stdout)
}

#[tokio::test]
async fn a_route_a_test_and_a_contract_are_run_from_the_command_line() {
    let scene = Scene::start("").await;
    assert_says(done(&scene, "routes tagger model=mock/large").await, "now goes to `mock/large`");
    done(&scene, "routes tagger fallbacks=mock/huge,mock/tiny model.set.temperature=0").await;
    done(&scene, "routes tagger fallbacks=").await;
    let model = json!({"model": "mock/large", "set": {"temperature": 0}});
    let settings = scene.get("/api/routes/tagger").await["settings"].take();
    assert_has(&settings, json!({"model": model, "fallbacks": []}));
    assert_says(done(&scene, "routes tagger").await, "command_line");
    assert_says(done(&scene, "routes tagger --delete").await, "no longer served");

    scene.write(
        "plan.json",
        "\u{feff}{\"margin\": 0.1, \"min_saving\": 0.2, \"route\": \"large\"}\r\n",
    );
    let plan = "start two --plan plan.json route_target=mock/large outcome_window=1h \
                candidates.a=mock/small candidates.b=mock/tiny candidates.b.remove=top_p";
    assert_says(done(&scene, plan).await, "two (running): Started on route `large`");
    let candidates = json!({"a": "mock/small", "b": {"model": "mock/tiny", "remove": ["top_p"]}});
    assert_eq!(scene.get("/api/experiments/two").await["plan"]["candidates"], candidates);
    assert_eq!(scene.run("start bad route=support --admin ADMIN").await.status.code(), Some(2));

    done(&scene, "contract helper min_success_rate=0.9").await;
    let second = done(&scene, "contract helper budget.usd=50 budget.period=7d").await;
    assert!(second.contains("version 2") && second.contains("0.9"), "{second}");
    let stale = json!({"min_success_rate": 0.5, "if_version": 1});
    assert_eq!(scene.put("/api/agents/helper/contract", stale).await.status, 409);
    assert_says(done(&scene, "contract helper --end").await, "has ended");

    let listed = done(&scene, "changes helper --kind contract --limit 2").await;
    assert_eq!(listed.matches("command_line").count(), 2, "{listed}");
    assert_says(listed, "shows earlier ones");
    let all = scene.changes("").await;
    assert!(all.len() == 10 && all[1..].iter().all(|it| it.starts_with("command_line")), "{all:?}");
}

#[tokio::test]
async fn the_keys_command_asks_before_closing_and_prints_only_the_key() {
    let scene = Scene::start("").await;
    let status = async |key: &str| {
        scene.call("/chat/completions", &[("x-api-key", key.trim())], &plain()).await.status
    };
    let unasked = scene.run("keys create alice --admin ADMIN").await;
    assert_eq!((unasked.status.code(), text(&unasked.stdout)), (Some(2), String::new()));
    assert_says(text(&unasked.stderr), "closes the gateway");
    let key = done(&scene, "keys create alice tags.team=42 routes=support --keep-open").await;
    assert_eq!(status("").await, 200);
    assert_says(scene.printed("keys create bob --close --admin ADMIN").await, "on purpose");
    assert_says(done(&scene, "keys close").await, "gets 401");
    assert_eq!([status(&key).await, status("").await], [200, 401]);

    done(&scene, "keys set alice spend_limit.usd=50 spend_limit.period=30d routes=").await;
    let wanted = json!({
        "tags": {"team": "42"}, "routes": null, "spend_limit": {"usd": "50", "period": "30d"},
    });
    assert_has(&scene.run_json("keys --admin ADMIN").await[0], wanted);
    let next = done(&scene, "keys rotate alice --overlap 0s").await;
    assert_eq!([status(&key).await, status(&next).await], [401, 200]);
    assert_says(done(&scene, "keys revoke alice").await, "the last key");
    assert_says(done(&scene, "keys list --all").await, "revoked");
    assert_says(done(&scene, "keys open").await, "opens the gateway");
    assert_eq!([status(&next).await, status("").await], [401, 200]);
}
