//! The admin listener: spend, calls, experiments and routes over HTTP, with its OpenAPI document
//! and the dashboard.

mod advice;
mod agents;
mod attention;
mod audits;
mod calls;
mod changes;
mod compat;
mod dashboard;
mod error;
mod experiments;
mod export;
mod guard;
mod guesses;
mod health;
mod import;
mod input;
mod keys;
mod labels;
mod log;
mod off_thread;
mod pairs;
mod reconcile;
mod replay;
mod replicas;
mod routes;
mod session;
mod spend;
mod spend_query;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Extension, Json, Router, middleware};
use holdgate_control::Control;
use holdgate_listener::{Listener, MetricsSource};
use holdgate_reports::TimeStep;
use hyper_util::service::TowerToHyperService;
use tokio::runtime::Handle;
use tower::Layer;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

pub use crate::changes::{COMMAND_LINE, Changes};
pub use crate::compat::{SpendGroup, SpendReport};
pub use crate::error::{ErrorBody, Problem};
use crate::guesses::{Guesses, Peer};
pub use crate::input::parse_time;
pub use crate::replay::serve_review;

/// The largest request body. It is far above any plan, and small enough that the ledger holds it in
/// one event.
const MAX_BODY_BYTES: usize = 256 << 10;

#[derive(Clone)]
struct Admin {
    control: Control,
    gateway: Arc<dyn MetricsSource>,
    /// The gateway's base URL, which ends in `/v1`.
    gateway_url: Arc<str>,
    /// Wrong tokens at the login form. They are counted apart from bearer tokens, so that guesses
    /// at the form cannot lock the command line out.
    wrong_logins: Guesses,
    wrong_bearers: Guesses,
    labellers: dashboard::Labellers,
}

#[derive(OpenApi)]
#[openapi(
    info(title = "holdgate admin API"),
    security(("token" = [])),
    components(schemas(TimeStep, holdgate_ledger::GroupBy, holdgate_holdout::MissingOutcome,
        holdgate_holdout::plan::Mode, holdgate_holdout::plan::Differences))
)]
struct Document;

/// Serves on the current runtime until the returned listener is drained.
pub fn start(
    socket: std::net::TcpListener,
    control: Control,
    gateway: Arc<impl MetricsSource>,
    gateway_url: &str,
) -> Listener {
    let listener = Listener::new(Arc::clone(control.routing()), |server| server.admin_tls.clone());
    let router = router(Admin {
        control,
        gateway,
        gateway_url: gateway_url.into(),
        wrong_logins: Guesses::default(),
        wrong_bearers: Guesses::default(),
        labellers: dashboard::Labellers::default(),
    });
    tokio::spawn(listener.clone().accept_by_peer(socket, move |peer| {
        let service = Extension(Peer::at(peer.ip())).layer(router.clone());
        (Handle::current(), TowerToHyperService::new(service))
    }));
    listener
}

fn router(admin: Admin) -> Router {
    let threads = off_thread::ReportThreads::default();
    let reads_off_thread = middleware::from_fn_with_state(threads.clone(), off_thread::reads);
    let import = routes!(import::import).layer(DefaultBodyLimit::max(import::MAX_BODY_BYTES));
    let takes_a_bill = (
        middleware::from_fn_with_state(threads.clone(), off_thread::always),
        DefaultBodyLimit::max(reconcile::MAX_BODY_BYTES),
    );
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(health::metrics))
        .routes(routes!(spend::spend))
        .routes(routes!(spend::series))
        .routes(routes!(spend::costliest_jobs))
        .routes(routes!(attention::list))
        .routes(routes!(advice::list))
        .routes(routes!(spend::reprice))
        .routes(routes!(export::spend))
        .routes(import.layer(middleware::from_fn_with_state(threads, off_thread::always)))
        .routes(routes!(reconcile::reconcile).layer(takes_a_bill.clone()))
        .routes(routes!(agents::list))
        .routes(routes!(agents::scorecard))
        .routes(routes!(agents::record))
        .routes(routes!(agents::contracts, agents::set_contract, agents::end_contract))
        .routes(routes!(audits::next))
        .routes(routes!(audits::outcomes))
        .routes(routes!(labels::give, labels::withdraw))
        .routes(routes!(calls::call))
        .routes(routes!(calls::job))
        .routes(routes!(experiments::plan))
        .routes(routes!(experiments::list, experiments::start))
        .routes(routes!(experiments::show))
        .routes(routes!(experiments::verdict))
        .routes(routes!(experiments::progress))
        .routes(routes!(experiments::record))
        .routes(routes!(experiments::promote))
        .routes(routes!(experiments::stop))
        .routes(routes!(pairs::waiting))
        .routes(routes!(pairs::lost))
        .routes(routes!(pairs::label, pairs::withdraw))
        .routes(routes!(routes::list))
        .routes(routes!(routes::show, routes::set, routes::delete))
        .routes(routes!(changes::list))
        .routes(routes!(keys::list, keys::make))
        .routes(routes!(keys::show, keys::set, keys::revoke))
        .routes(routes!(keys::rotate))
        .routes(routes!(keys::access, keys::set_access))
        .routes(routes!(routes::rollback))
        .routes(routes!(routes::savings))
        .routes(routes!(routes::total_savings))
        .routes(routes!(replicas::list))
        .routes(routes!(replicas::apply))
        .routes(routes!(log::page))
        .layer(reads_off_thread.clone())
        .layer(middleware::from_fn_with_state(admin.clone(), guard::admit))
        .routes(routes!(health::alive))
        .routes(routes!(health::ready))
        .split_for_parts();
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
    router
        .route("/api/openapi.json", get(async move || Json(document)))
        .merge(dashboard::router(&admin).layer(reads_off_thread))
        .merge(dashboard::bill_router(&admin).layer(takes_a_bill))
        .fallback(dashboard::unknown_path)
        .method_not_allowed_fallback(error::wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(admin)
}
