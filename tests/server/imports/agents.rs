//! The logs of Claude Code and Codex, whole and while they are being written.

use serde_json::{Value, json};

use super::line;
use crate::harness::text;
use crate::scene::Scene;
use crate::stage::{assert_has, with};

const PRICES: &str = "
[prices.worker]
input = 3
cache_read = 0.3
output = 15
per_web_search = 0.01
tiers.flex = { input = 1.5, cache_read = 0.15, output = 7.5 }

[prices.expert]
input = 5
output = 25
";

fn tokens(input: u64, output: u64) -> Value {
    json!({"input_tokens": input, "output_tokens": output})
}

fn reply(id: &str, usage: Value, block: Value) -> String {
    let message = json!({"id": id, "model": "worker", "usage": usage, "content": [block]});
    line(2, "assistant", message, json!({}))
}

fn prompt(id: &str) -> String {
    line(1, "user", json!({"content": "SENTINEL"}), json!({"promptId": id}))
}

#[tokio::test]
async fn each_model_in_a_reply_has_its_own_price() {
    let scene = Scene::start(PRICES).await;
    let entry = |kind, model, input, output| {
        with(tokens(input, output), json!({"type": kind, "model": model}))
    };
    let compaction = with(tokens(150_000, 3000), json!({"type": "compaction"}));
    let (worked, advice) = (
        entry("message", "worker", 30_000, 1000),
        entry("advisor_message", "expert", 80_000, 4000),
    );
    let (declined, fell_back) =
        (entry("message", "worker", 30_000, 0), entry("fallback_message", "expert", 30_000, 1000));
    let said = json!({"type": "text", "text": "SENTINEL"});
    let handover = |category| json!({"type": "fallback", "from": {"model": "worker"}, "trigger": {"category": category}});
    for (task, iterations, first_block, cost) in [
        ("plain", json!([worked]), said.clone(), json!("0.105")),
        ("compacted", json!([compaction, worked]), said.clone(), json!("0.6")),
        ("advised", json!([compaction, worked, advice]), said.clone(), json!("1.1")),
        ("declined-partway", json!([worked, fell_back]), handover("cyber"), json!("0.28")),
        ("declined-free", json!([declined, fell_back]), handover("cyber"), json!("0.175")),
        ("declined-billed", json!([declined, fell_back]), handover("bio"), json!("0.265")),
        ("declined-unexplained", json!([declined, fell_back]), said.clone(), json!("0.175")),
    ] {
        let usage = with(tokens(30_000, 1000), json!({"iterations": iterations}));
        let lines = [
            prompt(task),
            reply(task, tokens(30_000, 1), first_block),
            reply(task, usage, said.clone()),
        ];
        scene.write("s.jsonl", lines.concat());
        for _ in 0..2 {
            scene.run_json("import s.jsonl --admin ADMIN").await;
            // Without the reason for a refusal, nobody knows whether it was billed.
            let unpriced = u64::from(task == "declined-unexplained");
            let wanted = json!({"task": task, "cost_usd": cost, "unpriced_calls": unpriced});
            assert_has(&scene.get(&format!("/api/jobs/{task}")).await, wanted);
        }
    }
}

#[tokio::test]
async fn a_transcript_that_is_still_being_written_comes_out_right_later() {
    let mut scene = Scene::start(PRICES).await;
    let said = || json!({"type": "text", "text": "SENTINEL für München"});
    let lines = [
        prompt("job"),
        reply("m1", tokens(1000, 1), said()),
        reply("m1", tokens(1000, 40), said()),
        reply("m1", tokens(1000, 200), json!({"type": "tool_use", "id": "t1", "name": "Read"})),
        reply("m2", tokens(2000, 100), said()),
    ];
    let whole = lines.concat();
    let mut updated = 0;
    // The last imports are of an older copy again, as a resumed session leaves one.
    let lengths = (0..whole.len()).step_by(97).chain([whole.len(), lines[..2].concat().len(), 0]);
    for length in lengths {
        scene.write("project/s.jsonl", &whole.as_bytes()[..length]);
        updated +=
            scene.run_json("import project --admin ADMIN").await["updated"].as_u64().unwrap();
    }
    assert_eq!(updated, 2);
    let totals =
        json!({"jobs": 1, "calls": 2, "charges": 1, "output_tokens": 300, "cost_usd": "0.0135"});
    assert_has(&scene.get("/api/spend").await, totals.clone());
    assert_eq!(scene.get("/api/jobs/job").await["calls"].as_array().unwrap().len(), 2);
    scene.crash_and_restart().await;
    assert_has(&scene.get("/api/spend").await, totals);
}

