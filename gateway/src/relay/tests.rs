//! Every provider case, through the same formats and rules as live replies, split anywhere.

use holdgate_config::ConfigFile;
use holdgate_ledger::Call;
use holdgate_pricing::Price;
use http::Method;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::meter::{Progress, settle};
use crate::path::Purpose;

fn cases() -> impl Iterator<Item = Value> {
    include_str!("../../tests/data/provider-cases.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
}

fn is_stream(case: &Value) -> bool {
    case["content_type"].as_str().unwrap().starts_with("text/event-stream")
}

/// The call as it is recorded, and the bytes that the client gets.
fn relayed<'a>(
    case: &Value,
    pieces: impl Iterator<Item = &'a [u8]>,
    hides_usage: bool,
) -> (Call, Vec<u8>) {
    static SETTINGS: std::sync::LazyLock<holdgate_config::Settings> =
        std::sync::LazyLock::new(|| {
            let file = ConfigFile::parse("f".as_ref(), "providers.p.base_url = 'http://p'");
            file.unwrap().settings(&|_| None).unwrap()
        });
    let Ok(Purpose::Routed(endpoint)) =
        Purpose::of(&Method::POST, case["endpoint"].as_str().unwrap())
    else {
        panic!("{} is not metered", case["endpoint"]);
    };
    let mut format = match is_stream(case) {
        true => Format::Events(Events::new(hides_usage)),
        false => Format::Document(Document::new(false)),
    };
    let (mut reading, mut buffer, mut received) =
        (Reading::new(endpoint), BytesMut::new(), Vec::new());
    for piece in pieces.map(Some).chain([None]) {
        buffer.extend_from_slice(piece.unwrap_or_default());
        received.extend(
            format
                .release(&mut buffer, piece.is_none(), &mut reading, &SETTINGS.providers["p"])
                .bytes,
        );
    }
    let status = case["status"].as_u64().map(|status| status as u16);
    let mut call = Call { endpoint, status, ..Call::default() };
    let price: Price = serde_json::from_value(case["prices"].clone()).unwrap();
    settle(&mut call, &reading, Ending::Complete, true, Some(&price));
    (call, received)
}

fn figures(call: &Call) -> Value {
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

fn pieces<'a>(mut body: &'a [u8], sizes: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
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
fn a_stream_is_complete_once_every_choice_has_finished() {
    let mut reading = Reading::new(holdgate_ledger::Endpoint::Chat);
    for (index, reason, is_complete) in [
        (0, None, false),
        (0, Some("stop"), true),
        (1, None, false),
        (2, Some("length"), false),
        (1, Some("stop"), true),
    ] {
        let chunk = json!({"model": "m", "choices": [{"index": index, "finish_reason": reason}]});
        reading.event(chunk.to_string().as_bytes());
        assert_eq!(reading.progress == Progress::Complete, is_complete, "{chunk}");
    }
}
