//! Plans, seeded assignment, statistics and verdicts for holdgate.
