//! Audio, images and other work are metered where the reply states its usage.

use std::sync::Arc;

use futures_util::future::join_all;
use holdgate_loadtest::Reply;
use serde_json::json;
use tokio::sync::Notify;

use crate::harness::eventually;
use crate::stage::*;

const PRICES: &str = "prices.media = { input = 5, input_audio = 6, output = 40 }\n";
const JSON: [(&str, &str); 1] = [("content-type", "application/json")];
const FORM: [(&str, &str); 1] = [("content-type", "multipart/form-data; boundary=b")];

/// The model comes after the file, where some SDKs put it.
fn form(file_bytes: usize) -> Vec<u8> {
    let file = (0..file_bytes).map(|place| (place % 251) as u8);
    let head = b"--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a\"\r\n\r\n";
    let tail =
        b"\r\n--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nmedia\r\n--b--\r\n";
    head.iter().copied().chain(file).chain(tail.iter().copied()).collect()
}

#[tokio::test]
async fn a_stated_usage_is_priced_and_one_without_a_rate_is_unknown() {
    let document = |usage| Reply::json(200, json!({"usage": usage}));
    let stream = |kind: &str, usage| {
        Reply::sse([event(json!({"type": "delta"})), event(json!({"type": kind, "usage": usage}))])
    };
    let tokens = json!({"input_tokens": 100, "output_tokens": 1000});
    let heard = with(tokens.clone(), json!({"input_token_details": {"audio_tokens": 80}}));
    let seen = with(tokens.clone(), json!({"input_tokens_details": {"image_tokens": 80}}));
    let huge = json!({"data": [{"b64_json": "A".repeat(17 << 20)}], "usage": tokens});
    let costs = |usd: &str| json!({"cost_usd": usd, "target": "main/media"});
    let unrated = json!({"cost_usd": null, "unpriced_reason": "unrated_charge"});
    let unmetered = json!({"cost_usd": null, "target": "main/(unmetered)"});
    let cases = [
        ("/images/generations", document(tokens.clone()), costs("0.0405")),
        ("/images/generations", Reply::json(200, huge), costs("0.0405")),
        (
            "/images/generations",
            stream("image_generation.completed", tokens.clone()),
            costs("0.0405"),
        ),
        ("/images/edits", document(seen), unrated.clone()),
        ("/audio/transcriptions", document(heard.clone()), costs("0.04058")),
        ("/audio/transcriptions", stream("transcript.text.done", heard), costs("0.04058")),
        ("/audio/transcriptions", document(json!({"type": "duration", "seconds": 9.5})), unrated),
        ("/audio/speech", stream("speech.audio.done", tokens.clone()), costs("0.0405")),
        ("/rerank", document(json!({"total_tokens": 2000})), costs("0.01")),
        ("/rerank", document(json!({"search_units": 1, "cost": 0.002})), costs("0.002")),
        ("/audio/speech", Reply::new(200).bytes("ID3"), unmetered.clone()),
        ("/images/generations", document(tokens).status(400), unmetered),
    ];
    let stage = Stage::start(PRICES, in_turn(cases.clone().map(|(_, reply, _)| reply))).await;
    for (path, _, wanted) in cases {
        let (headers, body) = match path {
            "/images/edits" | "/audio/transcriptions" => (FORM, form(300_000)),
            _ => (JSON, br#"{"model": "media"}"#.to_vec()),
        };
        let answer = stage.send(&format!("POST {path}"), &headers, body.clone()).await;
        let sent = stage.main.received().pop().unwrap();
        assert!(sent.body == body, "{path}");
        assert_eq!(sent.header("content-length"), Some(&*body.len().to_string()));
        assert_has(&stage.record_of(&answer).await, wanted);
    }
    let spend =
        json!({"calls": 10, "unpriced_calls": 2, "unmetered_calls": 2, "cost_usd": "0.25516"});
    assert_has(&stage.spend().await, spend);
}

#[tokio::test]
async fn gemini_s_embeddings_are_metered_and_its_token_counts_are_not() {
    let replies = [json!({"usageMetadata": {"promptTokenCount": 1000}}), json!({"totalTokens": 9})];
    let stage = Stage::start("", in_turn(replies.map(|it| Reply::json(200, it)))).await;
    for action in ["embedContent", "countTokens"] {
        stage.call(&format!("/models/support:{action}"), &[], &json!({})).await;
    }
    assert_has(
        &stage.spend().await,
        json!({"calls": 1, "unmetered_calls": 1, "cost_usd": "0.002"}),
    );
}

#[tokio::test]
async fn an_upload_too_large_to_hold_still_passes_and_its_cost_is_unknown() {
    let reply = Reply::json(200, json!({"usage": {"input_tokens": 100, "output_tokens": 10}}));
    let stage = Stage::start(&format!("{PRICES}server.max_body_mib = 1"), in_turn([reply])).await;
    let answer = stage.send("POST /audio/transcriptions", &FORM, form(2 << 20)).await;
    assert!(stage.main.received()[0].body == form(2 << 20));
    let unknown = json!({"target": "main/(default)", "unpriced_reason": "no_price"});
    assert_has(&stage.record_of(&answer).await, unknown);
}

#[tokio::test]
async fn images_are_held_to_a_key_s_limit() {
    let key = "keys.app = { key_env = 'APP_KEY', spend_limit = { usd = 0.04, period = '1d' } }";
    let release = Arc::<Notify>::default();
    let reply = Reply::json(200, json!({"usage": {"input_tokens": 100, "output_tokens": 1000}}));
    let held = in_turn([reply.hold_headers(Arc::clone(&release))]);
    let stage = Stage::start(&format!("{PRICES}{key}"), held).await;
    let request = json!({"model": "media"});
    let draw =
        async || stage.call("/images/generations", &[("x-api-key", APP_KEY)], &request).await;
    let meanwhile = async {
        eventually("the first call", async || stage.main.received().pop()).await;
        for answer in join_all((0..19).map(|_| draw())).await {
            assert_refused(&answer, 429, "spend_reserved");
        }
        release.notify_one();
    };
    assert_eq!(tokio::join!(draw(), meanwhile).0.status, 200);
    assert_refused(&draw().await, 402, "spend_limit_reached");
}
