//! Every provider case, through the same formats and rules as live replies, split anywhere.

use std::sync::LazyLock;

use holdgate_config::{ConfigFile, Settings};
use holdgate_ledger::Ending;
use holdgate_pricing::Price;
use http::Method;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::meter::{Measured, Settlement, settle};
use crate::path::Purpose;

const KEY: &str = "sk-the-secret-key-of-the-provider";

fn cases() -> impl Iterator<Item = Value> {
    include_str!("../../../tests/data/provider-cases.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
}

fn is_stream(case: &Value) -> bool {
    case["content_type"].as_str().unwrap().starts_with("text/event-stream")
}

/// A provider whose key is [`KEY`].
pub(super) fn provider() -> &'static Provider {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        let text = "providers.p = { base_url = 'http://p', api_key_env = 'KEY' }";
        let env = |name: &str| (name == "KEY").then(|| KEY.into());
        ConfigFile::parse("f".as_ref(), text).unwrap().settings(&env).unwrap()
    });
    &SETTINGS.providers["p"]
}

/// Returns the bytes that the client gets, and the most that was held between two pieces.
pub(super) fn pass_through<'a>(
    mut format: Format,
    reader: &mut ReplyReader,
    pieces: impl Iterator<Item = &'a [u8]>,
    most_held: usize,
) -> (Vec<u8>, usize) {
    let (mut buffer, mut received, mut held) = (BytesMut::new(), Vec::new(), 0);
    for piece in pieces.map(Some).chain([None]) {
        buffer.extend_from_slice(piece.unwrap_or_default());
        let arrived = Arrived { buffer: &mut buffer, is_end: piece.is_none(), most_held };
        received.extend_from_slice(&format.release(arrived, reader, provider()).bytes);
        held = held.max(buffer.len());
    }
    (received, held)
}

/// Returns how the call is settled, and the bytes that the client gets.
fn relayed<'a>(
    case: &Value,
    pieces: impl Iterator<Item = &'a [u8]>,
    hides_usage: bool,
) -> (Settlement, Vec<u8>) {
    relayed_within(case, pieces, hides_usage, usize::MAX)
}

fn relayed_within<'a>(
    case: &Value,
    pieces: impl Iterator<Item = &'a [u8]>,
    hides_usage: bool,
    most_held: usize,
) -> (Settlement, Vec<u8>) {
    let Ok(Purpose::Routed(routed)) =
        Purpose::of(&Method::POST, case["endpoint"].as_str().unwrap())
    else {
        panic!("{} is not metered", case["endpoint"]);
    };
    let format =
        if is_stream(case) { Format::events(hides_usage) } else { Format::document(false) };
    let mut reader = ReplyReader::new(routed.api());
    let (received, _) = pass_through(format, &mut reader, pieces, most_held);
    let status = case["status"].as_u64().map(|status| status as u16);
    let measured = Measured { was_sent: true, status, ..Measured::default() };
    let price: Price = serde_json::from_value(case["prices"].clone()).unwrap();
    (settle(&measured, &reader, Ending::Complete, Some(&price)), received)
}

fn figures(call: &Settlement) -> Value {
    json!({
        "input_tokens": call.usage.input,
        "cache_read_tokens": call.usage.cache_read,
        "cache_write_tokens": call.usage.cache_write,
        "output_tokens": call.usage.output,
        "cost_usd": call.cost.known(),
    })
}

#[test]
fn every_case_is_exact_when_cut_at_any_one_byte() {
    assert_eq!(cases().count(), 44);
    for case in cases() {
        let body = case["body"].as_str().unwrap().as_bytes();
        for cut in 0..=body.len() {
            let (call, received) = relayed(&case, [&body[..cut], &body[cut..]].into_iter(), false);
            assert_eq!(figures(&call), case["expect"], "{} at {cut}", case["name"]);
            assert_eq!(received, body, "{} at {cut}", case["name"]);
        }
    }
}

pub(super) fn pieces<'a>(mut body: &'a [u8], sizes: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    sizes
        .iter()
        .cycle()
        .map_while(move |size| body.split_off(..body.len().min(*size)).filter(|it| !it.is_empty()))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_split_and_line_ending_hides_only_the_usage_chunk(
        sizes in prop::collection::vec(1..40_usize, 1..6),
        ending in prop::sample::select(vec!["\n", "\r\n", "\r"]),
    ) {
        for case in cases() {
            let body = case["body"].as_str().unwrap().replace("\r\n", "\n").replace('\n', ending);
            let blank = ending.repeat(2);
            let is_only_usage = |event: &&str| event.contains(r#""choices":[],"usage":{"#);
            let shown: String = body.split_inclusive(&blank).filter(|it| !is_only_usage(it)).collect();
            let (call, received) = relayed(&case, pieces(body.as_bytes(), &sizes), true);
            prop_assert_eq!(&figures(&call), &case["expect"], "{}", case["name"]);
            prop_assert_eq!(String::from_utf8_lossy(&received), shown, "{}", case["name"]);
        }
    }

    #[test]
    fn damaged_replies_pass_untouched(
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..8),
        sizes in prop::collection::vec(1..200_usize, 1..4),
    ) {
        for case in cases() {
            let mut body = case["body"].as_str().unwrap().as_bytes().to_vec();
            edits.iter().for_each(|(place, byte)| *place.get_mut(&mut body) = *byte);
            prop_assert_eq!(&relayed(&case, pieces(&body, &sizes), false).1, &body);
        }
    }
}

