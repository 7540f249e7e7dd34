//! What the Spend page shows, as its address says it. Every link there is a change of one part.

use holdgate_ledger::{Dimension, Filter};
use holdgate_reports::SplitQuery;
use jiff::Timestamp;

/// The period of a link that names none, as on the overview.
pub(in crate::dashboard) const USUAL_PERIOD: &str = "30d";

#[derive(Clone, Default)]
pub(in crate::dashboard) struct View {
    /// The times as they were written, so that an age stays an age from link to link.
    pub(in crate::dashboard) since: String,
    pub(in crate::dashboard) until: String,
    pub(in crate::dashboard) split: SplitQuery,
}

fn address(path: &str, pairs: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let given: Vec<_> = pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    format!("{path}?{}", serde_urlencoded::to_string(given).unwrap_or_default())
}

impl View {
    pub(in crate::dashboard) fn new(since: &str, by: Dimension) -> Self {
        Self::default().during(since, "").split_by(vec![by])
    }

    pub(in crate::dashboard) fn during(&self, since: &str, until: &str) -> Self {
        Self { since: since.into(), until: until.into(), split: self.split.clone() }
    }

    /// The same view between these very times, whenever it is asked for.
    pub(in crate::dashboard) fn pinned(&self, since: Option<Timestamp>, until: Timestamp) -> Self {
        self.during(&since.map(|it| it.to_string()).unwrap_or_default(), &until.to_string())
    }

    pub(in crate::dashboard) fn split_by(mut self, by: Vec<Dimension>) -> Self {
        self.split.by = by;
        self
    }

    /// Narrows the view to one value, in place of any that it had for that dimension.
    pub(in crate::dashboard) fn only(mut self, dimension: &Dimension, value: Option<&str>) -> Self {
        self.split.filters.retain(|it| it.dimension != *dimension);
        self.split.filters.push(Filter::new(dimension.clone(), value));
        self
    }

    /// Narrows the view to one value, and splits that by the other ways, or else by a new one.
    pub(in crate::dashboard) fn opened(&self, dimension: &Dimension, value: Option<&str>) -> Self {
        let view = self.clone().only(dimension, value);
        let mut by: Vec<_> = self.split.by.iter().filter(|it| *it != dimension).cloned().collect();
        if by.is_empty() {
            let is_open =
                |way: &Dimension| view.split.filters.iter().all(|it| it.dimension != *way);
            let next = [Dimension::Model, Dimension::Agent].into_iter().find(is_open);
            by.push(next.unwrap_or(Dimension::Day));
        }
        view.split_by(by)
    }

    pub(super) fn without(&self, filter: &Filter) -> Self {
        let mut view = self.clone();
        view.split.filters.retain(|it| it != filter);
        view
    }

    fn pairs(&self) -> impl Iterator<Item = (&'static str, String)> {
        [("since", self.since.clone()), ("until", self.until.clone())]
            .into_iter()
            .chain(self.split.pairs())
    }

    pub(in crate::dashboard) fn href(&self) -> String {
        address("/spend", self.pairs())
    }

    pub(super) fn href_from(&self, offset: usize) -> String {
        address("/spend", self.pairs().chain([("offset", offset.to_string())]))
    }

    pub(in crate::dashboard) fn export_href(&self) -> String {
        address("/api/export", self.pairs().chain([("excel", "true".into())]))
    }
}
