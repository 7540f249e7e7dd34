//! `holdgate import`.

mod agents;
mod exports;

use serde_json::{Value, json};

use crate::harness::{Holdgate, text};
use crate::intake::{chat, export, span};
use crate::scene::Scene;
use crate::stage::{assert_has, with};

const CALLS: &str = "\
task_id,event_id,timestamp,event_type,name,model,input_tokens,output_tokens,direct_cost_usd,status,arguments
a,1,2026-03-14T10:00:00Z,model,answer,large,1500,100,,ok,SENTINEL
a,2,2026-03-14T10:00:01Z,tool,search,0,0,0,0.005,ok,SENTINEL
b,1,2026-03-02T10:00:00Z,model,answer,large,2000,0,,error,SENTINEL
";

#[tokio::test]
async fn every_form_of_a_file_gives_the_same_calls_once() {
    let mut scene = Scene::start("").await;
    scene.write("calls.csv", CALLS);
    let first = scene.run_json("import calls.csv --agent helper --admin ADMIN").await;
    assert_has(&first, json!({"calls": 2, "charges": 1, "duplicates": 0, "unpriced_calls": 0}));
    let spend = scene.get("/api/spend?by=day").await;
    assert_has(&spend["groups"][1], json!({"key": "2026-03-14", "cost_usd": "0.0088"}));

    let saved = "\u{feff}March\r\n\r\nTask;ID;Date;Kind;Name;Model;Input Tokens;Output Tokens;Cost (USD)\r\n\
        a;1;14.03.2026 10:00;Model;;large;1.500;100;\r\na;2;14.03.2026 10:00:01;TOOL;search;;;;0,005\r\n\
        ;;;;;;;;\r\nb;1;02.03.2026 10:00;model;;large;2.000;0;\r\n";
    scene.write("saved.csv", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let elsewhere = Scene::start("").await;
    let line = format!("import {} --admin ADMIN", scene.path("saved.csv").display());
    elsewhere.run_json(&line).await;
    assert_eq!(elsewhere.get("/api/spend?by=day").await, spend);

    scene.write(
        "one.jsonl",
        json!({"task": "a", "id": 1, "model": "mock/large", "cost_usd": 1}).to_string(),
    );
    let again = scene.run_json("import calls.csv saved.csv one.jsonl --admin ADMIN").await;
    assert_has(&again, json!({"calls": 0, "charges": 0, "duplicates": 7}));
    assert_eq!(scene.get("/api/spend?by=day").await, spend);
    scene.terminate().await;
    assert!(!scene.stored_bytes().contains("SENTINEL"));
}

#[tokio::test]
async fn a_file_with_a_bad_row_imports_nothing_and_names_the_row() {
    let scene = Scene::start("").await;
    let long = format!("task,model,cost_usd\n{}a,large,lots\n", "a,large,1\n".repeat(5000));
    for (content, complaint) in [
        (long.as_str(), "row 5002, column `cost_usd`"),
        (&CALLS.replace("2000,", "-1,"), "row 4, column `input_tokens`"),
        (&CALLS.replace("2026-03-02", "2999-03-02"), "row 4: `at` is in the future"),
        ("task,model,cost_usd\na,large,1\nTotal,,1\n", "row 3: it looks like a total"),
        (&format!("{CALLS},,,,,,3500,100,0.005,,\n"), "row 5: it looks like a total"),
        ("task,at,cost_usd\na,3/4/2026,1\n", "day first or month first"),
        ("task,success\na,yes\n,no\n", "row 3: name the job"),
        ("task,cost_usd,success\na,1,yes\n", "--as calls"),
        ("day,model,calls,cost_usd\n2026-03-01,large,7,1\n", "holds totals"),
        (
            "{\"task\": \"a\", \"success\": true}\n{\"task\": \"b\", \"success\": 7}",
            "line 2: field `success`",
        ),
        ("{\"task\": \"a\", \"success\": true}\n{\"task\"", "line 2"),
    ] {
        scene.write("bad", content);
        let output = scene.run("import bad --admin ADMIN").await;
        assert!(text(&output.stderr).contains(complaint), "{}", text(&output.stderr));
        assert_eq!(output.status.code(), Some(2));
    }
    assert_eq!(scene.ask("/api/jobs/a", None).await.status, 404);
}

#[tokio::test]
async fn equal_rows_are_two_calls_and_an_old_file_undoes_no_correction() {
    let scene = Scene::start("").await;
    scene.write("calls.csv", "task,model,cost_usd\na,large,1\na,large,1\n");
    scene.write("outcomes.csv", "task_id,acceptable,human_minutes\na,FALSE,2.5\nb,,\n");
    let line = "import calls.csv outcomes.csv --admin ADMIN";
    assert_has(&scene.run_json(line).await, json!({"calls": 2, "outcomes": 1}));
    scene.report(json!({"task": "a", "success": true})).await;
    assert_eq!(scene.run_json(line).await["duplicates"], 3);
    let job = scene.get("/api/jobs/a").await;
    assert_eq!((&job["cost_usd"], &job["outcome"]["success"]), (&json!("2"), &json!(true)));
}

#[tokio::test]
async fn with_no_server_it_goes_into_the_folder_and_a_later_price_settles_it() {
    let closed = "[server]\nadmin = '127.0.0.1:0'\n";
    let mut holdgate = Holdgate::new(closed, &[]);
    holdgate.write("spans.json", format!("{:#}", export(&[span(1, 1, chat(json!({})))])));
    assert_has(
        &holdgate.run_json("import spans.json --agent mine").await,
        json!({"calls": 1, "unpriced_calls": 1}),
    );
    holdgate.write_config("[prices.large]\ninput = 2\ncache_read = 0.5\noutput = 8");
    holdgate.launch().await;
    assert_eq!(holdgate.get("/api/agents/mine/scorecard").await["figures"]["spend_usd"], "0.0016");
}

fn line(second: u32, kind: &str, message: Value, more: Value) -> String {
    let at = format!("2026-03-01T10:00:{second:02}Z");
    let usual = json!({"type": kind, "sessionId": "s", "uuid": format!("u{second}"), "timestamp": at, "message": message});
    format!("{}\n", with(usual, more))
}

fn reply(id: &str, output: u64, content: Value) -> Value {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 30, "output_tokens": output});
    json!({"id": id, "model": "claude-sonnet-4-5", "usage": usage, "content": [content]})
}

