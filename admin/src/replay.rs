//! The review page of `holdgate replay`, and the part of the API that it uses.

use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, put};
use axum::{Json, Router};
use holdgate_config::{Routing, comes_from_a_web_page, names_another_machine};
use holdgate_listener::Listener;
use holdgate_shadow::{Label, Reviews};
use hyper_util::service::TowerToHyperService;
use tokio::runtime::Handle;

use crate::error::ApiError;
use crate::guard::foreign_origin;
use crate::input::{Names, Params};
use crate::pairs::{Labelled, Page, uncached};
use crate::{MAX_BODY_BYTES, dashboard};

type Shared = State<Arc<Reviews>>;

/// Serves one test's review on the current runtime. It asks for no token, so `socket` must be on
/// loopback.
pub fn serve_review(
    socket: std::net::TcpListener,
    routing: Arc<ArcSwap<Routing>>,
    reviews: Reviews,
) -> Listener {
    let waiting = async |State(reviews): Shared, Params(page): Params<Page>| {
        Ok::<_, ApiError>(uncached(reviews.waiting(page.limit()).await?))
    };
    let label = async |State(reviews): Shared, Names(_, id), Json(label): Json<Label>| {
        Labelled::store(&reviews, id, Some(label)).await
    };
    let withdraw =
        async |State(reviews): Shared, Names(_, id)| Labelled::store(&reviews, id, None).await;
    let router = Router::new()
        .route("/api/experiments/{name}/pairs", get(waiting))
        .route("/api/experiments/{name}/pairs/{id}/label", put(label).delete(withdraw))
        .merge(dashboard::review_only())
        .layer(middleware::from_fn(refuse_other_sites))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(reviews));
    let listener = Listener::new(routing, |_| None);
    let serve = move || (Handle::current(), TowerToHyperService::new(router.clone()));
    tokio::spawn(listener.clone().accept(socket, serve));
    listener
}

async fn refuse_other_sites(request: Request, next: Next) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let is_api = head.uri.path().starts_with("/api/");
    match names_another_machine(&head) || (is_api && comes_from_a_web_page(&head, true)) {
        true => Err(foreign_origin()),
        false => Ok(next.run(Request::from_parts(head, body)).await),
    }
}
