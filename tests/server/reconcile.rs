//! A month of the mock's traffic against the bills that the mock writes for it.

mod files;
mod month;

use std::collections::BTreeSet;

use holdgate_loadtest::{Account, BillFormat, Reply, ScriptedProvider};
use holdgate_pricing::Balance;
use serde_json::{Value, json};

use self::month::{LARGE, Month, SMALL, day};
use crate::harness::{Holdgate, assert_says, text};
use crate::stage::assert_has;

/// With counts in this step, every line of a bill is whole cents.
const WHOLE_CENTS: u64 = 100_000;
const ODD: u64 = 123_457;

fn money(amount: &Value) -> Balance {
    amount.as_str().unwrap().parse().unwrap()
}

/// The day, model and cause of each row that differs.
fn differing(report: &Value) -> BTreeSet<[String; 3]> {
    let rows = report["rows"].as_array().unwrap().iter();
    let rows = rows.filter(|row| row["cause"] != "matched" && row["cause"] != "rounding");
    rows.map(|row| ["day", "model", "cause"].map(|key| row[key].as_str().unwrap().into())).collect()
}

fn finding<'a>(report: &'a Value, cause: &str) -> &'a Value {
    let found = report["findings"].as_array().unwrap().iter().filter(|it| it["cause"] == cause);
    let [only] = found.collect::<Vec<_>>()[..] else { panic!("{cause}: {}", report["findings"]) };
    only
}

#[tokio::test]
async fn a_month_matches_its_bill_to_the_cent_in_every_format() {
    let month = Month::start(WHOLE_CENTS).await;
    month.traffic(0..31).await;
    let total = month.holdgate.spend().await["cost_usd"].take();
    for format in BillFormat::ALL {
        let (status, report) = month.reconcile(format, "--tolerance 0").await;
        let amounts = json!({"billed_usd": total, "metered_usd": total, "difference_usd": "0"});
        assert_has(&report, amounts);
        assert_has(
            &report,
            json!({"since": day(30), "until": day(-1), "findings": [], "notes": []}),
        );
        let rows = report["rows"].as_array().unwrap();
        assert!(rows.iter().all(|row| row["cause"] == "matched" && row["difference_usd"] == "0"));
        assert_eq!((status, rows.len()), (0, 62), "{format:?}");
    }
}

#[tokio::test]
async fn only_a_bill_that_rounds_differs_on_fractions_of_a_cent() {
    let month = Month::start(ODD).await;
    month.traffic(0..31).await;
    for format in BillFormat::ALL {
        let (status, report) = month.reconcile(format, "--tolerance 0").await;
        assert_eq!((status, differing(&report)), (0, BTreeSet::new()), "{format:?}");
        match format {
            BillFormat::AnthropicCsv => {
                assert_eq!(
                    finding(&report, "rounding")["difference_usd"],
                    report["difference_usd"]
                );
            }
            _ => assert_eq!(report["difference_usd"], "0", "{format:?}"),
        }
    }
}

#[tokio::test]
async fn each_planted_difference_is_found_and_explained() {
    let mut month = Month::start(WHOLE_CENTS).await;
    month.traffic(9..31).await;
    month.account().set_rates(SMALL, [1.0, 0.1, 7.0]);
    month.traffic(0..9).await;
    month.bypass(25, LARGE).await;
    month.account().set_rates("novel-1", [3.0, 1.0, 9.0]);
    month.report(22, month.bypass(22, "novel-1").await).await;
    month.report(19, json!({"model": LARGE, "input_tokens": 1_000_000, "output_tokens": 0})).await;
    month.report(16, month.bypass(17, LARGE).await).await;
    let mut searching = month.bypass(13, LARGE).await;
    searching["web_searches"] = 5.into();
    month.account().add_fee("web search", 0.05);
    month.report(13, searching).await;
    month.at(11).add_fee("file storage", 0.75);
    month.holdgate.crash_and_restart().await;
    month.bypass(0, LARGE).await;
    let before = month.holdgate.spend().await;

    for format in BillFormat::ALL {
        let mut planted = vec![(25, LARGE, "bypassed"), (22, "novel-1", "unpriced")];
        planted.extend([(19, LARGE, "not_billed"), (0, LARGE, "gap")]);
        planted.extend((0..9).map(|days_ago| (days_ago, SMALL, "rate")));
        // This bill has no fees, and its ids put each call on the ledger's day.
        if format != BillFormat::OpenRouterCsv {
            planted.extend([(17, LARGE, "day_boundary"), (16, LARGE, "day_boundary")]);
            planted.extend([(13, LARGE, "tool_fees"), (13, "web search", "tool_fees")]);
            planted.push((11, "file storage", "unmetered"));
        }
        let (status, report) = month.reconcile(format, "").await;
        let mut found = differing(&report);
        found.retain(|row| format != BillFormat::OpenRouterCsv || row[0] != day(13));
        let planted = planted.into_iter().map(|it| [day(it.0), it.1.into(), it.2.into()]);
        assert_eq!((status, found), (3, planted.collect()), "{format:?}");

        for (cause, amount) in [("bypassed", "2.7"), ("unpriced", "3.5"), ("gap", "2.7")] {
            assert_eq!(finding(&report, cause)["difference_usd"], amount, "{format:?} {cause}");
        }
        let findings = report["findings"].as_array().unwrap().iter();
        let explained: Balance = findings.map(|it| money(&it["difference_usd"])).sum();
        assert_eq!(explained, money(&report["difference_usd"]), "{format:?}");
        if format != BillFormat::OpenRouterCsv {
            let rate = finding(&report, "rate");
            let price = json!({"input": "1", "cache_read": "0.1", "output": "7"});
            assert_has(rate, json!({"suggested_price": price, "suggested_discount": null}));
            assert_says(
                &rate["advice"],
                &format!("holdgate reprice mock/{SMALL} --since {}", day(8)),
            );
        }
    }
    assert_eq!(month.reconcile(BillFormat::OpenAiCsv, "--tolerance 0.5").await.0, 0);
    let printed = month.holdgate.printed("reconcile bill --provider mock --admin ADMIN").await;
    assert_says(&printed, "$2.70, bypassed holdgate: The bill has usage that holdgate did not see");
    assert_says(&printed, "beyond the tolerance of 1%");
    assert_eq!(month.holdgate.spend().await, before);
    assert!(!(month.holdgate.stored_bytes() + &month.holdgate.log()).contains("example.com"));
}

