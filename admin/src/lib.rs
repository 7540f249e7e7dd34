//! The admin API of holdgate.
