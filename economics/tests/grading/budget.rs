use holdgate_economics::{BudgetUse, Decision, Grade, Scope};
use serde_json::json;

use crate::agent::*;

#[test]
fn a_budget_tracks_in_its_first_period_and_is_never_prorated() {
    for (spent, unpriced, days, grade, decision, reason) in [
        ("3.2", 0, 2, Grade::Tracking, Decision::Scale, "$3.20 of $400.00, 2 days in"),
        ("399", 0, 1, Grade::Tracking, Decision::Scale, "$399.00 of $400.00, 1 day in"),
        ("400.001", 0, 2, Grade::Misses, Decision::Assist, "$400.001 of $400 in the last 30d"),
        ("400", 0, 30, Grade::Meets, Decision::Scale, "$400.00 of $400.00 in the last 30d"),
        ("401", 1, 30, Grade::Misses, Decision::Assist, "$401.00 of $400.00"),
        ("3.2", 1, 30, Grade::NotGraded, Decision::Incomplete, "lower bound"),
    ] {
        let contract_age = days * 86_400_000_000;
        let budget_use = BudgetUse { spent: usd(spent), calls: 20, unpriced, contract_age };
        let scope = Scope { budget_use, ..scope(json!({"budget": {"usd": 400, "period": "30d"}})) };
        let card = grade_in(&scope, &jobs(20, "0.1", 20));
        let term = card.terms.last().unwrap();
        assert_eq!((term.grade, card.decision), (grade, decision), "{spent}");
        assert!(term.reason.contains(reason), "{}", term.reason);
    }
}
