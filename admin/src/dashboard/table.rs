//! Rows under a header. On a phone, a wide table becomes a list of cards.

use askama::Template;
use askama::filters::HtmlSafe;
use serde::Serialize;
use serde_json::Value;

use super::amount::Scale;
use super::glossary;
use super::inline::Inline;

const MOST_COLUMNS_ON_A_PHONE: usize = 3;

pub(super) struct Column {
    title: String,
    is_numeric: bool,
    scale: Scale,
}

pub(super) fn words(title: &str) -> Column {
    Column { title: title.into(), is_numeric: false, scale: Scale::Totals }
}

pub(super) fn number(title: &str) -> Column {
    Column { is_numeric: true, ..words(title) }
}

/// A column of what one job or outcome costs, which keeps fractions of a cent.
pub(super) fn unit_cost(title: &str) -> Column {
    Column { scale: Scale::UnitCosts, ..number(title) }
}

/// A table in which each row's first cell names the row.
#[derive(Template)]
#[template(path = "parts/table.html")]
pub(super) struct Table {
    name: &'static str,
    columns: Vec<Column>,
    rows: Vec<Vec<Inline>>,
    stacks: bool,
}

impl HtmlSafe for Table {}

impl Table {
    pub(super) fn new<Row: Into<Vec<Inline>>>(
        name: &'static str,
        columns: impl IntoIterator<Item = Column>,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let columns: Vec<_> = columns.into_iter().collect();
        let stacks = columns.len() > MOST_COLUMNS_ON_A_PHONE;
        let mut rows: Vec<Vec<Inline>> = rows.into_iter().map(Into::into).collect();
        for (place, column) in columns.iter().enumerate() {
            Inline::share_decimals(
                rows.iter_mut().filter_map(|row| row.get_mut(place)),
                column.scale,
            );
        }
        Self { name, columns, rows, stacks }
    }

    /// Makes the table scroll on a phone instead of stacking, for columns that are read across.
    /// It is then the amounts of a row that share their decimals.
    pub(super) fn side_by_side(mut self) -> Self {
        self.rows.iter_mut().for_each(|row| Inline::share_decimals(row, Scale::UnitCosts));
        Self { stacks: false, ..self }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

/// The keys of a plan or a contract that are set, in words.
#[derive(Template)]
#[template(path = "parts/keys.html")]
pub(super) struct Keys(Vec<Setting>);

struct Setting {
    place: usize,
    key: String,
    title: String,
    value: String,
}

impl HtmlSafe for Keys {}

impl Keys {
    pub(super) fn of(document: &impl Serialize) -> Self {
        let mut keys = Self(Vec::new());
        keys.add("", &serde_json::json!(document));
        keys.0.sort_by_key(|it| it.place);
        keys
    }

    /// Adds the keys of `value`. Inner keys are joined with dots, as in TOML.
    fn add(&mut self, path: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::Object(inner) => {
                inner.iter().for_each(|(key, it)| self.add(&format!("{path}.{key}"), it))
            }
            other => {
                let key = path.trim_start_matches('.').to_owned();
                let (place, title, unit) = glossary::key(&key);
                self.0.push(Setting { place, key, title, value: glossary::value(other, unit) });
            }
        }
    }
}
