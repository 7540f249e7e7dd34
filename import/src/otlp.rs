//! OpenTelemetry traces, from an exporter or a file.

mod spans;
mod wire;

use std::borrow::Cow;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use holdgate_ledger::{CallReport, Micros};
use prost::Message;
use serde_json::json;

use self::wire::{Answer, Export, PartialSuccess};
use crate::files::Sink;
use crate::{Report, json};

const MOST_BYTES: u64 = 64 << 20;
/// An empty message takes two bytes to send and far more to hold, so their number has a limit too.
const MOST_MESSAGES: usize = 500_000;

/// How an export is encoded.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    pub is_json: bool,
    pub is_gzip: bool,
}

/// The calls in one OTLP/HTTP request, and the body to answer it with. That names any span which
/// was refused, as an exporter never sends one again.
pub fn read_export(
    body: &[u8],
    Encoding { is_json, is_gzip }: Encoding,
    agent: Option<&str>,
    now: Micros,
) -> Result<(Vec<CallReport>, Vec<u8>), String> {
    let body = if is_gzip { Cow::Owned(gunzip(body)?) } else { Cow::Borrowed(body) };
    let messages = match is_json {
        true => body.iter().filter(|byte| b"{[".contains(byte)).count() / 2,
        false => count_messages(&body, &[1, 2, 2, 9]),
    };
    if messages > MOST_MESSAGES {
        return Err("the export has too many spans and attributes; send smaller batches".into());
    }
    let export = match is_json {
        true => serde_json::from_slice(&body)
            .map_err(|it| format!("the body is not OTLP JSON: {it}"))?,
        false => Export::decode(&*body).map_err(|it| {
            format!("the body is not OTLP protobuf ({it}); send JSON as `application/json`")
        })?,
    };
    let (mut calls, mut refused) = (Vec::new(), None::<PartialSuccess>);
    for call in spans::calls(&[export], agent, now) {
        match call {
            Ok(call) => calls.push(call),
            Err(error_message) => {
                refused
                    .get_or_insert(PartialSuccess { rejected_spans: 0, error_message })
                    .rejected_spans += 1;
            }
        }
    }
    let answer = match (is_json, refused) {
        (false, partial_success) => Answer { partial_success }.encode_to_vec(),
        (true, None) => b"{}".into(),
        (true, Some(it)) => {
            let partial = json!({"rejectedSpans": it.rejected_spans.to_string(), "errorMessage": it.error_message});
            json!({"partialSuccess": partial}).to_string().into()
        }
    };
    Ok((calls, answer))
}

/// The length-delimited fields of a message, and of those within it along a path of tags.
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
                // A resource's attributes.
                [2, 2, _] if tag == 1 => count_messages(field, &[]),
                _ => 0,
            };
        }
    }
    count
}

fn gunzip(body: &[u8]) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    match MultiGzDecoder::new(body).take(MOST_BYTES + 1).read_to_end(&mut plain) {
        Ok(length) if length as u64 > MOST_BYTES => {
            Err("the body unpacks to more than 64 MiB".into())
        }
        Ok(_) => Ok(plain),
        Err(error) => Err(format!("the body is not gzip: {error}")),
    }
}

/// One export, or one on each line, as a collector writes them.
pub(crate) fn read_file(
    text: &[u8],
    agent: Option<&str>,
    now: Micros,
    sink: Sink,
) -> Result<(), String> {
    let mut exports = Vec::new();
    json::each(text, |value| json::object(value).map(|export| exports.push(export)))?;
    let calls = spans::calls(&exports, agent, now);
    calls.into_iter().try_for_each(|call| call.map(|call| sink(Report::Call(call.into()))))
}
