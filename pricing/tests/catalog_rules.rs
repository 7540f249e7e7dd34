//! How a catalog file is read, on small catalogs written for each rule.
#![cfg(test)]

use holdgate_pricing::{Catalog, CatalogError};
use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

const NOON: &str = "2026-06-01T12:00:00Z";

fn file(providers: Value) -> String {
    let source = json!({"name": "test", "version": "1", "licence": "MIT"});
    json!({"format": 1, "source": source, "providers": providers}).to_string()
}

fn provider(id: &str, borrows_from: &[&str], models: Value) -> Value {
    let url = json!({"starts_with": format!("https://{id}.example")});
    json!({"id": id, "url": url, "borrows_from": borrows_from, "models": models})
}

fn with_models(models: Value) -> String {
    file(json!([provider("acme", &[], models)]))
}

fn input_rate(catalog: &Catalog, provider: &str, model: &str, at: &str) -> Option<String> {
    Some(catalog.price(provider, model, at.parse().unwrap())?.input?.to_string())
}

#[test]
fn the_first_model_that_matches_the_lower_cased_name_wins() {
    let catalog = Catalog::parse(with_models(json!([
        {"id": "Plain", "price": {"input": 1}},
        {"id": "big-unpriced"},
        {"id": "b", "price": {"input": 2},
         "match": {"all": [{"starts_with": "big"}, {"not": {"ends_with": "-tts"}}]}},
        {"id": "c", "price": {"input": 3},
         "match": {"any": [{"contains": "ig-"}, {"regex": "^v\\d+$"}, {"equals": "m-2025-12-11"}]}},
    ])))
    .unwrap();
    for (name, want) in [
        ("PLAIN", Some("1")),
        ("plainer", None),
        ("big-1", Some("2")),
        ("big-unpriced", None),
        ("big-tts", Some("3")),
        ("V12", Some("3")),
        ("v12x", None),
        ("m-20251211", Some("3")),
        ("m-20251212", None),
        (&"big".repeat(100), None),
    ] {
        for lookup in ["first", "remembered"] {
            assert_eq!(
                input_rate(&catalog, "acme", name, NOON).as_deref(),
                want,
                "{lookup} {name}"
            );
        }
    }
    assert_eq!(input_rate(&catalog, "other", "plain", NOON), None);
}

#[test]
fn the_last_change_in_force_sets_the_price() {
    let march = "2026-03-01T00:00:00Z";
    let catalog =
        Catalog::parse(with_models(json!([{"id": "m", "price": {"input": 1}, "changes": [
            {"since": march, "price": {"input": 2}},
            {"since": march, "hours": ["01:00:00", "04:00:00"], "price": {"input": 3}},
            {"since": "2026-09-01T00:00:00Z", "price": null},
        ]}])))
        .unwrap();
    for (at, want) in [
        ("2026-02-28T02:00:00Z", Some("1")),
        ("2026-02-28T23:59:59Z", Some("1")),
        (march, Some("2")),
        ("2026-03-05T01:00:00Z", Some("3")),
        ("2026-03-05T09:29:59+05:30", Some("3")),
        ("2026-03-05T04:00:00Z", Some("2")),
        ("2026-09-01T02:00:00Z", None),
    ] {
        assert_eq!(input_rate(&catalog, "acme", "m", at).as_deref(), want, "{at}");
    }
}

#[test]
fn a_provider_borrows_one_level_deep_and_without_tiers() {
    let tiered = json!({"input": 2, "tiers": {"flex": {"input": 1}}});
    let catalog = Catalog::parse(file(json!([
        provider("cloud", &["maker"], json!([{"id": "both", "price": {"input": 9}}])),
        provider(
            "maker",
            &["far"],
            json!([{"id": "both", "price": tiered}, {"id": "m", "price": tiered}])
        ),
        provider("far", &[], json!([{"id": "distant", "price": {"input": 5}}])),
    ])))
    .unwrap();
    for (model, want) in [("both", Some("9")), ("m", Some("2")), ("distant", None)] {
        assert_eq!(input_rate(&catalog, "cloud", model, NOON).as_deref(), want, "{model}");
    }
    let tiers = |provider| catalog.price(provider, "m", Timestamp::UNIX_EPOCH).unwrap().tiers.len();
    assert_eq!((tiers("maker"), tiers("cloud")), (1, 0));
}

#[test]
fn a_bad_file_is_refused_with_its_fault() {
    let model = |key: &str, value: Value| with_models(json!([{"id": "m", key: value}]));
    let acme = |lenders| provider("acme", lenders, json!([{"id": "m"}]));
    for (text, want) in [
        ("<html>".into(), "not a holdgate price catalog"),
        (r#"{"format": 2, "providers": 7}"#.into(), "has format 2"),
        (with_models(json!([])), "no models"),
        (file(json!([acme(&[]), acme(&[])])), "listed twice"),
        (file(json!([acme(&["nobody"])])), "borrows from `nobody`"),
        (with_models(json!([{"id": "m\u{1b}[2J"}])), "printable text"),
        (model("prices", json!({})), "unknown field `prices`"),
        (model("price", json!({"input": "20000"})), "more than $10,000"),
        (model("price", json!({"tiers": {"a": {"tiers": {"b": {}}}}})), "no other table may nest"),
        (model("match", json!({"not": {"regex": "(?!a)"}})), "`acme/m`: `(?!a)` is not a usable"),
        (model("match", json!({"equals": "M"})), "lower case"),
        (model("match", json!({"all": []})), "at least one condition"),
        (model("changes", json!([{"hours": ["22:00:00", "02:00:00"]}])), "at midnight"),
        (model("changes", json!([{"since": "soon"}])), "line 1 column"),
    ] {
        let error = Catalog::parse(text).unwrap_err().to_string();
        assert!(error.contains(want), "{error}");
    }
    assert!(matches!(
        Catalog::parse(r#"{"format":9}"#.into()),
        Err(CatalogError::UnknownFormat(9))
    ));
}

#[test]
fn a_byte_order_mark_is_skipped() {
    let text = format!("\u{feff}{}", with_models(json!([{"id": "m", "price": {"input": 1}}])));
    let catalog = Catalog::parse(text).unwrap();
    assert_eq!(catalog.source(), "test 1");
    assert_eq!(input_rate(&catalog, "acme", "m", NOON).as_deref(), Some("1"));
}

proptest! {
    #[test]
    fn an_unlisted_name_has_no_price(name in "(-|20|12|:|\\PC){2,40}") {
        let catalog = Catalog::parse(with_models(json!([{"id": "m", "price": {"input": 1}}])))?;
        prop_assert_eq!(input_rate(&catalog, "acme", &name, NOON), None);
    }
}
