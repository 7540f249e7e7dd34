//! Looking prices up, replacing the catalog, and correcting recorded calls.

use std::fs;
use std::time::{Duration, SystemTime};

use holdgate_loadtest::{Received, Reply, ScriptedProvider};
use serde_json::{Value, json};

use crate::harness::{Holdgate, assert_says, text};
use crate::stage::*;

fn catalog(input: &str) -> String {
    let model = json!({"id": "novel", "price": {"input": input, "output": "0"}});
    json!({
        "format": 1, "source": {"name": "acme", "version": "3", "licence": "MIT"},
        "providers": [{"id": "openai", "url": {"starts_with": "https://acme"}, "models": [model]}],
    })
    .to_string()
}

async fn printed(holdgate: &Holdgate, line: &str) -> String {
    let output = holdgate.run(line).await;
    assert!(output.status.success(), "{line}: {}", text(&output.stderr));
    text(&output.stdout)
}

async fn first_listed(holdgate: &Holdgate, model: &str) -> Value {
    let json = printed(holdgate, &format!("prices {model} --json")).await;
    serde_json::from_str::<Value>(&json).unwrap()[0].take()
}

#[tokio::test]
async fn a_look_up_finds_dated_names_and_prefers_the_config() {
    let holdgate = Holdgate::new("prices.'openai/gpt-4.1' = { input = 1, output = '3.50' }", &[]);
    let listed = first_listed(&holdgate, "openai/gpt-4o-2024-08-06").await;
    assert_has(&listed, json!({"model": "openai/gpt-4o", "input": "2.5", "output": "10"}));
    let own = first_listed(&holdgate, "openai/gpt-4.1").await;
    assert_has(&own, json!({"source": "config", "input": "1", "output": "3.5"}));
    assert_eq!(first_listed(&holdgate, "openai/gpt-4.1-2025-04-14").await["input"], "2");
    assert!(printed(&holdgate, "prices gpt-4o").await.contains("USD per million tokens"));
    let missing = holdgate.run("prices no-such-model").await;
    assert_eq!(missing.status.code(), Some(1));
    assert!(text(&missing.stderr).contains(r#"[prices."no-such-model"]"#));
}

#[tokio::test]
async fn the_catalog_is_replaced_only_by_a_whole_valid_one() {
    let site = ScriptedProvider::start(|request| match request.path.as_str() {
        "/v1/latest" => Reply::new(302).header("location", "/v1/3.json"),
        "/v1/3.json" => Reply::json(200, catalog("3")),
        "/v1/loop" => Reply::new(302).header("location", "/v1/loop"),
        "/v1/cut" => Reply::json(200, catalog("4")).claimed_length(9999).close(),
        "/v1/page" => Reply::new(200).bytes("<html>"),
        _ => Reply::new(404),
    });
    let (site, holdgate) = (site.await.unwrap(), Holdgate::new("", &[]));
    let url = site.base_url();
    fs::write(holdgate.path("new.json"), catalog("2")).unwrap();
    fs::write(holdgate.path("wrong-unit.json"), catalog("2000000")).unwrap();
    for (origin, input) in [("new.json".into(), "2"), (format!("{url}/latest"), "3")] {
        printed(&holdgate, &format!("prices --update {origin}")).await;
        assert_has(
            &first_listed(&holdgate, "novel").await,
            json!({"source": "acme 3", "input": input}),
        );
    }
    for (origin, status, cause) in [
        ("absent.json".into(), 2, "cannot read absent.json"),
        ("wrong-unit.json".into(), 2, "per million tokens"),
        (format!("{url}/page"), 2, "no price catalog"),
        (format!("{url}/gone"), 1, "404"),
        (format!("{url}/loop"), 1, "redirect"),
        (format!("{url}/cut"), 1, "could not be downloaded"),
    ] {
        let output = holdgate.run(&format!("prices --update {origin}")).await;
        assert_eq!(output.status.code(), Some(status), "{origin}");
        assert!(text(&output.stderr).contains(cause), "{}", text(&output.stderr));
    }
    assert_eq!(first_listed(&holdgate, "novel").await["input"], "3");
}

#[tokio::test]
async fn genai_prices_own_data_is_taken_and_an_old_catalog_is_a_warning() {
    let holdgate = Holdgate::new("", &[]);
    let model = json!({"id": "novel", "match": {"equals": "novel"}, "prices": {"input_mtok": 1.5}});
    let data = json!([{"id": "openai", "api_pattern": "https://acme", "models": [model]}]);
    holdgate.write("data.json", data.to_string());
    printed(&holdgate, "prices --update data.json").await;
    assert_eq!(first_listed(&holdgate, "novel").await["input"], "1.5");
    assert!(!holdgate.printed("check").await.contains("days old"));

    let file = fs::File::options().write(true).open(holdgate.path("data.json")).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(90 * 86_400)).unwrap();
    printed(&holdgate, "prices --update data.json").await;
    for line in ["check", "prices novel"] {
        assert_says(holdgate.printed(line).await, "days old, so new models have no price");
    }
}

#[tokio::test]
async fn a_hosted_tool_has_its_own_fee_or_makes_the_cost_unknown() {
    // The provider replies with what the request holds under `reply`.
    let echo = |request: &Received| Reply::json(200, &request.json()["reply"]);
    let more = "providers.main.preset = 'openai'
                prices.gpt-5-search-api = { input = 1, output = 10, per_web_search = 0.02 }";
    let stage = Stage::start(more, echo).await;
    let response = |model: &str, tool: Value, item: Value, more: Value| {
        let usage = json!({"input_tokens": 1000, "output_tokens": 100});
        let reply = json!({"model": model, "tools": [tool], "output": [item], "usage": usage});
        ("/responses", with(reply, more))
    };
    let search = |model, tool: &str, effort: Value| {
        let (tool, item) = (json!({"type": tool}), json!({"type": "web_search_call"}));
        response(model, tool, item, json!({"reasoning": {"effort": effort}}))
    };
    let shell = |of_tool: Value, of_call: Value| {
        let tool = json!({"type": "shell", "environment": of_tool});
        response("gpt-5.4", tool, json!({"type": "shell_call", "environment": of_call}), json!({}))
    };
    let chat = |model: &str| {
        (CHAT, json!({"model": model, "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}))
    };
    let place = |kind: &str| json!({"type": kind});
    for ((path, reply), want) in [
        (search("gpt-4o", "web_search", Value::Null), "0.0135"),
        (search("gpt-4o", "web_search_preview", Value::Null), "unrated_charge"),
        (search("gpt-4o", "web_search_preview_2025_03_11", Value::Null), "unrated_charge"),
        (search("gpt-5.4", "web_search_preview", "low".into()), "0.014"),
        (shell(place("local"), place("local")), "0.004"),
        (shell(Value::Null, Value::Null), "0.004"),
        (shell(Value::Null, place("container_reference")), "unrated_charge"),
        (shell(place("container_auto"), Value::Null), "unrated_charge"),
        (chat("gpt-4o-mini"), "0.00021"),
        (chat("gpt-4o-search-preview-2025-03-11"), "no_price"),
        (chat("gpt-4o-mini-search-preview"), "no_price"),
        (chat("gpt-5-search-api"), "0.022"),
    ] {
        let answer = stage.call(path, &[], &json!({"model": reply["model"], "reply": reply})).await;
        let record = stage.record_of(&answer).await;
        let cost = record["cost_usd"].as_str().or(record["unpriced_reason"].as_str());
        assert_eq!(cost, Some(want), "{reply}");
    }
}

#[tokio::test]
async fn a_price_added_later_settles_unpriced_calls_and_changes_no_other() {
    let preset = "providers.main.preset = 'openai'\n";
    let mut stage = Stage::start(preset, healthy).await;
    for model in ["support", "novel", "other/mine"] {
        stage.chat(model, &model.replace('/', "-")).await;
    }
    let unknown = json!({"cost_usd": null, "unpriced_reason": "no_price", "input_tokens": 1000});
    assert_has(&stage.only_call_of("novel").await, unknown);
    assert_has(&stage.spend().await, json!({"unpriced_calls": 2, "cost_usd": "0.0016"}));

    fs::write(stage.path("new.json"), catalog("3")).unwrap();
    printed(&stage, "prices --update new.json").await;
    let config = stage.config(&format!("{preset}prices.mine = {{ input = 1, output = 0 }}"));
    stage.reload(&config.replace("output = 8", "output = 80")).await.unwrap();
    for _ in 0..2 {
        for (job, cost) in [("support", "0.0016"), ("novel", "0.003"), ("other-mine", "0.001")] {
            assert_eq!(stage.only_call_of(job).await["cost_usd"], cost);
        }
        assert_has(
            &stage.spend().await,
            json!({"calls": 3, "unpriced_calls": 0, "cost_usd": "0.0056"}),
        );
        stage.restart().await;
    }
    assert_eq!(stage.chat("support", "later").await.header("x-holdgate-cost"), Some("0.0088"));
}

#[tokio::test]
async fn reprice_corrects_a_wrong_price_and_frees_the_budget_that_it_used() {
    let key = "keys.app = { key_env = 'APP_KEY', spend_limit = { usd = 0.1, period = '1d' } }";
    let mut stage = Stage::start(key, healthy).await;
    let chat = async |stage: &Stage| stage.call(CHAT, &[("api-key", APP_KEY)], &plain()).await;
    stage.reload(&stage.config(key).replace("output = 8", "output = 8000")).await.unwrap();
    let overpriced = chat(&stage).await;
    stage.reload(&stage.config(key)).await.unwrap();
    assert_eq!(chat(&stage).await.status, 402);

    for (options, calls, total) in [
        ("--dry-run", 1, "0.8008"),
        ("--until 2020-01-01", 0, "0.8008"),
        ("", 1, "0.0016"),
        ("", 0, "0.0016"),
    ] {
        let line = format!("reprice main/large --admin ADMIN --json {options}");
        let answer: Value = serde_json::from_str(&printed(&stage, &line).await).unwrap();
        assert_eq!(answer["calls"], calls, "{options}");
        assert_eq!(stage.spend().await["cost_usd"], total);
    }
    assert_eq!(chat(&stage).await.status, 200);
    stage.restart().await;
    assert_eq!(stage.record_of(&overpriced).await["cost_usd"], "0.0016");
    assert_eq!(stage.run("reprice main/unheard-of --admin ADMIN").await.status.code(), Some(2));
}
