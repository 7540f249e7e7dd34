//! The pairs that people review: their labels, their text, and both after a crash.

use holdgate_loadtest::{Client, Received, Reply};
use http::Method;
use serde_json::json;

use super::{TEST, TEXT_KEY, differing, number_in, open_plan, plan, saying};
use crate::harness::{assert_says, eventually, text};
use crate::stage::{APP_KEY, BATCH_KEY, Stage, assert_has, assert_refused, healthy};

#[tokio::test]
async fn labels_decide_and_then_show_what_the_candidate_lost() {
    let stage = Stage::start_both(TEXT_KEY, healthy, differing(|_| true)).await;
    stage.begin(plan(json!({"differences": "review", "margin": 0.1}))).await;
    stage.riddles(0..30).await;
    assert_has(&stage.verdict_on(30).await, json!({"reason": "labels_waiting"}));
    let pairs = stage.waiting_pairs().await;
    assert_eq!((&pairs[3]["task"], &pairs[3]["request"]), (&json!("job-3"), &super::question(3)));
    let as_a = pairs.iter().filter(|it| it["a"]["text"] == "Marigold.").count();
    assert!((1..30).contains(&as_a) && !json!(pairs).to_string().contains("small"));
    assert_eq!(stage.get(&format!("{TEST}/lost-pairs")).await["pairs"], json!([]));
    let path = format!("{TEST}/pairs/{}/label", pairs[0]["id"].as_str().unwrap());
    let counts = async || {
        let arm = stage.verdict_on(30).await["arms"]["candidate"].take();
        json!([arm["better"], arm["worse"], arm["labelled"], arm["waiting"]])
    };
    for (acceptable, wanted) in
        [(&["Marigold."][..], [1, 0, 1, 29]), (&[], [0, 0, 1, 29]), (&["Teal."], [0, 1, 1, 29])]
    {
        assert_eq!(
            (stage.label(&pairs[0], acceptable).await, counts().await),
            (200, json!(wanted))
        );
    }
    assert_eq!(stage.ask_by(Method::DELETE, &path, None).await.json()["waiting"], 30);
    assert_refused(
        &stage.ask_by(Method::PUT, &path, Some(&json!({"a": true}))).await,
        422,
        "bad_value",
    );
    assert_eq!(stage.label(&json!({"id": "nonsense"}), &[]).await, 404);
    for pair in &pairs[..20] {
        stage.label(pair, &["Teal."]).await;
    }
    let labelled = stage.final_verdict().await["arms"]["candidate"]["labelled"].take();
    assert_eq!(
        (stage.label(&pairs[0], &["Marigold."]).await, stage.label(&pairs[0], &["Teal."]).await),
        (409, 200)
    );
    assert_eq!(
        (stage.verified().await["verdict"].take(), stage.waiting_pairs().await),
        (json!("reject_quality"), vec![])
    );
    let lost = stage.get(&format!("{TEST}/lost-pairs")).await;
    assert!(lost["lost"].as_u64() >= labelled.as_u64(), "{lost}");
    assert!(
        lost["pairs"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it[it["candidate"].as_str().unwrap()]["text"] == "Marigold.")
    );
    assert_says(stage.page_text("/experiments/copy/review").await, "Not accepted: other/small");
}

#[tokio::test]
async fn a_plan_that_needs_people_needs_a_key_and_its_pairs_need_the_admin_token() {
    let stage = Stage::start("", healthy).await;
    let refused =
        stage.ask("/api/experiments", Some(&plan(json!({"differences": "review"})))).await;
    assert_says(&refused.json()["error"]["message"], "HOLDGATE_TEXT_KEY");
    assert_says(
        stage.reload(&stage.config("server.text_key_env = \"APP_KEY\"")).await.unwrap_err(),
        "at least 32 bytes",
    );
    stage.reload(&stage.config(TEXT_KEY)).await.unwrap();
    stage.begin(plan(json!({"differences": "review"}))).await;
    let tokens = "server.admin_token_env = \"APP_KEY\"\nserver.viewer_token_env = \"BATCH_KEY\"";
    assert_says(stage.reload(&stage.config("")).await.unwrap_err(), "HOLDGATE_TEXT_KEY");
    stage.reload(&stage.config(&[TEXT_KEY, tokens].concat())).await.unwrap();
    for path in [
        "/api/experiments/copy/pairs",
        "/api/experiments/copy/lost-pairs",
        "/experiments/copy/review",
    ] {
        for (token, status) in [(APP_KEY, 200), (BATCH_KEY, 403)] {
            let (url, bearer) = (format!("{}{path}", stage.admin), format!("Bearer {token}"));
            let mut request =
                Client::json_request(&url, &[("authorization", &bearer)], &json!({})).unwrap();
            *request.method_mut() = Method::GET;
            assert_eq!(stage.client.send(request).await.unwrap().status, status, "{path}");
        }
    }
}

