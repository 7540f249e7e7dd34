//! A batch's results are recorded as they are fetched: once, at batch rates and with their tasks.

use futures_util::future::join_all;
use holdgate_loadtest::{Received, Reply};
use serde_json::{Value, json};

use crate::stage::*;

const APP: [(&str, &str); 1] = [("x-api-key", APP_KEY)];
const RESULTS: &str = "GET /files/file-out/content";
/// [`usage`] costs $0.0008 at these rates.
const PRICES: &str = "prices.bulk = { input = 2, output = 8, \
                      tiers.batch = { input = 1, cache_read = 0.25, output = 4 } }\n";

fn line(number: usize, body: Value) -> String {
    let response = json!({"status_code": 200, "body": body});
    let (id, task) = (format!("batch_req_{number}"), format!("ticket-{number}"));
    format!("{}\n", json!({"id": id, "custom_id": task, "response": response, "error": null}))
}

fn chat(number: usize, model: &str) -> String {
    line(number, with(completion(), json!({"id": format!("chat-{number}"), "model": model})))
}

fn serving(file: String) -> impl Fn(&Received) -> Reply {
    move |_| file.as_bytes().chunks(1009).fold(Reply::new(200), Reply::bytes)
}

#[tokio::test]
async fn results_count_once_however_they_are_fetched_and_count_against_the_key() {
    let failed = json!({"id": "a", "custom_id": "a", "response": {"status_code": 400, "body": {}}});
    let expired = json!({"id": "b", "custom_id": "b", "response": null, "error": {"code": "x"}});
    let file =
        format!("{expired}\n{failed}\n{}", String::from_iter((0..600).map(|it| chat(it, "bulk"))));
    let more = |usd| {
        format!(
            "{PRICES}keys.app = {{ key_env = 'APP_KEY', agent = 'nightly', \
             spend_limit = {{ usd = {usd}, period = '1d' }} }}"
        )
    };
    let mut stage = Stage::start(&more("0.5"), serving(file.clone())).await;
    for _ in 0..2 {
        for answer in join_all((0..3).map(|_| stage.send(RESULTS, &APP, ""))).await {
            assert!(answer.text() == file);
        }
        let is_whole = async || Some(stage.spend().await).filter(|it| it["calls"] == 600);
        let spend = json!({"cost_usd": "0.48", "unpriced_calls": 0, "input_tokens": 600_000});
        assert_has(&crate::harness::eventually("all results", is_whole).await, spend);
        crate::harness::assert_says(stage.get("/api/attention").await, "has used 96%");
        stage.restart().await;
    }
    assert_has(
        &stage.only_call_of("ticket-7").await,
        json!({"cost_usd": "0.0008", "target": "main/bulk", "agent": "nightly", "key": "app",
               "response_id": "chat-7"}),
    );
    stage.reload(&stage.config(&more("0.48"))).await.unwrap();
    assert_refused(&stage.call(CHAT, &APP, &plain()).await, 402, "spend_limit_reached");
    assert_eq!(stage.send(RESULTS, &APP, "").await.status, 200);
    assert!(!stage.stored_bytes().contains("Teal."));
}