#[tokio::test]
async fn a_transcript_is_a_job_for_each_prompt_with_its_sub_agents() {
    let mut scene = Scene::start("").await;
    let (said, prompt, none) =
        (json!({"type": "text", "text": "SENTINEL"}), json!({"content": "SENTINEL"}), json!({}));
    let tool =
        json!({"type": "tool_use", "id": "t1", "name": "Task", "input": {"prompt": "SENTINEL"}});
    let notice = json!({"id": "m0", "model": "<synthetic>", "content": []});
    let session = [
        format!("{}\n", json!({"type": "summary", "summary": "SENTINEL", "leafUuid": "u0"})),
        line(1, "user", prompt.clone(), json!({"promptId": "first"})),
        line(2, "assistant", reply("m1", 1, said.clone()), none.clone()),
        line(3, "assistant", reply("m1", 5, tool), none.clone()),
        line(
            6,
            "user",
            json!({"content": [{"type": "tool_result", "content": "SENTINEL"}]}),
            none.clone(),
        ),
        line(7, "user", prompt.clone(), json!({"isMeta": true})),
        line(8, "assistant", reply("m3", 5, said.clone()), none.clone()),
        line(9, "user", prompt.clone(), none.clone()),
        line(10, "assistant", notice, none.clone()),
        line(11, "assistant", reply("m4", 5, said.clone()), none),
    ];
    let aside = json!({"isSidechain": true});
    let sub_agent = [
        line(4, "user", prompt, aside.clone()),
        line(12, "assistant", reply("m2", 5, said), aside),
    ];
    scene.write("project/s.jsonl", session.concat());
    scene.write("project/s/subagents/agent-1.jsonl", sub_agent.concat());
    let imported = scene.run_json("import project/s.jsonl --agent coder --admin ADMIN").await;
    assert_has(&imported, json!({"calls": 4, "charges": 1, "unpriced_calls": 0}));
    scene.write("project/resumed.jsonl", session[..4].concat().replace("\"s\"", "\"t\""));
    assert_has(
        &scene.run_json("import project --admin ADMIN").await,
        json!({"calls": 0, "charges": 0}),
    );
    assert_has(
        &scene.get("/api/spend").await,
        json!({"jobs": 2, "input_tokens": 240, "output_tokens": 20}),
    );
    assert_eq!(scene.get("/api/jobs/first").await["calls"].as_array().unwrap().len(), 3);
    scene.terminate().await;
    assert!(!scene.stored_bytes().contains("SENTINEL"));
}
