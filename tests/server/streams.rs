//! Streams arrive as they are produced, and end the way the provider's did.

use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use holdgate_loadtest::Reply;
use serde_json::json;

use crate::harness::eventually;
use crate::stage::*;

#[tokio::test]
async fn only_a_client_that_asked_sees_the_usage_chunk() {
    let stage = Stage::start("", healthy).await;
    let [finish, usage, done] = last_events();
    for (options, usage) in [
        (json!({}), ""),
        (json!({"stream_options": {"include_usage": false}}), ""),
        (json!({"stream_options": {"include_usage": true}}), &usage),
    ] {
        let answer = stage.call(CHAT, &[], &with(streamed(), options)).await;
        assert_eq!(answer.text(), [&delta("Teal."), &finish, usage, &done].concat());
        assert_eq!(stage.record_of(&answer).await["cost_usd"], "0.0016");
        let sent = stage.main.received().pop().unwrap().json();
        assert_eq!(sent["stream_options"], json!({"include_usage": true}));
    }
}

#[tokio::test]
async fn usage_is_not_asked_of_a_provider_or_an_endpoint_that_refuses_the_option() {
    let stage = Stage::start("providers.other.preset = 'mistral'", healthy).await;
    stage.call(CHAT, &[], &with(streamed(), json!({"model": "other/small"}))).await;
    stage.call("/responses", &[], &streamed()).await;
    stage.call("/messages", &[], &streamed()).await;
    stage.call(CHAT, &[], &plain()).await;
    let sent = [stage.main.received(), stage.other.received()].concat();
    assert_eq!(sent.len(), 4);
    assert!(sent.iter().all(|request| !request.text().contains("stream_options")));
}

#[tokio::test]
async fn events_and_comments_arrive_before_the_provider_goes_on() {
    let release = Arc::default();
    let reply = Reply::sse([": busy\n"]).wait_for(Arc::clone(&release)).bytes(delta("Teal."));
    let stage = Stage::start("", in_turn([reply.stall()])).await;
    let mut answer = stage.open(&[], &streamed()).await;
    assert_eq!(answer.frame().await.unwrap().unwrap(), ": busy\n");
    release.notify_one();
    assert_eq!(answer.frame().await.unwrap().unwrap(), delta("Teal."));
}

#[tokio::test]
async fn a_character_cut_between_reads_arrives_intact() {
    let first = delta("é→🦀");
    let pieces = first.bytes().map(|byte| vec![byte]).chain(last_events().map(String::into_bytes));
    let stage = Stage::start("", in_turn([Reply::sse(pieces)])).await;
    let answer = stage.call(CHAT, &[], &streamed()).await;
    assert!(answer.text().starts_with(&first), "{}", answer.text());
    assert_eq!(stage.record_of(&answer).await["cost_usd"], "0.0016");
}

#[tokio::test]
async fn a_client_that_leaves_cancels_the_call_whose_cost_is_unknown() {
    let stage =
        Stage::start("", in_turn([Reply::sse([delta("Te")]).stall(), Reply::never()])).await;
    let mut answer = stage.open(&task("stream"), &streamed()).await;
    answer.frame().await.unwrap();
    drop(answer);

    let arrival = eventually("the plain call", async || stage.main.received().get(1).map(|_| ()));
    tokio::select! {
        _ = stage.chat("support", "plain") => panic!("a silent provider answered"),
        () = arrival => {}
    }
    for job in ["stream", "plain"] {
        assert_has(
            &stage.only_call_of(job).await,
            json!({"ending": "client_left", "cost_usd": null, "unpriced_reason": "client_left"}),
        );
    }
    eventually("both hang-ups", async || (stage.main.hangups() == 2).then_some(())).await;
}

#[tokio::test]
async fn a_client_that_leaves_at_the_finish_reason_is_still_priced() {
    let (release, [finish, usage, done]) = (Arc::default(), last_events());
    let reply = Reply::sse([finish]).wait_for(Arc::clone(&release)).bytes(usage + &done);
    let stage = Stage::start("", in_turn([reply])).await;
    let mut answer = stage.open(&task("hasty"), &streamed()).await;
    answer.frame().await.unwrap();
    drop(answer);
    // A round trip, in which the hang-up reaches the server.
    stage.spend().await;
    release.notify_one();
    assert_eq!(stage.only_call_of("hasty").await["cost_usd"], "0.0016");
}

