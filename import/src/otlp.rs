//! Reads the model and tool calls in OpenTelemetry traces, from an exporter or a file.

mod attributes;
mod failure;
#[cfg(test)]
mod fuzz;
mod model_span;
mod nesting;
mod spans;
mod wire;

use std::borrow::Cow;
use std::io::Read;
use std::sync::{Mutex, PoisonError};

use flate2::read::MultiGzDecoder;
use holdgate_ledger::{CallReport, Micros};
use prost::Message;
use serde::Deserialize;
use serde_json::json;

pub(crate) use self::nesting::Nesting;
use self::nesting::{ReadSpan, Source};
use self::wire::{Answer, Export, PartialSuccess};
use crate::files::Sink;
use crate::{Report, json};

const MOST_BYTES: usize = 64 << 20;
/// A compressed body is unpacked this much at a time, with room reserved for each step.
const UNPACKING_STEP: usize = 64 << 10;
/// An empty message takes two bytes to send and far more to hold, so their number has a limit too.
const MOST_MESSAGES: usize = 500_000;
/// This is twice the largest decoded message, a span, as a growing list has spare room.
const BYTES_PER_MESSAGE: usize = 2 * size_of::<wire::Span>();

/// How an export is encoded.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    pub is_json: bool,
    pub is_gzip: bool,
}

/// Reads an export as [`read_export_within`] does, with no limit on its memory but that of its
/// size.
pub fn read_export(
    body: &[u8],
    encoding: Encoding,
    agent: Option<&str>,
    now: Micros,
) -> Result<(Vec<CallReport>, Vec<u8>), String> {
    read_export_within(body, encoding, agent, now, &mut |_| true)
}

/// Reads an export as [`Receiver::read_export`] does, with no memory of any other.
pub fn read_export_within(
    body: &[u8],
    encoding: Encoding,
    agent: Option<&str>,
    now: Micros,
    reserve: &mut dyn FnMut(usize) -> bool,
) -> Result<(Vec<CallReport>, Vec<u8>), String> {
    Receiver::default().read_export(body, encoding, agent, now, reserve)
}

/// Reads exports as they arrive. It remembers the latest spans, as those of one call are often
/// spread over several exports.
#[derive(Default)]
#[non_exhaustive]
pub struct Receiver {
    nesting: Mutex<Nesting>,
}

impl Receiver {
    /// Returns the calls in one OTLP/HTTP request, and the body to answer it with. That body names
    /// any span which was refused, as an exporter never sends one again.
    ///
    /// `reserve` is asked for more bytes before they are used. If it says no, reading stops with an
    /// error.
    pub fn read_export(
        &self,
        body: &[u8],
        encoding: Encoding,
        agent: Option<&str>,
        now: Micros,
        reserve: &mut dyn FnMut(usize) -> bool,
    ) -> Result<(Vec<CallReport>, Vec<u8>), String> {
        let (spans, answer) = read_spans(body, encoding, agent, now, reserve)?;
        let mut nesting = self.nesting.lock().unwrap_or_else(PoisonError::into_inner);
        Ok((nesting.calls(spans, Source::Exporter), answer))
    }
}

fn read_spans(
    body: &[u8],
    Encoding { is_json, is_gzip }: Encoding,
    agent: Option<&str>,
    now: Micros,
    reserve: &mut dyn FnMut(usize) -> bool,
) -> Result<(Vec<ReadSpan>, Vec<u8>), String> {
    let mut reserve = |bytes| match reserve(bytes) {
        true => Ok(()),
        false => Err("there is not enough memory to read the export".to_owned()),
    };
    let body = if is_gzip { Cow::Owned(gunzip(body, &mut reserve)?) } else { Cow::Borrowed(body) };
    // In JSON a message is an object, and about as many lists lie between them.
    let (messages, most_messages) = match is_json {
        true => {
            (body.iter().filter(|byte| matches!(byte, b'{' | b'[')).count(), 2 * MOST_MESSAGES + 1)
        }
        false => (count_messages(&body, &[1, 2, 2, 9]), MOST_MESSAGES),
    };
    if messages > most_messages {
        return Err("the export has too many spans and attributes; send smaller batches".into());
    }
    // Decoding copies the strings out of the body.
    reserve(body.len() + messages * BYTES_PER_MESSAGE)?;
    let export = match is_json {
        true => serde_json::from_slice(&body)
            .map_err(|it| format!("the body is not OTLP JSON: {it}"))?,
        false => Export::decode(&*body).map_err(|it| {
            format!("the body is not OTLP protobuf ({it}); send JSON as `application/json`")
        })?,
    };
    let exports = [export];
    reserve(spans::index_bytes(&exports))?;
    let (mut spans, mut refused) = (Vec::new(), None::<PartialSuccess>);
    spans::for_each(&exports, agent, now, |span| {
        match span {
            Ok(span) => {
                reserve(
                    nesting::BYTES_PER_SPAN + span.calls.iter().map(bytes_held_by).sum::<usize>(),
                )?;
                spans.push(span);
            }
            Err(error_message) => {
                let first = PartialSuccess { rejected_spans: 0, error_message };
                refused.get_or_insert(first).rejected_spans += 1;
            }
        }
        Ok(())
    })?;
    let answer = match (is_json, refused) {
        (false, partial_success) => Answer { partial_success }.encode_to_vec(),
        (true, None) => b"{}".into(),
        (true, Some(it)) => {
            let partial = json!({"rejectedSpans": it.rejected_spans.to_string(), "errorMessage": it.error_message});
            json!({"partialSuccess": partial}).to_string().into()
        }
    };
    Ok((spans, answer))
}

