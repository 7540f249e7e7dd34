//! When each change was made, and through which door.

use askama::Template;
use askama::filters::HtmlSafe;
use axum::extract::State;
use holdgate_registry::{ChangeKind, Door, JournalEntry, Registry};

use super::frame::{Page, Shown};
use super::glossary;
use super::inline::{Inline, capitalised};
use crate::Admin;
use crate::changes::ChangesQuery;
use crate::error::ApiError;
use crate::input::Params;

const ON_A_CARD: usize = 10;

#[derive(Template)]
#[template(path = "changes.html")]
struct Changes {
    list: ChangeList,
    is_filtered: bool,
}

#[derive(Template)]
#[template(path = "parts/changes.html")]
pub(super) struct ChangeList {
    entries: Vec<Entry>,
    /// The address of the next page.
    earlier: Option<String>,
}

impl HtmlSafe for ChangeList {}

struct Entry {
    at: Inline,
    door: String,
    subject: Option<Inline>,
    summary: Inline,
}

/// A door as the end of a sentence.
pub(super) fn door(door: Option<Door>) -> &'static str {
    door.map_or("by an earlier release", Door::describe)
}

fn subject(change: &JournalEntry) -> Inline {
    let (noun, section) = match change.kind {
        ChangeKind::Route => ("Route", "routes"),
        ChangeKind::Experiment => ("Experiment", "experiments"),
        ChangeKind::Contract => ("Contract of", "agents"),
        _ if change.name == JournalEntry::ALL_KEYS => {
            return Inline::Link { href: "/keys".into(), text: "All keys".into() };
        }
        _ => ("Key", "keys"),
    };
    Inline::text(noun).and(Inline::link(section, &change.name))
}

impl ChangeList {
    /// The latest changes of one route, experiment, contract or key.
    pub(super) fn of(registry: &Registry, kind: ChangeKind, name: &str) -> Result<Self, ApiError> {
        let (kind, name, limit) = (Some(kind), Some(name.into()), Some(ON_A_CARD));
        let mut list = Self::new(registry, ChangesQuery { kind, name, limit, before: None })?;
        list.entries.iter_mut().for_each(|entry| entry.subject = None);
        Ok(list)
    }

    fn new(registry: &Registry, query: ChangesQuery) -> Result<Self, ApiError> {
        let found = query.read(registry)?;
        let entries = found.changes.iter().map(|it| Entry {
            at: Inline::Time(it.at),
            door: capitalised(door(it.door)),
            subject: Some(subject(it)),
            summary: glossary::history(&it.summary),
        });
        let next =
            found.next_before.map(|it| ChangesQuery { before: Some(it), limit: None, ..query });
        let next = next.and_then(|query| serde_urlencoded::to_string(query).ok());
        Ok(Self { entries: entries.collect(), earlier: next.map(|it| format!("/changes?{it}")) })
    }
}

pub(super) async fn show(State(admin): State<Admin>, Params(query): Params<ChangesQuery>) -> Shown {
    let is_filtered = query.kind.is_some() || query.name.is_some() || query.before.is_some();
    let list = ChangeList::new(&admin.control.registry(), query)?;
    Page::live("Changes", &Changes { list, is_filtered })
}