#[tokio::test]
async fn a_provider_that_breaks_breaks_the_client_s_stream() {
    let release = Arc::default();
    let begun = || Reply::sse([delta("Te") + &delta("al")]).wait_for(Arc::clone(&release));
    let replies = [begun().reset(), begun().close(), begun().until_close()];
    let stage = Stage::start("", in_turn(replies)).await;
    for job in ["reset", "closed", "unframed"] {
        let mut answer = stage.open(&task(job), &streamed()).await;
        assert_eq!(answer.frame().await.unwrap().unwrap(), delta("Te") + &delta("al"));
        release.notify_one();
        assert!(answer.frame().await.is_err(), "{job}");
        assert_has(
            &stage.only_call_of(job).await,
            json!({"ending": "interrupted", "cost_usd": null, "unpriced_reason": "interrupted"}),
        );
    }
}

#[tokio::test]
async fn a_plain_reply_that_breaks_off_is_an_error_and_not_half_a_reply() {
    let half = || Reply::json(200, r#"{"choices": ["#);
    let replies =
        [half().claimed_length(99).close(), half().chunked().close(), half().until_close()];
    let stage = Stage::start("", in_turn(replies)).await;
    for _ in 0..3 {
        let answer = stage.call(CHAT, &[], &plain()).await;
        assert_refused(&answer, 502, "provider_failed");
        assert_eq!(stage.record_of(&answer).await["unpriced_reason"], "interrupted");
    }
}

#[tokio::test]
async fn an_error_under_status_200_reaches_the_client_and_counts_as_failed() {
    let error = json!({"error": {"message": "overloaded"}});
    let replies = [Reply::sse([event(error.clone())]), Reply::json(200, &error)];
    let stage = Stage::start("", in_turn(replies)).await;
    for (request, body) in [(streamed(), event(error.clone())), (plain(), error.to_string())] {
        let answer = stage.call(CHAT, &[], &request).await;
        assert_eq!(answer.text(), body);
        assert_has(
            &stage.record_of(&answer).await,
            json!({"status": 200, "ending": "failed", "unpriced_reason": "provider_error"}),
        );
    }
}

#[tokio::test]
async fn a_compressed_stream_is_decoded_as_it_comes_and_metered() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(delta("Teal.").as_bytes()).and_then(|()| encoder.flush()).unwrap();
    let first = std::mem::take(encoder.get_mut());
    encoder.write_all(last_events().concat().as_bytes()).unwrap();
    let release = Arc::default();
    let reply = Reply::sse([first]).header("content-encoding", "gzip");
    let reply = reply.wait_for(Arc::clone(&release)).bytes(encoder.finish().unwrap());
    let stage = Stage::start("", in_turn([reply])).await;

    let mut answer = stage.open(&[("accept-encoding", "gzip")], &streamed()).await;
    assert_eq!(answer.header("content-encoding"), None);
    assert_eq!(answer.frame().await.unwrap().unwrap(), delta("Teal."));
    release.notify_one();
    let answer = answer.rest().await.unwrap();
    assert!(answer.text().ends_with("[DONE]\n\n"));
    assert_eq!(stage.record_of(&answer).await["cost_usd"], "0.0016");
    assert_eq!(stage.main.received()[0].header("accept-encoding"), Some("identity"));
}

#[tokio::test]
async fn a_compressed_plain_reply_has_headers_that_describe_the_bytes_sent() {
    let body = completion().to_string();
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(body.as_bytes()).unwrap();
    let encoded = |name, bytes: &[u8]| {
        Reply::new(200).header("content-encoding", name).content_length().bytes(bytes)
    };
    let replies = [
        encoded("deflate", &encoder.finish().unwrap()),
        encoded("unheard-of", b"\x01\x02"),
        encoded("gzip", b"no gzip at all"),
    ];
    let stage = Stage::start("", in_turn(replies)).await;

    let decoded = stage.call(CHAT, &[], &plain()).await;
    assert_eq!((decoded.text(), decoded.header("content-encoding")), (body.clone(), None));
    assert_eq!(decoded.header("content-length"), Some(body.len().to_string().as_str()));
    assert_eq!(decoded.header("x-holdgate-cost"), Some("0.0016"));

    let opaque = stage.call(CHAT, &[], &plain()).await;
    assert_eq!(opaque.header("content-encoding"), Some("unheard-of"));
    assert_eq!(opaque.text(), "\x01\x02");
    assert_eq!(stage.record_of(&opaque).await["unpriced_reason"], "no_usage");

    assert_refused(&stage.call(CHAT, &[], &plain()).await, 502, "provider_failed");
}
