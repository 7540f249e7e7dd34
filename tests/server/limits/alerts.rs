//! A limit that is nearly or wholly used shows in attention, on the agent's page and by webhook.

use holdgate_loadtest::{Reply, ScriptedProvider};
use serde_json::{Value, json};

use crate::harness::{assert_says, eventually};
use crate::stage::*;

const APP: [(&str, &str); 1] = [("x-api-key", APP_KEY)];
const KEY: &str = "keys.app.key_env = 'APP_KEY'\nkeys.app.agent = 'helper'";

/// The kind and subject of each concern about a limit.
async fn concerns(stage: &Stage) -> Vec<String> {
    let listed = stage.get("/api/attention").await;
    let listed = listed.as_array().unwrap().iter();
    let named = listed.map(|it| format!("{} {}", it["kind"], it["subject"]).replace('"', ""));
    named.filter(|it| it.starts_with("limit_")).collect()
}

#[tokio::test]
async fn a_limit_is_announced_once_at_80_percent_and_once_when_it_is_reached() {
    let receiver = ScriptedProvider::start(|_| Reply::new(200)).await.unwrap();
    let more = format!(
        "{KEY}\nkeys.app.spend_limit = {{ usd = 0.004, period = '1d' }}\n\
         contracts.helper.budget = {{ usd = 0.006, period = '7d' }}\n\
         webhooks.team = {{ url = '{}', secret_env = 'TEXT_KEY', events = ['limit'] }}",
        receiver.base_url()
    );
    let mut stage = Stage::start(&more, healthy).await;
    // A message may arrive twice across a restart, under the same id.
    let heard = async |count: usize| {
        let messages = || {
            let mut seen = std::collections::BTreeSet::new();
            let mut all = receiver.received();
            all.retain(|it| seen.insert(it.header("webhook-id").unwrap().to_owned()));
            all.iter().map(|it| it.json()["data"].take()).collect::<Vec<Value>>()
        };
        eventually("a webhook", async || Some(messages()).filter(|it| it.len() >= count)).await
    };
    stage.call(CHAT, &APP, &plain()).await;
    assert_eq!(concerns(&stage).await, [""; 0]);

    stage.call(CHAT, &APP, &plain()).await;
    assert_eq!(concerns(&stage).await, ["limit_near app"]);
    let near = json!({"key": "app", "level": "near", "used_usd": "0.0032", "limit_usd": "0.004",
                      "period": "1d", "enforced": true});
    assert_eq!(heard(1).await, [near]);

    stage.restart().await;
    stage.call(CHAT, &APP, &plain()).await;
    assert_eq!(concerns(&stage).await, ["limit_reached app", "limit_near helper"]);
    let mut later = heard(3).await.split_off(1);
    later.sort_by_key(|it| it["level"].to_string());
    assert_has(&later[0], json!({"agent": "helper", "level": "near", "enforced": false}));
    assert_has(&later[1], json!({"key": "app", "level": "reached", "used_usd": "0.0048"}));
    assert_eq!(later.len(), 2);
    assert_says(stage.page_text("/agents/helper").await, "Key app has used 100%");
    assert_says(stage.page_text("/").await, "Calls refused");
}

#[tokio::test]
async fn an_enforced_budget_that_is_spent_to_the_cent_is_missed() {
    let budget = "contracts.helper.budget = { usd = 0.0016, period = '24h', enforce = true }";
    let stage = Stage::start(&format!("{KEY}\n{budget}"), healthy).await;
    stage.call(CHAT, &APP, &plain()).await;
    assert_refused(&stage.call(CHAT, &APP, &plain()).await, 402, "budget_reached");
    let card = stage.get("/api/agents/helper/scorecard").await;
    assert_has(&card["terms"][0], json!({"term": "budget", "grade": "misses"}));
}

#[tokio::test]
async fn an_agent_whose_estimates_use_up_its_budget_is_shown_as_refused() {
    let budget = "contracts.helper.budget = { usd = 0.003, period = '24h', enforce = true }";
    let replies = [Reply::json(200, completion()), Reply::close_without_reply()];
    let stage = Stage::start(&format!("{KEY}\n{budget}"), in_turn(replies)).await;
    stage.call(CHAT, &APP, &plain()).await;
    assert_says(stage.page_text("/agents/helper").await, "Tracking");
    assert_eq!(stage.call(CHAT, &APP, &plain()).await.status, 502);
    assert_refused(&stage.call(CHAT, &APP, &plain()).await, 402, "budget_reached");
    assert_has(&stage.spend().await, json!({"cost_usd": "0.0016", "estimate_usd": "0.0016"}));

    assert_eq!(concerns(&stage).await, ["limit_reached helper"]);
    let page = stage.page_text("/agents/helper").await;
    assert_says(&page, "Its calls are being refused");
    assert_says(&page, "$0.00320 of $0.00300");
    assert!(!page.contains("Tracking"), "{page}");
    assert_eq!(stage.get("/api/agents/helper/scorecard").await["terms"][0]["grade"], "misses");
}
