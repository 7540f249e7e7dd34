//! Bills as people save them, bills that cannot be read, and who may send one.

use holdgate_loadtest::{Answer, Client};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{Holdgate, assert_says, text};
use crate::stage::{assert_has, with};

const OPENAI: &str = "start_time,end_time,amount_value,amount_currency,line_item\n";
const ANTHROPIC: &str = "usage_date_utc,model,cost_usd\n";
/// 13 March 2026, in Unix time.
const DAY: &str = "1773360000,1773446400";

/// A server whose ledger has `m-1` at $1,234.50 on 13 March 2026, and these other calls.
async fn server(env: &[(&str, &str)], more: &[Value]) -> Holdgate {
    let holdgate = Holdgate::start_with("", env).await;
    let usual = json!({"model": "openai/m-1", "at": "2026-03-13T12:00:00Z"});
    let calls = [&[json!({"cost_usd": "1234.5"})], more].concat().into_iter().enumerate();
    let calls =
        calls.map(|(id, call)| with(with(usual.clone(), json!({"id": id.to_string()})), call));
    holdgate.post("/api/import", json!({"calls": calls.collect::<Value>()})).await;
    holdgate
}

fn request(texts: &[&str]) -> Value {
    let files: Value = texts.iter().map(|text| json!({"name": "bill", "text": text})).collect();
    json!({"provider": "openai", "files": files})
}

async fn send(holdgate: &Holdgate, texts: &[&str]) -> Answer {
    holdgate.ask("/api/reconcile", Some(&request(texts))).await
}

#[tokio::test]
async fn every_way_to_save_one_bill_gives_one_result() {
    let holdgate = server(&[], &[]).await;
    let bucket = json!({"starting_at": "2026-03-13T00:00:00Z", "results": [{"amount": "123450", "model": "m-1"}]});
    let value = json!({"amount": {"value": "1234.500000000000000000000000000000"}, "line_item": "m-1, input"});
    let plain = format!("{ANTHROPIC}2026-03-13,M 1,1234.50\n");
    for texts in [
        &[&*plain][..],
        &[&plain, &plain],
        &[
            "\u{feff}March\r\n\r\nUsage Date UTC;Model;Cost (USD)\r\n13.03.2026;M 1;1.234,50\r\n;;\r\n",
        ],
        &["cost_usd\tmodel\tusage_date_utc\n\"$1,234.50\"\tM 1\t3/13/2026\n1234.50\t\tTotal\n"],
        &[&format!("{ANTHROPIC}2026-03-13,M 1,1300\n2026-03-13,M 1,(65.50)\n")],
        &[&format!("{OPENAI}{DAY},1000,usd,\"batch api | m-1, input\"\n{DAY},234.5,usd,m-1\n")],
        &[&format!("{OPENAI}{DAY},1234.5,usd,\n")],
        &[
            "created_at,cost_total,byok_usage_inference,model_permaslug\n2026-03-13 09:00:00.1,34.5,1200,a/m-1\n",
        ],
        &[&json!({"data": [bucket]}).to_string()],
        &[&json!([bucket]).to_string()],
        &[&json!({"data": [{"start_time": 1_773_360_000, "results": [value]}]}).to_string()],
    ] {
        let report = send(&holdgate, texts).await.json();
        assert_has(&report, json!({"billed_usd": "1234.5", "difference_usd": "0", "findings": []}));
        assert_eq!(report["rows"].as_array().unwrap().len(), 1, "{texts:?}");
    }
    let utf16 =
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    holdgate.write("bill.txt", utf16);
    let report = holdgate.run_json("reconcile bill.txt --provider openai --admin ADMIN").await;
    assert_eq!(report["billed_usd"], "1234.5");
}