#[tokio::test]
async fn each_kind_of_result_has_its_batch_rate_or_is_unknown() {
    let tokens = json!({"input_tokens": 1000, "output_tokens": 100});
    let embedded = json!({"prompt_tokens": 1000, "total_tokens": 1000});
    let same_id = with(completion(), json!({"model": "bulk"}));
    let cases = [
        (json!({"object": "response", "model": "bulk", "usage": tokens}), Some("0.0014")),
        (json!({"object": "list", "model": "bulk", "usage": embedded}), Some("0.001")),
        (same_id.clone(), Some("0.0008")),
        (same_id, Some("0.0008")),
        // The catalog has $0.10 and $0.50 a million, which OpenAI halves.
        (json!({"object": "response", "model": "gpt-6-luna", "usage": tokens}), Some("0.000075")),
        (json!({"object": "response", "model": "large", "usage": tokens}), None),
        (json!({"object": "response", "model": "bulk"}), None),
    ];
    let lines = cases.iter().enumerate().map(|(number, (body, _))| line(number, body.clone()));
    let file = String::from_iter(lines).replace('\n', "\r\n").trim_end().to_owned();
    let stage =
        Stage::start(&format!("{PRICES}providers.main.preset = 'openai'"), serving(file)).await;
    for _ in 0..2 {
        stage.send(RESULTS, &[], "").await;
    }
    for (number, (_, cost)) in cases.iter().enumerate() {
        assert_has(
            &stage.only_call_of(&format!("ticket-{number}")).await,
            json!({"cost_usd": cost}),
        );
    }
    let spend = json!({"calls": 7, "unpriced_calls": 2, "cost_usd": "0.004075"});
    assert_has(&stage.spend().await, spend);
}

#[tokio::test]
async fn a_download_that_breaks_off_is_completed_by_the_next() {
    let file = String::from_iter((0..3).map(|it| chat(it, "bulk")));
    let broken = Reply::new(200).bytes(&file[..file.len() - 20]);
    let asked = json!({"custom_id": "ticket-9", "method": "POST", "body": completion()});
    let replies = [broken, Reply::new(200).bytes(&file), Reply::json(200, asked)];
    let stage = Stage::start(PRICES, in_turn(replies)).await;
    for (calls, cost) in [(2, "0.0016"), (3, "0.0024"), (3, "0.0024")] {
        stage.send(RESULTS, &task("night"), "").await;
        assert_has(&stage.spend().await, json!({"calls": calls, "cost_usd": cost}));
    }
    assert_eq!(stage.calls_of("night").await.len(), 3);
}

#[tokio::test]
async fn anthropic_s_clients_are_led_back_for_the_results_which_take_the_batch_s_date() {
    let path = "/v1/messages/batches/msgbatch_1/results";
    let status = json!({"id": "msgbatch_1", "ended_at": "2026-03-01T12:00:00Z",
                        "results_url": format!("https://api.anthropic.com{path}")});
    let usage = json!({"input_tokens": 200, "cache_read_input_tokens": 800, "output_tokens": 100,
                       "service_tier": "batch"});
    let message = json!({"id": "msg_1", "type": "message", "model": "bulk", "usage": usage});
    let results = format!(
        "{}\n{}\n",
        json!({"custom_id": "lost", "result": {"type": "expired"}}),
        json!({"custom_id": "ticket-1", "result": {"type": "succeeded", "message": message}})
    );
    let given = status.clone();
    let stage = Stage::start(PRICES, move |request| match request.path == path {
        true => Reply::new(200).bytes(&results),
        false => Reply::json(200, &given),
    })
    .await;
    let poll = "GET /messages/batches/msgbatch_1";
    let (sdk, proxy) = (("x-stainless-lang", "python"), ("x-forwarded-proto", "https"));
    let at = |url: &str| with(status.clone(), json!({"results_url": url}));
    let own = format!("http://{}{path}", stage.address());
    assert_eq!(stage.send(poll, &[], "").await.json(), at(&own));
    assert_eq!(stage.send(poll, &[sdk, proxy], "").await.json(), status);
    stage.reload(&stage.config(&format!("{PRICES}keys.app.key_env = 'APP_KEY'"))).await.unwrap();
    assert_eq!(stage.send(poll, &[sdk, proxy, APP[0]], "").await.json(), at(path));
    for _ in 0..2 {
        stage.send(&format!("{poll}/results"), &APP, "").await;
    }
    assert_eq!(stage.only_call_of("ticket-1").await["cost_usd"], "0.0008");
    let that_day =
        stage.get("/api/spend?since=2026-03-01T00:00:00Z&until=2026-03-02T00:00:00Z").await;
    assert_has(&that_day, json!({"calls": 1, "cost_usd": "0.0008"}));
}
