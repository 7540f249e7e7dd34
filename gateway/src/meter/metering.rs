//! What the meters of one request must know beyond the call itself. Most requests need none of it.

use std::sync::Arc;

use super::unrouted::UnroutedRequest;
use crate::reservations::SpendReservation;

/// All attempts share it, so its reservation lasts until the last of them is recorded.
#[derive(Default)]
pub(crate) struct Metering {
    pub(crate) reservation: Option<SpendReservation>,
    /// The most output tokens that the request allows.
    pub(crate) most_output: Option<u64>,
    /// Whether the provider goes on working after its reply.
    pub(crate) is_background: bool,
    pub(crate) unrouted: Option<UnroutedRequest>,
}

impl Metering {
    /// Changes a request's metering, which no attempt may share yet.
    pub(crate) fn amend(metering: &mut Option<Arc<Self>>, change: impl FnOnce(&mut Self)) {
        Arc::get_mut(metering.get_or_insert_default()).map(change).unwrap_or_default()
    }
}
