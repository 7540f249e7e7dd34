//! Spend over any time, split up to three ways and filtered.

use std::collections::BTreeSet;
use std::ops::Range;

use holdgate_config::did_you_mean;
use holdgate_ledger::{Dimension, Filter, Gap, Split, SplitTotals, Totals, timestamp};
use holdgate_registry::{ControlError, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Reports;

const MOST_FILTERS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SplitQuery {
    pub since: Option<Timestamp>,
    /// The first time that is left out.
    pub until: Option<Timestamp>,
    pub by: Vec<Dimension>,
    pub filters: Vec<Filter>,
    /// The places of the groups that are wanted, or `None` for all.
    pub shown: Option<Range<usize>>,
    /// See [`Split::as_lines`].
    pub as_lines: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = SpendReport)]
#[non_exhaustive]
pub struct SplitReport {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// The time zone in which days begin and end.
    pub zone: String,
    #[serde(flatten)]
    pub all: SplitTotals,
    /// What the groups are made by, joined by commas.
    pub by: Option<String>,
    #[serde(rename = "where", default)]
    pub filters: Vec<String>,
    /// The groups: in the order of time if `by` begins with `day` or `month`, and otherwise
    /// costliest first.
    pub groups: Vec<SplitGroup>,
    /// How many groups there are, whatever `limit` and `offset` leave of them.
    #[serde(default)]
    pub group_count: usize,
    /// Whether calls may be missing: those of `gaps`, those that wait for the disk right now, or
    /// with a filter on `user`, those whose user retention has dropped.
    pub incomplete: bool,
    pub gaps: Vec<SpendGap>,
    /// Retention has dropped single calls before this. There, `since` and `until` are taken as the
    /// next whole quarter of an hour, and every call's user is `(dropped)`.
    pub rolled_up_before: Option<Timestamp>,
    /// What in the query may be a slip, such as a tag that no call has had.
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = SpendGroup)]
#[non_exhaustive]
pub struct SplitGroup {
    /// The `keys` joined by commas; null if all of them are.
    pub key: Option<String>,
    /// The group's value for each part of `by`; null for the calls that have none.
    #[serde(default)]
    pub keys: Vec<Option<String>>,
    #[serde(flatten)]
    pub sums: SplitTotals,
}

/// A stretch of time in which calls may have ended that the ledger does not hold.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SpendGap {
    /// The gap's start; null if nothing was recorded before it.
    pub since: Option<Timestamp>,
    pub until: Timestamp,
    /// The number of unclean shutdowns. The calls that they lost cannot be counted.
    pub crashes: u64,
    /// Calls that were served while the ledger was full.
    pub unrecorded_calls: u64,
}

impl From<Gap> for SpendGap {
    fn from(Gap { since, until, crashes, unrecorded_calls }: Gap) -> Self {
        Self { since: since.map(timestamp), until: timestamp(until), crashes, unrecorded_calls }
    }
}

impl SplitQuery {
    pub const MOST_WAYS: usize = 3;

    /// Reads `by`, as in `tag:team,month`.
    pub fn ways(text: &str) -> Result<Vec<Dimension>, String> {
        let named = text.split(',').filter(|it| !it.trim().is_empty());
        let ways: Vec<Dimension> = named.map(str::parse).collect::<Result<_, _>>()?;
        if ways.len() > Self::MOST_WAYS {
            return Err("spend splits at most three ways at once; filter by the others".into());
        }
        match ways.iter().enumerate().find(|(nth, way)| ways[..*nth].contains(way)) {
            Some((_, way)) => Err(format!("`{way}` is there twice")),
            None => Ok(ways),
        }
    }

    /// The query as `/api/spend`, `/api/export` and the Spend page take it, less its times.
    pub fn pairs(&self) -> Vec<(&'static str, String)> {
        let by = self.joined_ways().map(|by| ("by", by));
        by.into_iter().chain(self.filters.iter().map(|it| ("where", it.to_string()))).collect()
    }

    /// A slip in a name or a time gives an answer that looks like no spend, so each is pointed out.
    fn notes(&self, tags: &[String], found: &Totals) -> Vec<String> {
        let named = self.by.iter().chain(self.filters.iter().map(|it| &it.dimension));
        let unknown = named.filter_map(|it| match it {
            Dimension::Tag(name)
                if tags.iter().all(|it| it != name) && tags.len() < Split::MOST_TAG_NAMES =>
            {
                let hint = did_you_mean(name, tags.iter().map(String::as_str));
                let hint = if tags.is_empty() { "none has had any tag" } else { &hint };
                Some(format!("No call has had the tag `{name}`; {hint}"))
            }
            _ => None,
        });
        let mut notes = Vec::from_iter(BTreeSet::from_iter(unknown));
        if self.since.is_some() && self.since == self.until {
            notes.push(
                "No time lies between the two ends, as `until` is the first time that is left out."
                    .into(),
            );
        } else if notes.is_empty() && !self.filters.is_empty() && *found == Totals::default() {
            notes.push(
                "No call in this time passes the filters. The letter case of a value counts."
                    .into(),
            );
        }
        notes
    }

