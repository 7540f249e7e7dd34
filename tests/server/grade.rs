//! `holdgate grade`, which needs no server and no key.

use serde_json::json;

use crate::contracts::CONTRACT;
use crate::harness::{Holdgate, text};
use crate::stage::assert_has;

const GRADE: &str = "grade --agent helper --calls calls.csv --outcomes outcomes.jsonl";

fn files(terms: &str) -> Holdgate {
    let config = format!(
        "[providers.openai]\napi_key_env = 'UNSET'\n[prices.m]\ninput = 2\noutput = 8\n{CONTRACT}{terms}"
    );
    let folder = Holdgate::new(&config, &[]);
    let calls = "task,agent,at,model,name,input_tokens,output_tokens,cost_usd\n\
        a,,2025-01-01,m,,1000,100,\nb,,2026-01-01,m,,1000,100,\nb,,2026-01-01,,search,,,0.0044\n\
        c,other,2026-01-01,m,,1000,100,\n";
    folder.write("calls.csv", calls);
    let outcomes = [
        json!({"task": "a", "success": true}),
        json!({"task": "b", "success": false, "human_minutes": 1, "incident_usd": "0.5"}),
        json!({"task": "typo", "success": true}),
    ];
    folder.write("outcomes.jsonl", outcomes.map(|it| format!("{it}\n")).concat());
    folder
}

#[tokio::test]
async fn all_rows_are_graded_whatever_their_dates() {
    let folder = files("min_outcomes = 2");
    let card = folder.run_json(GRADE).await;
    let figures = json!({
        "jobs": 2, "spend_usd": "0.01", "effective_cost_usd": "1.51", "max_job_calls": 2,
        "net_value_usd": "3.245", "gain_over_baseline_usd": "2.645",
    });
    assert_has(&card["figures"], figures);
    let notes = card["notes"].to_string();
    assert!(
        notes.contains("other agents, which are left out: 1")
            && notes.contains("no call, which are left out: 1")
    );
    let output = folder.run(&format!("{GRADE} --require SCALE")).await;
    assert!(text(&output.stdout).starts_with("helper: ASSIST"), "{}", text(&output.stdout));
    assert_eq!(output.status.code(), Some(3));
    assert!(!folder.path("holdgate-data").exists());
}

#[tokio::test]
async fn a_wrong_agent_or_swapped_files_say_what_is_wrong() {
    let folder = files("");
    for (line, complaint) in [
        (GRADE.replace("helper", "helpr"), "did you mean `helper`"),
        (GRADE.replace("calls.csv", "outcomes.jsonl"), "a call needs"),
        (GRADE.replace("outcomes.jsonl", "calls.csv"), "an outcome needs"),
        (GRADE.replace("calls.csv", "absent.csv"), "cannot be read"),
    ] {
        let output = folder.run(&line).await;
        assert!(text(&output.stderr).contains(complaint), "{}", text(&output.stderr));
        assert_eq!(output.status.code(), Some(2));
    }
}

#[tokio::test]
async fn any_bad_file_is_exit_status_2() {
    let folder = files("");
    for (content, complaint) in [
        ("", "the file is empty"),
        ("a note", "header"),
        ("task,model,cost_usd\na,m,lots\n", "row 2, column `cost_usd`"),
        ("task,model,cost_usd\na,m,1\nTotal,,1\n", "looks like a total"),
        ("{\"task\": \"a\", \"cost_usd\": NaN}", "not valid JSON"),
        ("{\"resourceSpans\": 1}", "line 1"),
    ] {
        folder.write("calls.csv", content);
        let output = folder.run(GRADE).await;
        assert!(text(&output.stderr).contains(complaint), "{}", text(&output.stderr));
        assert_eq!(output.status.code(), Some(2));
    }
}
