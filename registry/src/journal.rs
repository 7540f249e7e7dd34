//! When each change was made and through which door, as a list that people can read.

use std::collections::BTreeSet;

use holdgate_config::RouteSettings;
use holdgate_economics::displayed_as_in_json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::decision::{Cause, Decision};
use crate::key::{KeyDecision, Keys};
use crate::origin::{Door, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    Route,
    Experiment,
    Contract,
    Key,
}

displayed_as_in_json!(ChangeKind);

/// One change to a route, an experiment, a contract or a key.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct JournalEntry {
    /// Its place among all changes, from 1.
    pub number: usize,
    pub at: Timestamp,
    /// Null for a change by a release that did not record it.
    pub door: Option<Door>,
    pub kind: ChangeKind,
    /// The name of the route, experiment, agent or key.
    pub name: String,
    pub summary: String,
}

impl JournalEntry {
    /// The `name` of a change in whether calls need a key at all. No key can have it.
    pub const ALL_KEYS: &str = "*";

    /// The entry for `decision`, if people would call that a change. `keys`, and the routes'
    /// settings that `served` gives, are as they were before it.
    pub(crate) fn of<'a>(
        number: usize,
        decision: &Decision,
        keys: &Keys,
        served: impl Fn(&str) -> Option<&'a RouteSettings>,
    ) -> Option<Self> {
        use ChangeKind::{Contract, Experiment, Key, Route};
        let (at, door, kind, name, summary) = match decision {
            Decision::Defined { route, settings, origin: Some(Origin { at, door }), .. } => {
                let summary = describe_definition(served(route), settings.as_ref());
                (*at, Some(*door), Route, route, summary)
            }
            Decision::Revised { route, revision, is_return, .. } => {
                let verb = match revision.cause {
                    _ if *is_return => "Returned",
                    Cause::Rollback => "Rolled back",
                    Cause::Promotion => "Promoted",
                    // Where the door is known, the definition that led to this has its own entry.
                    Cause::File if revision.door.is_none() => "Set",
                    _ => return None,
                };
                let (targets, number) = (revision.describe_targets(), revision.revision);
                let summary = format!("{verb} to {targets}, as revision {number}.");
                (revision.at, revision.door, Route, route, summary)
            }
            Decision::Moved { experiment, step } => {
                (step.at, step.door, Experiment, experiment, step.summary.clone())
            }
            Decision::Contracted { agent, version, door } => {
                let summary = format!("Version {} came into force.", version.version);
                (version.at, *door, Contract, agent, summary)
            }
            Decision::ContractEnded { agent, at, door } => {
                (*at, *door, Contract, agent, "Ended.".into())
            }
            Decision::Key { name, decision, origin } => {
                (origin.at, Some(origin.door), Key, name, describe_key(name, decision, keys))
            }
            Decision::KeyRequired { is_required, origin } => {
                let summary = match is_required {
                    true => "Every call needs a key.",
                    false => "Calls without a key are served.",
                };
                (origin.at, Some(origin.door), Key, &Self::ALL_KEYS.to_owned(), summary.into())
            }
            _ => return None,
        };
        Some(Self { number, at, door, kind, name: name.clone(), summary })
    }
}

/// Words a time for a sentence, to the minute.
pub fn describe_time(at: Timestamp) -> String {
    at.strftime("%-d %b %Y, %H:%M UTC").to_string()
}

fn describe_key(name: &str, decision: &KeyDecision, keys: &Keys) -> String {
    match decision {
        KeyDecision::Made { .. } => "Made.".into(),
        KeyDecision::Changed { settings } => {
            let before = keys.stored.get(name).map(|it| it.key.settings());
            describe_differences(&before.unwrap_or_default(), settings)
        }
        KeyDecision::Rotated { overlap_until: Some(end), .. } => {
            format!("Rotated, with an overlap until {}.", describe_time(*end))
        }
        KeyDecision::Rotated { .. } => "Rotated, with no overlap.".into(),
        KeyDecision::Revoked { .. } => "Revoked.".into(),
    }
}

fn describe_definition(before: Option<&RouteSettings>, after: Option<&RouteSettings>) -> String {
    match (before, after) {
        (_, None) => "Deleted.".into(),
        (None, Some(after)) => format!("Set to `{}`.", after.model.model),
        (Some(before), Some(after)) if before == after => "The file now says the same.".into(),
        (Some(before), Some(after)) => describe_differences(before, after),
    }
}

/// Names each top-level key whose value differs, with both values.
fn describe_differences<T: Serialize>(before: &T, after: &T) -> String {
    let (before, after) = (json!(before), json!(after));
    let tables = [&before, &after].into_iter().filter_map(|it| it.as_object());
    let keys: BTreeSet<_> = tables.flat_map(|it| it.keys()).collect();
    let shown = |value: &Value| match value {
        empty if [Value::Null, json!({})].contains(empty) => "nothing".into(),
        Value::String(text) => format!("`{text}`"),
        other => format!("`{other}`"),
    };
    let differing = keys.into_iter().filter(|key| before[key] != after[key]);
    let parts: Vec<_> = differing
        .map(|key| format!("`{key}` from {} to {}", shown(&before[key]), shown(&after[key])))
        .collect();
    format!("Changed {}.", parts.join(", and "))
}
