//! Tests of an experiment's record, and of its verification.

use holdgate_pricing::Usd;
use serde_json::{Value, json};

use super::*;
use crate::plan::{CONTROL, Plan, PlanSpec};
use crate::{Score, Target, Verdict, compare, conclude};

fn plan(candidates: Value) -> Plan {
    plan_with(candidates, json!({}))
}

fn plan_with(candidates: Value, keys: Value) -> Plan {
    let mut spec = json!({
        "route": "r", "candidates": candidates, "margin": 0.1, "min_saving": 0.2, "seed": 42,
        "outcome_window": "1h",
    });
    spec.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let spec: PlanSpec = serde_json::from_value(spec).unwrap();
    spec.freeze("try", Target::new("p/large"), 0).unwrap()
}

/// Makes a look in which candidates cost a quarter of control, and four jobs in five succeed,
/// except for a candidate named `bad`.
fn look(plan: &Plan, candidate: &str, jobs: u64, stopped: bool) -> (LookEvidence, ArmSums) {
    let mut sums = [ArmSums::default(), ArmSums::default()];
    let mut units = Vec::new();
    for job in 0..jobs {
        let id = format!("job-{job}");
        let (arm, _) = plan.arms().nth(plan.assigner().arm(id.as_bytes())).unwrap();
        let Some(side) = [CONTROL, candidate].iter().position(|name| *name == arm) else {
            continue;
        };
        let row = UnitRow {
            jobs: 1,
            outcomes: 1,
            score: Score::from((job % 5 == 0) == (arm == "bad")).millionths(),
            cost: Usd::nearest([0.04, 0.01][side] * (1 + job % 3) as f64),
            calls: 2,
            ..UnitRow::default()
        };
        // People overturn one pass in fifty.
        let human = Score::from(row.score > 0 && job % 50 != 1);
        let row = if plan.is_audited(id.as_bytes()) { row.with_audit(Some(human)) } else { row };
        sums[side].add(&row);
        units.push(UnitEvidence { id, arm: arm.into(), row });
    }
    let open = compare(&plan.rules(), &sums[0], &sums[1], true);
    let look = LookEvidence {
        cutoff: Timestamp::from_second(jobs as i64).unwrap(),
        log_position: jobs,
        min_duration_passed: true,
        stopped,
        unrecorded_calls: 0,
        comparisons: [(candidate.into(), if stopped { open.closed() } else { open })].into(),
        units,
    };
    (look, sums[0].clone())
}

fn record(plan: &Plan, looks: Vec<(LookEvidence, ArmSums)>) -> Record {
    let (looks, controls): (Vec<_>, Vec<_>) = looks.into_iter().unzip();
    let comparisons: Vec<_> = looks
        .iter()
        .flat_map(|look| &look.comparisons)
        .map(|(name, comparison)| (name.as_str(), comparison))
        .collect();
    let conclusion = conclude(&plan.rules(), controls.last().unwrap(), &comparisons);
    Record::new(&plan.to_json(), "verified", true, looks, conclusion)
}

fn adopted() -> Record {
    let plan = plan(json!({"small": "p/small"}));
    record(&plan, vec![look(&plan, "small", 800, false)])
}

fn resealed(mut record: Record) -> Record {
    record.statement.plan_digest = digest(&record.plan);
    record.statement.evidence_digest = digest_of(&record.evidence);
    record.digest = digest_of(&record.statement);
    record
}

fn first_unit(record: &mut Record) -> &mut UnitEvidence {
    &mut record.evidence[0].units[0]
}

fn comparison(record: &mut Record) -> &mut Comparison {
    record.statement.result.comparisons.get_mut("small").unwrap()
}

#[test]
fn a_record_reads_back_and_holds() {
    let text = serde_json::to_string_pretty(&adopted()).unwrap();
    let record: Record = serde_json::from_str(&text).unwrap();
    assert_eq!(record, adopted());
    let verified = record.verify(Some(record.digest())).unwrap();
    assert_eq!(verified.conclusion.verdict, Verdict::Adopt);
    assert_eq!(verified.control.units + verified.candidates["small"].sums.units, 800);
    assert_eq!(verified.control.cost_max, Usd::nearest(0.12));
}

#[test]
fn units_are_sorted_and_leave_out_zeros() {
    let units = &json!(adopted())["evidence"][0]["units"];
    assert_eq!(units[2]["id"], "job-10");
    let keys: Vec<_> = units[0].as_object().unwrap().keys().collect();
    assert_eq!(keys, ["id", "arm", "jobs", "outcomes", "cost_usd", "calls"]);
    assert_eq!(units[1]["successes"], json!(1));
}

#[test]
fn a_misspelt_key_is_refused() {
    for pointer in ["", "/result", "/evidence/0", "/evidence/0/units/0"] {
        let mut record = json!(adopted());
        record.pointer_mut(pointer).unwrap()["approved"] = json!(true);
        assert!(serde_json::from_value::<Record>(record).is_err(), "{pointer}");
    }
}

