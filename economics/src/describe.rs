//! A scorecard in words, the same in a terminal, on a page and on a card.

use holdgate_holdout::describe::{count, rate};

use crate::{Estimate, Figure, JudgeFigures, Label, Leaning, Measure, Scorecard, Sensitivity};

impl Scorecard {
    /// Title, value and label of each figure that is worth a person's attention.
    pub fn rows(&self) -> impl Iterator<Item = (String, String, Label)> {
        self.shown().map(|(measure, value, label)| (measure.title(&self.unit), value, label))
    }

    /// Like [`Self::rows`], with each row's measure in place of its title.
    pub fn shown(&self) -> impl Iterator<Item = (Measure, String, Label)> {
        use Measure::*;
        let has_few_jobs = self.figure(Jobs) < Some(Figure::Count(20));
        let is_shown = move |(measure, figure): &(&Measure, &Option<Figure>)| match measure {
            P95JobCostUsd => !has_few_jobs,
            Charges | UnpricedCalls | JobsRepeatingATool => **figure != Some(Figure::Count(0)),
            ErrorRate | ConfirmedRate | BaselineCostUsd | BaselineCostPerSuccessUsd => {
                figure.is_some()
            }
            _ => true,
        };
        self.figures.iter().filter(is_shown).filter_map(|(measure, figure)| {
            let value = measure.describe_within(*figure, self.bounds.get(measure));
            Some((*measure, value, *self.labels.get(measure)?))
        })
    }

    /// Sentences on its sensitivity and its judge, and its notes.
    pub fn remarks(&self) -> Vec<String> {
        let judge = self.judge.iter().flat_map(JudgeFigures::sentences);
        self.sensitivity.sentences().into_iter().chain(judge).chain(self.notes.clone()).collect()
    }
}

impl Sensitivity {
    pub fn sentences(&self) -> Vec<String> {
        let Some(share) = self.changed_share else { return Vec::new() };
        let overall = format!(
            "With each assumption varied from half to double, the decision changes in {} of {} scenarios.",
            (share * self.scenarios as f64).round(),
            self.scenarios
        );
        let flips = self.assumptions.iter().flat_map(|sweep| {
            sweep.flips.iter().map(|flip| {
                let (at, declared) =
                    (flip.at.beside(sweep.declared), sweep.declared.beside(flip.at));
                let name = sweep.assumption.to_string().replace('_', " ");
                format!(
                    "It becomes {} at a {name} of {at}, against {declared} declared.",
                    flip.decision
                )
            })
        });
        [overall].into_iter().chain(flips).collect()
    }
}

impl Estimate {
    /// Formats the estimate as a rate, such as `79.6% [74.0, 85.2]`.
    pub fn as_rate(&self) -> String {
        format!("{} [{:.1}, {:.1}]", rate(Some(self.value)), 100.0 * self.lower, 100.0 * self.upper)
    }

    /// Formats the estimate as a difference, such as `+4.0 points [-1.2, +9.2]`.
    pub fn as_points(&self) -> String {
        let [value, lower, upper] = [self.value, self.lower, self.upper].map(|it| 100.0 * it);
        format!("{value:+.1} points [{lower:+.1}, {upper:+.1}]")
    }
}

impl Leaning {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Lenient => "lenient",
            Self::Harsh => "harsh",
            Self::Unclear => "no clear direction",
        }
    }
}

impl JudgeFigures {
    pub fn sentences(&self) -> Vec<String> {
        let error = &self.error;
        let judged = format!(
            "The judge passed {} of {} jobs. People have audited {}; {} more are waiting.",
            rate(Some(error.judged_rate)),
            count(error.judged_jobs),
            count(error.audited),
            count(error.waiting),
        );
        let bias = error.net_bias.zip(error.direction).map(|(bias, direction)| {
            format!(
                "Its net bias is {} ({}), with sensitivity {} and specificity {}.",
                bias.as_points(),
                direction.in_words(),
                rate(error.sensitivity),
                rate(error.specificity),
            )
        });
        let corrected = error.corrected_rate.map(|corrected| {
            format!(
                "Corrected, {} succeed, at {} to {} a success; on the judge's word it is {}.",
                corrected.as_rate(),
                Figure::describe(self.cost_per_success_lower_usd),
                Figure::describe(self.cost_per_success_upper_usd),
                Figure::describe(self.judged_cost_per_success_usd),
            )
        });
        [judged].into_iter().chain(bias).chain(corrected).collect()
    }
}
