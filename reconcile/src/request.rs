//! What to reconcile: a provider, its bill's files and a tolerance.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ReconcileRequest)]
#[non_exhaustive]
pub struct Request {
    /// The provider's name, as in `provider/model`.
    pub provider: String,
    pub files: Vec<BillFile>,
    /// The difference that is accepted, as a share of the bill; 0.01 by default.
    pub tolerance: Option<f64>,
    /// The first day to compare, in UTC; by default the bill's first.
    #[schema(value_type = Option<String>)]
    pub since: Option<Date>,
    /// The first day that is left out; by default the one after the bill's last.
    #[schema(value_type = Option<String>)]
    pub until: Option<Date>,
}

/// A cost report as CSV, or one or more pages of one as JSON.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct BillFile {
    /// What messages call the file.
    #[serde(default)]
    pub name: String,
    pub text: String,
}

impl Request {
    /// The most that all of a request's files may hold together.
    pub const MOST_BYTES: usize = 100 << 20;

    pub fn new(provider: String, files: Vec<BillFile>) -> Self {
        Self { provider, files, tolerance: None, since: None, until: None }
    }
}

impl BillFile {
    pub fn new(name: String, text: String) -> Self {
        Self { name, text }
    }
}
