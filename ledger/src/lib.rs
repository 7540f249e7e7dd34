//! The durable event log of holdgate and the views folded from it.
