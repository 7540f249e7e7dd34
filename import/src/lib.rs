//! Outside files, read into rows for analysis.
