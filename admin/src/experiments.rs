//! Planning, starting, reading and ending experiments.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use holdgate_control::{Expected, PromoteRequest};
use holdgate_holdout::Target;
use holdgate_holdout::plan::PlanSpec;
use holdgate_reports::{ExperimentView, Forecast, ForecastRequest, Progress, VerdictReport};
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::Admin;
use crate::changes::Editor;
use crate::error::{Answer, ApiError, ErrorBody};
use crate::input::{Body, Name, Params, typed};

#[derive(Deserialize, ToSchema)]
pub(crate) struct NewExperiment {
    name: String,
    /// Refuse unless the route is at this revision.
    if_revision: Option<u32>,
    /// `provider/model`. If the plan's `route` does not exist, it is made with this target.
    #[schema(value_type = Option<String>)]
    route_target: Option<Target>,
    // The plan is read in a second step, as a flattened struct would not refuse unknown keys.
    #[serde(flatten)]
    #[schema(value_type = PlanSpec)]
    plan: Map<String, Value>,
}

/// How many units and days a test needs.
#[utoipa::path(get, path = "/api/plan", params(ForecastRequest),
    responses((status = 200, body = Forecast), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn plan(
    State(admin): State<Admin>,
    Params(request): Params<ForecastRequest>,
) -> Answer<Forecast> {
    Ok(Json(admin.control.reports().forecast(request).await?))
}

/// All experiments, ended ones too, oldest first.
#[utoipa::path(get, path = "/api/experiments", operation_id = "experiments",
    responses((status = 200, body = Vec<ExperimentView>)))]
pub(crate) async fn list(State(admin): State<Admin>) -> Answer<Vec<ExperimentView>> {
    Ok(Json(admin.control.all_reviewed().await?.experiments().await?))
}

/// Freezes a plan and starts it.
#[utoipa::path(post, path = "/api/experiments", request_body = NewExperiment,
    responses((status = 201, body = ExperimentView), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn start(
    Editor(control): Editor,
    Body(NewExperiment { name, if_revision, route_target, plan }): Body<NewExperiment>,
) -> Result<(StatusCode, Json<ExperimentView>), ApiError> {
    let spec: PlanSpec = typed(plan.into())?;
    let started = control.start_on(&name, &spec, route_target.as_ref(), if_revision).await?;
    Ok((StatusCode::CREATED, Json(started)))
}

/// An experiment's plan, state and history.
#[utoipa::path(get, path = "/api/experiments/{name}", operation_id = "experiment",
    params(("name" = String, Path)),
    responses((status = 200, body = ExperimentView), (status = 404, body = ErrorBody)))]
pub(crate) async fn show(State(admin): State<Admin>, Name(name): Name) -> Answer<ExperimentView> {
    Ok(Json(admin.control.experiment(&name).await?))
}

/// The verdict, and the figures behind it.
#[utoipa::path(get, path = "/api/experiments/{name}/verdict", params(("name" = String, Path)),
    responses((status = 200, body = VerdictReport), (status = 404, body = ErrorBody)))]
pub(crate) async fn verdict(State(admin): State<Admin>, Name(name): Name) -> Answer<VerdictReport> {
    Ok(Json(admin.control.reviewed(&name).await?.verdict(&name).await?))
}

/// Each candidate's units, time left, and gates at earlier sizes.
#[utoipa::path(get, path = "/api/experiments/{name}/progress", params(("name" = String, Path)),
    responses((status = 200, body = Progress), (status = 404, body = ErrorBody)))]
pub(crate) async fn progress(State(admin): State<Admin>, Name(name): Name) -> Answer<Progress> {
    Ok(Json(admin.control.reviewed(&name).await?.progress(&name).await?))
}

/// The decision record, which `holdgate verify` replays.
#[utoipa::path(get, path = "/api/experiments/{name}/record", params(("name" = String, Path)),
    responses((status = 200, body = Object), (status = 404, body = ErrorBody)))]
pub(crate) async fn record(
    State(admin): State<Admin>,
    Name(name): Name,
) -> Result<Response, ApiError> {
    let reports = admin.control.reviewed_exactly(&name).await?;
    Ok(match reports.shadow_record(&name).await? {
        Some(record) => Json(record).into_response(),
        None => Json(reports.record(&name).await?).into_response(),
    })
}

/// Makes the winner the target of the agents that the test saw.
#[utoipa::path(post, path = "/api/experiments/{name}/promote", params(("name" = String, Path)),
    request_body = Option<PromoteRequest>,
    responses((status = 200, body = ExperimentView), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn promote(
    Editor(control): Editor,
    Name(name): Name,
    Body(request): Body<PromoteRequest>,
) -> Answer<ExperimentView> {
    Ok(Json(control.promote(&name, request).await?))
}

/// Ends the test, or after a promotion the retained share.
#[utoipa::path(post, path = "/api/experiments/{name}/stop", params(("name" = String, Path)),
    request_body = Option<Expected>,
    responses((status = 200, body = ExperimentView), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn stop(
    Editor(control): Editor,
    Name(name): Name,
    Body(expected): Body<Expected>,
) -> Answer<ExperimentView> {
    Ok(Json(control.stop_if(&name, expected).await?))
}
