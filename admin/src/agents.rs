//! Agents, their scorecards and their contracts.

use axum::Json;
use axum::extract::State;
use holdgate_economics::record::Record;
use holdgate_economics::{Contract, Scorecard};
use holdgate_registry::ContractHistory;
use holdgate_reports::Agents;

use crate::Admin;
use crate::changes::Editor;
use crate::error::{Answer, ErrorBody};
use crate::input::{Body, Interval, IntervalQuery, Name};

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
    params(("name" = String, Path)), request_body = Contract,
    responses((status = 200, body = ContractHistory), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn set_contract(
    Editor(control): Editor,
    Name(name): Name,
    Body(contract): Body<Contract>,
) -> Answer<ContractHistory> {
    Ok(Json(control.set_contract(&name, Some(contract)).await?))
}

/// Ends the contract. Its versions stay.
#[utoipa::path(delete, path = "/api/agents/{name}/contract", params(("name" = String, Path)),
    responses((status = 200, body = ContractHistory), (status = 404, body = ErrorBody)))]
pub(crate) async fn end_contract(
    Editor(control): Editor,
    Name(name): Name,
) -> Answer<ContractHistory> {
    Ok(Json(control.set_contract(&name, None).await?))
}
