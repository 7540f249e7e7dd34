//! Holds the skimmer and the readers built on it against serde_json, on generated and damaged JSON.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a run longer or different.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::*;

const SCALARS: &[&str] = &[
    "null",
    "true",
    "false",
    "0",
    "-0",
    "7",
    "-1.5",
    "1e3",
    "2E-2",
    "18446744073709551615",
    "18446744073709551616",
];
const CHARACTERS: &[&str] = &[
    "a",
    "é",
    "\u{7f}",
    "😀",
    "{",
    "]",
    r"\\",
    r#"\""#,
    r"\/",
    r"\n",
    r"\u0061",
    r"\ud83d\ude00",
    r"\ud83d",
    "fifteen letters",
    "sixty-one letters, which bring an escape to a block's far edge",
];
const DAMAGE: &[u8] = b"{}[]\",:\\ \n\t\x0c\x00\x1fu0-+e.1tn\xc3\xff";

fn string() -> impl Strategy<Value = String> {
    prop::collection::vec(select(CHARACTERS), 0..7).prop_map(|it| format!("\"{}\"", it.concat()))
}

fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let field = (string(), select(&["", "", " ", "\r\n\t"][..]), value)
        .prop_map(|(name, space, value)| format!("{space}{name}{space}:{space}{value}{space}"));
    prop::collection::vec(field, 0..4).prop_map(|fields| format!("{{{}}}", fields.join(",")))
}

fn json() -> impl Strategy<Value = Vec<u8>> {
    let scalar = prop_oneof![select(SCALARS).prop_map(String::from), string()];
    let value = scalar.prop_recursive(4, 16, 3, |inner| {
        let array = prop::collection::vec(inner.clone(), 0..4);
        prop_oneof![array.prop_map(|items| format!("[{}]", items.join(", "))), object(inner)]
    });
    let damage = prop::collection::vec((any::<Index>(), 0..7, select(DAMAGE)), 0..3);
    (object(value), damage).prop_map(|(text, damage)| {
        let mut json = text.into_bytes();
        for (place, kind, byte) in damage {
            let at = place.index(json.len());
            match kind {
                0 => json.truncate(at + 1),
                1 | 2 if json.len() > 1 => _ = json.remove(at),
                3 | 4 => json.insert(at, byte),
                _ => json[at] = byte,
            }
        }
        json
    })
}

/// How deeply valid JSON nests, counting the values that a repeated name would hide.
fn depth(json: &str) -> usize {
    let without_escapes = json.replace(r"\\", "").replace(r#"\""#, "");
    let outside_strings = without_escapes.split('"').step_by(2).flat_map(str::chars);
    let depths = outside_strings.scan(0, |depth, it| {
        *depth = *depth + usize::from("{[".contains(it)) - usize::from("}]".contains(it));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

fn reads_as(json: Json<'_>, value: &Value) -> bool {
    match value {
        Value::Null => json.is_null(),
        Value::Bool(is_true) => json.is_true() == *is_true && !json.is_null(),
        Value::Number(number) => json.as_number().is_some() && json.as_u64() == number.as_u64(),
        Value::String(text) => json.is(text),
        Value::Array(items) => {
            json.items().count() == items.len()
                && json.items().zip(items).all(|(a, b)| reads_as(a, b))
        }
        Value::Object(fields) => {
            json.is_object() && fields.iter().all(|(name, value)| reads_as(json.get(name), value))
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn syntax_nesting_and_values_read_as_with_serde_json(json in json(), max_nesting in 1..6_usize) {
        let is_accepted = Object::parse(&json).is_some();
        // The skimmer leaves UTF-8 to its callers, so to it a bad sequence is like any other
        // letter.
        let text = String::from_utf8_lossy(&json);
        let is_valid = serde_json::from_str::<IgnoredAny>(&text).is_ok();
        prop_assert_eq!(is_accepted, is_valid && text.trim_start().starts_with('{'), "{}", text);
        if is_accepted {
            let fits = skim::fields(&json, max_nesting, |_, _| Ok(())).is_ok();
            prop_assert_eq!(fits, depth(&text) <= max_nesting, "{}", text);
            if let Ok(value) = serde_json::from_slice::<Value>(&json) {
                prop_assert!(reads_as(Json(json.trim_ascii()), &value), "{}", text);
            }
        }
    }
}
