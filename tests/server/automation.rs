//! What happens with nobody at the keyboard: promotion, rollback on harm, and their webhooks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use holdgate_loadtest::{Received, Reply, ScriptedProvider};
use serde_json::json;
use sha2::Sha256;

use crate::harness::eventually;
use crate::scene::{PLAN, Scene};

const SIGNING_KEY: &[u8] = b"a signing key of enough length";

fn is_signed(message: &Received) -> bool {
    let [id, at, signature] = ["id", "timestamp", "signature"]
        .map(|it| message.header(&format!("webhook-{it}")).unwrap());
    let tag = BASE64_STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
    let mac = Hmac::<Sha256>::new_from_slice(SIGNING_KEY).unwrap();
    mac.chain_update(format!("{id}.{at}.{}", message.text())).verify_slice(&tag).is_ok()
}

#[tokio::test]
async fn a_promoted_target_that_degrades_is_rolled_back_and_announced_across_restarts() {
    let is_up = Arc::new(AtomicBool::new(true));
    let answers = Arc::clone(&is_up);
    let reply =
        move |_: &Received| Reply::new(if answers.load(Ordering::SeqCst) { 200 } else { 503 });
    let receiver = ScriptedProvider::start(reply).await.unwrap();
    let heard = async |kind: &str, times: usize| {
        eventually(kind, async || {
            let mut messages = receiver.received();
            messages.retain(|message| message.json()["type"] == kind);
            (messages.len() >= times).then_some(messages)
        })
        .await
    };
    let more = format!(
        "{PLAN}on_adopt = \"promote\"\nretain = 0.3\nmax_job_cost = 0.03\n\
         [webhooks.team]\nurl = \"{}/hook-secret\"\nsecret_env = \"SECRET\"",
        receiver.base_url()
    );
    let secret = format!("whsec_{}", BASE64_STANDARD.encode(SIGNING_KEY));
    let mut scene = Scene::start_with(&more, &[("SECRET", &secret)]).await;

    scene.work(0..240).await;
    assert_eq!(heard("verdict", 1).await[0].json()["data"]["verdict"], "adopt");
    assert_eq!(heard("promotion", 1).await[0].json()["data"]["target"], "mock/small");
    scene.work(240..400).await;
    scene.restart().await;
    assert_eq!(scene.verdict().await["state"], "promoted");

    is_up.store(false, Ordering::SeqCst);
    scene.set_success_rate("small", 0.2);
    scene.work(400..700).await;
    let refused = heard("rollback", 2).await;
    scene.crash_and_restart().await;
    is_up.store(true, Ordering::SeqCst);
    let tries = receiver.received().iter().filter(|it| it.json()["type"] == "rollback").count();
    let taken = heard("rollback", tries + 1).await.pop().unwrap();

    assert_eq!(taken.header("webhook-id"), refused[0].header("webhook-id"));
    assert_eq!(taken.json()["data"]["reason"], "harm");
    assert!(taken.json()["text"].as_str().unwrap().contains("Rolled back to `mock/large`"));
    assert!(receiver.received().iter().all(is_signed));
    assert_eq!(heard("promotion", 1).await.len(), 1, "a delivered message is not sent again");
    let verdict = scene.verdict().await;
    assert_eq!([&verdict["state"], &verdict["end_reason"]], ["rolled_back", "harm"]);
    assert_eq!(scene.served_by().await, ["large"]);
    assert!(!scene.log().contains("hook-secret"));
}

async fn announcing_to(receiver: &ScriptedProvider) -> (Scene, String) {
    let more = format!(
        "{PLAN}[webhooks.team]\nurl = '{}'\nsecret_env = 'SECRET'\nevents = ['promotion', 'rollback']",
        receiver.base_url()
    );
    let secret = format!("whsec_{}", BASE64_STANDARD.encode(SIGNING_KEY));
    let scene = Scene::start_with(&more, &[("SECRET", &secret)]).await;
    scene.force_promotion("trial").await;
    (scene, more)
}

async fn logged(scene: &Scene, words: &str, times: usize) {
    eventually(words, async || (scene.log().matches(words).count() >= times).then_some(())).await;
}

#[tokio::test]
async fn a_receiver_that_is_gone_gets_nothing_more_until_a_reload() {
    let receiver = ScriptedProvider::start(|_| Reply::new(410)).await.unwrap();
    let (scene, more) = announcing_to(&receiver).await;
    logged(&scene, "410 Gone", 1).await;
    scene.roll_back(json!({})).await;
    logged(&scene, "410 Gone", 2).await;
    assert_eq!(receiver.received().len(), 1);
    scene.reload(&scene.config(&more)).await.unwrap();
    scene.roll_back(json!({"to": 3})).await;
    logged(&scene, "410 Gone", 3).await;
    assert_eq!(receiver.received().len(), 2);
}

#[tokio::test]
async fn retry_after_holds_back_every_message_to_that_receiver() {
    let is_first = AtomicBool::new(true);
    let reply = move |_: &Received| match is_first.swap(false, Ordering::SeqCst) {
        true => Reply::new(429).header("retry-after", "4"),
        false => Reply::new(200),
    };
    let receiver = ScriptedProvider::start(reply).await.unwrap();
    let (scene, _) = announcing_to(&receiver).await;
    logged(&scene, "next try in 4s", 1).await;
    scene.roll_back(json!({})).await;
    let all = async || Some(receiver.received()).filter(|messages| messages.len() == 3);
    let messages = eventually("both messages", all).await;
    let sent =
        |message: &Received| message.header("webhook-timestamp").unwrap().parse::<i64>().unwrap();
    assert!(messages[1..].iter().all(|it| sent(it) >= sent(&messages[0]) + 4));
}

#[tokio::test]
async fn promotion_on_adopt_needs_a_cap() {
    let scene = Scene::start("").await;
    let answer = scene.try_plan(json!({"on_adopt": "promote"})).await;
    assert!(answer.status == 422 && answer.text().contains("max_job_cost"), "{}", answer.text());
    let started = scene.plan(json!({"on_adopt": "promote", "max_job_cost": 1})).await;
    assert_eq!(started["plan"]["retain"], 0.05);
}
