//! A facet is all that a call's spend can be split by: its series, its user and its tags.
//!
//! A job counts once in each group that it has a call in, whichever dimensions make the groups. So
//! the first call of a job in a facet notes how that differs from each of the job's earlier facets.
//! It is the job's first in a group if it differs from all of them in a dimension of the split.

use std::collections::BTreeSet;
use std::sync::Arc;

use compact_str::CompactString;

use super::job::Job;
use super::series::{MOST_SERIES_PER_JOB, SeriesTable, starts_no_job};
use super::sums::NEW_TO_FACET;
use crate::{Call, Dimension, Tags};

/// Whom a call was for. A call with no user and no tags has no owner.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    pub(super) tags: Tags,
    /// Empty where there is none.
    pub(super) user: CompactString,
}

impl Owner {
    pub(super) fn new(tags: Tags, user: &str) -> Option<Arc<Self>> {
        (!tags.is_empty() || !user.is_empty()).then(|| Arc::new(Self { tags, user: user.into() }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Facet {
    pub(super) owner: Option<Arc<Owner>>,
    pub(super) series: u32,
    /// For each earlier facet of the job, the dimensions in which it differs, as in
    /// `model provider;tag:step;`.
    pub(super) differences: Option<Arc<str>>,
}

impl Facet {
    pub(super) fn of(call: &Call, series: u32) -> Self {
        let owner = Owner::new(call.tags.clone(), call.user.as_deref().unwrap_or_default());
        Self { owner, ..Self::of_series(series) }
    }

    pub(super) fn of_series(series: u32) -> Self {
        Self { owner: None, series, differences: None }
    }

    pub(super) fn user(&self) -> &str {
        self.owner.as_ref().map_or("", |it| &it.user)
    }

    pub(super) fn tags(&self) -> impl Iterator<Item = (&str, &str)> {
        self.owner.iter().flat_map(|it| it.tags.iter())
    }

    fn tag(&self, name: &str) -> Option<&str> {
        self.owner.as_ref()?.tags.get(name)
    }
}

/// Whether a call with these [`Facet::differences`] is its job's first in a group that is made by
/// the dimensions with these `names`.
pub(super) fn is_first_by(differences: &str, names: &[String]) -> bool {
    let is_named = |name: &str| names.iter().any(|it| it == name);
    differences.split_terminator(';').all(|from_one| from_one.split(' ').any(is_named))
}

impl SeriesTable {
    /// The call's facet, and a bit for each count of jobs that it raises.
    pub(super) fn place(&mut self, call: &Call, job: &mut Job) -> (Facet, u8) {
        let series_before = job.series.len();
        let (series, first_in) = self.count(call, &mut job.series);
        let mut facet = Facet::of(call, series);
        if starts_no_job(call) {
            return (facet, first_in);
        }
        // While no call has an owner, the job's series are all of its facets.
        let is_listed = facet.owner.is_some() || !job.facets.is_empty();
        let unlisted = job.series[..series_before].iter().filter(|_| job.facets.is_empty());
        let earlier = unlisted.map(|id| Facet::of_series(*id)).chain(job.facets.iter().cloned());
        if earlier.clone().any(|it| it == facet) || earlier.clone().count() >= MOST_SERIES_PER_JOB {
            return (facet, first_in);
        }
        let all: BTreeSet<_> = earlier.clone().map(|it| self.difference(&facet, &it)).collect();
        if is_listed {
            job.facets = earlier.chain([facet.clone()]).collect();
        }
        facet.differences = (!all.is_empty()).then(|| String::from_iter(all).into());
        (facet, first_in | 1 << NEW_TO_FACET)
    }

    fn difference(&self, one: &Facet, other: &Facet) -> String {
        let group = |facet: &Facet, by| self.get(facet.series)?.group(by);
        let named = Dimension::NAMED.into_iter().map(|it| it.0).filter(|it| match it.of_series() {
            Some(by) => group(one, by) != group(other, by),
            None => *it == Dimension::User && one.user() != other.user(),
        });
        let tags = one.tags().chain(other.tags()).map(|(name, _)| name);
        let tags = tags.filter(|name| one.tag(name) != other.tag(name));
        let all = named.chain(tags.map(|name| Dimension::Tag(name.into())));
        let names: BTreeSet<_> = all.map(|it| it.to_string()).collect();
        Vec::from_iter(names).join(" ") + ";"
    }
}