#[test]
fn every_change_fails_with_or_without_new_digests() {
    type Change = fn(&mut Record);
    fn edit_plan(record: &mut Record, from: &str, to: &str) {
        record.plan = record.plan.replace(from, to);
    }
    let changes: [(Change, &str); 18] = [
        (|r| first_unit(r).row.score = 1_000_000, "quality.diff"),
        (|r| first_unit(r).row.cost += Usd::from_units(1), "cost_usd"),
        (|r| first_unit(r).row.score = 2_000_000, "more successes than outcomes"),
        (|r| first_unit(r).row.jobs = 2, "several jobs"),
        (|r| first_unit(r).arm = "other".into(), "its draw assigns it"),
        (|r| first_unit(r).id = "job-1".into(), "appears twice"),
        (|r| _ = r.evidence[0].units.pop(), "units`"),
        (|r| r.evidence.clear(), "no look"),
        (|r| r.evidence[0].candidates.clear(), "exactly once"),
        (|r| r.evidence[0].min_duration_passed = false, "result.verdict"),
        (|r| edit_plan(r, "\"margin\":0.1", "\"margin\":0.11"), "quality.lower"),
        (|r| edit_plan(r, "\"min_saving\":0.2", "\"min_saving\":0.9"), "result.verdict"),
        (|r| edit_plan(r, "\"seed\":42", "\"seed\":43"), "more like these"),
        (|r| r.statement.result.conclusion.verdict = Verdict::RejectCost, "result.verdict"),
        (|r| comparison(r).cost.as_mut().unwrap().lower = Some(0.9), "cost.lower"),
        (|r| r.statement.label = "audited".into(), "`label`"),
        (|r| r.statement.method = "holdgate/3".into(), "knows only"),
        (|r| r.statement.method = "holdgate/1".into(), "the plan's method is `holdgate/2`"),
    ];
    let honest = adopted();
    for (change, complaint) in changes {
        let mut forged = honest.clone();
        change(&mut forged);
        for forged in [forged.clone(), resealed(forged)] {
            let found = forged.verify(None).unwrap_err().to_string();
            assert!(found.contains(complaint), "{complaint}: {found}");
        }
    }
}

#[test]
fn a_change_that_still_follows_needs_the_pinned_digest() {
    let honest = adopted();
    let mut forged = honest.clone();
    forged.plan = forged.plan.replace("p/small", "p/other");
    assert!(forged.verify(None).unwrap_err().to_string().contains("`plan_digest`"));
    let forged = resealed(forged);
    assert!(forged.verify(None).is_ok());
    assert!(forged.verify(Some(honest.digest())).unwrap_err().to_string().contains("pinned"));
}

#[test]
fn wording_and_last_bits_may_differ_but_are_not_passed_on() {
    let mut record = adopted();
    record.statement.result.conclusion.summary = "Approved by everyone.".into();
    let quality = comparison(&mut record).quality.as_mut().unwrap();
    quality.lower = quality.lower.next_up();
    assert!(record.verify(None).is_err());
    let verified = resealed(record).verify(None).unwrap();
    assert_eq!(verified.conclusion, adopted().verify(None).unwrap().conclusion);
}

#[test]
fn a_rejected_candidate_keeps_its_look_when_the_rest_is_stopped() {
    let plan = plan(json!({"bad": "p/bad", "small": "p/small"}));
    let looks = vec![look(&plan, "bad", 150, false), look(&plan, "small", 180, true)];
    let verified = record(&plan, looks).verify(None).unwrap();
    assert_eq!(verified.candidates["bad"].comparison.verdict, Verdict::RejectQuality);
    assert_eq!(verified.conclusion.verdict, Verdict::Inconclusive);
    assert!(verified.candidates["bad"].control.units < verified.control.units);
}

fn judged(keys: Value) -> Record {
    let plan = plan_with(json!({"small": "p/small"}), keys);
    record(&plan, vec![look(&plan, "small", 1500, false)])
}

#[test]
fn an_audit_reads_back_and_cannot_be_chosen_or_changed() {
    type Change = fn(&mut UnitRow);
    let honest = judged(json!({"outcome_source": "judge", "audit_rate": 0.3}));
    let read: Record = serde_json::from_str(&json!(honest).to_string()).unwrap();
    assert_eq!(read.verify(Some(honest.digest())).unwrap().conclusion.verdict, Verdict::Adopt);
    let changes: [(u32, Change, &str); 5] = [
        (0, |row| *row = row.with_audit(Some(Score::PASS)), "its draw leaves it out"),
        (1, |row| row.audit = crate::Audit::default(), "its draw puts it there"),
        (1, |row| *row = row.with_audit(Some(Score::PASS)), "quality.diff"),
        (1, |row| row.score = 1_000_000, "does not fit the judge's label"),
        (1, |row| row.audit.fail_fail = 2, "does not fit the judge's label"),
    ];
    for (drawn, change, complaint) in changes {
        let mut forged = honest.clone();
        let mut rows = forged.evidence[0].units.iter_mut().map(|unit| &mut unit.row);
        change(rows.find(|row| row.audit.drawn == drawn && row.score == 0).unwrap());
        let found = resealed(forged).verify(None).unwrap_err().to_string();
        assert!(found.contains(complaint), "{complaint}: {found}");
    }
}

#[test]
fn a_trusted_judge_gives_an_estimate_and_never_a_verified_result() {
    let mut record = judged(json!({"outcome_source": "judge", "trust_judge": true}));
    assert!(record.verify(None).unwrap_err().to_string().contains("only an `estimate`"));
    record.statement.label = "estimate".into();
    assert_eq!(resealed(record).verify(None).unwrap().conclusion.verdict, Verdict::Adopt);
}
