//! The layer that stops a call which is over a limit, before any provider sees it.

use std::future::ready;

use tokio_util::either::Either;
use tower::service_fn;

use super::{CallRequest, Stage, pass_on};
use crate::admission;

pub(super) fn layer<'a, P: Send>(
    next: impl Stage<CallRequest<'a, P>>,
) -> impl Stage<CallRequest<'a, P>> {
    service_fn(move |mut request: CallRequest<'a, P>| {
        match admission::admit(&request.context, &request.call) {
            Ok(capped_by) => {
                request.call.capped_by = capped_by;
                Either::Left(pass_on(next, request))
            }
            Err(refusal) => Either::Right(ready(Err(refusal))),
        }
    })
}
