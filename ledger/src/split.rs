//! A question about spend: over what time, split which ways, and of which calls.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{GroupBy, Micros, Tags, Totals};

/// Something that spend can be split or filtered by. It is written as in `month` or `tag:team`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dimension {
    Day,
    Month,
    Agent,
    Model,
    Provider,
    Route,
    Key,
    User,
    Tag(CompactString),
}

impl Dimension {
    /// Every dimension but the tags, with its name.
    pub const NAMED: [(Self, &str); 8] = [
        (Self::Agent, "agent"),
        (Self::Model, "model"),
        (Self::Provider, "provider"),
        (Self::Route, "route"),
        (Self::Key, "key"),
        (Self::User, "user"),
        (Self::Day, "day"),
        (Self::Month, "month"),
    ];
    /// The user of every call that retention has dropped, since user ids go with the calls.
    pub const DROPPED_USER: &str = "(dropped)";

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Day | Self::Month)
    }

    /// The part of a series that this is, if it is one.
    pub(crate) fn of_series(&self) -> Option<GroupBy> {
        match self {
            Self::Agent => Some(GroupBy::Agent),
            Self::Model => Some(GroupBy::Model),
            Self::Provider => Some(GroupBy::Provider),
            Self::Route => Some(GroupBy::Route),
            Self::Key => Some(GroupBy::Key),
            Self::Day | Self::Month | Self::User | Self::Tag(_) => None,
        }
    }

    /// How a day or a month is written.
    pub(crate) fn time_format(&self) -> &'static str {
        if *self == Self::Month { "%Y-%m" } else { "%F" }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Tag(name) = self {
            return write!(f, "tag:{name}");
        }
        f.write_str(Self::NAMED.iter().find(|it| it.0 == *self).map_or("", |it| it.1))
    }
}

impl FromStr for Dimension {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        if let Some(name) = text.strip_prefix("tag:") {
            return Tags::name(name).map(Self::Tag);
        }
        Self::NAMED.into_iter().find(|it| it.1 == text).map(|it| it.0).ok_or_else(|| {
            let names = Self::NAMED.map(|it| it.1).join(", ");
            format!("`{text}` is not one of {names} and tag:NAME")
        })
    }
}

/// Keeps the calls that have one value, as in `tag:team=search`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    pub dimension: Dimension,
    /// Empty for the calls that have none.
    pub value: CompactString,
}

impl Filter {
    pub fn new(dimension: Dimension, value: Option<&str>) -> Self {
        Self { dimension, value: value.unwrap_or_default().into() }
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.dimension, self.value)
    }
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or_else(|| {
            format!("`{text}` is no filter; write `agent=support` or `tag:team=search`")
        })?;
        let dimension: Dimension = name.parse()?;
        // A date in another spelling would match nothing, and so read as no spend.
        let day = if dimension == Dimension::Month { format!("{value}-01") } else { value.into() };
        let is_a_day = day.parse::<jiff::civil::Date>().is_ok_and(|it| it.to_string() == day);
        if dimension.is_time() && !is_a_day {
            return Err(format!(
                "`{text}` is no filter; write `day=2026-12-24` or `month=2026-12`"
            ));
        }
        Ok(Self::new(dimension, Some(value)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Split {
    pub times: Range<Micros>,
    pub by: Vec<Dimension>,
    /// A call must pass one filter of each dimension that has any.
    pub filters: Vec<Filter>,
    /// Whether each job counts in one group only, that of its first call, and the groups come in
    /// the order of their keys. Otherwise a job counts in every group that it has a call in.
    pub as_lines: bool,
    /// The places of the groups that are wanted.
    pub shown: Range<usize>,
}

impl Split {
    pub const MOST_GROUPS: usize = 500_000;
    /// How many names of tags are remembered, to offer them. Spend can be split by any other too.
    pub const MOST_TAG_NAMES: usize = 100;

    pub fn new(times: Range<Micros>, by: Vec<Dimension>, filters: Vec<Filter>) -> Self {
        Self { times, by, filters, as_lines: false, shown: 0..usize::MAX }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SplitTotals {
    #[serde(flatten)]
    pub totals: Totals,
    /// The input tokens that were written to a cache. It is null where retention under the first
    /// release has dropped some of the calls, as that kept no such count.
    pub cache_write_tokens: Option<u64>,
    /// Those of them that were written for an hour.
    pub cache_write_1h_tokens: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SplitSpend {
    pub all: SplitTotals,
    /// How many groups there are, shown or not.
    pub group_count: usize,
    /// Each group's keys, with `None` for calls that lack one. A split that begins with a day or a
    /// month is in the order of time. Otherwise, and within one time, the costliest come first.
    pub groups: Vec<(Vec<Option<String>>, SplitTotals)>,
}
