//! A scorecard's figures, in three tables. Totals and the costs of single jobs differ so much in
//! size that they cannot share their decimals.

use holdgate_economics::{Measure, Scorecard};

use super::inline::Inline;
use super::table::{Table, number, unit_cost, words};

#[derive(Clone, Copy, PartialEq)]
enum Group {
    Work,
    Totals,
    Each,
}

fn group_of(measure: Measure) -> Group {
    use Measure::*;
    match measure {
        SpendUsd | EffectiveCostUsd | ValueUsd | ProfitUsd | BaselineCostUsd | CostPer1000Usd => {
            Group::Totals
        }
        CostPerOutcomeUsd
        | CostPerSuccessUsd
        | P95JobCostUsd
        | MaxJobCostUsd
        | MaxJobSpendUsd
        | NetValueUsd
        | BaselineCostPerSuccessUsd
        | GainOverBaselineUsd => Group::Each,
        _ => Group::Work,
    }
}

pub(super) fn tables(card: &Scorecard) -> [Table; 3] {
    [
        (Group::Work, "Work", number("Value")),
        (Group::Totals, "Totals", number("Amount")),
        (Group::Each, "For one job or outcome", unit_cost("Amount")),
    ]
    .map(|(group, title, column)| {
        let shown = card.shown().filter(|(measure, ..)| group_of(*measure) == group);
        let rows = shown.map(|(measure, text, label)| {
            let figure = card.figure(measure);
            let value = Inline::figure(figure, |_| text).exactly(figure);
            [Inline::Text(measure.title(&card.unit)), value, Inline::Label(label)]
        });
        Table::new(title, [words(title), column, words("Label")], rows)
    })
}
