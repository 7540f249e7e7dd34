//! The result of a reconciliation, as the API gives it.

use holdgate_holdout::describe::dollars;
use holdgate_pricing::{Balance, Price, Usd};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reconciliation {
    pub provider: String,
    /// The first day that was compared, in UTC.
    #[schema(value_type = String)]
    pub since: Date,
    /// The day after the last one that was compared.
    #[schema(value_type = String)]
    pub until: Date,
    #[schema(value_type = String)]
    pub billed_usd: Balance,
    /// Known cost only.
    #[schema(value_type = String)]
    pub metered_usd: Usd,
    /// Billed less metered.
    #[schema(value_type = String)]
    pub difference_usd: Balance,
    /// Calls of unknown cost, which `metered_usd` leaves out.
    pub unpriced_calls: u64,
    pub tolerance: f64,
    /// Whether the difference, less the bill's own rounding, is at most `tolerance` of the bill.
    pub within_tolerance: bool,
    /// The differences by cause, largest first, each with what to do.
    pub findings: Vec<Finding>,
    /// What limits the comparison.
    pub notes: Vec<String>,
    /// One row for each day and model. They add up to the totals.
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ReconciledRow)]
#[non_exhaustive]
pub struct Row {
    #[schema(value_type = String)]
    pub day: Date,
    /// The model, or another item of the bill. It is null where the bill gives only a day's total.
    pub model: Option<String>,
    #[schema(value_type = String)]
    pub billed_usd: Balance,
    /// Known cost only.
    #[schema(value_type = String)]
    pub metered_usd: Usd,
    #[schema(value_type = String)]
    pub difference_usd: Balance,
    pub calls: u64,
    pub unpriced_calls: u64,
    pub cause: Cause,
}

/// The likely cause of a row's difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = DifferenceCause)]
#[non_exhaustive]
pub enum Cause {
    Matched,
    /// The bill rounds each of its lines to a cent.
    Rounding,
    /// Calls near midnight are on one day of the bill and on the next or last of the ledger.
    DayBoundary,
    /// The bill lists tools' fees apart, where the ledger counts them with the model.
    ToolFees,
    /// The bill has calls that did not pass through holdgate.
    Bypassed,
    Unpriced,
    /// The bill has something that holdgate passes on without a cost, such as storage.
    Unmetered,
    /// The ledger may have lost calls on that day.
    Gap,
    /// The same tokens were billed at another rate.
    Rate,
    Credit,
    /// The day is too recent for the bill to be complete.
    BillPending,
    /// The ledger has calls that are not on this bill.
    NotBilled,
}

/// The rows that share a cause and a remedy.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Finding {
    pub cause: Cause,
    #[schema(value_type = String)]
    pub difference_usd: Balance,
    pub days: u64,
    pub models: Vec<String>,
    /// What happened and what to do, with backticks around code.
    pub advice: String,
    /// The value of `providers.NAME.discount` that would match the bill.
    pub suggested_discount: Option<f64>,
    /// The rates, in USD per million tokens, that would match the bill.
    #[schema(value_type = Option<Object>)]
    pub suggested_price: Option<Price>,
}

impl Cause {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Matched => "matched",
            Self::Rounding => "the bill's rounding",
            Self::DayBoundary => "calls around midnight",
            Self::ToolFees => "tool fees listed apart",
            Self::Bypassed => "bypassed holdgate",
            Self::Unpriced => "unpriced calls",
            Self::Unmetered => "not metered",
            Self::Gap => "a gap in the ledger",
            Self::Rate => "another rate",
            Self::Credit => "a credit",
            Self::BillPending => "not billed yet",
            Self::NotBilled => "not on this bill",
        }
    }

    /// Whether the two sides agree, as far as the bill can show.
    pub fn is_agreement(self) -> bool {
        matches!(self, Self::Matched | Self::Rounding)
    }
}

impl Reconciliation {
    /// One sentence that says whether the bill and the ledger agree.
    pub fn summary(&self) -> String {
        let side = if self.difference_usd.is_negative() { "less" } else { "more" };
        let standing = if self.within_tolerance { "within" } else { "beyond" };
        match self.rows.iter().all(|row| row.cause.is_agreement()) {
            true => "The bill matches what holdgate metered, for every day and model.".into(),
            false => format!(
                "The bill is {} {side} than what holdgate metered, which is {standing} the \
                 tolerance of {}.",
                dollars(Some(self.difference_usd.magnitude())),
                percent(self.tolerance)
            ),
        }
    }
}

/// Formats an amount that may be negative.
pub fn signed_dollars(amount: Balance) -> String {
    format!("{}{}", if amount.is_negative() { "-" } else { "" }, dollars(Some(amount.magnitude())))
}

pub(crate) fn percent(share: f64) -> String {
    format!("{}%", (share * 1e6).round() / 1e4)
}
