//! Calls of unknown cost: what they are estimated at, and how they are found again.

use holdgate_ledger::{Calibration, Call, Cost, Ending, Endpoint, Event};
use holdgate_pricing::{Price, Unpriced, Usage, Usd};
use serde_json::json;

use crate::events::{START, call, cents, repriced, unknown};
use crate::folder::{Folder, Opened};

/// Four bytes of request to a token, 100 tokens in and 10 out for a cent, and 50 bytes of stream
/// to a token.
fn calibration(streamed: bool) -> Calibration {
    let folder = Folder::new();
    let ledger = folder.open();
    assert_eq!(ledger.tally().calibration("mock/large"), None);
    let priced = Call { streamed, request_bytes: 400, reply_bytes: 500, ..call(1, "job", START) };
    ledger.store(&[Event::Call(priced), Event::Call(cut_off())]);
    ledger.tally().calibration("mock/large").unwrap()
}

fn cut_off() -> Call {
    let (cost, ending) = (unknown(Unpriced::ClientLeft), Ending::ClientLeft);
    Call { cost, ending, request_bytes: 800, usage: Usage::default(), ..call(2, "job", START) }
}

#[test]
fn a_cut_off_call_is_estimated_from_its_size_and_its_targets_habits() {
    // A token in is a hundredth of a cent, and a token out is a cent.
    let price: Price = serde_json::from_value(json!({"input": 100, "output": 10_000})).unwrap();
    let stream = Call { streamed: true, reply_bytes: 150, ..cut_off() };
    let counted = Usage { input: 70, output: 6, ..Usage::default() };
    for (case, saw_streams, call, (output, input)) in [
        ("a plain call", false, cut_off(), (10, 200)),
        ("a stream", true, stream.clone(), (3, 200)),
        ("the first stream", false, stream.clone(), (5, 200)),
        ("counts that arrived", true, Call { usage: counted, ..stream }, (6, 70)),
        ("an error", true, Call { status: Some(500), ..cut_off() }, (0, 200)),
    ] {
        let cost = calibration(saw_streams).estimated(&call, Some(&price));
        assert_eq!(
            (cost.known(), cost.estimate()),
            (None, Some(Usd::from_units(cents(100 * output + input).units() / 100))),
            "{case}"
        );
    }
}

#[test]
fn without_a_price_the_mean_rate_is_used() {
    let estimate = calibration(false).estimated(&cut_off(), None).estimate().unwrap();
    assert!((estimate.as_f64() - 0.01 * 210.0 / 110.0).abs() < 1e-9, "{estimate}");
}

#[test]
fn other_costs_are_left_as_they_are() {
    let calibration = calibration(false);
    let estimated = Cost::Unknown { why: Unpriced::Timeout, estimate: Some(Usd::ZERO) };
    for cost in [Cost::Unbilled, unknown(Unpriced::NoPrice), unknown(Unpriced::NoUsage), estimated]
    {
        assert_eq!(calibration.estimated(&Call { cost, ..cut_off() }, None), cost);
    }
}

fn costs_from(ledger: &Opened, from: u64) -> Vec<Cost> {
    let (scan, mut costs) = (ledger.view(move |views| views.calls_from(from)), Vec::new());
    let note = |call: Call| {
        costs.push(call.cost);
        Ok(())
    };
    scan.visit(|target| target == "mock/large", note).unwrap();
    costs
}

#[test]
fn a_scan_agrees_with_spend_on_rival_prices_and_withdrawn_calls() {
    let folder = Folder::new();
    let (ledger, kept) = (folder.open(), call(1, "job", START));
    let twin = Call { endpoint: Endpoint::Reported, ..call(2, "job", START) };
    ledger.store(&[Event::Call(kept.clone()), Event::Call(twin.clone()), Event::Withdrawn(twin)]);
    ledger.store(&[2, 3].map(|count| repriced(&kept, Cost::Listed(cents(count)), START)));
    assert_eq!(costs_from(&ledger, 0), [Cost::Listed(cents(2))]);
    assert_eq!(ledger.totals().cost_usd, cents(2));
}

#[test]
fn unsettled_calls_are_found_again_and_an_estimate_is_never_a_cost() {
    let folder = Folder::new();
    let ledger = folder.open();
    let from = ledger.store(&[Event::Call(call(1, "job", START))]);
    let unpriced = Call { cost: unknown(Unpriced::NoPrice), ..call(3, "job", START) };
    ledger.store(&[Event::Call(cut_off()), Event::Call(unpriced.clone())]);
    let left = ledger.view(|views| Ok(views.unsettled()))["mock/large"];
    assert_eq!((left.lacking_a_price, left.lacking_an_estimate, left.from), (1, 1, from));

    let estimated = Cost::Unknown { why: Unpriced::ClientLeft, estimate: Some(cents(30)) };
    let listed = Cost::Listed(cents(4));
    ledger.store(&[repriced(&cut_off(), estimated, START), repriced(&unpriced, listed, START)]);
    assert!(ledger.view(|views| Ok(views.unsettled())).is_empty());
    assert_eq!(costs_from(&ledger, from), [estimated, listed]);
    let totals = ledger.totals();
    assert_eq!((totals.calls, totals.unpriced_calls, totals.estimated_calls), (3, 1, 1));
    assert_eq!((totals.cost_usd, totals.estimate_usd), (cents(5), cents(30)));
}
