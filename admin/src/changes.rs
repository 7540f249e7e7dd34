//! Through which door a change comes in, and the list of all changes.

use std::convert::Infallible;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::header::USER_AGENT;
use axum::http::request::Parts;
use holdgate_control::Control;
use holdgate_registry::{ChangeKind, Door, JournalEntry, Registry};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Admin;
use crate::error::{Answer, ApiError, ErrorBody};
use crate::guard::CSRF_HEADER;
use crate::input::Params;

/// The `User-Agent` by which the `holdgate` command is told from other clients of the API.
pub const COMMAND_LINE: &str = "holdgate-cli";
const USUAL_LIMIT: usize = 100;
const LARGEST_LIMIT: usize = 1000;

/// Control, for the changes of one request. The door is what the client says of itself, so it is a
/// record and never a permission.
pub(crate) struct Editor(pub(crate) Control);

impl FromRequestParts<Admin> for Editor {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, admin: &Admin) -> Result<Self, Infallible> {
        // The dashboard's script sends this header with every change, even where it is empty.
        let door = if parts.headers.contains_key(CSRF_HEADER) {
            Door::Dashboard
        } else if parts.headers.get(USER_AGENT).is_some_and(|it| it == COMMAND_LINE) {
            Door::CommandLine
        } else {
            Door::Api
        };
        Ok(Self(admin.control.through(door)))
    }
}

/// The body of a request that takes nothing but a condition.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct IfVersion {
    /// Refuse unless it is at this `version`.
    pub(crate) if_version: Option<u32>,
}

#[derive(Default, Deserialize, Serialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct ChangesQuery {
    #[param(inline)]
    pub(crate) kind: Option<ChangeKind>,
    /// The name of a route, an experiment, an agent or a key.
    pub(crate) name: Option<String>,
    /// Only changes with a lower `number`.
    pub(crate) before: Option<usize>,
    /// From 1 to 1,000. The default is 100.
    pub(crate) limit: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Changes {
    /// Newest first.
    pub changes: Vec<JournalEntry>,
    /// The `before` of the next page, or null on the last.
    pub next_before: Option<usize>,
}

impl ChangesQuery {
    pub(crate) fn read(&self, registry: &Registry) -> Result<Changes, ApiError> {
        let limit = self.limit.unwrap_or(USUAL_LIMIT);
        if !(1..=LARGEST_LIMIT).contains(&limit) {
            return Err(ApiError::bad_value(format!("`limit` must be from 1 to {LARGEST_LIMIT}")));
        }
        let mut wanted = registry.journal.iter().rev().filter(|it| {
            self.before.is_none_or(|before| it.number < before)
                && self.kind.is_none_or(|kind| it.kind == kind)
                && self.name.as_ref().is_none_or(|name| it.name == *name)
        });
        let changes: Vec<_> = wanted.by_ref().take(limit).map(|it| (**it).clone()).collect();
        let next_before = wanted.next().and(changes.last()).map(|last| last.number);
        Ok(Changes { changes, next_before })
    }
}

/// When each route, experiment, contract and key was changed, and through which door.
#[utoipa::path(get, path = "/api/changes", operation_id = "changes", params(ChangesQuery),
    responses((status = 200, body = Changes), (status = 422, body = ErrorBody)))]
pub(crate) async fn list(
    State(admin): State<Admin>,
    Params(query): Params<ChangesQuery>,
) -> Answer<Changes> {
    query.read(&admin.control.registry()).map(Json)
}
