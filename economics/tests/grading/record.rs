use holdgate_economics::record::{JobEvidence, Record};
use holdgate_economics::{Decision, Judged};
use holdgate_holdout::plan::digest;
use serde_json::{Value, json};

use crate::agent::*;

fn record() -> Value {
    let mut work = jobs(25, "0.1", 24);
    work[0].judged = Some(Judged { passed: true, key: Judged::key_of("job-00"), stratum: None });
    let began = "2026-01-01T00:00:00Z".parse().unwrap();
    let evidence = (0..).zip(work).map(|(nth, facts)| JobEvidence {
        task: format!("job-{nth:02}"),
        began,
        facts,
    });
    json!(Record::new(scope(json!({})), evidence.collect()))
}

/// As a forger would, who knows how digests are made.
pub(crate) fn with_fresh_digests(mut record: Value) -> Value {
    record["scope"]["version"]["digest"] =
        digest(record["scope"]["version"]["contract"].to_string()).into();
    record["evidence_digest"] = digest(record["evidence"].to_string()).into();
    let mut statement = record.clone();
    statement.as_object_mut().unwrap().retain(|key, _| key != "digest" && key != "evidence");
    record["digest"] = digest(statement.to_string()).into();
    record
}

pub(crate) fn verify(record: &Value, pin: Option<&str>) -> Result<Decision, String> {
    let record: Record = serde_json::from_str(&record.to_string()).map_err(|it| it.to_string())?;
    record.verify(pin).map(|it| it.scorecard.decision).map_err(|it| it.to_string())
}

#[test]
fn any_change_fails_with_or_without_fresh_digests() {
    let honest = record();
    assert_eq!(
        verify(&with_fresh_digests(honest.clone()), honest["digest"].as_str()),
        Ok(Decision::Scale)
    );
    for (place, value, complaint) in [
        ("/evidence/3/facts/spend_usd", json!("0.100000000001"), "spend_usd"),
        ("/evidence/3/facts/outcome/score_millionths", json!(0), "success_rate"),
        ("/evidence/3/task", json!("job-04"), "listed twice"),
        ("/evidence/3/began_at", json!("2031-01-01T00:00:00Z"), "outside the window"),
        ("/evidence/0/facts/judged/key", json!(1), "audit key"),
        ("/scope/version/contract/min_success_rate", json!(0.99), "decision"),
        ("/scope/synthetic", json!(true), "labels"),
        ("/result/decision", json!("STOP"), "decision"),
    ] {
        let mut forged = honest.clone();
        *forged.pointer_mut(place).unwrap() = value;
        assert!(verify(&forged, None).unwrap_err().contains("digest"), "{place}");
        let problem = verify(&with_fresh_digests(forged), None).unwrap_err();
        assert!(problem.contains(complaint), "{place}: {problem}");
    }
}

#[test]
fn a_pinned_digest_catches_what_leaves_the_result_as_it_was() {
    let (honest, mut forged) = (record(), record());
    forged["evidence"][3]["task"] = "another".into();
    let forged = with_fresh_digests(forged);
    assert!(verify(&forged, None).is_ok());
    assert!(verify(&forged, honest["digest"].as_str()).unwrap_err().contains("pinned"));
}
