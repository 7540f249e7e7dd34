//! The rules that give a call its ending and its cost.

use holdgate_ledger::{Cost, Ending};
use holdgate_pricing::{MostTokens, Price, Unpriced, Usage};
use holdgate_protocol::{Progress, ReplyReader};

/// What the gateway sees of a call without reading the reply's content.
#[derive(Debug, Default)]
pub(crate) struct Measured {
    /// Whether the provider may have processed the request.
    pub(crate) was_sent: bool,
    /// The reply's status, or `None` if no reply began.
    pub(crate) status: Option<u16>,
    pub(crate) streamed: bool,
    pub(crate) request_bytes: u64,
    pub(crate) most_tokens: Option<MostTokens>,
    pub(crate) reply_bytes: u64,
    /// The microseconds from the start to the reply's first byte of content.
    pub(crate) first_byte: Option<u64>,
}

pub(crate) struct Settlement {
    pub(crate) ending: Ending,
    pub(crate) cost: Cost,
    pub(crate) usage: Usage,
}

/// `transfer` is how the reply's bytes ended. In each `match`, the first rule that applies wins.
pub(crate) fn settle(
    measured: &Measured,
    reader: &ReplyReader,
    transfer: Ending,
    price: Option<&Price>,
) -> Settlement {
    let counted = reader.counted();
    let is_metered = reader.api().is_some();
    let is_error =
        measured.status.is_some_and(|status| status >= if is_metered { 300 } else { 400 });
    let ending = match reader.progress() {
        _ if is_error => Ending::Failed,
        _ if !is_metered => transfer,
        Progress::Failed | Progress::FailedWithUsage => Ending::Failed,
        Progress::Complete if counted.is_some() => Ending::Complete,
        Progress::Open if transfer == Ending::Complete => Ending::Interrupted,
        _ => transfer,
    };
    let is_refused = measured.status.is_some_and(Cost::is_free_status);
    let unknown = |why| Cost::Unknown { why, estimate: None };
    let cost = match (ending, &counted) {
        _ if !is_metered => Cost::Unmetered,
        _ if !measured.was_sent || (is_refused && !reader.is_filtered()) => Cost::Unbilled,
        (Ending::Failed, _) if reader.progress() != Progress::FailedWithUsage => {
            unknown(Unpriced::ProviderError)
        }
        (Ending::Interrupted | Ending::Unreachable, _) => unknown(Unpriced::Interrupted),
        (Ending::ClientLeft, _) => unknown(Unpriced::ClientLeft),
        (Ending::Timeout, _) => unknown(Unpriced::Timeout),
        (_, None) => unknown(Unpriced::NoUsage),
        (_, Some(counted)) => match counted.reported {
            Some(cost) => Cost::Reported(cost),
            None if counted.is_malformed => unknown(Unpriced::BadUsage),
            None if reader.is_free_refusal() && counted.usage.output == 0 => Cost::Unbilled,
            None => Cost::of(&counted.usage, price),
        },
    };
    // A reply that cannot be translated fails its client, and still costs what its usage says.
    let ending = if transfer == Ending::Failed { transfer } else { ending };
    Settlement { ending, cost, usage: counted.map(|counted| counted.usage).unwrap_or_default() }
}
