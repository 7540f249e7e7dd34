//! The query that `/api/spend`, `/api/export` and the Spend page share.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use holdgate_reports::SplitQuery;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use crate::error::ApiError;
use crate::input::{Interval, Params};

#[derive(Default, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Written {
    /// The start: an RFC 3339 time, a date or a month in UTC, or an age such as `30d`.
    pub(crate) since: Option<String>,
    /// The first time that is left out.
    pub(crate) until: Option<String>,
    /// Up to three of `agent`, `model`, `provider`, `route`, `key`, `user`, `tag:NAME`, `day` and
    /// `month`, joined by commas.
    by: Option<String>,
    /// A filter on any of those, such as `tag:team=search`. A call must pass one filter of each
    /// that has any.
    #[param(rename = "where", value_type = Option<Vec<String>>)]
    filters: Vec<String>,
}

/// A split, with the further parameters `T` of one path.
pub(crate) struct SpendQuery<T> {
    pub(crate) split: SplitQuery,
    pub(crate) written: Written,
    pub(crate) further: T,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    /// How many groups to give; all by default.
    pub(crate) limit: Option<usize>,
    /// How many groups to pass over first.
    pub(crate) offset: Option<usize>,
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for SpendQuery<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let (mut written, mut others) = (Written::default(), Vec::new());
        for (name, value) in pairs.into_owned().filter(|(_, value)| !value.is_empty()) {
            let is_repeated = match &*name {
                "since" => written.since.replace(value).is_some(),
                "until" => written.until.replace(value).is_some(),
                // The page's form has a field for each way.
                "by" => {
                    written.by = Some(written.by.map_or(String::new(), |it| it + ",") + &value);
                    continue;
                }
                "where" => {
                    written.filters.push(value);
                    continue;
                }
                _ => {
                    others.push((name, value));
                    continue;
                }
            };
            if is_repeated {
                return Err(ApiError::bad_value(format!("in the query, `{name}` is there twice")));
            }
        }
        // `T` knows only its own names, so its error alone would hide the shared ones.
        let Params(further) = Params::read(
            &serde_urlencoded::to_string(others).unwrap_or_default(),
        )
        .map_err(|it| it.with_hint("spend is chosen with `since`, `until`, `by` and `where`"))?;
        Ok(Self { split: written.read()?, written, further })
    }
}

impl Written {
    fn read(&self) -> Result<SplitQuery, ApiError> {
        let bad = |name, problem| ApiError::bad_value(format!("in the query, {name}: {problem}"));
        let mut split = SplitQuery::default();
        Interval { since: split.since, until: split.until } =
            Interval::new(self.since.as_deref(), self.until.as_deref())?;
        let by = SplitQuery::ways(self.by.as_deref().unwrap_or_default());
        split.by = by.map_err(|problem| bad("by", problem))?;
        let filters = self.filters.iter().map(|it| it.parse()).collect::<Result<_, _>>();
        split.filters = filters.map_err(|problem| bad("where", problem))?;
        Ok(split)
    }
}
