//! Reads a body that holds one report or a list of them, and says which one is at fault.

use holdgate_ledger::{CallReport, Event};
use holdgate_protocol::array_items;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::memory::Reservation;
use crate::refusal::Refusal;

const MOST_REPORTS: usize = 10_000;
/// On its way to the disk an event is in two lists, and is then encoded.
const BYTES_PER_EVENT: usize = 3 * size_of::<Event>();

/// Estimates the memory that a reported call takes until it is on disk.
pub(super) fn bytes_until_stored(call: &CallReport) -> usize {
    let labels = [&call.task, &call.agent, &call.user, &call.stratum];
    let names = [&call.name, &call.provider, &call.model, &call.reply_model, &call.response_id];
    let text: usize = labels.into_iter().chain(names).flatten().map(|it| it.len()).sum();
    // The text is held once in the event and once in its encoding.
    BYTES_PER_EVENT + 2 * (text + call.tags.bytes())
}

/// Checks that the body is JSON, and returns it without the space around it.
pub(super) fn json_text(body: &[u8]) -> Result<&str, Refusal> {
    let value = serde_json::from_slice::<&RawValue>(body);
    value.map(RawValue::get).map_err(|it| Refusal::Invalid(format!("the body is not JSON: {it}")))
}

pub(super) fn read_object<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    if !json.starts_with('{') {
        return Err("it must be a JSON object".into());
    }
    let json = &mut serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(json).map_err(|error| error.to_string())
}

/// Reads all of the reports or none, and reserves the memory that their events take.
pub(super) fn read_all<T: DeserializeOwned>(
    body: &[u8],
    noun: &str,
    reservation: &mut Reservation,
    check: impl Fn(T) -> Result<Event, String>,
) -> Result<Vec<Event>, Refusal> {
    let whole = json_text(body)?;
    let is_list = whole.starts_with('[');
    let reports =
        if is_list { array_items(whole).take(MOST_REPORTS + 1).collect() } else { vec![whole] };
    if reports.len() > MOST_REPORTS {
        return Err(Refusal::BadValue(format!("send at most 10,000 {noun}s at a time")));
    }
    reservation.grow(body.len() + reports.len() * BYTES_PER_EVENT)?;
    let read = |(index, report): (usize, &str)| {
        read_object(report).and_then(&check).map_err(|problem| {
            let place = if is_list { format!(" at index {index}") } else { String::new() };
            Refusal::BadValue(format!(
                "the {noun}{place} is not valid, so nothing was recorded: {problem}"
            ))
        })
    };
    reports.into_iter().enumerate().map(read).collect()
}
