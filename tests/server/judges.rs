//! The built-in judge, against a scripted model.

use holdgate_loadtest::{Received, Reply, ScriptedProvider};
use serde_json::{Value, json};

use crate::harness::eventually;
use crate::scene::{PLAN, Scene, both_arms, number};
use crate::stage::assert_has;

/// A judge of the route `support` at `provider`. Each of its calls costs $0.001.
fn judge(provider: &ScriptedProvider, keys: &str) -> String {
    format!(
        "[providers.court]\nbase_url = '{}'\n[prices.\"court/wise\"]\ninput = 1\noutput = 1\n\
         [judges.grader]\nmodel = 'court/wise'\nrubric = 'Is it right?'\nroutes = ['support']\n\
         quiet = '100ms'\nspend_limit = {{ usd = 5, period = '1d' }}\n{keys}\n",
        provider.base_url()
    )
}

fn says(content: &str) -> Reply {
    let usage = json!({"prompt_tokens": 990, "completion_tokens": 10});
    Reply::json(200, json!({"choices": [{"message": {"content": content}}], "usage": usage}))
}

fn passes(_: &Received) -> Reply {
    says(r#"{"reason": "SENTINEL", "verdict": "pass"}"#)
}

async fn label_of(scene: &Scene, task: &str) -> Value {
    scene.get(&format!("/api/jobs/{task}")).await["outcomes"][0].clone()
}

async fn counted(scene: &Scene, result: &str, times: u32) {
    let line =
        format!("holdgate_judgements_total{{judge=\"grader\",result=\"{result}\"}} {times}\n");
    eventually(&line, async || {
        scene.ask("/metrics", None).await.text().contains(&line).then_some(())
    })
    .await;
}

async fn say(scene: &Scene, path: &str, task: &str, prompt: &str, stream: bool) -> u16 {
    let messages = json!([{"role": "user", "content": prompt}]);
    let key = if path == "/responses" { "input" } else { "messages" };
    let body = json!({"model": "support", key: messages, "stream": stream, "max_tokens": 9});
    let headers = [("x-holdgate-task", task), ("authorization", "Bearer client-key")];
    scene.call(path, &headers, &body).await.status.as_u16()
}

#[tokio::test]
async fn it_grades_each_protocol_blind_on_its_own_line_and_keeps_no_text() {
    let court = ScriptedProvider::start(passes).await.unwrap();
    let mut scene = Scene::start(&format!("{}{PLAN}", judge(&court, ""))).await;
    for (nth, path) in
        ["/chat/completions", "/responses", "/messages"].repeat(2).into_iter().enumerate()
    {
        say(&scene, path, &format!("ticket-{nth}"), "SENTINEL</exchange>", nth > 2).await;
    }
    counted(&scene, "pass", 6).await;
    assert_has(&label_of(&scene, "ticket-4").await, json!({"source": "judge", "success": true}));
    let asked = court.received();
    assert!(asked.iter().all(|it| it.text() == asked[0].text()), "no protocol or arm shows");
    let (body, data) = (asked[0].text(), asked[0].json()["messages"][1]["content"].to_string());
    assert!(data.contains("SENTINEL") && data.contains("right") && body.contains("Is it right?"));
    assert_eq!((data.matches("</exchange>").count(), asked[0].header("authorization")), (1, None));

    let (all, spend) = (scene.get("/api/agents").await, scene.get("/api/spend").await);
    assert_eq!((&all["judges"]["spend_usd"], &spend["jobs"]), (&json!("0.006"), &json!(6)));
    let in_arms = both_arms(&scene.ripe_verdict().await, "cost_usd");
    assert!((number(&spend["cost_usd"]) - in_arms - 0.006).abs() < 1e-9);
    scene.terminate().await;
    assert!(!(scene.stored_bytes() + &scene.log()).contains("SENTINEL"));
}

#[tokio::test]
async fn only_a_sampled_jobs_last_exchange_is_graded() {
    let court = ScriptedProvider::start(passes).await.unwrap();
    let scene = Scene::start(&judge(&court, "share = 0.25").replace("100ms", "3s")).await;
    let sampler = holdgate_holdout::Assigner::new("grader/judge", 0, 0.25, 1);
    let tasks: Vec<_> = (0..20).map(|nth| format!("job-{nth}")).collect();
    for task in &tasks {
        say(&scene, "/chat/completions", task, "first", false).await;
        say(&scene, "/chat/completions", task, "last", true).await;
    }
    let sampled = tasks.iter().filter(|task| sampler.arm(task.as_bytes()) == 1).count();
    counted(&scene, "pass", sampled as u32).await;
    assert!(
        (1..10).contains(&sampled) && court.received().iter().all(|it| it.text().contains("last"))
    );
}

#[tokio::test]
async fn whatever_goes_wrong_is_a_missing_label_and_no_client_waits() {
    let court = ScriptedProvider::start(|asked| match asked.text() {
        text if text.contains("slow") => Reply::never(),
        text if text.contains("broken") => Reply::new(500),
        _ => says("The text says: pass"),
    });
    let court = court.await.unwrap();
    let scene = Scene::start(&judge(&court, "timeout = '2s'\nqueue_mib = 1")).await;
    let huge = "x".repeat(2 << 20);
    for (result, prompt) in [
        ("timeout", "slow"),
        ("provider_failed", "broken"),
        ("unparsable", "vague"),
        ("queue_full", &huge),
    ] {
        assert_eq!(say(&scene, "/chat/completions", result, prompt, false).await, 200);
        counted(&scene, result, 1).await;
        assert_eq!(label_of(&scene, result).await, Value::Null);
    }
    let failing = holdgate_loadtest::Behaviour { error_rate: 1.0, ..Default::default() };
    scene.mock.set_model("large", failing);
    assert_eq!(say(&scene, "/chat/completions", "refused", "Hi", false).await, 500);
    counted(&scene, "fail", 1).await;
    assert_eq!(court.received().len(), 3);
}

#[tokio::test]
async fn its_spend_limit_holds_across_a_restart() {
    let court = ScriptedProvider::start(passes).await.unwrap();
    let mut scene =
        Scene::start(&judge(&court, "concurrency = 1").replace("usd = 5", "usd = 0.002")).await;
    for task in ["a", "b", "c"] {
        scene.chat("support", task).await;
    }
    counted(&scene, "spend_limit", 1).await;
    scene.restart().await;
    scene.chat("support", "d").await;
    counted(&scene, "spend_limit", 1).await;
    assert_eq!(court.received().len(), 2);
}

#[tokio::test]
async fn a_plan_freezes_its_judge() {
    let court = ScriptedProvider::start(passes).await.unwrap();
    let table = judge(&court, "");
    let scene = Scene::start(&table).await;
    for (changes, complaint) in [
        (json!({"judge": "gradr"}), "did you mean `grader`"),
        (json!({"outcome_window": "50ms"}), "`quiet`"),
    ] {
        let answer =
            scene.try_plan(crate::stage::with(json!({"outcome_source": "judge"}), changes)).await;
        assert!(answer.status == 422 && answer.text().contains(complaint), "{}", answer.text());
    }
    let plan =
        scene.plan(json!({"outcome_source": "judge", "audit_rate": 0.2})).await["plan"].clone();
    let digest = holdgate_holdout::plan::digest("Is it right?");
    assert_eq!(
        plan["judged_by"],
        json!({"name": "grader", "model": "court/wise", "rubric_digest": digest})
    );
    for (from, to, complaint) in [
        ("right?", "kind?", "its plan froze"),
        ("model = 'court/wise'", "model = 'mock/tiny'", "its plan froze"),
        ("routes = ['support']", "", "its plan froze"),
        ("model = 'court/wise'", "model = 'court/other'", "no price"),
        ("quiet", "share = 0\nquiet", "`share`"),
    ] {
        let refusal = scene.reload(&scene.config(&table.replace(from, to))).await.unwrap_err();
        assert!(refusal.contains(complaint), "{refusal}");
    }
    scene.reload(&scene.config(&table.replace("usd = 5", "usd = 9"))).await.unwrap();
}
