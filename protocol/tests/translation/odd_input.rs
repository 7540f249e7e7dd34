//! Whatever shape a request or a reply has, translation gives valid JSON or a refusal.

use holdgate_protocol::Unfit;
use holdgate_protocol::translate::ReplyShape;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::harness::*;

/// Replaces about one value in twelve with one of another kind.
fn disturb(value: &mut Value, random: &mut ChaCha8Rng) {
    let odd = [
        json!(null),
        json!(""),
        json!("\"\\"),
        json!(-1.5),
        json!(u64::MAX),
        json!([]),
        json!([{}]),
        json!({}),
    ];
    let within: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => return,
    };
    for value in within {
        match odd.get(random.random_range(0..12 * odd.len())) {
            Some(other) => *value = other.clone(),
            None => disturb(value, random),
        }
    }
}

#[test]
fn no_shape_gives_broken_json() {
    let (mut random, mut carried) = (ChaCha8Rng::seed_from_u64(1), 0);
    let broken =
        Unfit::from(holdgate_protocol::RequestBody::parse("".into(), 9).unwrap_err()).to_string();
    for (client, provider) in (0..150).flat_map(|_| directions()) {
        let ((mut reply, mut events), plain) = (sample(provider), asking(client, json!({})));
        let mut request = next_turn(client, &whole(client, &plain, provider, &reply));
        [&mut request, &mut reply]
            .into_iter()
            .chain(&mut events)
            .for_each(|it| disturb(it, &mut random));
        for api in [provider, client] {
            match fit(client, &request, api, "p/m") {
                Ok(_) => carried += 1,
                Err(why) => assert_ne!(why[..20], broken[..20], "{request}"),
            }
        }
        assert!(whole(client, &plain, provider, &reply).is_object());
        assert!(!events_in(&streamed(client, provider, &events)).is_empty());
    }
    assert!((1000..1790).contains(&carried), "{carried}");
}

#[test]
fn an_error_that_is_not_json_takes_the_client_s_shape() {
    let mut translator =
        translator(Messages, &asking(Messages, json!({})), Chat, ReplyShape::Error(503));
    translator.push(b"<h1>Bad \xff gateway</h1>");
    let error: Value = serde_json::from_slice(&translator.finish()).unwrap();
    assert_eq!((&error["type"], &error["error"]["type"]), (&json!("error"), &json!("api_error")));
    assert_eq!(error["error"]["message"], "<h1>Bad \u{fffd} gateway</h1>");
}
