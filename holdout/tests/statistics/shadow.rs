//! A shadow test's plan, its gate against the published vectors, its verdicts and its record.

use holdgate_holdout::plan::{Plan, PlanSpec};
use holdgate_holdout::shadow::record::{CandidateEvidence, Record};
use holdgate_holdout::shadow::{
    Edge, Evidence, Finding, Gate, JobCost, Pair, Review, Scores, SecondAnswer, Standing, compare,
    conclude,
};
use holdgate_holdout::{Comparison, PlanError, Reason, Target, Verdict};
use holdgate_pricing::Usd;
use serde_json::{Value, json};

fn frozen(changes: Value) -> Result<Plan, PlanError> {
    let mut spec = json!({
        "mode": "shadow", "route": "r", "candidate": "p/small", "margin": 0.05, "min_saving": 0.2,
        "differences": "review", "spend_limit_usd": 20,
    });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value::<PlanSpec>(spec).unwrap().freeze("try", Target::new("p/large"), 7)
}

/// A pair whose candidate costs `cents` against control's 100.
fn pair(finding: Finding, review: Review, cents: Option<u32>) -> Pair {
    let [control, candidate] = [Some(100), cents].map(|cents| {
        let mut cost = JobCost::default();
        cost.add_call(cents.map(|it| Usd::nearest(f64::from(it) / 100.0)), None);
        cost
    });
    let mut pair = Pair::new(finding, control, candidate);
    pair.review = review;
    pair
}

fn same(cents: Option<u32>) -> Pair {
    pair(Finding::Same, Review::NotDrawn, cents)
}

fn different(review: Review) -> Pair {
    pair(Finding::Different, review, Some(10))
}

fn evidence(plan: &Plan, runs: &[(usize, Pair)]) -> Evidence {
    let mut evidence = Evidence::default();
    runs.iter()
        .for_each(|(pairs, pair)| (0..*pairs).for_each(|_| evidence.add(&plan.gate(), pair)));
    evidence
}

fn compared(runs: &[(usize, Pair)], has_ended: bool) -> Comparison {
    let plan = frozen(json!({})).unwrap();
    compare(&plan, &evidence(&plan, runs), Standing::new(has_ended, true))
}

#[test]
fn the_gate_meets_every_vector() {
    let vectors: Vec<Value> = serde_json::from_str(include_str!("../shadow-vectors.json")).unwrap();
    assert_eq!(vectors.len(), 16);
    for vector in vectors {
        let (plan, expected) = (&vector["plan"], &vector["expect"]);
        let number = |key: &str, default| plan[key].as_f64().unwrap_or(default);
        let gate = Gate::new(
            number("margin", 0.0),
            number("alpha", 0.05),
            number("candidates", 1.0) as usize,
        )
        .audited(number("audit_rate", 1.0), plan["judged"] == true);
        let (mut scores, edge) =
            (Scores::default(), |it: &Value| Some(Edge::ALL[(it.as_i64()? + 1) as usize]));
        for cell in vector["cells"].as_array().unwrap() {
            let (pairs, score) =
                (cell["pairs"].as_f64().unwrap(), edge(&cell["known"]).or(edge(&cell["judge"])));
            match cell["drawn"] == true {
                true => scores.add_drawn(score.unwrap(), edge(&cell["label"]), pairs),
                false => scores.add_plain(score.unwrap(), pairs),
            }
        }
        let (lower, upper) = gate.bounds(&scores);
        for (key, bound) in [("lower", lower), ("upper", upper)] {
            assert!(
                (bound - expected[key].as_f64().unwrap()).abs() < 1e-9,
                "{key} is {bound} in {vector}"
            );
        }
        assert_eq!(gate.state(&scores).to_string(), expected["state"], "{vector}");
    }
}

#[test]
fn the_first_rule_that_applies_gives_the_verdict() {
    use Verdict::{
        Adopt, Incomplete, Inconclusive, InsufficientEvidence, RejectCost, RejectQuality,
    };
    let (cheap, refused) = (same(Some(10)), pair(Finding::Refused, Review::NotDrawn, None));
    let waiting = [(50, cheap), (1, different(Review::Waiting))];
    for (runs, has_ended, verdict, reason) in [
        (&[(19, refused)][..], true, InsufficientEvidence, Reason::TooFewOutcomes),
        (&[(20, refused)], false, RejectQuality, Reason::QualityWorse),
        (&[(200, cheap), (3, same(None))], false, Incomplete, Reason::UnpricedCalls),
        (&[(50, same(Some(200)))], false, RejectCost, Reason::SavingTooSmall),
        (&[(108, cheap)], false, Adopt, Reason::BothGatesPass),
        (&waiting, true, InsufficientEvidence, Reason::LabelsWaiting),
        (&[(107, cheap)], true, Inconclusive, Reason::QualityOpen),
        (&[(108, same(Some(80)))], true, Inconclusive, Reason::CostOpen),
        (&[(107, cheap)], false, InsufficientEvidence, Reason::QualityOpen),
    ] {
        let comparison = compared(runs, has_ended);
        assert_eq!((comparison.verdict, comparison.reason), (verdict, reason));
    }
    let plan = frozen(json!({})).unwrap();
    let early = compare(&plan, &evidence(&plan, &[(108, cheap)]), Standing::new(false, false));
    assert_eq!((early.verdict, early.reason), (InsufficientEvidence, Reason::MinDuration));
}

