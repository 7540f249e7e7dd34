//! The ways in which a call gets its tags.

use serde_json::json;

use super::{groups, holding};
use crate::harness::assert_says;
use crate::intake::{chat, export, span};
use crate::stage::*;

const TAGS: &str = "x-holdgate-tags";
const KEY: &str = "keys.app = { key_env = 'APP_KEY', tags = { team = 'search' } }";

#[tokio::test]
async fn a_key_s_tags_outrank_the_header_s_and_no_provider_sees_either() {
    let mut stage = Stage::start(KEY, healthy).await;
    let header = "Team=ads, customer = M%C3%BCnchen%2C AG ,plan=50%,empty=,";
    let answer = stage.call(CHAT, &[("x-api-key", APP_KEY), (TAGS, header)], &plain()).await;
    let tags = json!({"customer": "München, AG", "plan": "50%", "team": "search"});
    assert_eq!(stage.record_of(&answer).await["tags"], tags);
    assert!(!stage.main.received()[0].headers.contains_key(TAGS));
    stage.restart().await;
    let by_both = groups(&stage, "by=tag:team,tag:customer").await;
    assert_eq!(by_both, json!([[["search", "München, AG"], "0.0016"]]));
}

#[tokio::test]
async fn tags_past_a_limit_are_refused_before_anything_is_spent() {
    let stage = Stage::start("", healthy).await;
    let many = |count| Vec::from_iter((0..count).map(|nth| format!("t{nth}=x"))).join(",");
    for (header, cause) in [
        (many(21), "at most 20 tags"),
        ("search".into(), "team=search,customer=acme"),
        ("cost center=7".into(), "`cost center` is no tag's name"),
        (format!("team={}", "x".repeat(257)), "256 bytes"),
        ("team=a%0Ab".into(), "one line"),
        ("team=M%FCnchen".into(), "UTF-8"),
    ] {
        let answer = stage.call(CHAT, &[(TAGS, &header)], &plain()).await;
        assert_eq!(answer.status, 400, "{header}");
        assert_says(answer.text(), cause);
    }
    assert!(stage.main.received().is_empty());
    let answer = stage.call(CHAT, &[(TAGS, &many(20))], &plain()).await;
    assert_eq!(stage.record_of(&answer).await["tags"].as_object().unwrap().len(), 20);
}

#[tokio::test]
async fn spans_inherit_tags_and_charges_state_them() {
    let stage = Stage::start(KEY, healthy).await;
    let outer = json!({"holdgate.tag.customer": "acme", "holdgate.tag.step": "any", "holdgate.tag.team": "ads", "holdgate.tag.no name": "x"});
    let mut call =
        span(1, 2, chat(json!({"gen_ai.provider.name": "main", "holdgate.tag.step": 7})));
    call["parentSpanId"] = json!(format!("{:016x}", 1));
    let headers = [("x-api-key", APP_KEY), (TAGS, "customer=other,env=prod")];
    assert_eq!(
        stage.call("/traces", &headers, &export(&[span(1, 1, outer), call])).await.status,
        200
    );
    let charge = json!({"id": "c", "task": "job", "name": "search", "cost_usd": "1", "tags": {"step": "tool", "team": "ads"}});
    assert_eq!(stage.call("/costs", &headers, &charge).await.status, 200);
    assert_eq!(
        groups(&stage, "by=tag:customer,tag:step,tag:team&where=tag:env=prod").await,
        json!([[["other", "tool", "search"], "1"], [["acme", "7", "search"], "0.0016"]])
    );
}

#[tokio::test]
async fn a_file_states_tags_in_columns_or_fields_and_a_bad_one_imports_nothing() {
    let holdgate = holding("at,model,cost_usd\n2026-03-01,m,1\n").await;
    let lines = [
        json!({"id": 1, "model": "m", "cost_usd": 2, "holdgate.tag.team": " ads "}),
        json!({"id": 2, "model": "m", "cost_usd": 4, "tags": {"team": "ads", "not a tag": "x"}}),
        json!({"id": 3, "model": "m", "cost_usd": 8, "tags": ["another tool's"]}),
    ];
    holdgate.write("more.jsonl", lines.map(|it| it.to_string()).join("\n"));
    holdgate.write("again.csv", "at,model,cost_usd,holdgate.tag.team\n2026-03-01,m,1,ads\n");
    let imported = holdgate.run_json("import more.jsonl again.csv --admin ADMIN").await;
    assert_has(&imported, json!({"calls": 3, "duplicates": 1}));
    holdgate.write("bad.csv", "model;cost_usd;holdgate.tag.cost center\nm;16;\nm;32;7\n");
    assert_says(holdgate.printed("import bad.csv --admin ADMIN").await, "row 3: `cost center`");
    assert_eq!(groups(&holdgate, "by=tag:team").await, json!([[[null], "9"], [["ads"], "6"]]));
}
