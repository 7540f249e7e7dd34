//! What a scorecard and the list of concerns make of costs that are not known.

use holdgate_loadtest::Reply;
use serde_json::{Value, json};

use crate::contracts::CONTRACT;
use crate::harness::{Holdgate, assert_says, eventually};
use crate::stage::*;

const CARD: &str = "/api/agents/helper/scorecard";

async fn send(stage: &Stage, task: &str, body: &Value) {
    let headers = [("x-holdgate-agent", "helper"), ("x-holdgate-task", task)];
    let mut answer = stage.open(&headers, body).await;
    while let Ok(Some(_)) = answer.frame().await {}
    stage.calls_of(task).await;
}

/// The provider meets `first` with `failure`. Twenty calls at $0.0016 follow, each a job that
/// succeeds, and the first of them is the retry.
async fn agent_after(first: &Value, failure: Reply, terms: &str) -> Stage {
    let stage = Stage::start(terms, in_turn([failure])).await;
    send(&stage, "job-0", first).await;
    for task in (0..20).map(|nth| format!("job-{nth}")) {
        send(&stage, &task, &plain()).await;
        stage.call("/outcomes", &[], &json!({"task": task, "success": true})).await;
    }
    stage
}

fn error(status: u16) -> Reply {
    Reply::json(status, json!({"error": {"message": "Sorry."}}))
}

async fn concerns(holdgate: &Holdgate) -> Vec<String> {
    let line = |it: &Value| format!("{} {} {}", it["kind"], it["subject"], it["count"]);
    let all = holdgate.get("/api/attention").await;
    all.as_array().unwrap().iter().map(|it| line(it).replace('"', "")).collect()
}

#[tokio::test]
async fn one_provider_error_leaves_the_decision_and_shows_as_a_range() {
    let mut stage = agent_after(&plain(), error(500), CONTRACT).await;
    // The request's 75 bytes and 1,000 more tokens, at the cache write's $2.50 a million.
    let failed = json!({"calls": 1, "unbounded_calls": 0, "ceiling_usd": "0.0026875"});
    let spend = json!({"lower": "0.032", "upper": "0.0346875"});
    eventually("the estimate", async || {
        (stage.spend().await["estimated_calls"] == 1).then_some(())
    })
    .await;
    stage.terminate().await;
    std::fs::remove_dir_all(stage.path("holdgate-data/views")).unwrap();
    stage.launch().await;
    let card = stage.get(CARD).await;
    assert_has(&card, json!({"decision": "SCALE", "failed_calls": failed}));
    assert_eq!(card["bounds"]["spend_usd"], spend);
    assert_eq!(concerns(&stage).await, ["failed_calls main/large 1"]);
    for shown in [
        stage.printed("scorecard helper --admin ADMIN").await,
        stage.page_text("/agents/helper").await,
    ] {
        assert_says(shown, "$0.0320 to $0.0347");
    }
    // The lists give spend as every other page does, and the range for the cost of a success.
    for (shown, spend) in [
        (stage.printed("agents --admin ADMIN").await, "at least $0.0320"),
        (stage.page_text("/agents").await, "≥\u{a0}$0.0320"),
    ] {
        assert_says(&shown, spend);
        assert_says(shown, "$0.00160 to $0.00173");
    }
    stage.write("record.json", stage.run("record --agent helper --admin ADMIN").await.stdout);
    assert_eq!(stage.run_json("verify record.json").await["decision"], "SCALE");
}

#[tokio::test]
async fn a_call_that_may_have_run_to_its_end_counts_all_the_output_that_it_allowed() {
    let limited = |request| with(request, json!({"max_tokens": 500}));
    let cut = || Reply::sse([delta("Te")]).close();
    let searching = with(plain(), json!({"web_search_options": {}}));
    for (request, failure, ceiling, decision) in [
        // 1,106 tokens at $2.50 a million, and 500 at $8.
        (limited(streamed()), cut(), Some("0.006765"), "SCALE"),
        (limited(plain()), error(504), Some("0.00673"), "SCALE"),
        // Nothing says how long this model's replies can be, so 1,048,576 tokens count.
        (streamed(), cut(), Some("8.3913305"), "INCOMPLETE"),
        (searching, error(500), None, "INCOMPLETE"),
        (with(plain(), json!({"speed": "fast"})), error(500), None, "INCOMPLETE"),
        (with(plain(), json!({"models": ["dearer"]})), error(500), None, "INCOMPLETE"),
    ] {
        let card = agent_after(&request, failure, CONTRACT).await.get(CARD).await;
        let (unbounded, ceiling) = (u8::from(ceiling.is_none()), ceiling.unwrap_or("0"));
        let failed = json!({"calls": 1, "unbounded_calls": unbounded, "ceiling_usd": ceiling});
        assert_has(&card, json!({"decision": decision, "failed_calls": failed}));
    }
}

