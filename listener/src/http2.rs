//! Holds the requests of one HTTP/2 connection to the limits that connections have.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either};
use hyper::body::Incoming;
use hyper::rt::Executor;
use hyper::service::{Service, service_fn};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;

use crate::BoxError;
use crate::overload::turn_away;

/// hyper takes a frame whole, so a reader's progress shows only between small ones.
const PIECE_BYTES: usize = 16 << 10;

tokio::task_local! {
    /// When this request's reply gave hyper a piece, if hyper has not yet come for the next.
    static OFFERED: Cell<Option<Instant>>;
}

/// Runs and counts the requests, as hyper has no timeout for an idle connection or a stuck stream.
#[derive(Clone)]
pub(crate) struct OpenRequests {
    count: watch::Sender<usize>,
    connections: TaskTracker,
    max_connections: usize,
    send_timeout: Duration,
}

impl OpenRequests {
    pub(crate) fn new(
        connections: TaskTracker,
        max_connections: usize,
        send_timeout: Duration,
    ) -> Self {
        Self { count: watch::Sender::default(), connections, max_connections, send_timeout }
    }

    /// A lone request is already counted, as its connection.
    fn has_any(&self) -> bool {
        *self.count.borrow() > 0
    }

    pub(crate) fn within_limits<S, B>(
        &self,
        service: S,
    ) -> impl Service<
        Request<Incoming>,
        Response = Response<InPieces>,
        Error = Infallible,
        Future: Send + 'static,
    > + use<S, B>
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible>,
        S::Future: Send + 'static,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let requests = self.clone();
        service_fn(move |request| {
            let answer = match requests.has_any()
                && requests.connections.len() >= requests.max_connections
            {
                true => Either::Left(turn_away(&request)),
                false => Either::Right(service.call(request)),
            };
            async move {
                match answer {
                    Either::Left(refusal) => Ok(refusal.map(InPieces::new)),
                    Either::Right(reply) => Ok(reply.await?.map(InPieces::new)),
                }
            }
        })
    }

    pub(crate) async fn none_for(&self, span: Duration) {
        let mut count = self.count.subscribe();
        while count.wait_for(|count| *count == 0).await.is_ok() {
            if timeout(span, count.changed()).await.is_err() {
                return;
            }
        }
    }
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for OpenRequests {
    fn execute(&self, request: F) {
        let place = self.has_any().then(|| self.connections.token());
        let (count, request) = (self.count.clone(), until_unread_for(self.send_timeout, request));
        count.send_modify(|count| *count += 1);
        tokio::spawn(async move {
            OFFERED.scope(Cell::new(None), request).await;
            drop(place);
            count.send_modify(|count| *count -= 1);
        });
    }
}

/// Dropping the request resets its stream, and leaves the connection's others alone.
async fn until_unread_for(send_timeout: Duration, request: impl Future<Output = ()>) {
    let (mut request, mut timer) = (pin!(request), pin!(sleep(send_timeout)));
    poll_fn(|cx| {
        if request.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        let Ok(Some(offered)) = OFFERED.try_with(Cell::get) else { return Poll::Pending };
        timer.as_mut().reset(offered + send_timeout);
        timer.as_mut().poll(cx)
    })
    .await;
}

pub(crate) struct InPieces {
    body: UnsyncBoxBody<Bytes, BoxError>,
    rest: Bytes,
    /// How much is left of the body, if its length is known.
    length: Option<u64>,
}

impl InPieces {
    fn new(body: impl Body<Error: Into<BoxError>> + Send + 'static) -> Self {
        let length = body.size_hint().exact();
        let body =
            body.map_frame(|frame| frame.map_data(|mut it| it.copy_to_bytes(it.remaining())));
        Self { body: body.map_err(Into::into).boxed_unsync(), rest: Bytes::new(), length }
    }
}

impl Body for InPieces {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        _ = OFFERED.try_with(Cell::take);
        if self.rest.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(cx)?).map(Frame::into_data) {
                Some(Ok(data)) => self.rest = data,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        _ = OFFERED.try_with(|offered| offered.set(Some(Instant::now())));
        let piece = self.rest.len().min(PIECE_BYTES);
        self.length = self.length.map(|length| length.saturating_sub(piece as u64));
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(piece)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}
