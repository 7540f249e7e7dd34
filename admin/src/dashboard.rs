//! Pages for people. They only read: each button posts to the API, as any other client would.

mod action;
mod advice;
mod agent;
mod agents;
mod amount;
mod assets;
mod audit;
mod changes;
mod charts;
mod checklist;
mod contract;
mod experiment;
mod experiments;
mod figures;
mod frame;
mod glossary;
mod inline;
mod job;
mod jobs;
mod key;
mod keys;
mod labellers;
mod login;
mod new_experiment;
mod overview;
mod reconcile;
mod review;
mod route_form;
mod routes;
mod spend;
mod table;
mod unknown;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, middleware};
use holdgate_shadow::Reviews;

pub(crate) use self::labellers::Labellers;
pub(crate) use self::unknown::unknown_path;
use crate::Admin;

pub(crate) fn router(admin: &Admin) -> Router<Admin> {
    Router::new()
        .route("/", get(overview::show))
        .route("/advice", get(advice::show))
        .route("/experiments", get(experiments::show))
        .route("/experiments/{name}", get(experiment::show))
        .route("/experiments/{name}/review", get(review::show))
        .route("/new-experiment", get(new_experiment::show))
        .route("/new-experiment/forecast", get(new_experiment::forecast))
        .route("/routes", get(routes::list))
        .route("/routes/{name}", get(routes::show))
        .route("/routes/{name}/edit", get(route_form::edit))
        .route("/new-route", get(route_form::new))
        .route("/keys", get(keys::list))
        .route("/keys/{name}", get(key::show))
        .route("/new-key", get(key::new))
        .route("/changes", get(changes::show))
        .route("/agents", get(agents::show))
        .route("/agents/{name}", get(agent::show))
        .route("/spend", get(spend::show))
        .route("/contract", get(contract::show))
        .route("/jobs", get(jobs::show))
        .route("/reconcile", get(reconcile::show))
        .route("/audit", get(audit::show))
        .route_layer(middleware::from_fn_with_state(admin.clone(), frame::surround))
        .route("/login", get(login::show).post(login::enter))
        .route("/logout", post(login::leave))
        .route("/assets/{name}", get(assets::file))
        .route_layer(middleware::map_response(frame::protect))
}

/// The part of a page that answers an uploaded bill. Its errors are the API's, which the script shows.
pub(crate) fn bill_router(admin: &Admin) -> Router<Admin> {
    Router::new()
        .route(crate::reconcile::PAGE_PATH, post(reconcile::report))
        .route_layer(middleware::from_fn_with_state(admin.clone(), crate::guard::admit))
        .route_layer(middleware::map_response(frame::protect))
}

/// The review page alone, for a replay.
pub(crate) fn review_only() -> Router<Arc<Reviews>> {
    Router::new()
        .route("/", get(review::show_alone))
        .route("/assets/{name}", get(assets::file))
        .route_layer(middleware::map_response(frame::protect))
}
