//! The metering proxy of holdgate.
