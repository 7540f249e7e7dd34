//! Agents, their scorecards and their contracts.

use axum::Json;
use axum::extract::State;
use holdgate_economics::record::Record;
use holdgate_economics::{Contract, Scorecard};
use holdgate_registry::ContractHistory;
use holdgate_reports::Agents;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::Admin;
use crate::changes::{Editor, IfVersion};
use crate::error::{Answer, ErrorBody};
use crate::input::{Body, Interval, IntervalQuery, Name, typed};

#[derive(Deserialize, ToSchema)]
pub(crate) struct ContractRequest {
    /// Refuse unless this version is in force. With 0, there must be none.
    if_version: Option<u32>,
    // The terms are read in a second step, as a flattened struct would not refuse unknown keys.
    #[serde(flatten)]
    #[schema(value_type = Contract)]
    terms: Map<String, Value>,
}

/// Each agent's decision and figures, and the spend with no contract or no agent.
#[utoipa::path(get, path = "/api/agents", operation_id = "agents", params(IntervalQuery),
    responses((status = 200, body = Agents), (status = 422, body = ErrorBody)))]
pub(crate) async fn list(State(admin): State<Admin>, interval: Interval) -> Answer<Agents> {
    Ok(Json(admin.control.reports().agents(interval.into()).await?))
}

/// The contract's window up to now, graded by the version in force at its end.
#[utoipa::path(get, path = "/api/agents/{name}/scorecard",
    params(("name" = String, Path), IntervalQuery),
    responses((status = 200, body = Scorecard), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn scorecard(
    State(admin): State<Admin>,
    Name(name): Name,
    interval: Interval,
) -> Answer<Scorecard> {
    Ok(Json(admin.control.reports().scorecard(&name, interval.into()).await?))
}

/// The scorecard's decision record, which `holdgate verify` replays.
#[utoipa::path(get, path = "/api/agents/{name}/record", operation_id = "agent_record",
    params(("name" = String, Path), IntervalQuery),
    responses((status = 200, body = Object), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn record(
    State(admin): State<Admin>,
    Name(name): Name,
    interval: Interval,
) -> Answer<Record> {
    Ok(Json(admin.control.reports().agent_record(&name, interval.into()).await?))
}

/// Every version of the contract, and every change of decision.
#[utoipa::path(get, path = "/api/agents/{name}/contract", params(("name" = String, Path)),
    responses((status = 200, body = ContractHistory), (status = 404, body = ErrorBody)))]
pub(crate) async fn contracts(
    State(admin): State<Admin>,
    Name(name): Name,
) -> Answer<ContractHistory> {
    Ok(Json(admin.control.reports().contracts(&name).await?))
}

/// Makes these terms a new version, unless they are the ones in force.
#[utoipa::path(put, path = "/api/agents/{name}/contract",
    params(("name" = String, Path)), request_body = ContractRequest,
    responses((status = 200, body = ContractHistory), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn set_contract(
    Editor(control): Editor,
    Name(name): Name,
    Body(ContractRequest { if_version, terms }): Body<ContractRequest>,
) -> Answer<ContractHistory> {
    let contract: Contract = typed(terms.into())?;
    Ok(Json(control.set_contract_if(&name, Some(contract), if_version).await?))
}

/// Ends the contract. Its versions stay.
#[utoipa::path(delete, path = "/api/agents/{name}/contract", params(("name" = String, Path)),
    request_body = Option<IfVersion>,
    responses((status = 200, body = ContractHistory), (status = 404, body = ErrorBody)))]
pub(crate) async fn end_contract(
    Editor(control): Editor,
    Name(name): Name,
    Body(IfVersion { if_version }): Body<IfVersion>,
) -> Answer<ContractHistory> {
    Ok(Json(control.set_contract_if(&name, None, if_version).await?))
}
