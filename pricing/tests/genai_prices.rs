//! Reading the data that genai-prices publishes, a discount on it, and its age.
#![cfg(test)]

use std::sync::Arc;

use holdgate_pricing::{Catalog, CatalogError, Discount, PriceBook, Tier, Usage};
use jiff::civil::date;
use serde_json::{Value, json};

fn import(data: Value) -> Result<Catalog, CatalogError> {
    Catalog::import(data.to_string(), date(2026, 3, 1))
}

fn providers(model: Value) -> Value {
    let mut whole = json!({"id": "m", "match": {"equals": "M"}, "name": "skipped"});
    whole.as_object_mut().unwrap().extend(model.as_object().unwrap().clone());
    json!([{"id": "acme", "api_pattern": "https://api\\.acme\\.example", "models": [whole]}])
}

/// The cost of a million input tokens and a thousand of output.
fn cost(catalog: &Catalog, model: &str, tier: &str, at: &str) -> Option<String> {
    let usage = Usage { input: 1_000_000, output: 1000, tier: Tier::new(tier), ..Usage::default() };
    Some(catalog.price("acme", model, at.parse().unwrap())?.cost(&usage).ok()?.to_string())
}

#[test]
fn each_kind_of_price_gives_its_cost_or_none() {
    let flat = json!({"input_mtok": 1, "output_mtok": 2.5});
    let later = |constraint| json!([{"prices": flat}, {"constraint": constraint, "prices": {"input_mtok": 3, "output_mtok": 0}}]);
    let stepped = json!({"base": 1, "tiers": [{"start": 200_000, "price": 2}]});
    let batch = json!([{"when": {"processing": "batch"}, "prices": {"input_mtok": 0.5}}]);
    for (model, tier, want) in [
        (json!({"prices": flat}), "", Some("1.0025")),
        (json!({"prices": {"input_mtok": stepped, "output_mtok": 2.5}}), "", Some("2.0025")),
        (json!({"prices": {"requests_kcount": 12}}), "", Some("0.012")),
        (json!({"prices": flat, "price_variants": batch}), "batch", Some("0.5025")),
        (json!({"prices": later(json!({"start_date": "2026-06-01"}))}), "", Some("3")),
        (json!({"prices": later(json!({"start_date": "2026-06-02"}))}), "", Some("1.0025")),
        (
            json!({"prices": later(json!({"start_time": "22:00:00Z", "end_time": "02:00:00Z"}))}),
            "",
            Some("3"),
        ),
        (
            json!({"prices": later(json!({"start_time": "08:30:00+08:00", "end_time": "10:00:00+08:00"}))}),
            "",
            Some("3"),
        ),
        (json!({"prices": later(json!({"region": "mars"}))}), "", None),
        (
            json!({"prices": {"input_mtok": 1, "output_mtok": 1, "cache_read_mtok": {"new": 9}}}),
            "",
            None,
        ),
        (json!({"prices": {"input_mtok": 1, "output_mtok": 1, "output_image_mtok": 30}}), "", None),
        (json!({"prices": {"input_mtok": 20_000, "output_mtok": 1}}), "", None),
        (json!({"prices": {}}), "", None),
    ] {
        let list = providers(model.clone());
        for data in [json!({"units": {}, "providers": list}), list] {
            let found = cost(&import(data).unwrap(), "m", tier, "2026-06-01T01:00:00Z");
            assert_eq!(found.as_deref(), want, "{model}");
        }
    }
}

#[test]
fn a_look_ahead_is_rewritten_and_an_unknown_condition_is_refused() {
    let with = |clause| {
        import(providers(json!({"match": clause, "prices": {"input_mtok": 1, "output_mtok": 0}})))
    };
    let catalog = with(json!({"regex": "^m-(?!.*-tts(?:$|-))\\d"})).unwrap();
    for (name, is_priced) in [("m-1", true), ("m-1-tts", false), ("m-1-ttsx", true), ("m-x", false)]
    {
        assert_eq!(cost(&catalog, name, "", "2026-06-01T00:00:00Z").is_some(), is_priced, "{name}");
    }
    assert_eq!(catalog.provider_for_url("https://api.acme.example/v1"), Some("acme"));
    let misdated = json!({"prices": [{"constraint": {"start_date": "1/3/2026"}, "prices": {}}]});
    assert!(import(providers(misdated)).unwrap_err().to_string().contains("as 2026-03-01"));
    for clause in [json!({"sounds_like": "m"}), json!({"regex": "(?<=a)m"})] {
        assert!(with(clause).unwrap_err().to_string().contains("`acme/m`"));
    }
}

#[test]
fn a_catalog_is_old_after_sixty_days() {
    let catalog = import(providers(json!({"prices": {"input_mtok": 1}}))).unwrap();
    let catalog = Catalog::parse(catalog.text().into()).unwrap();
    let warning = |at: &str| catalog.age_warning(at.parse().unwrap());
    assert_eq!(warning("2026-04-30T23:59:59Z"), None);
    assert!(
        warning("2026-05-01T00:00:00Z")
            .unwrap()
            .contains("(genai-prices 2026-03-01) is 61 days old")
    );
    assert!(Catalog::built_in().date().is_some());
}

#[test]
fn a_discount_lowers_every_price_of_one_provider() {
    let own = serde_json::from_value(json!({"mine": {"input": 10, "output": 0, "per_call": 1}}));
    let mut book = PriceBook::new(own.unwrap(), Arc::new(Catalog::built_in()));
    book.add_provider("deal", Some("openai"));
    book.set_discount("deal", Discount::new(0.25).unwrap());
    let short = || Usage { input: 1000, output: 100, ..Usage::default() };
    for (target, usage, want) in [
        ("openai/gpt-5.4", short(), "0.004"),
        ("deal/gpt-5.4", short(), "0.003"),
        ("deal/gpt-5.4", Usage { web_searches: 2, ..short() }, "0.018"),
        (
            "deal/gpt-5.4",
            Usage { input: 300_000, tier: Tier::new("flex"), ..Usage::default() },
            "0.5625",
        ),
        ("openai/mine", short(), "1.01"),
        ("deal/mine", short(), "0.7575"),
    ] {
        let price = book.of_target(target, None, "2026-12-15T12:00:00Z".parse().unwrap());
        assert_eq!(price.unwrap().cost(&usage).unwrap().to_string(), want, "{target}");
    }
}
