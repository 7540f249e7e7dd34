//! The exported data: one real entry for each thing the export rewrites.
#![cfg(test)]

use holdgate_pricing::{Catalog, Tier, Unpriced, Usage};
use jiff::Timestamp;

fn december(time: &str) -> Timestamp {
    format!("2026-12-15T{time}:00Z").parse().unwrap()
}

fn tokens(input: u64, output: u64) -> Usage {
    Usage { input, output, ..Usage::default() }
}

#[test]
fn the_built_in_file_passes_validation() {
    let parsed = Catalog::parse(include_str!("../catalog.json").into()).unwrap();
    assert!(parsed.source().starts_with("genai-prices "));
    assert_eq!(parsed.source(), Catalog::built_in().source());
}

#[test]
fn calls_cost_their_list_price() {
    let catalog = Catalog::built_in();
    let short = || tokens(1000, 100);
    let on = |tier, usage| Usage { tier: Tier::new(tier), ..usage };
    for (provider, model, usage, want) in [
        ("openai", "gpt-6.2-sol", short(), Ok("0.003")),
        ("openai", "gpt-5.4-20260305", short(), Ok("0.004")),
        ("openai", "gpt-5.4", tokens(272_000, 0), Ok("0.68")),
        ("openai", "gpt-5.4", tokens(272_001, 0), Ok("1.360005")),
        ("openai", "gpt-5.4", on("flex", short()), Ok("0.002")),
        ("openai", "gpt-5.4", on("flex", tokens(300_000, 0)), Ok("0.75")),
        ("openai", "gpt-5.4", Usage { web_searches: 2, ..short() }, Ok("0.024")),
        ("anthropic", "claude-opus-4-8", on("fast", short()), Ok("0.015")),
        ("anthropic", "claude-opus-5-6", short(), Ok("0.006")),
        ("openai", "gpt-5.4", on("batch", short()), Ok("0.002")),
        ("perplexity", "sonar", short(), Ok("0.0131")),
        ("azure", "gpt-5.4", short(), Ok("0.004")),
        ("azure", "gpt-5.4", on("flex", short()), Err(Unpriced::NoTierPrice)),
        ("openrouter", "deepseek/deepseek-r1:free", short(), Ok("0")),
        ("google", "gemini-2.5-flash-image", short(), Err(Unpriced::NoPrice)),
    ] {
        let cost = catalog.price(provider, model, december("12:00")).unwrap().cost(&usage);
        assert_eq!(cost.map(|usd| usd.to_string()), want.map(String::from), "{model} {usage:?}");
    }
}

#[test]
fn peak_hours_cost_more() {
    let catalog = Catalog::built_in();
    for (time, want) in [("00:59", "0.66"), ("01:00", "1.32"), ("05:00", "0.66"), ("09:59", "1.32")]
    {
        let price = catalog.price("deepseek", "deepseek-v4-pro", december(time)).unwrap();
        assert_eq!(price.input.unwrap().to_string(), want, "{time}");
    }
}

#[test]
fn deepseek_s_peak_hours_began_in_august_and_later_left_the_weekend_out() {
    let catalog = Catalog::built_in();
    for (day, want) in [
        ("08-14", "0.435"),
        ("08-22", "1.32"),
        ("08-23", "0.66"),
        ("12-18", "1.32"),
        ("12-19", "0.66"),
        ("12-20", "0.66"),
        ("12-21", "1.32"),
    ] {
        let at = format!("2026-{day}T02:00:00Z").parse().unwrap();
        let price = catalog.price("deepseek", "deepseek-v4-pro", at).unwrap();
        assert_eq!(price.input.unwrap().to_string(), want, "{day}");
    }
}

#[test]
fn an_empty_price_set_and_a_refused_suffix_are_unknown() {
    let catalog = Catalog::built_in();
    let is_priced = |model| catalog.price("google", model, december("12:00")).is_some();
    assert!(!is_priced("gemma-3"));
    assert!(is_priced("gemini-2.5-pro-preview"));
    assert!(!is_priced("gemini-2.5-pro-unlisted-tts"));
}

#[test]
fn a_base_url_names_its_provider() {
    let catalog = Catalog::built_in();
    for (url, want) in [
        ("https://API.openai.com/v1", Some("openai")),
        ("https://acme.openai.azure.com/openai/v1", Some("azure")),
        ("https://api.anthropic.com/v1", Some("anthropic")),
        ("https://claude.googleapis.com/v1", Some("anthropic")),
        ("https://generativelanguage.googleapis.com/v1beta/openai", Some("google")),
        ("https://openrouter.ai/api/v1", Some("openrouter")),
        ("https://api.x.ai/v1", Some("x-ai")),
        ("https://api.together.ai/v1", Some("together")),
        ("https://api.together.xyz/v1", Some("together")),
        ("http://localhost:8000/https://api.openai.com", None),
    ] {
        assert_eq!(catalog.provider_for_url(url), want, "{url}");
    }
    assert!(catalog.has_provider("x-ai") && !catalog.has_provider("ollama"));
}

#[test]
fn search_finds_parts_of_names_and_what_a_name_stands_for() {
    let catalog = Catalog::built_in();
    for (text, want) in [
        ("6.2-SOL", ("openai", "gpt-6.2-sol")),
        ("anthropic/", ("anthropic", "claude-opus-4-8")),
        ("gpt-5.4-2026-03-05", ("openai", "gpt-5.4")),
        ("azure/gpt-5.4", ("azure", "gpt-5.4")),
    ] {
        let found = catalog.search(text, december("12:00"));
        let listing = found.iter().find(|listing| (listing.provider, listing.model) == want);
        let price = catalog.price(want.0, want.1, december("12:00")).unwrap();
        assert_eq!(listing.map(|listing| listing.price), Some(price), "{text}");
    }
    assert_eq!(catalog.search("no such model", december("12:00")), []);
}
