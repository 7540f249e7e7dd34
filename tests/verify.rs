//! `holdgate verify`, through the executable.
#![cfg(test)]

use std::fs;
use std::process::Command;

use holdgate_holdout::plan::{PlanSpec, digest};
use holdgate_holdout::record::{LookEvidence, Record, UnitEvidence};
use holdgate_holdout::{ArmSums, Score, Target, UnitRow, compare, conclude};
use holdgate_pricing::Usd;
use serde_json::{Value, json};

/// Both arms succeed four times in five, and the candidate costs a quarter.
fn record(label: &str, jobs: u64, max_job_cost: Option<u32>) -> Value {
    let spec = json!({
        "route": "support", "candidate": "p/<b>small", "margin": 0.1, "min_saving": 0.2, "seed": 42,
        "outcome_window": "1h", "max_job_cost": max_job_cost,
    });
    let spec: PlanSpec = serde_json::from_value(spec).unwrap();
    let plan = spec.freeze("try-small", Target::new("p/large"), 0).unwrap();
    let mut sums = [ArmSums::default(), ArmSums::default()];
    let unit = |job: u64| {
        let id = format!("job-{job}");
        let arm = plan.assigner().arm(id.as_bytes());
        let row = UnitRow {
            jobs: 1,
            outcomes: 1,
            score: Score::from(!job.is_multiple_of(5)).millionths(),
            cost: Usd::nearest([0.4, 0.1][arm]),
            calls: 1,
            ..UnitRow::default()
        };
        sums[arm].add(&row);
        UnitEvidence { id, arm: ["control", "candidate"][arm].into(), row }
    };
    let units = (0..jobs).map(unit).collect();
    let comparison = compare(&plan.rules(), &sums[0], &sums[1], true);
    let conclusion = conclude(&plan.rules(), &sums[0], &[("candidate", &comparison)]);
    let look = LookEvidence {
        cutoff: "2026-03-01T12:00:00Z".parse().unwrap(),
        log_position: jobs,
        min_duration_passed: true,
        stopped: false,
        unrecorded_calls: 0,
        comparisons: [("candidate".into(), comparison)].into(),
        units,
    };
    json!(Record::new(
        &plan.to_json(),
        label,
        conclusion.verdict.is_final(),
        vec![look],
        conclusion
    ))
}

fn adopted() -> Value {
    record("verified", 800, None)
}

/// Redoes the digests as `docs/method.md` describes them.
fn resealed(mut record: Value) -> Value {
    record["plan_digest"] = digest(record["plan"].as_str().unwrap()).into();
    record["evidence_digest"] = digest(record["evidence"].to_string()).into();
    let mut statement = record.as_object().unwrap().clone();
    statement.retain(|key, _| !["digest", "plan", "evidence"].contains(&key.as_str()));
    record["digest"] = digest(json!(statement).to_string()).into();
    record
}

struct Run {
    status: i32,
    printed: String,
    card: Option<String>,
}

fn verify(file: impl AsRef<[u8]>, flags: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("record.json"), file).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_holdgate"))
        .current_dir(&folder)
        .args(["verify", "record.json", "--card", "card.html"])
        .args(flags)
        .output()
        .unwrap();
    Run {
        status: output.status.code().unwrap(),
        printed: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        card: fs::read_to_string(folder.path().join("card.html")).ok(),
    }
}

#[test]
fn an_honest_record_holds_however_it_was_saved() {
    let record = adopted();
    assert_eq!(resealed(record.clone()), record);
    let mut sorted = record.clone();
    sorted.sort_all_objects();
    let from_powershell = format!("\u{feff}{record:#}").replace('\n', "\r\n");
    for file in [
        record.to_string().into_bytes(),
        sorted.to_string().into_bytes(),
        from_powershell.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        let run = verify(file, &["--digest", record["digest"].as_str().unwrap()]);
        assert_eq!(run.status, 0, "{}", run.printed);
        assert!(run.printed.contains("try-small: adopt (verified, final)"), "{}", run.printed);
    }
}