#[tokio::test]
async fn a_bill_that_cannot_be_read_is_refused_with_its_cause() {
    let holdgate = server(&[], &[]).await;
    let items = (0..501).map(|nth| format!("2026-03-13,M {nth},1\n")).collect::<String>();
    for (bill, cause) in [
        (String::new(), "bill: it is empty"),
        ("%PDF-1.7".into(), "export the provider's costs as CSV"),
        ("start_time,end_time,input_tokens\n1,2,3\n".into(), "costs, not its usage"),
        (ANTHROPIC.into(), "no day to compare"),
        (format!("{ANTHROPIC}2026-03-13,M 1,lots\n"), "row 2, column `cost_usd`"),
        (format!("{ANTHROPIC}3/4/2026,M 1,1\n"), "day first or month first"),
        (format!("{ANTHROPIC}2026-03-13,M 1,1\n,,1\n"), "if it is a total, remove it"),
        (format!("{ANTHROPIC}2024-03-13,M 1,1\n2026-03-13,M 1,1\n"), "limit of 400 days"),
        (format!("{ANTHROPIC}9999-12-01,M 1,1\n"), "too far from today"),
        (format!("{ANTHROPIC}{items}"), "limit of 500 models"),
        (format!("{OPENAI}{DAY},1,eur,x\n"), "the currency is `eur`"),
        (format!("{OPENAI}1773360000,1775952000,1,usd,x\n"), "export the costs by day"),
        (
            r#"{"data": [{"start_time": 1773360000, "results": [{"input_tokens": 5}]}]}"#.into(),
            "not of usage",
        ),
        (r#"{"error": {"message": "no"}}"#.into(), "no cost report"),
        (r#"{"data": [{"start_"#.into(), "not whole JSON"),
    ] {
        holdgate.write("bill", &bill);
        let output = holdgate.run("reconcile bill --provider openai --admin ADMIN").await;
        assert_says(text(&output.stderr), cause);
        assert_eq!(output.status.code(), Some(2), "{cause}");
    }
    for (field, cause) in [
        (json!({"provider": "opnai"}), "one of `anthropic`, `gemini`, `openai`"),
        (json!({"tolerance": 5}), "0.02 for 2%"),
        (json!({"since": "2026-03-14", "until": "2026-03-14"}), "earlier day"),
    ] {
        let body = with(request(&[&format!("{ANTHROPIC}2026-03-13,M 1,1\n")]), field);
        let answer = holdgate.ask("/api/reconcile", Some(&body)).await;
        assert_says(answer.text(), cause);
        assert_eq!(answer.status, 422);
    }
}

#[tokio::test]
async fn a_cause_is_given_only_where_it_can_account_for_the_difference() {
    let today = Timestamp::now();
    let mut calls = vec![json!({"at": "2026-03-14T12:00:00Z", "cost_usd": "1"}); 100];
    calls.push(json!({"at": "2026-03-14T12:00:00Z", "failed": true}));
    calls.push(json!({"at": today, "cost_usd": "7"}));
    let mut holdgate = server(&[], &calls).await;
    for (line, cause) in [
        ("2026-03-14,M 1,103".into(), "unpriced"),
        ("2026-03-14,M 1,600".into(), "bypassed"),
        ("2026-03-13,M 1,987.60".into(), "rate"),
        ("2026-03-13,M 1,1357.95".into(), "bypassed"),
        ("2026-03-13,M 1,1000".into(), "not_billed"),
        ("2026-03-15,M 1,-20".into(), "credit"),
        (format!("{},M 1,3.50", today.strftime("%F")), "bill_pending"),
    ] {
        let report = send(&holdgate, &[&format!("{ANTHROPIC}{line}\n")]).await.json();
        assert_eq!(report["rows"][0]["cause"], cause, "{line}");
    }
    holdgate.crash_and_restart().await;
    for (amount, cause) in [(30, "gap"), (90_000, "bypassed")] {
        let bill = format!("{ANTHROPIC}{},M 1,{amount}\n", today.strftime("%F"));
        assert_eq!(send(&holdgate, &[&bill]).await.json()["rows"][0]["cause"], cause);
    }
    let blank = send(&holdgate, &[&format!("{ANTHROPIC}2026-03-13,M 1,n/a\n")]).await.json();
    assert_says(&blank["notes"], "Rows with no amount count as $0: 1 in bill");
    let offsetting = format!("{ANTHROPIC}2026-03-13,M 1,1000\n2026-03-13,M 2,234.50\n");
    let report = send(&holdgate, &[&offsetting]).await.json();
    assert_has(&report, json!({"difference_usd": "0", "within_tolerance": true}));
    assert_says(&report["notes"], "Without their signs they come to $469.00");
}

#[tokio::test]
async fn a_viewer_may_use_the_page_and_a_bill_s_text_stays_text() {
    let tokens = [
        ("HOLDGATE_ADMIN_TOKEN", "the-admin-s-long-token"),
        ("HOLDGATE_VIEWER_TOKEN", "the-viewer-s-long-token"),
    ];
    let holdgate = server(&tokens, &[]).await;
    assert_says(holdgate.page_text("/reconcile").await, "The provider's cost report");
    let bill =
        request(&[&format!("{ANTHROPIC}2026-03-13,M 1,1234.50\n2026-03-13,<b>\u{1b}[2J,90\n")]);
    let ask = async |path: &str, token: &str| {
        let (url, bearer) = (format!("{}{path}", holdgate.admin), format!("Bearer {token}"));
        let request = Client::json_request(&url, &[("authorization", &bearer)], &bill);
        holdgate.client.send(request.unwrap()).await.unwrap()
    };
    for path in ["/api/reconcile", "/reconcile/report"] {
        assert_eq!(ask(path, "a-wrong-token").await.status, 401);
        assert_eq!(ask(path, tokens[0].1).await.status, 200);
    }
    let page = ask("/reconcile/report", tokens[1].1).await.text();
    assert_says(&page, "Bypassed holdgate: $90.00");
    assert!(!page.contains("<b>") && !page.contains('\u{1b}'), "{page}");
}
