//! Grades each term of a contract against its figure.

use holdgate_holdout::describe::count;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::bounds::Cost;
use crate::figures::{Case, Figures};
use crate::label_error::{
    USUAL_DISAGREEMENT, bias_that_flips_value, labels_needed, tolerable_net_bias,
};
use crate::{Contract, Figure, JudgeError, Measure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    MinSuccessRate,
    MaxErrorRate,
    MinConfirmedRate,
    MaxCostPerOutcome,
    MaxCostPerSuccess,
    MaxP95JobCost,
    MinNetValue,
    MinGainOverBaseline,
    MaxJobSpend,
    MaxJobCalls,
    Budget,
}

impl Term {
    /// The figure that it limits. A budget limits spend over a period of its own.
    pub fn measure(self) -> Measure {
        match self {
            Self::MinSuccessRate => Measure::SuccessRate,
            Self::MaxErrorRate => Measure::ErrorRate,
            Self::MinConfirmedRate => Measure::ConfirmedRate,
            Self::MaxCostPerOutcome => Measure::CostPerOutcomeUsd,
            Self::MaxCostPerSuccess => Measure::CostPerSuccessUsd,
            Self::MaxP95JobCost => Measure::P95JobCostUsd,
            Self::MinNetValue => Measure::NetValueUsd,
            Self::MinGainOverBaseline => Measure::GainOverBaselineUsd,
            Self::MaxJobSpend => Measure::MaxJobSpendUsd,
            Self::MaxJobCalls => Measure::MaxJobCalls,
            Self::Budget => Measure::SpendUsd,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Meets,
    Misses,
    NotGraded,
    /// A budget in the contract's first period, not yet overspent.
    Tracking,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Graded {
    pub term: Term,
    pub limit: Figure,
    pub value: Option<Figure>,
    pub grade: Grade,
    pub reason: String,
    /// For a term that rests on a judge: the net bias, still uncorrected, that would change its
    /// grade.
    pub tolerable_net_bias: Option<f64>,
    /// The further audit labels needed, if the term is not graded for lack of them.
    pub labels_needed: Option<u64>,
}

/// A graded term, as a decision takes it.
#[derive(Clone)]
pub(crate) struct Finding {
    pub(crate) graded: Graded,
    /// Whether it is not graded only because it holds if failed calls cost nothing, and may miss if
    /// they cost more.
    pub(crate) depends_on_failed_calls: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcomes {
    Unused,
    Counted,
    Flags(&'static str),
    Successes,
}

struct Rule {
    term: Term,
    limit: Figure,
    measure: Measure,
    outcomes: Outcomes,
}

fn rules(contract: &Contract) -> impl Iterator<Item = Rule> {
    use Outcomes::{Counted, Flags, Successes, Unused};
    let (rate, money, balance) = (Figure::Rate, Figure::from, Figure::Money);
    #[rustfmt::skip]
    let all = [
        (Term::MinSuccessRate, contract.min_success_rate.map(rate), Successes),
        (Term::MaxErrorRate, contract.max_error_rate.map(rate), Flags("error_flagged")),
        (Term::MinConfirmedRate, contract.min_confirmed_rate.map(rate), Flags("confirmed")),
        (Term::MaxCostPerOutcome, contract.max_cost_per_outcome.map(money), Counted),
        (Term::MaxCostPerSuccess, contract.max_cost_per_success.map(money), Successes),
        (Term::MaxP95JobCost, contract.max_p95_job_cost.map(money), Unused),
        (Term::MinNetValue, contract.min_net_value.map(balance), Successes),
        (Term::MinGainOverBaseline, contract.min_gain_over_baseline.map(balance), Successes),
        (Term::MaxJobSpend, contract.max_job_spend.map(money), Unused),
        (Term::MaxJobCalls, contract.max_job_calls.map(Figure::Count), Unused),
    ];
    all.into_iter().filter_map(|(term, limit, outcomes)| {
        Some(Rule { term, limit: limit?, measure: term.measure(), outcomes })
    })
}

/// The figures, and the same at the judge's worst and best. Without a judge all three are equal.
struct Readings {
    point: Figures,
    worst: Figures,
    best: Figures,
    /// The judge's worst with failed calls at their ceilings, if they have them.
    dearest: Option<Figures>,
}

impl Case<'_> {
    /// Grades every term except the budget.
    pub(crate) fn grade_terms(&self) -> Vec<Finding> {
        let readings = Readings {
            point: self.figures(|it| it.value),
            worst: self.figures(|it| it.lower),
            best: self.figures(|it| it.upper),
            dearest: self.at_the_ceiling().map(|case| case.figures(|it| it.lower)),
        };
        rules(&self.contract).map(|rule| rule.grade(self, &readings)).collect()
    }
}

impl Rule {
    fn is_floor(&self) -> bool {
        use Term::{MinConfirmedRate, MinGainOverBaseline, MinNetValue, MinSuccessRate};
        matches!(self.term, MinSuccessRate | MinConfirmedRate | MinNetValue | MinGainOverBaseline)
    }

    fn value_in(&self, figures: &Figures) -> Option<Figure> {
        figures.get(&self.measure).copied().flatten()
    }

    fn holds_in(&self, figures: &Figures) -> bool {
        let holds = |value| if self.is_floor() { value >= self.limit } else { value <= self.limit };
        self.value_in(figures).is_some_and(holds)
    }

    fn grade(&self, case: &Case, readings: &Readings) -> Finding {
        let value = self.value_in(&readings.point);
        let judge = case.judge.filter(|_| self.outcomes == Outcomes::Successes);
        let tolerable = judge.and_then(|_| self.tolerable_net_bias(case, &readings.point));
        let (mut labels_needed, mut depends_on_failed_calls) = (None, false);
        let mut ask_for_labels = |judge| {
            labels_needed = self.labels_needed(case, judge, tolerable);
            (Grade::NotGraded, audit_shortfall(case, judge, labels_needed))
        };
        let (grade, reason) = if let Some(reason) = self.lack_of_data(case, &readings.point) {
            (Grade::NotGraded, reason)
        } else if let Some(judge) = judge.filter(|it| it.corrected_rate.is_none()) {
            ask_for_labels(judge)
        } else if let Some(reason) = self.lack_of_assumption(&readings.best) {
            (Grade::NotGraded, reason.into())
        } else if !self.holds_in(&readings.best) {
            let sign = match value.is_some() && case.leaves_out_a_cost(self.measure) {
                true if self.is_floor() => "≤\u{a0}",
                true => "≥\u{a0}",
                false => "",
            };
            (Grade::Misses, format!("{sign}{}", self.comparison(case, value, false)))
        } else if let Some(judge) = judge.filter(|_| !self.holds_in(&readings.worst)) {
            ask_for_labels(judge)
        } else if let Some(reason) = self.unknown_cost(case) {
            (Grade::NotGraded, reason)
        } else if case.leaves_out_a_cost(self.measure) {
            let (grade, reason) = self.with_failed_calls(case, readings);
            depends_on_failed_calls = grade == Grade::NotGraded;
            (grade, reason)
        } else {
            (Grade::Meets, self.comparison(case, value, true))
        };
        let (term, limit, tolerable_net_bias) = (self.term, self.limit, tolerable);
        let graded =
            Graded { term, limit, value, grade, reason, tolerable_net_bias, labels_needed };
        Finding { graded, depends_on_failed_calls }
    }

    /// Grades a term that holds if failed calls cost nothing.
    fn with_failed_calls(&self, case: &Case, readings: &Readings) -> (Grade, String) {
        let Some(dearest) = &readings.dearest else {
            return (Grade::NotGraded, case.sums.failed.without_a_ceiling());
        };
        let (known, at_worst) = (self.value_in(&readings.point), self.value_in(dearest));
        let if_free = self.comparison(case, known, true);
        let worst = at_worst.map_or("unknown".into(), |it| it.beside(self.limit));
        let otherwise = format!("{worst} with failed or cut calls at their ceiling");
        match self.holds_in(dearest) {
            true if known == at_worst => (Grade::Meets, if_free),
            true => (Grade::Meets, format!("{if_free}; it is {otherwise}")),
            false => (Grade::NotGraded, format!("{if_free}, but it is {otherwise}")),
        }
    }

    fn lack_of_data(&self, case: &Case, figures: &Figures) -> Option<String> {
        let (outcomes, least) = match self.outcomes {
            Outcomes::Unused => (u64::MAX, 0),
            Outcomes::Flags(_) => (case.sums.outcomes, case.contract.min_outcomes),
            _ => (case.outcomes(), case.contract.min_outcomes),
        };
        let has_no_price = figures.get(&Measure::SpendUsd) == Some(&None);
        Some(match self.outcomes {
            _ if case.sums.jobs == 0 => "no calls in the window".into(),
            _ if outcomes == 0 => "no outcomes in the window".into(),
            _ if outcomes < least => {
                format!("only {} of the {} outcomes needed", count(outcomes), count(least))
            }
            Outcomes::Flags(field) if self.value_in(figures).is_none() => {
                format!("no outcome states `{field}`; send it as true or false")
            }
            _ if self.measure.cost() != Cost::None && has_no_price => {
                match case.sums.failed.calls == case.sums.unpriced {
                    true => "every call that may have been billed failed or was cut off".into(),
                    false => "no call has a price".into(),
                }
            }
            _ => return None,
        })
    }

    fn lack_of_assumption(&self, figures: &Figures) -> Option<&'static str> {
        let lacks = |measure| figures.get(&measure) == Some(&None);
        match self.term {
            Term::MinNetValue | Term::MinGainOverBaseline if lacks(Measure::ValueUsd) => {
                Some("a success has no value; set `value_per_success`, or send `value_usd`")
            }
            Term::MinGainOverBaseline if lacks(self.measure) => {
                Some("the contract needs a `baseline`, with a `value_per_success`")
            }
            _ => None,
        }
    }

    /// Says why the cost is incomplete, failed calls aside. Such a cost can miss a limit, but not
    /// meet one.
    fn unknown_cost(&self, case: &Case) -> Option<String> {
        let unknown = case.sums.other_unknown_calls();
        match self.measure.cost() {
            Cost::None => None,
            _ if unknown > 0 => Some(lower_bound(unknown)),
            Cost::Effective if case.has_unpriced_time() => {
                Some("outcomes report people's time, but there is no `human_hourly_cost`".into())
            }
            _ => None,
        }
    }

    fn comparison(&self, case: &Case, value: Option<Figure>, holds: bool) -> String {
        let Some(value) = value else { return "no job succeeded".into() };
        let relation = match (self.is_floor(), holds) {
            (true, true) => "at least",
            (true, false) => "below",
            (false, true) => "at most",
            (false, false) => "above",
        };
        let is_only_the_maximum = self.term == Term::MaxP95JobCost && case.sums.jobs < 20;
        let aside =
            if is_only_the_maximum { "; under 20 jobs this is the dearest job" } else { "" };
        format!("{} is {relation} {}{aside}", value.beside(self.limit), self.limit.beside(value))
    }

    /// The net bias that would change the term's grade, as a share of the judged jobs.
    fn tolerable_net_bias(&self, case: &Case, figures: &Figures) -> Option<f64> {
        let (value, limit) = (self.value_in(figures)?.as_f64(), self.limit.as_f64());
        let rate = figures.get(&Measure::SuccessRate).copied()??.as_f64();
        let of_all_jobs = match self.term {
            Term::MinSuccessRate => value - limit,
            Term::MaxCostPerSuccess => tolerable_net_bias(rate, limit / value - 1.0),
            _ => bias_that_flips_value(value - limit, case.contract.value_per_success?.as_f64()),
        };
        let share = of_all_jobs.abs() * case.sums.jobs as f64 / case.inferred_jobs() as f64;
        (!share.is_nan()).then(|| share.min(1.0))
    }

    /// Estimates the further labels that the term needs. Before there is a correction, the judge's
    /// own rate stands in for the true one.
    fn labels_needed(
        &self,
        case: &Case,
        judge: &JudgeError,
        tolerable: Option<f64>,
    ) -> Option<u64> {
        /// Fewer labels than this say too little of how often the judge errs.
        const FEW_LABELS: u64 = 20;
        let uncorrected =
            || self.tolerable_net_bias(case, &case.figures_at(Some(judge.judged_rate)));
        let seen = judge.disagreement.filter(|_| judge.audited >= FEW_LABELS);
        let disagreement =
            seen.map_or(USUAL_DISAGREEMENT, |seen| seen + 2.0 / judge.audited as f64);
        let needed = labels_needed(tolerable.or_else(uncorrected)?, disagreement)?;
        let at_least = if judge.waiting > 0 { judge.waiting } else { FEW_LABELS };
        // Labelling every judged job settles any term.
        let unlabelled = judge.judged_jobs - judge.audited - judge.volunteered;
        Some(needed.saturating_sub(judge.audited).max(at_least).min(unlabelled))
    }
}

pub(crate) fn lower_bound(unpriced: u64) -> String {
    format!("calls of unknown cost ({}) make this cost a lower bound", count(unpriced))
}

fn audit_shortfall(case: &Case, judge: &JudgeError, needed: Option<u64>) -> String {
    let cause = match judge.corrected_rate {
        Some(_) => "the limit lies inside the corrected interval",
        None if judge.audited == 0 => "it rests on a judge whose labels nobody has audited",
        None => "the audit does not show that the judge is better than a coin flip",
    };
    let labels = needed.map_or("more".into(), |needed| format!("about {} more", count(needed)));
    let how = match judge.waiting {
        0 if case.contract.audit_rate == 0.0 => "set `audit_rate`".into(),
        0 => "none is waiting, so raise `audit_rate` or wait for more jobs".into(),
        waiting => format!("{} are waiting", count(waiting)),
    };
    format!("{cause}; it needs {labels} labels ({how})")
}
