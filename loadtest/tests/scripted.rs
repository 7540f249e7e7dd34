//! The scripted provider's framings and faults, as a client sees them.

#![cfg(test)]

use std::sync::Arc;

use holdgate_loadtest::{Client, Reply, ScriptedProvider};
use serde_json::json;
use tokio::sync::Notify;

async fn playing(reply: Reply) -> ScriptedProvider {
    ScriptedProvider::start(move |_| reply.clone()).await.unwrap()
}

#[tokio::test]
async fn each_framing_carries_the_same_body() {
    let reply = Reply::sse(["ab", "", "c"]);
    for (case, reply, connections) in [
        ("chunked", reply.clone(), 1),
        ("sized", reply.clone().content_length(), 1),
        ("until close", reply.until_close(), 2),
    ] {
        let (provider, client) = (playing(reply).await, Client::new());
        for number in 0..2 {
            let answer = client.post(&provider.base_url(), &json!(number)).await.unwrap();
            assert_eq!(answer.text(), "abc", "{case}");
            assert_eq!(provider.received()[number].json(), number, "{case}");
        }
        assert_eq!(provider.connections(), connections, "{case}");
    }
}

#[tokio::test]
async fn each_fault_is_an_error_to_the_client() {
    for (case, reply) in [
        ("no reply", Reply::close_without_reply()),
        ("no last chunk", Reply::sse(["a"]).close()),
        ("reset", Reply::sse(["a"]).reset()),
        ("short body", Reply::sse(["a"]).claimed_length(2).close()),
    ] {
        let provider = playing(reply).await;
        assert!(Client::new().get(&provider.base_url()).await.is_err(), "{case}");
        assert_eq!((provider.received().len(), provider.hangups()), (1, 0), "{case}");
    }
}

#[tokio::test]
async fn a_held_stream_goes_on_when_released() {
    let release = Arc::new(Notify::new());
    let provider = playing(Reply::sse(["a"]).wait_for(Arc::clone(&release)).bytes("b")).await;
    let request = Client::json_request(&provider.base_url(), &[], &json!({})).unwrap();
    let mut reply = Client::new().open(request).await.unwrap();
    assert_eq!(reply.frame().await.unwrap().unwrap(), "a");
    release.notify_one();
    assert_eq!(reply.rest().await.unwrap().text(), "b");
}