#[test]
fn tiers_tools_and_odd_counts_are_priced_or_flagged() {
    let (chat, responses, messages) = ("/v1/chat/completions", "/v1/responses", "/v1/messages");
    let chat_usage = json!({"prompt_tokens": 1000, "completion_tokens": 100});
    let counts = |more: Value| {
        let mut usage = json!({"input_tokens": 1000, "output_tokens": 100});
        usage.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        usage
    };
    for (endpoint, body, want) in [
        (chat, json!({"usage": chat_usage, "service_tier": "flex"}), json!("0.0014")),
        (chat, json!({"usage": chat_usage, "service_tier": "priority"}), json!("no_tier_price")),
        (chat, json!({"usage": chat_usage, "error": {"code": 502}}), json!("provider_error")),
        (chat, json!({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}), json!("no_usage")),
        (chat, json!({"usage": {"prompt_tokens": 9, "completion_tokens": -1}}), json!("bad_usage")),
        (chat, json!({"usage": {"prompt_tokens": 9}}), json!("bad_usage")),
        (
            chat,
            json!({"usage": {"prompt_tokens": u64::MAX, "completion_tokens": 1}}),
            json!("bad_usage"),
        ),
        (
            responses,
            json!({"usage": counts(json!({})), "output": [{"type": "web_search_call"}]}),
            json!("0.0128"),
        ),
        (
            responses,
            json!({"usage": counts(json!({})),
                   "output": [{"type": "web_search_call", "action": {"type": "open_page"}}]}),
            json!("0.0028"),
        ),
        (
            responses,
            json!({"usage": counts(json!({})), "output": [{"type": "file_search_call"}]}),
            json!("unrated_charge"),
        ),
        (
            messages,
            json!({"usage": counts(json!({"server_tool_use": {"web_search_requests": 2}}))}),
            json!("0.0228"),
        ),
        (messages, json!({"usage": counts(json!({"speed": "fast"}))}), json!("no_tier_price")),
        (
            messages,
            json!({"usage": counts(json!({"inference_geo": "us"}))}),
            json!("unrated_charge"),
        ),
        (
            messages,
            json!({"usage": counts(json!({"iterations": [{"type": "advisor_message"}]}))}),
            json!("unrated_charge"),
        ),
    ] {
        let prices = json!({"input": 2, "output": 8, "per_web_search": "0.01", "tiers": {"flex": {"input": 1, "output": 4}}});
        let case = json!({"endpoint": endpoint, "status": 200, "content_type": "application/json", "prices": prices});
        let (call, _) = relayed(&case, [body.to_string().as_bytes()].into_iter(), false);
        assert_eq!(
            call.cost.known().map_or(json!(call.cost.unpriced()), |cost| json!(cost)),
            want,
            "{body}"
        );
    }
}

#[test]
fn a_reply_too_large_to_hold_is_still_metered() {
    let case = cases().find(|case| case["name"] == "embeddings").unwrap();
    let bulk =
        format!(r#""data":[{{"text":"]\"}}","embedding":[{}0]}},"#, "0.125,".repeat(3 << 20));
    let body = case["body"].as_str().unwrap().replace(r#""data":["#, &bulk);
    let (call, received) = relayed(&case, body.as_bytes().chunks(1 << 20), false);
    assert_eq!(figures(&call), case["expect"]);
    assert!(received == body.as_bytes());
}

#[test]
fn a_response_too_large_to_hold_may_hide_a_tool_s_charge() {
    let image = json!({"type": "image_generation_call", "result": "A".repeat(17 << 20)});
    let body = json!({"output": [image], "usage": {"input_tokens": 9, "output_tokens": 1}});
    let case = json!({"endpoint": "/v1/responses", "status": 200,
                      "content_type": "application/json", "prices": {"input": 2, "output": 8}});
    let (call, _) = relayed(&case, body.to_string().as_bytes().chunks(1 << 20), false);
    assert_eq!((call.usage.input, json!(call.cost.unpriced())), (9, json!("unrated_charge")));
}

#[test]
fn a_response_that_streams_past_a_full_budget_keeps_its_counts() {
    let usage = json!({"input_tokens": 9, "output_tokens": 1});
    let long = "x".repeat(5000);
    let response = json!({"instructions": long, "output": [{"text": long}], "usage": usage});
    let completed = json!({"type": "response.completed", "response": response});
    let body = format!("event: response.completed\ndata: {completed}\n\n");
    let case = json!({"endpoint": "/v1/responses", "status": 200,
                      "content_type": "text/event-stream", "prices": {"input": 2, "output": 8}});
    let (call, received) = relayed_within(&case, body.as_bytes().chunks(100), false, 1000);
    assert_eq!((call.ending, call.usage.input, call.usage.output), (Ending::Complete, 9, 1));
    assert_eq!(call.cost.for_limits().to_string(), "0.000026");
    assert!(received == body.as_bytes());
}

#[test]
fn an_error_that_cannot_be_held_loses_the_key_wherever_it_is_cut() {
    let error = json!({"error": {"message": format!("{} {KEY} is wrong", "x".repeat(200))}});
    for size in 1..80 {
        for (format, body) in [
            (Format::document(false), error.to_string()),
            (Format::document(true), format!("{} {KEY}.", "x".repeat(200))),
            (Format::events(false), format!("data: {error}\n\n")),
        ] {
            let reader = &mut ReplyReader::new(Some(holdgate_protocol::Api::Chat));
            let (received, held) = pass_through(format, reader, body.as_bytes().chunks(size), 50);
            let redacted = body.replace(KEY, &"*".repeat(KEY.len()));
            assert_eq!((String::from_utf8(received).unwrap(), held <= 50), (redacted, true));
        }
    }
}
