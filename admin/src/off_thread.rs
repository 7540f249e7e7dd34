//! Runs each report on a thread of its own, so that one which takes long to work out, render or
//! serialise cannot delay a rollback on the listener's thread.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use holdgate_ledger::LedgerError;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};

use crate::error::ApiError;

/// The most reports that run at once. Each may wait for another of the runtime's 512 blocking
/// threads, so reports must not use them up.
const MOST_THREADS: usize = 64;

#[derive(Clone)]
pub(crate) struct ReportThreads(Arc<Semaphore>);

impl Default for ReportThreads {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_THREADS)))
    }
}

/// Moves only `GET` requests off the listener's thread, as changes are small and must not queue
/// behind reports.
pub(crate) async fn reads(threads: State<ReportThreads>, request: Request, next: Next) -> Response {
    match request.method() == Method::GET {
        true => always(threads, request, next).await,
        false => next.run(request).await,
    }
}

pub(crate) async fn always(
    State(threads): State<ReportThreads>,
    request: Request,
    next: Next,
) -> Response {
    let (permit, runtime) = (threads.0.acquire_owned().await, Handle::current());
    let (mut done, answer) = oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let _permit = permit;
        let response = runtime.block_on(async {
            tokio::select! {
                response = next.run(request) => Some(response),
                () = done.closed() => None,
            }
        });
        response.map(|response| done.send(response))
    });
    answer.await.unwrap_or_else(|_| ApiError::from(LedgerError::Closed).into_response())
}