#[tokio::test]
async fn text_is_deleted_at_keep_text_and_its_pair_stays_without_a_score() {
    let stage = Stage::start_both(TEXT_KEY, healthy, differing(|_| true)).await;
    stage.begin(open_plan(json!({"differences": "review", "keep_text": "5s"}))).await;
    stage.riddles(0..2).await;
    stage.verdict_on(2).await;
    let (pairs, folder) = (stage.waiting_pairs().await, stage.path("holdgate-data/pairs"));
    assert_eq!((stage.label(&pairs[0], &["Marigold."]).await, folder.exists()), (200, true));
    eventually("the text to go", async || (!folder.exists()).then_some(())).await;
    assert_has(
        &stage.verdict_on(2).await["arms"]["candidate"],
        json!({"better": 1, "missing": 1, "waiting": 0}),
    );
    assert_eq!((stage.label(&pairs[1], &[]).await, stage.waiting_pairs().await), (409, vec![]));
}

#[tokio::test]
async fn a_crash_counts_no_pair_twice_loses_no_label_and_leaves_no_text() {
    let other = |request: &Received| match number_in(request) {
        40.. => Reply::never(),
        number => saying(if number % 2 == 0 { "Marigold." } else { "Teal." }),
    };
    let mut stage = Stage::start_both(TEXT_KEY, healthy, other).await;
    stage.begin(open_plan(json!({"differences": "review", "outcome_window": "2s"}))).await;
    stage.riddles(0..40).await;
    stage.verdict_on(40).await;
    let pairs = stage.waiting_pairs().await;
    stage.riddles(40..43).await;
    eventually("the open copies", async || (stage.other.received().len() == 43).then_some(()))
        .await;
    for (labelled, pair) in (1..).zip(&pairs[..3]) {
        assert_eq!(stage.label(pair, &["Marigold."]).await, 200);
        stage.crash_and_restart().await;
        assert_eq!(stage.verdict_when(|_| true).await["arms"]["candidate"]["labelled"], labelled);
    }
    stage.riddles(0..40).await;
    let wanted = json!({"same": 20, "better": 3, "waiting": 17, "missing": 3, "unanswered": 0});
    assert_has(
        &stage.verdict_when(|it| it["arms"]["candidate"]["pairs"] == 43).await["arms"]["candidate"],
        wanted,
    );
    assert_eq!(stage.waiting_pairs().await, pairs[3..]);
    let (record, export) =
        (stage.get(&format!("{TEST}/record")).await, stage.run("export --log --admin ADMIN").await);
    assert!(text(&export.stdout).contains("mirrored"), "{}", text(&export.stderr));
    for kept in [stage.stored_bytes(), stage.log(), record.to_string(), text(&export.stdout)] {
        assert!(["Riddle", "Marigold", "Teal."].iter().all(|secret| !kept.contains(secret)));
    }
}

#[tokio::test]
async fn a_pair_whose_text_is_lost_stops_waiting() {
    let mut stage = Stage::start_both(TEXT_KEY, healthy, differing(|_| true)).await;
    stage.begin(open_plan(json!({"differences": "review"}))).await;
    stage.riddles(0..2).await;
    stage.verdict_on(2).await;
    stage.terminate().await;
    std::fs::remove_dir_all(stage.path("holdgate-data/pairs")).unwrap();
    stage.launch().await;
    assert_eq!(stage.get(&format!("{TEST}/pairs")).await, json!({"waiting": 0, "pairs": []}));
    assert_has(
        &stage.verdict_on(2).await["arms"]["candidate"],
        json!({"missing": 2, "waiting": 0}),
    );
}
