//! The bottom of the stack, which sends a request on one of this thread's connections.

use super::{Outbound, Sent};

/// Resolves once the head of the provider's reply has arrived.
pub(super) fn send(outbound: Outbound<'_>) -> impl Future<Output = Sent> + Send {
    outbound.pool.send(outbound.provider, outbound.request, outbound.was_sent)
}