#[tokio::test]
async fn the_suggested_discount_makes_the_bill_match() {
    let month = Month::start(ODD).await;
    month.account().set_discount(0.125);
    month.traffic(0..31).await;
    // Even with this call, the day is billed less than it was metered.
    month.at(12);
    month.call(&month.mock.base_url(), LARGE, [40_000, 0, 10_000]).await;
    let bypassed = BTreeSet::from([[day(12), LARGE.into(), "bypassed".into()]]);
    for format in BillFormat::ALL {
        let (status, report) = month.reconcile(format, "").await;
        let mut others = differing(&report);
        others.retain(|row| row[2] != "rate");
        assert_eq!((status, &others), (3, &bypassed), "{format:?}");
        assert_eq!(finding(&report, "rate")["suggested_discount"], 0.125, "{format:?}");
    }

    month.holdgate.reload(&month.config("providers.mock.discount = 0.125")).await.unwrap();
    let (_, report) = month.reconcile(BillFormat::OpenAiCsv, "").await;
    assert_eq!(finding(&report, "rate")["suggested_discount"], 0.125);
    assert_says(&finding(&report, "rate")["advice"], "is set, but these calls were priced before");
    for model in [LARGE, SMALL] {
        month.holdgate.run_json(&format!("reprice mock/{model} --admin ADMIN")).await;
    }
    month.traffic(0..1).await;
    for format in BillFormat::ALL {
        let (status, report) = month.reconcile(format, "").await;
        assert_eq!((status, &differing(&report)), (0, &bypassed), "{format:?}");
    }
    assert_eq!(month.reconcile(BillFormat::OpenAiApi, "").await.1["difference_usd"], "0.14");
}

#[tokio::test]
async fn fetching_follows_every_page_of_either_api() {
    let month = Month::start(ODD).await;
    month.traffic(0..40).await;
    let line = "reconcile --fetch --provider mock --admin ADMIN --tolerance 0";
    for auth in ["bearer", "x-api-key"] {
        let access = format!("providers.mock.auth = '{auth}'\nproviders.mock.admin_key_env =");
        month.holdgate.write_config(&month.config(&format!("{access} 'BILL_KEY'")));
        for (options, rows) in [(String::new(), 62), (format!("--since {}", day(45)), 80)] {
            let report = month.holdgate.run_json(&format!("{line} {options}")).await;
            assert_has(&report, json!({"difference_usd": "0", "notes": []}));
            assert_eq!(report["rows"].as_array().unwrap().len(), rows, "{auth}");
        }
        month.holdgate.write_config(&month.config(&format!("{access} 'PLAIN_KEY'")));
        let refused = month.holdgate.printed(line).await;
        assert!(
            refused.contains("must name an admin key") && !refused.contains("sk-"),
            "{refused}"
        );
    }
    for (more, cause) in
        [("", "needs `admin_key_env`"), ("providers.mock.admin_key_env = 'UNSET'", "$UNSET")]
    {
        month.holdgate.write_config(&month.config(more));
        let output = month.holdgate.run(line).await;
        assert_eq!(output.status.code(), Some(2));
        assert_says(text(&output.stderr), cause);
    }
}

#[tokio::test]
async fn fetching_waits_out_a_rate_limit_and_falls_back_to_anthropic_s_older_report() {
    let result = json!({"amount": "250", "currency": "USD", "model": "m", "cost_type": "tokens"});
    let page = json!({"data": [{"starting_at": "2026-03-01T00:00:00Z", "results": [result]}]});
    let busy = Reply::new(429).header("retry-after", "0");
    let replies = [busy, Reply::new(404), Reply::json(200, page)];
    let site = ScriptedProvider::start(crate::stage::in_turn(replies)).await.unwrap();
    let config = format!(
        "providers.anthropic = {{ base_url = '{}', admin_key_env = 'K' }}",
        site.base_url()
    );
    let holdgate = Holdgate::start_with(&config, &[("K", Account::ADMIN_KEY)]).await;
    let days = "--since 2026-03-01 --until 2026-03-02 --tolerance 1";
    let line = format!("reconcile --fetch --provider anthropic --admin ADMIN {days}");
    assert_eq!(holdgate.run_json(&line).await["billed_usd"], "2.5");
    assert_says(&site.received()[2].path, "/v1/organizations/cost_report?starting_at=2026-03-01");
}
