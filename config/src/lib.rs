//! The configuration file and routing types of holdgate.
