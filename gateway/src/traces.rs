//! How the gateway hands an OpenTelemetry export to the reader that the executable gives it.

use holdgate_ledger::CallReport;

/// One OTLP export, as it arrived.
pub struct Traces<'a> {
    pub body: &'a [u8],
    pub is_json: bool,
    pub is_gzip: bool,
    /// The agent of the spans that name none.
    pub agent: Option<&'a str>,
}

/// Asks the memory budget for this many more bytes. A reader that is told `false` must give up,
/// and the gateway then words the refusal.
pub type Reserve<'a> = &'a mut dyn FnMut(usize) -> bool;

/// The calls in an export and the body that acknowledges it, or what is wrong with the export.
pub type TracesRead = Result<(Vec<CallReport>, Vec<u8>), String>;

pub(crate) type ReadTraces = dyn Fn(Traces<'_>, Reserve<'_>) -> TracesRead + Send + Sync;