#[test]
fn a_changed_record_fails_and_gets_no_card() {
    let honest = adopted();
    let other_arm = match honest["evidence"][0]["units"][1]["arm"].as_str() {
        Some("control") => "candidate",
        _ => "control",
    };
    let wider = honest["plan"].as_str().unwrap().replace("\"margin\":0.1", "\"margin\":0.2");
    for (pointer, value, complaint) in [
        ("/evidence/0/units/1/successes", json!(0), "quality.diff"),
        ("/evidence/0/units/1/cost_usd", json!("0.3"), "cost.saving"),
        ("/evidence/0/units/1/arm", json!(other_arm), "unit `job-1` is in"),
        ("/plan", json!(wider), "quality.lower"),
        ("/result/verdict", json!("reject_cost"), "result.verdict"),
        ("/result/verdict", json!("approved"), "unknown variant"),
    ] {
        let mut forged = honest.clone();
        *forged.pointer_mut(pointer).unwrap() = value;
        for forged in [forged.clone(), resealed(forged)] {
            let run = verify(forged.to_string(), &[]);
            assert_eq!((run.status, run.card), (1, None), "{pointer}");
            assert!(run.printed.contains(complaint), "{complaint}: {}", run.printed);
        }
    }
}

#[test]
fn a_pinned_digest_catches_a_record_made_anew() {
    let pinned = adopted()["digest"].as_str().unwrap().to_owned();
    let run = verify(record("verified", 900, None).to_string(), &["--json", "--digest", &pinned]);
    assert_eq!((run.status, run.card), (1, None));
    assert!(run.printed.contains("\"holds\": false") && run.printed.contains("not the pinned"));
}

#[test]
fn a_key_that_no_digest_covers_cannot_be_added() {
    let gate = "/result/comparisons/candidate/cost";
    for pointer in ["", "/result", gate, "/result/totals/0/control", "/evidence/0/units/0"] {
        let mut record = adopted();
        record.pointer_mut(pointer).unwrap()["audited"] = true.into();
        let run = verify(record.to_string(), &[]);
        assert_eq!(run.status, 1, "{pointer}");
        assert!(run.printed.contains("unknown field `audited`"), "{pointer}: {}", run.printed);
    }
}

#[test]
fn a_file_that_is_no_record_is_bad_input() {
    let whole = adopted().to_string();
    for file in ["", "task,arm", "{}", r#"{"format": "holdgate-record/9"}"#, &whole[..900]] {
        let run = verify(file, &[]);
        assert_eq!((run.status, run.card), (2, None), "{}", run.printed);
    }
}

#[test]
fn the_card_quotes_bounds_and_only_what_was_verified() {
    let mut record = adopted();
    record["result"]["summary"] = "Signed off by the board.".into();
    let record = resealed(record);
    let run = verify(record.to_string(), &[]);
    let card = run.card.unwrap();
    let lower = record["result"]["comparisons"]["candidate"]["cost"]["lower"].as_f64().unwrap();
    let least = format!("at least {}% less", (lower * 1000.0).floor() / 10.0);
    for part in [&least, "The saving is uncapped", "labels", record["digest"].as_str().unwrap()] {
        assert!(card.contains(part), "{part}");
    }
    for part in ["the board", "<b>", "synthetic", "Not final", "<script", "http:", "https:"] {
        assert!(!card.contains(part) && !run.printed.contains(part), "{part}");
    }
}

#[test]
fn the_card_says_when_data_is_synthetic_and_the_test_still_runs() {
    let card = verify(record("synthetic", 60, Some(2)).to_string(), &[]).card.unwrap();
    for part in ["Demo data (synthetic)", "Not final", "Not enough evidence", "$2.00"] {
        assert!(card.contains(part), "{part}");
    }
    assert!(!card.contains("uncapped") && !card.contains("% less"));
}