#[test]
fn only_a_prefix_may_leave_out_the_pairs_that_wait() {
    let (cheap, waiting) = ((108, same(Some(10))), (30, different(Review::Waiting)));
    assert_eq!(compared(&[cheap, waiting], false).verdict, Verdict::Adopt);
    assert_eq!(compared(&[waiting, cheap], false).reason, Reason::LabelsWaiting);
    for missing in [different(Review::Missed), pair(Finding::Lost, Review::NotDrawn, Some(10))] {
        let gate = compared(&[(30, missing), cheap], false).quality.unwrap();
        let bounds_if = |edge| {
            compared(&[(30, different(Review::Labelled(edge))), cheap], false).quality.unwrap()
        };
        assert!((gate.lower - bounds_if(Edge::Worse).lower).abs() < 1e-12);
        assert!((gate.upper - bounds_if(Edge::Better).upper).abs() < 1e-12);
    }
}

#[test]
fn free_text_under_repeat_points_to_a_judge() {
    let plan = frozen(json!({"differences": "repeat"})).unwrap();
    for (second, points_to_a_judge) in
        [(SecondAnswer::LikeNeither, true), (SecondAnswer::LikeItsFirst, false)]
    {
        let pairs =
            evidence(&plan, &[(30, pair(Finding::Repeated(second), Review::NotDrawn, Some(10)))]);
        let comparison = compare(&plan, &pairs, Standing::new(false, true));
        let conclusion = conclude(&plan, &[("candidate", &comparison, pairs.counts())]);
        assert_eq!(conclusion.verdict, Verdict::RejectQuality);
        assert_eq!(conclusion.summary.contains("did not repeat itself"), points_to_a_judge);
    }
}

#[test]
fn a_shadow_plan_has_its_own_defaults_and_a_bad_value_names_its_key() {
    let plan = json!(frozen(json!({})).unwrap());
    let defaults =
        ["method", "share", "outcome_window", "keep_text", "cost_metric", "planned_max_units"];
    assert_eq!(
        json!(defaults.map(|key| &plan[key])),
        json!(["holdgate-shadow/1", 1.0, "2m", "14d", "per_job", 4000])
    );
    for (changes, key) in [
        (json!({"differences": null}), "differences"),
        (json!({"spend_limit_usd": null}), "spend_limit_usd"),
        (json!({"mode": null}), "outcome_window"),
        (json!({"mode": "live", "outcome_window": "1h"}), "differences"),
        (json!({"share": 1.5}), "share"),
        (json!({"unit": "user"}), "unit"),
        (json!({"extract": "("}), "extract"),
        (json!({"extract": "a", "fields": ["b"]}), "extract"),
        (json!({"fields": ["a..b"]}), "fields"),
        (json!({"audit_rate": 0.2}), "audit_rate"),
        (json!({"differences": "judge"}), "audit_rate"),
        (json!({"differences": "judge", "trust_judge": true, "on_adopt": "promote"}), "on_adopt"),
        (json!({"then": {"share": 0.1}}), "then"),
        (json!({"then": {"outcome_window": "1h", "shar": 0.1}}), "then"),
        (json!({"then": {"outcome_window": "1h", "route": "other"}}), "then"),
    ] {
        assert_eq!(frozen(changes.clone()).unwrap_err().key, key, "{changes}");
    }
}

#[test]
fn a_record_holds_until_any_part_of_it_changes() {
    let plan = frozen(json!({})).unwrap();
    let runs = [(150, same(Some(10))), (1, different(Review::Labelled(Edge::Worse)))];
    let record_of = |runs: &[(usize, Pair)]| {
        let (sums, standing) = (evidence(&plan, runs), Standing::new(false, true));
        let conclusion =
            conclude(&plan, &[("candidate", &compare(&plan, &sums, standing), sums.counts())]);
        let pairs = runs.iter().flat_map(|(pairs, pair)| vec![*pair; *pairs]).zip(0..);
        let pairs = pairs.map(|(pair, number)| (format!("job-{number}"), pair)).collect();
        let read = CandidateEvidence::new(Default::default(), standing, false, pairs);
        Record::new(
            (&plan, &plan.to_json()),
            "verified",
            true,
            [("candidate".into(), read)].into(),
            conclusion,
        )
    };
    let record = json!(record_of(&runs));
    let verify = |json: Value| serde_json::from_value::<Record>(json).ok()?.verify(None).ok();
    assert_eq!(verify(record.clone()).unwrap().conclusion.verdict, Verdict::Adopt);
    for (path, value) in [
        ("/evidence/candidate/pairs/150/1/review", json!({"labelled": "better"})),
        ("/evidence/candidate/pairs/3/1/candidate/cost", json!("0.01")),
        ("/result/comparisons/candidate/quality/lower", json!(0.0)),
        ("/result/scope", json!("call")),
        ("/label", json!("synthetic")),
    ] {
        let mut changed = record.clone();
        *changed.pointer_mut(path).unwrap() = value;
        assert!(verify(changed).is_none(), "{path}");
    }
    let dodged = record_of(&[runs[0], (1, different(Review::NotDrawn))]).verify(None).unwrap_err();
    assert!(dodged.to_string().contains("`job-150` of `candidate` is not reviewed"), "{dodged}");
}