/// Counts the length-delimited fields of a message, and of those within it along a path of tags.
fn count_messages(mut message: &[u8], path: &[u32]) -> usize {
    use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
    let mut count = 0;
    while let Ok((tag, kind)) = decode_key(&mut message) {
        let mut field = message;
        if skip_field(kind, tag, &mut message, DecodeContext::default()).is_err() {
            break;
        }
        field = &field[..field.len() - message.len()];
        if kind == WireType::LengthDelimited && decode_varint(&mut field).is_ok() {
            count += 1 + match path {
                [next, rest @ ..] if *next == tag => count_messages(field, rest),
                // This is a resource, whose attributes count too.
                [2, 2, _] if tag == 1 => count_messages(field, &[]),
                _ => 0,
            };
        }
    }
    count
}

/// Estimates the memory of a call in the list that is returned.
fn bytes_held_by(call: &CallReport) -> usize {
    let labels = [&call.task, &call.agent, &call.user, &call.stratum];
    // Every span can inherit these from one resource, so the length of the body does not bound
    // them.
    let inherited: usize = labels.into_iter().flatten().map(|label| label.len()).sum();
    // The call moves from its span to a growing list, which has spare room.
    3 * size_of::<CallReport>() + inherited + call.tags.bytes()
}

fn gunzip(
    body: &[u8],
    mut reserve: impl FnMut(usize) -> Result<(), String>,
) -> Result<Vec<u8>, String> {
    // gzip ends with its unpacked length. Allocating that at once avoids the copies that growing
    // leaves behind, and a false length is harmless because untouched pages take no memory.
    let stated = body.last_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize);
    let mut plain = Vec::with_capacity(stated.min(MOST_BYTES) + UNPACKING_STEP);
    let mut decoder = MultiGzDecoder::new(body);
    loop {
        reserve(UNPACKING_STEP)?;
        let step = decoder.by_ref().take(UNPACKING_STEP as u64).read_to_end(&mut plain);
        let length = step.map_err(|error| format!("the body is not gzip: {error}"))?;
        if plain.len() > MOST_BYTES {
            return Err("the body unpacks to more than 64 MiB".into());
        }
        if length < UNPACKING_STEP {
            return Ok(plain);
        }
    }
}

/// The answer of version 2 of Tempo's API, which wraps an export.
#[derive(Deserialize)]
struct Wrapped {
    trace: Option<Export>,
}

/// Reads a file with one export, or one on each line, as a collector writes them. Returns the
/// numbers of the lines that were cut short.
pub(crate) fn read_file(
    text: &[u8],
    nesting: &mut Nesting,
    agent: Option<&str>,
    now: Micros,
    sink: Sink,
) -> Result<Vec<usize>, String> {
    let (mut exports, mut spans) = (Vec::new(), Vec::new());
    let cut_lines = json::each_in_log(text, |value| {
        let export: Export = json::object(value)?;
        match export.resources.is_empty() {
            true => exports.extend(json::object::<Wrapped>(value)?.trace),
            false => exports.push(export),
        }
        Ok(())
    })?;
    spans::for_each(&exports, agent, now, |span| span.map(|span| spans.push(span)))?;
    nesting.calls(spans, Source::File).into_iter().for_each(|call| sink(Report::Call(call.into())));
    Ok(cut_lines)
}
