//! How events are stored. The first byte of a record's payload is its format.
//!
//! An event is written in the oldest format that can hold it, so the same event always has the same
//! bytes, and an import reaches the positions that its export named. [`v1`] is frozen. A new field
//! or kind of event goes into [`v2`].

mod stored;
pub(crate) mod v1;
mod v2;

use std::path::PathBuf;

use holdgate_store::FORMAT;
use holdgate_store::log::frame;

use crate::error::Result;
use crate::{Event, LedgerError};

/// Appends the event's record. With `continues`, it is stored atomically with the next one.
pub(crate) fn encode(buffer: &mut Vec<u8>, event: &Event, continues: bool) -> Result<()> {
    let write = |buffer: &mut Vec<u8>| v1::write(event, buffer) || v2::write(event, buffer);
    Ok(frame::push(buffer, continues, write)?)
}

/// Encodes `events` as a group of records that are stored all together or not at all.
pub(crate) fn encode_group(events: &[Event]) -> Result<Vec<u8>> {
    let mut records = Vec::new();
    for (index, event) in events.iter().enumerate() {
        encode(&mut records, event, index + 1 < events.len())?;
    }
    Ok(records)
}

/// Returns `None` for a payload that this release cannot read.
pub(crate) fn decode(payload: &[u8]) -> Option<Event> {
    match payload {
        [v1::VERSION, body @ ..] => v1::read(body),
        [v2::VERSION, body @ ..] => v2::read(body),
        _ => None,
    }
}

/// The error for a payload in `path` that [`decode`] refused. Its checksum was right, so some
/// release wrote these very bytes.
pub(crate) fn newer(payload: &[u8], path: PathBuf) -> LedgerError {
    let found = payload.first().map_or(0, |version| u32::from(*version)).max(FORMAT + 1);
    LedgerError::Newer { path, found, known: FORMAT }
}

/// The decisions among `records`. It skips the other events of format 1 without decoding them.
pub(crate) fn decisions_in(records: &[u8]) -> impl Iterator<Item = String> {
    let possible = frame::payloads(records).filter(|(_, payload)| !v1::is_no_decision(payload));
    possible.filter_map(|(_, payload)| decode(payload)?.into_decision())
}

/// Rewrites `records` for a database that replicas of format 1 still read. A judge's label becomes
/// the outcome that they would have stored, and notes that they have no event for are left out.
pub(crate) fn downgrade(records: &[u8]) -> Result<Vec<u8>> {
    let mut older = Vec::with_capacity(records.len());
    for (offset, payload) in frame::payloads(records) {
        let continues = frame::continues(&records[offset as usize..]);
        if payload.first() == Some(&v1::VERSION) {
            frame::push_payload(&mut older, continues, payload)?;
        } else if let Some(within) = v2::format_1_within(payload) {
            frame::push_payload(&mut older, continues, &within)?;
        } else if let Some(Event::Graded(grading)) = decode(payload)
            && let Some(outcome) = grading.outcome()
        {
            encode(&mut older, &Event::Outcome(outcome), continues)?;
        }
    }
    Ok(older)
}

/// Whether the first release would misread any of `records`. That goes for decisions too, as their
/// JSON has gained fields.
pub(crate) fn needs_format_2(records: &[u8]) -> bool {
    frame::payloads(records).any(|(_, payload)| !v1::is_no_decision(payload))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::{Assignment, Call, ErrorCode, Grading, GradingResult};

    fn graded(result: GradingResult) -> Grading {
        Grading::new("job".into(), "grader", result, 5, 6)
    }

    #[test]
    fn a_downgrade_keeps_calls_and_labels_in_format_1_and_drops_notes() {
        let (call, label) = (Call::default(), graded(GradingResult::Pass));
        let code = ErrorCode::new(&call, Assignment { trial: 1, arm: Some(1) }, "busy".into());
        let records = encode_group(&[
            Event::ErrorCode(code),
            Event::Call(call.clone()),
            Event::Graded(graded(GradingResult::Timeout)),
            Event::Graded(label.clone()),
        ]);
        let wanted = encode_group(&[Event::Call(call), Event::Outcome(label.outcome().unwrap())]);
        assert_eq!(downgrade(&records.unwrap()).unwrap(), wanted.unwrap());
    }

    #[test]
    fn a_call_in_gemini_s_api_is_kept_as_such_and_reaches_older_replicas_as_chat() {
        let call = Call { endpoint: crate::Endpoint::Gemini, duration: 7, ..Call::default() };
        let records = encode_group(&[Event::Call(call.clone())]).unwrap();
        assert_eq!(decode(&records[frame::HEADER..]), Some(Event::Call(call.clone())));
        let as_chat = Event::Call(Call { endpoint: crate::Endpoint::Chat, ..call });
        assert_eq!(downgrade(&records).unwrap(), encode_group(&[as_chat]).unwrap());
    }

    #[test]
    fn a_changed_payload_is_refused_or_reads_as_an_event_that_can_be_stored_again() {
        let events = [Event::Call(Call::default()), Event::Graded(graded(GradingResult::Fail))];
        let (records, mut read) = (encode_group(&events).unwrap(), 0);
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for (_, whole) in (0..10_000).flat_map(|_| frame::payloads(&records)) {
            let mut payload = whole.to_vec();
            payload[random.random_range(0..whole.len())] = random.random();
            let Some(event) = decode(&payload) else { continue };
            let again = encode_group(std::slice::from_ref(&event)).unwrap();
            assert_eq!(decode(&again[frame::HEADER..]), Some(event));
            read += 1;
        }
        assert!((1000..19_000).contains(&read), "{read}");
    }
}
