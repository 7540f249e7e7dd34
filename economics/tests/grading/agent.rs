//! Builds jobs and contracts, and grades them.

use holdgate_economics::{
    BudgetUse, ContractVersion, Grade, JobFacts, Reported, Scope, Scorecard, Sums, Term,
};
use holdgate_pricing::Usd;
use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) fn usd(amount: &str) -> Usd {
    amount.parse().unwrap()
}

pub(crate) fn job(spend: &str, success: Option<bool>) -> JobFacts {
    let flagged = |success: bool| Reported {
        error_flagged: Some(false),
        confirmed: Some(true),
        ..Reported::new(success.into())
    };
    JobFacts { spend: usd(spend), calls: 1, outcome: success.map(flagged), ..JobFacts::default() }
}

/// The first `successes` succeed.
pub(crate) fn jobs(count: usize, spend: &str, successes: usize) -> Vec<JobFacts> {
    (0..count).map(|nth| job(spend, Some(nth < successes))).collect()
}

pub(crate) fn outcome(job: &mut JobFacts) -> &mut Reported {
    job.outcome.as_mut().unwrap()
}

/// A contract with every term but a budget, and `changes`. A null takes a key out.
pub(crate) fn scope(changes: Value) -> Scope {
    let mut contract = json!({
        "unit": "support case", "min_success_rate": 0.8, "max_error_rate": 0.05,
        "min_confirmed_rate": 0.5, "max_cost_per_outcome": 0.3, "max_cost_per_success": 2,
        "max_p95_job_cost": 8, "min_net_value": 0, "min_gain_over_baseline": 0,
        "max_job_spend": 0.15, "max_job_calls": 8, "human_hourly_cost": 60, "value_per_success": 8,
        "baseline": {"cost_per_attempt": 5, "success_rate": 0.7, "value_per_success": 8},
    });
    let keys = contract.as_object_mut().unwrap();
    keys.extend(changes.as_object().unwrap().clone());
    keys.retain(|_, value| !value.is_null());
    let (since, contract) = (Timestamp::UNIX_EPOCH, serde_json::from_value(contract).unwrap());
    Scope {
        agent: "support".into(),
        since,
        until: "2030-01-01T00:00:00Z".parse().unwrap(),
        synthetic: false,
        version: Some(ContractVersion::new(1, since, 7, contract)),
        budget_use: BudgetUse::default(),
        unrecorded_calls: 0,
    }
}

pub(crate) fn grade_in(scope: &Scope, jobs: &[JobFacts]) -> Scorecard {
    let mut sums = Sums::default();
    jobs.iter().for_each(|job| sums.add(job, scope.version.as_ref()));
    Scorecard::new(scope, sums)
}

pub(crate) fn grade(changes: Value, jobs: &[JobFacts]) -> Scorecard {
    grade_in(&scope(changes), jobs)
}

pub(crate) fn figures(card: &Scorecard) -> Value {
    json!(card.figures)
}

pub(crate) fn graded(card: &Scorecard, grade: Grade) -> Vec<Term> {
    card.terms.iter().filter(|it| it.grade == grade).map(|it| it.term).collect()
}
