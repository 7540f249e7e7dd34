//! The built-in judge, against a scripted model.

use holdgate_loadtest::{Received, Reply, ScriptedProvider};
use serde_json::{Value, json};

use crate::harness::{assert_says, eventually};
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

#[tokio::test]
async fn a_job_on_two_routes_is_graded_by_each_judge_and_a_test_counts_its_own() {
    let court = ScriptedProvider::start(|asked| {
        says(if asked.text().contains("Is it kind?") { "pass" } else { "fail" })
    });
    let court = court.await.unwrap();
    let other = "[routes.polish]\nmodel = 'mock/tiny'\n[judges.kind]\nmodel = 'court/wise'\n\
                 rubric = 'Is it kind?'\nroutes = ['polish']\nquiet = '100ms'\n\
                 spend_limit = { usd = 5, period = '1d' }";
    let scene = Scene::start(&format!("{}{other}", judge(&court, ""))).await;
    scene
        .plan(json!({"outcome_source": "judge", "trust_judge": true, "outcome_window": "5s"}))
        .await;
    scene.chat("support", "job").await;
    scene.chat("polish", "job").await;
    let verdict = scene.ripe_verdict().await;
    assert_eq!([both_arms(&verdict, "outcomes"), both_arms(&verdict, "successes")], [1.0, 0.0]);
    let page = scene.page_text("/jobs?task=job").await;
    assert_says(&page, "Judge grader found that the last reply does not meet its rubric");
    assert_says(&page, "Judge kind found that the last reply meets its rubric");
    assert_eq!(scene.get("/api/routes/support/savings").await["testing_cost_usd"], "0.001");
}

#[tokio::test]
async fn it_grades_no_queued_or_empty_reply_and_no_turn_without_its_question() {
    let court = ScriptedProvider::start(passes).await.unwrap();
    let model = ScriptedProvider::start(|asked| {
        let input = asked.json()["input"].take();
        let output =
            json!([{"type": "message", "content": [{"type": "output_text", "text": "An answer"}]}]);
        let (status, output) = match input.as_str() {
            Some("unfinished") => ("queued", json!([])),
            Some("empty_reply") => ("completed", json!([])),
            _ => ("completed", output),
        };
        let usage = json!({"input_tokens": 9, "output_tokens": 9});
        Reply::json(200, json!({"id": input, "status": status, "output": output, "usage": usage}))
    });
    let model = model.await.unwrap();
    let scene = Scene::start("").await;
    let config = scene.config(&judge(&court, "").replace("100ms", "2s"));
    scene.reload(&config.replace(&scene.mock.base_url(), &model.base_url())).await.unwrap();
    let ask = async |task: &str, input: &str, previous: Option<&str>| {
        let body = json!({"model": "support", "input": input, "previous_response_id": previous});
        assert_eq!(scene.call("/responses", &[("x-holdgate-task", task)], &body).await.status, 200);
    };
    let misses = [("unfinished", None), ("empty_reply", None), ("no_question", Some("long ago"))];
    for (miss, previous) in misses {
        ask(miss, miss, previous).await;
    }
    ask("whole", "The question", None).await;
    ask("whole", "Go on", Some("The question")).await;
    for (miss, _) in misses {
        counted(&scene, miss, 1).await;
        assert_eq!(label_of(&scene, miss).await, Value::Null);
        assert_says(
            scene.page_text(&format!("/jobs?task={miss}")).await,
            "Judge grader gave no label, as",
        );
    }
    counted(&scene, "pass", 1).await;
    let [asked] = court.received().try_into().ok().unwrap();
    assert!(asked.text().contains("The question") && asked.text().contains("Go on"));
}

#[tokio::test]
async fn savings_show_what_the_judge_cost_and_the_planner_foretells_it() {
    let court = ScriptedProvider::start(passes).await.unwrap();
    let scene = Scene::start(&judge(&court, "")).await;
    scene.plan(json!({"outcome_source": "judge", "audit_rate": 0.2, "outcome_window": "1h"})).await;
    for job in 0..60 {
        scene.chat("support", &format!("job-{job}")).await;
    }
    counted(&scene, "pass", 60).await;
    for savings in [scene.get("/api/routes/support/savings").await, scene.get("/api/savings").await]
    {
        assert_eq!(savings["testing_cost_usd"], "0.06");
        assert!((number(&savings["saved_usd"]) - 0.06 - number(&savings["net_usd"])).abs() < 1e-8);
    }
    for shown in [
        scene.printed("savings support --admin ADMIN").await,
        scene.page_text("/").await,
        scene.page_text("/routes/support").await,
    ] {
        assert_says(shown, "Testing cost $0.0600, so the net is");
    }
    let by_route = scene.get("/api/spend?by=route").await["groups"].take();
    assert!(by_route.as_array().unwrap().iter().all(|it| it["calls"] == 60), "{by_route}");

    let plan =
        "plan --route support --margin 0.05 --rate 0.8 --audit-rate 0.2 --saving 0.3 --admin ADMIN";
    let forecast = scene.run_json(plan).await;
    let units = number(&forecast["expected_units"]).max(number(&forecast["cost_gate_units"]));
    assert!((number(&forecast["testing_cost_usd"]) - 0.001 * units).abs() < 1e-6, "{forecast}");
    assert!(number(&forecast["net_usd"]) < 0.0 && number(&forecast["payback_days"]) > 0.0);
}

#[tokio::test]
async fn a_judge_that_gives_no_labels_is_named_and_a_test_s_own_judge_is_forecast() {
    let court = ScriptedProvider::start(|_| says("It depends")).await.unwrap();
    let table = judge(&court, "").replace("routes = ['support']", "");
    let scene = Scene::start(&table).await;
    scene.plan(json!({"outcome_source": "judge", "audit_rate": 0.2, "judge": "grader"})).await;
    for job in 0..12 {
        scene.chat("support", &format!("job-{job}")).await;
    }
    counted(&scene, "unparsable", 12).await;
    let cause = "Judge `grader` left 12 of 12 jobs without a label. The last time, it gave no \
                 label, as its answer was neither pass nor fail";
    let verdict = scene.ripe_verdict().await;
    assert_says(&verdict["summary"], cause);
    assert_eq!(verdict["arms"]["control"]["judge"]["judged_rate"], Value::Null);
    let concern = scene.get("/api/attention").await[0].take();
    assert_eq!(concern["kind"], "judge_failing");
    assert_says(&concern["summary"], cause);

    let plan = "/api/plan?route=support&margin=0.05&rate=0.8&audit_rate=0.2";
    assert!(number(&scene.get(plan).await["testing_cost_usd"]) > 0.0);
}