#[tokio::test]
async fn a_line_that_a_crash_cut_short_is_left_out_and_named() {
    let scene = Scene::start(PRICES).await;
    let whole =
        |id| reply(id, tokens(1000, 100), json!({})).replacen('{', r#"{"parentUuid":null,"#, 1);
    let half = &whole("lost")[..90];
    scene
        .write("s.jsonl", format!("{}{half}\n{}{half}{}", prompt("job"), whole("m1"), whole("m2")));
    let said = text(&scene.run("import s.jsonl --admin ADMIN").await.stderr);
    assert!(said.contains("half-written lines are left out: 2, from line 2"), "{said}");
    assert_has(&scene.get("/api/spend").await, json!({"calls": 2, "cost_usd": "0.009"}));

    scene.write("s.jsonl", format!("{}not a record\n{}", prompt("job"), whole("m3")));
    let output = scene.run("import s.jsonl --admin ADMIN").await;
    assert!(text(&output.stderr).contains("line 2"), "{}", text(&output.stderr));
    assert_eq!(output.status.code(), Some(2));
}

fn codex(kind: &str, payload: Value) -> String {
    format!("{}\n", json!({"timestamp": "2026-03-01T10:00:00Z", "type": kind, "payload": payload}))
}

/// `replies` replies of $0.0027 each.
fn usage(replies: u64) -> Value {
    with(tokens(2200 * replies, 100 * replies), json!({"cached_input_tokens": 2000 * replies}))
}

fn totals(replies: u64) -> String {
    let info = json!({"total_token_usage": usage(replies), "last_token_usage": usage(1)});
    codex("event_msg", json!({"type": "token_count", "info": info}))
}

fn session(id: &str, origin: Option<&str>) -> String {
    codex("session_meta", json!({"id": id, "forked_from_id": origin, "model_provider": "openai"}))
}

fn turn(id: &str) -> String {
    codex(
        "turn_context",
        json!({"turn_id": id, "model": "worker", "user_instructions": "SENTINEL"}),
    )
}

#[tokio::test]
async fn codex_counts_each_reply_once_across_repeats_and_forks() {
    let mut scene = Scene::start(PRICES).await;
    let item = |payload| codex("response_item", payload);
    let older = [
        session("a", None),
        turn("first"),
        codex("event_msg", json!({"type": "token_count", "info": null})),
        item(json!({"type": "function_call", "call_id": "c1", "name": "shell", "arguments": "SENTINEL"})),
        totals(1),
        totals(1),
        item(json!({"type": "web_search_call", "action": {"type": "search", "query": "SENTINEL"}})),
        totals(2),
    ]
    .concat();
    let fork = [session("b", Some("a")), older.clone(), turn("forked"), totals(3)];
    let record = json!({"response_id": "r1", "root_turn_id": "recent", "usage": usage(1), "thread_token_usage": usage(1)});
    let recent = [
        session("c", None),
        turn("of-a-sub-agent"),
        codex(
            "event_msg",
            json!({"type": "thread_settings_applied", "thread_settings": {"service_tier": "flex"}}),
        ),
        codex("token_usage_record", record),
        totals(1),
        totals(2)[..60].into(),
    ];
    scene.write("sessions/01/rollout-a.jsonl", older);
    scene.write("sessions/01/rollout-b.jsonl", fork.concat());
    scene.write("sessions/02/rollout-c.jsonl", recent.concat());
    for new in [json!({"calls": 4, "charges": 1}), json!({"calls": 0, "charges": 0})] {
        assert_has(&scene.run_json("import sessions --admin ADMIN").await, new);
    }
    for (task, cost) in [("first", "0.0154"), ("forked", "0.0027"), ("recent", "0.00135")] {
        assert_eq!(scene.get(&format!("/api/jobs/{task}")).await["cost_usd"], cost, "{task}");
    }
    scene.write(
        "history.jsonl",
        json!({"session_id": "a", "ts": 1, "text": "SENTINEL"}).to_string(),
    );
    let said = text(&scene.run("import history.jsonl --admin ADMIN").await.stderr);
    assert!(said.contains("import the folder `sessions`"), "{said}");
    scene.terminate().await;
    assert!(!scene.stored_bytes().contains("SENTINEL"));
}
