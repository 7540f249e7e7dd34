//! Exact money, token usage and prices for holdgate.
