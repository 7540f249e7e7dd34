//! Checks the statistics against the reference values in `tests/vectors.json`.
//!
//! Its costs are in micro-USD, except for `max_job_cost`. Plan keys left out take their defaults.

use holdgate_pricing::Usd;
use serde_json::{Value, json};

use crate::sums::VARIABLES;
use crate::{
    ArmSums, Counts, Labels, Monitor, PairedSums, Rules, UnitRow, compare, compare_paired, size,
};

/// The letters of jobs, outcomes, score and cost, with the stored steps in one of each.
const LETTERS: [(char, f64); 4] = [('j', 1.0), ('o', 1.0), ('y', 1e6), ('c', 1e3)];

fn rules(plan: &Value) -> Rules {
    let mut rules = Rules::new(0.05, 0.2, plan["candidates"].as_u64().unwrap_or(1) as usize);
    for (key, value) in plan.as_object().unwrap() {
        let number = || value.as_f64().unwrap();
        match key.as_str() {
            "candidates" => {}
            "margin" => rules.margin = number(),
            "share" => rules.share = number(),
            "base_rate" => rules.base_rate = number(),
            "reporting_rate" => rules.reporting_rate = number(),
            "audit_rate" => rules.labels = Labels::AuditedJudge { audit_rate: number() },
            "max_units" => rules.max_units = value.as_u64(),
            "max_job_cost" => rules.max_job_cost = Some(Usd::nearest(number())),
            "cost_metric" => rules.cost_metric = serde_json::from_value(value.clone()).unwrap(),
            "missing_outcome" => {
                rules.missing_outcome = serde_json::from_value(value.clone()).unwrap()
            }
            _ => panic!("unknown plan key {key}"),
        }
    }
    rules
}

fn arm(stats: &Value) -> ArmSums {
    let whole = |key: &str| stats[key].as_u64().unwrap_or(0);
    let (n, o, s, c) = (whole("units"), whole("reported"), whole("successes"), whole("cost_sum"));
    let of_jobs = json!({
        "j": n, "o": o, "y": s, "c": c, "jj": n, "jo": o, "jy": s, "jc": c, "oo": o, "oy": s,
        "oc": c - whole("cost_missing_sum"), "yy": s, "yc": whole("cost_success_sum"),
        "cc": whole("cost_sq_sum"),
    });
    let sums = stats.get("sums").unwrap_or(&of_jobs);
    let stored = |key: String, steps: f64| (sums[key].as_f64().unwrap() * steps).round() as u128;
    let mut arm = ArmSums { units: n, reported: o, ..ArmSums::default() };
    let mut pair = 0;
    for (index, (left, steps)) in LETTERS.into_iter().enumerate() {
        arm.totals[index] = stored(left.into(), steps);
        for (right, more_steps) in &LETTERS[index..] {
            arm.products[pair] = stored(format!("{left}{right}"), steps * more_steps);
            pair += 1;
        }
        pair += VARIABLES - LETTERS.len();
    }
    arm.cost_max = Usd::nearest(whole("cost_max") as f64 / 1e6);
    arm.total = UnitRow {
        jobs: arm.totals[0] as u64,
        outcomes: arm.totals[1] as u64,
        calls: whole("calls"),
        unpriced_calls: whole("unpriced_calls"),
        ..UnitRow::default()
    };
    if let Some(mut judge) = stats["judge"].as_object().cloned() {
        arm.passed = judge.remove("passed").unwrap().as_u64().unwrap();
        arm.total.audit = serde_json::from_value(judge.into()).unwrap();
    }
    arm
}

fn paired(stats: &Value) -> PairedSums {
    let whole = |value: &Value| u128::from(value.as_u64().unwrap());
    let side = |name: &str| {
        let mut side = stats[name].clone();
        side["units"] = stats["tasks"].clone();
        side["successes"] = json!(whole(&stats["both"]) + whole(&stats[format!("{name}_only")]));
        arm(&side)
    };
    let mut sums = PairedSums {
        control: side("control"),
        candidate: side("candidate"),
        ..PairedSums::default()
    };
    for index in 0..VARIABLES {
        sums.cross[0][index] = sums.candidate.totals[index];
        sums.cross[index][0] = sums.control.totals[index];
    }
    sums.cross[2][2] = whole(&stats["both"]) * 10u128.pow(12);
    sums.cross[2][3] = whole(&stats["candidate"]["cost_other_success_sum"]) * 10u128.pow(9);
    sums.cross[3][2] = whole(&stats["control"]["cost_other_success_sum"]) * 10u128.pow(9);
    sums.cross[3][3] = whole(&stats["cost_product_sum"]) * 10u128.pow(6);
    sums
}

fn monitored(rules: &Rules, blocks: &Value) -> Value {
    let counts = |arm: &Value| serde_json::from_value::<Counts>(arm.clone()).unwrap();
    let mut monitor = Monitor::default();
    let harm = blocks.as_array().unwrap().iter().find_map(|block| {
        monitor.observe(rules, counts(&block["control"]), counts(&block["candidate"]))
    });
    let mut answer = json!(harm);
    answer["rollback"] = harm.is_some().into();
    answer
}

fn assert_agrees(got: &Value, want: &Value, path: &str) {
    match (got.as_f64(), want) {
        (_, Value::Object(fields)) => {
            for (key, want) in fields {
                assert_agrees(&got[key], want, &format!("{path}.{key}"));
            }
        }
        (Some(got), Value::Number(want)) => {
            let want = want.as_f64().unwrap();
            let slack =
                if path.ends_with("more_units") { 1.0 } else { (want.abs() * 1e-7).max(1e-9) };
            assert!((got - want).abs() <= slack, "{path}: got {got}, want {want}");
        }
        _ => assert_eq!(got, want, "{path}"),
    }
}

#[test]
fn every_vector_agrees() {
    let vectors: Vec<Value> = serde_json::from_str(include_str!("../tests/vectors.json")).unwrap();
    assert_eq!(vectors.len(), 47);
    for vector in vectors {
        let (mut rules, stats) = (rules(&vector["plan"]), &vector["stats"]);
        if stats["control"].get("judge").is_some() {
            rules.labels = Labels::AuditedJudge { audit_rate: rules.audit_rate().unwrap_or(0.0) };
        }
        let got = match vector["kind"].as_str().unwrap() {
            "randomised" => {
                json!(compare(&rules, &arm(&stats["control"]), &arm(&stats["candidate"]), true))
            }
            "paired" => json!(compare_paired(&rules, &paired(stats))),
            "monitor" => monitored(&rules, stats),
            "planner" => json!(size(&rules)),
            kind => panic!("unknown kind {kind}"),
        };
        assert_agrees(&got, &vector["expect"], vector["name"].as_str().unwrap());
    }
}