#[tokio::test]
async fn a_price_that_is_added_later_gives_a_failed_call_its_ceiling() {
    let novel = with(plain(), json!({"model": "main/new-1"}));
    let stage = agent_after(&novel, error(500), CONTRACT).await;
    send(&stage, "job-1", &novel).await;
    assert_eq!(stage.get(CARD).await["decision"], "INCOMPLETE");
    let wanted = ["unpriced_model main/new-1 1", "failed_calls main/new-1 1"];
    assert_eq!(concerns(&stage).await, wanted);
    let priced = format!("prices.new-1 = {{ input = 1, output = 1 }}\n{CONTRACT}");
    stage.reload(&stage.config(&priced)).await.unwrap();
    let card = stage.get(CARD).await;
    assert_eq!(card["failed_calls"]["ceiling_usd"], "0.001078");
    assert_eq!(card["decision"], "SCALE");
    assert_eq!(concerns(&stage).await, wanted[1..]);
}

#[tokio::test]
async fn an_imported_failure_is_bounded_by_its_counts_or_by_the_longest_call() {
    let terms = "min_outcomes = 1\nbudget = { usd = 1, period = '24h' }";
    let folder =
        Holdgate::new(&format!("[prices.'p/m']\ninput = 2\noutput = 8\n{CONTRACT}{terms}"), &[]);
    folder.write("outcomes.csv", "task,success\na,true\nb,true\n");
    for (counts, ceiling, budget, decision) in [
        ("1000,,500", "0.002", "meets", "SCALE"),
        (",,500", "4.194304", "not_graded", "INCOMPLETE"),
        ("1000,,504", "8.390608", "not_graded", "INCOMPLETE"),
    ] {
        let calls = format!(
            "task,at,model,input_tokens,output_tokens,status\na,2026-01-01,p/m,1000,100,200\n\
             b,2026-01-05,p/m,{counts}\nb,2026-01-05,p/m,1000,100,200\n"
        );
        folder.write("calls.csv", calls);
        let card =
            folder.run_json("grade --agent helper --calls calls.csv --outcomes outcomes.csv");
        let card = card.await;
        assert_eq!(card["failed_calls"]["ceiling_usd"], ceiling, "{counts}");
        assert_eq!(card["terms"].as_array().unwrap().last().unwrap()["grade"], budget, "{counts}");
        assert_eq!(card["decision"], decision, "{counts}");
    }
}

#[tokio::test]
async fn people_s_time_with_no_hourly_cost_makes_profit_a_bound_everywhere() {
    let stage = Stage::start("", healthy).await;
    send(&stage, "job", &plain()).await;
    let outcome = json!({"task": "job", "success": true, "value_usd": 5, "human_minutes": 30});
    stage.call("/outcomes", &[], &outcome).await;
    let bounds = stage.get("/api/agents").await["agents"][0]["bounds"].take();
    assert_eq!(bounds["profit_usd"], json!({"lower": null, "upper": "4.9984"}));
    assert_eq!(bounds.get("spend_usd"), None);
    for shown in [
        stage.printed("scorecard helper --admin ADMIN").await,
        stage.printed("agents --admin ADMIN").await,
        stage.page_text("/agents/helper").await,
        stage.page_text("/agents").await,
    ] {
        assert_says(shown.replace('\u{a0}', " "), "≤ $5.00");
    }
}

#[tokio::test]
async fn an_old_catalog_needs_attention_where_a_provider_uses_it() {
    let stage = Stage::start("", healthy).await;
    let using_it = stage.config("providers.main.preset = 'openai'");
    let today = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
    for (days, config, wanted) in [
        (90, &using_it, &["old_prices null null"][..]),
        (90, &stage.config(""), &[]),
        (10, &using_it, &[]),
    ] {
        let date = today - jiff::SignedDuration::from_hours(24 * days);
        let source = json!({"name": "acme", "version": "3", "licence": "MIT", "date": date});
        let models = [json!({"id": "novel", "price": {"input": "1"}})];
        let openai =
            json!({"id": "openai", "url": {"starts_with": "https://acme"}, "models": models});
        stage.write(
            "new.json",
            json!({"format": 1, "source": source, "providers": [openai]}).to_string(),
        );
        assert_says(stage.printed("prices --update new.json").await, "Wrote");
        stage.reload(config).await.unwrap();
        assert_eq!(concerns(&stage).await, wanted, "{days} days");
    }
}
