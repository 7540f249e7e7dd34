//! The pairs that a shadow test keeps for review, and people's labels on them.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use holdgate_shadow::{Label, LostPairs, Reviews, WaitingPairs};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Admin;
use crate::error::{Answer, ApiError, ErrorBody};
use crate::guard::Visitor;
use crate::input::{Body, Name, Names, Params};

const USUAL_LIMIT: usize = 20;
/// A pair may take half a megabyte, and little more than 100 ever wait.
const MOST_PAIRS: usize = 200;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Page {
    /// How many pairs to give: 20 by default, and at most 200.
    limit: Option<usize>,
}

impl Page {
    pub(crate) fn limit(&self) -> usize {
        self.limit.unwrap_or(USUAL_LIMIT).min(MOST_PAIRS)
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Labelled {
    id: String,
    /// The pair's label from now on.
    label: Option<Label>,
    /// How many pairs still wait.
    waiting: usize,
}

impl Labelled {
    pub(crate) async fn store(reviews: &Reviews, id: String, label: Option<Label>) -> Answer<Self> {
        reviews.label(&id, label).await?;
        Ok(Json(Self { id, label, waiting: reviews.waiting(0).await?.waiting }))
    }
}

/// The review of an experiment. Pairs hold users' text, so the read-only token may not see them.
pub(crate) fn reviews_of(admin: &Admin, visitor: Visitor, name: &str) -> Result<Reviews, ApiError> {
    if !visitor.may_change {
        let why = "pairs hold prompts and replies, so they need the admin token";
        return Err(ApiError::forbidden("read_only", why));
    }
    let (control, registry) = (&admin.control, admin.control.registry());
    let experiment = registry.experiment(name)?;
    if !experiment.plan.is_shadow() {
        let why = format!("experiment `{name}` is a live test, and only shadow tests have pairs");
        return Err(ApiError::new(StatusCode::CONFLICT, why));
    }
    let (plan, key) =
        (Arc::clone(&experiment.plan.plan), control.settings().server.text_key.clone());
    Ok(Reviews::new(control.ledger().clone(), experiment.test_trial(), plan, key))
}

/// Keeps users' text out of the browser's cache, which is on disk.
pub(crate) fn uncached(pairs: impl Serialize) -> impl IntoResponse {
    ([(CACHE_CONTROL, "no-store")], Json(pairs))
}

/// The pairs that wait for a person, oldest first, with each one's replies in a seeded order.
#[utoipa::path(get, path = "/api/experiments/{name}/pairs", operation_id = "pairs",
    params(("name" = String, Path), Page),
    responses((status = 200, body = WaitingPairs), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn waiting(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Name(name): Name,
    Params(page): Params<Page>,
) -> Result<impl IntoResponse, ApiError> {
    Ok(uncached(reviews_of(&admin, visitor, &name)?.waiting(page.limit()).await?))
}

/// Once the test is over, the pairs in which a person accepted only control's reply.
#[utoipa::path(get, path = "/api/experiments/{name}/lost-pairs", operation_id = "lost_pairs",
    params(("name" = String, Path), Page),
    responses((status = 200, body = LostPairs), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn lost(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Name(name): Name,
    Params(page): Params<Page>,
) -> Result<impl IntoResponse, ApiError> {
    Ok(uncached(reviews_of(&admin, visitor, &name)?.lost(page.limit()).await?))
}

/// Says whether each of a pair's replies is acceptable. A later label replaces an earlier one.
#[utoipa::path(put, path = "/api/experiments/{name}/pairs/{id}/label", operation_id = "label_pair",
    params(("name" = String, Path), ("id" = String, Path)), request_body = Label,
    responses((status = 200, body = Labelled), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn label(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Names(name, id): Names,
    Body(label): Body<Label>,
) -> Answer<Labelled> {
    Labelled::store(&reviews_of(&admin, visitor, &name)?, id, Some(label)).await
}

/// Withdraws a pair's label, so that it waits again.
#[utoipa::path(delete, path = "/api/experiments/{name}/pairs/{id}/label",
    operation_id = "withdraw_pair_label", params(("name" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = Labelled), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn withdraw(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Names(name, id): Names,
) -> Answer<Labelled> {
    Labelled::store(&reviews_of(&admin, visitor, &name)?, id, None).await
}
