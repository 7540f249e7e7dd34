//! A judge's labels beside people's, from a CSV with the columns `judge` and `success`.

use holdgate_economics::Audit;
use holdgate_holdout::Score;

use crate::number::Numbers;
use crate::table::Table;
use crate::{TableError, cell};

/// Reads the labels as an audit. The rows with `success` are taken as a random sample of all.
pub fn read(text: &[u8]) -> Result<Audit, TableError> {
    let mut table = Table::open(text, &["judge", "success"])?;
    let columns = [table.required("judge")?, table.required("success")?];
    let (mut audit, mut numbers) = (Audit::default(), Numbers::default());
    while table.advance()? {
        let [judge, person] = columns.map(|column| {
            let score = cell::outcome(table.cell(column), table.row, &mut numbers);
            score.map(|it| it.map(Score::passes)).map_err(|problem| table.bad_cell(column, problem))
        });
        let unjudged =
            || table.bad_cell(columns[0], "the judge's label is missing; remove the row");
        let person = person?;
        audit.add(0, judge?.ok_or_else(unjudged)?, person.is_some(), person);
    }
    Ok(audit)
}
