//! Lets a thread's calls go through each stage of their work together.
//!
//! Reading a request, writing to a socket and metering a reply each run more code than a core's
//! caches hold. A busy thread spends less CPU if it does one of them for every call that is ready,
//! and only then the next.

use std::future::poll_fn;
use std::task::Poll;

/// Goes to the back of the thread's queue, which on a quiet thread is its front. Unlike tokio's
/// `yield_now`, it does not wait for a poll of the sockets, which would cost a system call.
pub(crate) fn let_others_catch_up() -> impl Future<Output = ()> {
    let mut has_waited = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
