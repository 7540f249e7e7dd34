//! Experiments, verdicts, promotion and rollback for holdgate.
