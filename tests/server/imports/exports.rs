//! What Tempo and OpenRouter export, and rows as people paste them.

use serde_json::json;

use crate::harness::text;
use crate::intake::{chat, span};
use crate::scene::Scene;
use crate::stage::{assert_has, with};

#[tokio::test]
async fn each_of_tempos_forms_gives_the_same_call() {
    let scene = Scene::start("").await;
    let in_hex = span(1, 2, chat(json!({})));
    let in_base64 = with(
        in_hex.clone(),
        json!({"traceId": "AAAAAAAAAAAAAAAAAAAAAQ==", "spanId": "AAAAAAAAAAI="}),
    );
    scene.write(
        "api.json",
        json!({"batches": [{"scopeSpans": [{"spans": [in_base64]}]}]}).to_string(),
    );
    let download = json!({"batches": [{"instrumentationLibrarySpans": [{"spans": [in_hex]}]}]});
    scene.write("grafana.json", format!("{download:#}"));
    let wrapped = json!({"trace": {"resourceSpans": [{"scopeSpans": [{"spans": [in_base64]}]}]}});
    scene.write("api-2.json", wrapped.to_string());
    let new = scene.run_json("import api.json grafana.json api-2.json --admin ADMIN").await;
    assert_has(&new, json!({"calls": 1, "duplicates": 2}));
    assert_eq!(scene.get(&format!("/api/jobs/{:032x}", 1)).await["cost_usd"], "0.0016");
}

#[tokio::test]
async fn openrouters_activity_adds_the_calls_that_bypassed_the_gateway() {
    let scene = Scene::start("").await;
    let proxied = scene.chat("support", "job").await.json();
    let activity = format!(
        "generation_id,created_at,cost_total,cost_cache,byok_usage_inference,tokens_prompt,tokens_completion,\
         tokens_cached,model_permaslug,provider_name,finish_reason_normalized\n\
         gen-1,2026-05-13 05:04:04.916,0.000377,-0.0001,0,4712,1258,4000,acme/big,Acme,stop\n\
         gen-2,2026-05-13 06:00:00.000,0.005,,0.1,90,10,100,acme/big,Acme,stop\n\
         gen-3,2026-05-13 07:00:00.000,0,,,0,0,,acme/big,Acme,error\n\
         {},2026-05-13 08:00:00.000,9,,,1,1,,acme/big,Acme,stop\n",
        proxied["id"].as_str().unwrap()
    );
    scene.write("activity.csv", activity);
    let new = scene.run_json("import activity.csv activity.csv --admin ADMIN").await;
    assert_has(&new, json!({"calls": 3, "duplicates": 5, "unpriced_calls": 0}));
    let day = scene.get("/api/spend?by=model&until=2026-05-14T00:00:00Z").await;
    let group = json!({"key": "openrouter/acme/big", "calls": 3, "cost_usd": "0.105377", "output_tokens": 1268});
    assert_has(&day["groups"][0], group);
}

#[tokio::test]
async fn fences_and_spaces_change_nothing_and_a_note_is_refused() {
    let scene = Scene::start("").await;
    let table = "model,input_tokens,output_tokens,status\nlarge,1000,100,200\nlarge,1000,,429.0\n";
    scene.write("fenced.csv", format!("```csv\n{table}```\n"));
    let row = json!({"model": " large\u{a0}", "provider": "Mock ", "input_tokens": "1000 ", "output_tokens": 100});
    scene.write("spaced.jsonl", row.to_string());
    scene.run_json("import fenced.csv spaced.jsonl --admin ADMIN").await;
    assert_has(
        &scene.get("/api/spend").await,
        json!({"calls": 3, "unpriced_calls": 0, "cost_usd": "0.0056"}),
    );

    scene.write("noted.csv", format!("{table}Exported on Monday\n"));
    let said = text(&scene.run("import noted.csv --admin ADMIN").await.stderr);
    assert!(said.contains("row 4: it looks like a total or a note"), "{said}");
}
