//! Reads generated exports in both encodings, whole and damaged, within a memory budget.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a run longer or different.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::*;

const NOW: Micros = 1_800_000_000_000_000;
const JSON: Encoding = Encoding { is_json: true, is_gzip: false };
const PROTOBUF: Encoding = Encoding { is_json: false, is_gzip: false };
const KEYS: &[&str] = &[
    "gen_ai.operation.name",
    "gen_ai.request.model",
    "gen_ai.provider.name",
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cost",
    "gen_ai.tool.name",
    "holdgate.task",
    "holdgate.user",
    "service.name",
    "other",
];

fn attributes() -> impl Strategy<Value = Vec<Value>> {
    let text = select(
        &["chat", "execute_tool", "embeddings", "invoke_agent", "az.ai", "7", "", " ", "é/x"][..],
    );
    let integer = prop_oneof![0..2000_i64, Just(i64::MAX), any::<i64>()];
    let value = prop_oneof![
        4 => text.prop_map(|it| json!({"stringValue": it})),
        1 => (250..1100_usize).prop_map(|it| json!({"stringValue": "x".to_owned() + &"é".repeat(it / 2)})),
        4 => integer.prop_map(|it| json!({"intValue": it.to_string()})),
        1 => any::<f64>().prop_map(|it| json!({"doubleValue": it})),
        1 => Just(json!({"arrayValue": {"values": []}})),
    ];
    let attribute =
        (select(KEYS), value).prop_map(|(key, value)| json!({"key": key, "value": value}));
    prop::collection::vec(attribute, 0..6)
}

fn export() -> impl Strategy<Value = Value> {
    let time = || prop_oneof![3 => Just(NOW as u64 * 1000), 1 => Just(0), 1 => any::<u64>()];
    // There are so few ids that spans repeat them, and form chains and cycles of parents.
    let ids = (0..2_u8, 0..4_u8, 0..4_u8);
    let span = (ids, time(), time(), 0..3, any::<bool>(), attributes()).prop_map(
        |((trace, id, parent), start, end, code, is_chat, mut attributes)| {
            let chat = json!({"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}});
            attributes.extend(is_chat.then_some(chat));
            json!({
                "traceId": format!("{trace:032x}"), "spanId": format!("{id:016x}"),
                "parentSpanId": format!("{parent:016x}"), "startTimeUnixNano": start.to_string(),
                "endTimeUnixNano": end, "status": {"code": code}, "attributes": attributes,
            })
        },
    );
    let resource = (attributes(), prop::collection::vec(span, 0..5)).prop_map(|(attributes, spans)| {
        json!({"resource": {"attributes": attributes}, "scopeSpans": [{"spans": spans}]})
    });
    prop::collection::vec(resource, 0..3).prop_map(|it| json!({"resourceSpans": it}))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Returns the calls, and how many bytes were reserved for them out of `budget`.
fn read(
    body: &[u8],
    encoding: Encoding,
    budget: usize,
) -> (Result<Vec<CallReport>, String>, usize) {
    let mut reserved = 0;
    let read = read_export_within(body, encoding, None, NOW, &mut |bytes| {
        reserved += bytes;
        reserved <= budget
    });
    (read.map(|(calls, _)| calls), reserved)
}

/// The number of messages that decoding put in lists.
fn listed_messages(export: &Export) -> usize {
    let of_resource = |resource: &wire::ResourceSpans| {
        let spans = resource.scopes.iter().flat_map(|scope| &scope.spans);
        let own = resource.resource.as_ref().map_or(0, |it| it.attributes.len());
        1 + own + resource.scopes.len() + spans.map(|it| 1 + it.attributes.len()).sum::<usize>()
    };
    export.resources.iter().map(of_resource).sum()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn encodings_agree_and_damage_yields_only_valid_calls_within_the_budget(
        export in export(),
        damage in prop::collection::vec((any::<Index>(), any::<u8>()), 1..4),
        is_gzip in prop::bool::weighted(0.1),
    ) {
        let json = export.to_string().into_bytes();
        let protobuf = serde_json::from_slice::<Export>(&json).unwrap().encode_to_vec();
        let calls = read(&json, JSON, usize::MAX).0.unwrap();
        for (plain, encoding) in [(json, JSON), (protobuf, PROTOBUF)] {
            let encoding = Encoding { is_gzip, ..encoding };
            let mut body = if is_gzip { gzip(&plain) } else { plain };
            let (whole, reserved) = read(&body, encoding, usize::MAX);
            prop_assert_eq!(whole.as_ref(), Ok(&calls));
            if body.is_empty() {
                continue;
            }
            prop_assert!(read(&body, encoding, reserved - 1).0.is_err());

            damage.iter().for_each(|(place, byte)| *place.get_mut(&mut body) = *byte);
            let (damaged, reserved) = read(&body, encoding, usize::MAX);
            prop_assert!(damaged.iter().flatten().all(|call| call.check(NOW).is_ok()));
            let decoded = match encoding.is_json {
                true => serde_json::from_slice(&body).ok(),
                false => Export::decode(&*body).ok(),
            };
            let messages = decoded.as_ref().map_or(0, listed_messages);
            prop_assert!(messages * BYTES_PER_MESSAGE <= reserved);
        }
    }
}

#[test]
fn a_label_that_was_cut_short_is_still_refused() {
    let attribute = |key, text: &str| json!({"key": key, "value": {"stringValue": text}});
    let span = json!({"traceId": "0".repeat(32), "spanId": "0".repeat(16),
                      "attributes": [attribute("gen_ai.operation.name", "chat")]});
    let resource = json!({"attributes": [attribute("holdgate.user", &"é".repeat(1 << 19))]});
    let export =
        json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]});
    let (calls, answer) = read_export(export.to_string().as_bytes(), JSON, None, NOW).unwrap();
    assert!(
        calls.is_empty() && String::from_utf8(answer).unwrap().contains("`user` must be 1 to 256")
    );
}