    fn joined_ways(&self) -> Option<String> {
        let names: Vec<_> = self.by.iter().map(ToString::to_string).collect();
        (!names.is_empty()).then(|| names.join(","))
    }
}

impl SplitReport {
    /// The report as JSON. It may have half a million groups, and this crate is optimised where the
    /// one that serves it is not.
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// Why the figures may be too low, apart from calls of unknown cost.
    pub fn what_is_missing(&self) -> Option<String> {
        let count = holdgate_holdout::describe::count;
        let counts = [
            (self.gaps.iter().map(|it| it.unrecorded_calls).sum(), "calls were served unrecorded"),
            (self.gaps.iter().map(|it| it.crashes).sum(), "crashes may have lost calls"),
        ];
        let present = counts.into_iter().filter(|(number, _)| *number > 0);
        let mut causes: Vec<_> =
            present.map(|(it, what)| format!("{what} ({})", count(it))).collect();
        causes.extend(self.users_dropped_before().map(|before| {
            format!("retention has dropped the users of calls before {}", before.strftime("%F"))
        }));
        if causes.is_empty() {
            causes.push("calls may still be waiting for a disk or the database".into());
        }
        self.incomplete.then(|| causes.join("; "))
    }

    /// The time before which a filter on `user` misses calls, if there is such a filter.
    fn users_dropped_before(&self) -> Option<Timestamp> {
        let is_on_user =
            |it: &String| it.parse().is_ok_and(|it: Filter| it.dimension == Dimension::User);
        let reached = self.rolled_up_before.filter(|before| self.since < Some(*before));
        reached.filter(|_| self.filters.iter().any(is_on_user))
    }
}

fn group((keys, sums): (Vec<Option<String>>, SplitTotals)) -> SplitGroup {
    let texts: Vec<_> = keys.iter().map(|it| it.as_deref().unwrap_or_default()).collect();
    SplitGroup { key: keys.iter().any(Option::is_some).then(|| texts.join(",")), keys, sums }
}

impl Reports {
    /// Spend on the calls that ended within the query's times.
    pub async fn spend(&self, query: &SplitQuery) -> Result<SplitReport> {
        if query.filters.len() > MOST_FILTERS {
            return Err(ControlError::BadValue(format!("use at most {MOST_FILTERS} filters")));
        }
        let (since, until) =
            (query.since.unwrap_or_default(), query.until.unwrap_or(Timestamp::MAX));
        let times = since.as_microsecond()..until.as_microsecond();
        let mut split = Split::new(times, query.by.clone(), query.filters.clone());
        (split.as_lines, split.shown) =
            (query.as_lines, query.shown.clone().unwrap_or(split.shown));
        let was_behind = self.ledger.behind().is_some();
        let read = self.ledger.query(move |it| {
            Ok((
                it.gaps(&split.times),
                it.split(&split)?,
                it.dropped_before(),
                Vec::from_iter(it.tag_names().iter().map(ToString::to_string)),
            ))
        });
        let (gaps, spend, dropped_before, tags) = read.await?;
        let too_many = "that makes over 500,000 groups; take a shorter time, or add a filter";
        let spend = spend.ok_or_else(|| ControlError::BadValue(too_many.into()))?;
        let mut report = SplitReport {
            since: query.since,
            until: query.until,
            zone: "UTC".into(),
            notes: query.notes(&tags, &spend.all.totals),
            all: spend.all,
            by: query.joined_ways(),
            filters: query.filters.iter().map(ToString::to_string).collect(),
            groups: spend.groups.into_iter().map(group).collect(),
            group_count: spend.group_count,
            incomplete: was_behind || self.ledger.behind().is_some() || !gaps.is_empty(),
            gaps: gaps.into_iter().map(Into::into).collect(),
            rolled_up_before: dropped_before.map(timestamp),
        };
        report.incomplete |= report.users_dropped_before().is_some();
        Ok(report)
    }

    /// What spend can be split by: the fixed dimensions, and the tags that calls have had.
    pub async fn dimensions(&self) -> Result<Vec<Dimension>> {
        let tags = self.ledger.query(|it| Ok(it.tag_names().clone())).await?;
        let named = Dimension::NAMED.into_iter().map(|it| it.0);
        Ok(named.chain(tags.into_iter().map(Dimension::Tag)).collect())
    }
}
