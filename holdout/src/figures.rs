//! What an arm's sums look like in a report.

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use crate::correction::CorrectedRate;
use crate::moments::{Moments, Quantity};
use crate::rules::Rules;
use crate::sums::{ArmSums, lacks_prices};

/// The most that [`Usd`] reads back from text.
const LARGEST_AMOUNT: f64 = 1e9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArmFigures {
    /// Mature units: jobs, or users.
    pub units: u64,
    /// Jobs with an outcome.
    pub outcomes: u64,
    /// Jobs whose outcome came or changed after the window.
    pub late: u64,
    /// The sum of the outcomes; a fraction where they are scores. A judge's are not corrected.
    #[serde(serialize_with = "integer_when_whole")]
    pub successes: f64,
    /// The success rate, with missing outcomes counted as the plan says. For an audited judge, it
    /// is the corrected rate.
    pub success_rate: Option<f64>,
    pub jobs: u64,
    pub calls: u64,
    /// Calls of unknown cost, those with an estimate included.
    pub unpriced_calls: u64,
    pub estimated_calls: u64,
    pub capped: u64,
    pub fell_back: u64,
    /// Known cost only.
    #[schema(value_type = String)]
    pub cost_usd: Usd,
    /// The estimated cost of interrupted calls, which the other amounts leave out.
    #[schema(value_type = String)]
    pub estimate_usd: Usd,
    #[schema(value_type = Option<String>)]
    pub cost_per_job_usd: Option<Usd>,
    /// Cost ÷ (jobs × success rate), so that missing outcomes do not inflate it.
    #[schema(value_type = Option<String>)]
    pub cost_per_success_usd: Option<Usd>,
    /// The judge's figures; null unless the outcomes are an audited judge's.
    pub judge: Option<JudgeFigures>,
}

/// What a judge said of an arm, and what the audit says of the judge.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JudgeFigures {
    /// The share of jobs that it passed, before correction. A job without a label fails.
    /// Null while it has given no label.
    pub judged_rate: Option<f64>,
    /// Jobs drawn for audit.
    pub drawn: u64,
    /// Drawn jobs that a person has labelled.
    pub audited: u64,
    pub waiting: u64,
    /// Audited jobs that the judge passed and the person failed.
    pub false_accepts: u64,
    pub false_rejects: u64,
    /// (False accepts − false rejects) ÷ audited: above 0 where the judge flatters the arm.
    pub net_bias: Option<f64>,
}

impl JudgeFigures {
    fn new(sums: &ArmSums) -> Self {
        let audit = &sums.total.audit;
        let share = |part: f64, whole: u64| (whole > 0).then(|| part / whole as f64);
        let net = f64::from(audit.pass_fail) - f64::from(audit.fail_pass);
        Self {
            judged_rate: share(sums.passed as f64, sums.units).filter(|_| sums.reported > 0),
            drawn: audit.drawn.into(),
            audited: audit.audited(),
            waiting: audit.waiting(),
            false_accepts: audit.pass_fail.into(),
            false_rejects: audit.fail_pass.into(),
            net_bias: share(net, audit.audited()),
        }
    }
}

impl ArmFigures {
    pub fn new(rules: &Rules, sums: &ArmSums) -> Self {
        let (total, moments) = (&sums.total, Moments::of(sums));
        let rate = moments.ratio(Quantity::successes(rules), Quantity::trials(rules));
        let judge = rules.audit_rate().map(|_| JudgeFigures::new(sums));
        let success_rate = match judge {
            Some(_) => CorrectedRate::of(sums).map(|corrected| corrected.rate),
            None => (rate.count > 0.0).then_some(rate.mean),
        };
        let nothing_priced = total.cost == Usd::ZERO && total.unpriced_calls >= total.calls.max(1);
        let cost_per = |count: f64| {
            let dollars = total.cost.as_f64() / count;
            (!nothing_priced && dollars <= LARGEST_AMOUNT).then(|| Usd::nearest(dollars))
        };
        Self {
            units: sums.units,
            outcomes: total.outcomes,
            late: total.late,
            successes: moments.sum(Quantity::SCORE),
            success_rate,
            jobs: total.jobs,
            calls: total.calls,
            unpriced_calls: total.unpriced_calls,
            estimated_calls: total.estimated_calls,
            capped: total.capped,
            fell_back: total.fell_back,
            cost_usd: total.cost,
            estimate_usd: total.estimate,
            cost_per_job_usd: cost_per(total.jobs as f64),
            cost_per_success_usd: success_rate.and_then(|rate| cost_per(total.jobs as f64 * rate)),
            judge,
        }
    }
}

pub(crate) fn integer_when_whole<S: Serializer>(
    value: &f64,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if serializer.is_human_readable() && *value as u64 as f64 == *value {
        serializer.serialize_u64(*value as u64)
    } else {
        serializer.serialize_f64(*value)
    }
}

/// The arms that no other beats on both cost per job and success rate, cheapest first. An arm that
/// lacks either figure, or prices for more than 1% of its calls, has no place on it.
pub fn frontier(arms: &[(&str, &ArmFigures)]) -> Vec<String> {
    let mut points: Vec<(Usd, f64, &str)> = arms
        .iter()
        .filter(|(_, arm)| !lacks_prices(arm.calls, arm.unpriced_calls, arm.estimated_calls))
        .filter_map(|(name, arm)| Some((arm.cost_per_job_usd?, arm.success_rate?, *name)))
        .collect();
    points.sort_by_key(|(cost, _, name)| (*cost, *name));
    let beaten = |cost: Usd, rate: f64| {
        points
            .iter()
            .any(|other| other.0 <= cost && other.1 >= rate && (other.0, other.1) != (cost, rate))
    };
    points
        .iter()
        .filter(|(cost, rate, _)| !beaten(*cost, *rate))
        .map(|point| point.2.into())
        .collect()
}
