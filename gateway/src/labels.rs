//! What a client says about a call: its job, agent, user, stratum and tags.

use compact_str::CompactString;
use holdgate_config::{ClientKey, TaskFrom};
use holdgate_ledger::{MAX_ID_BYTES, Tags};
use holdgate_protocol::RequestBody;
use holdgate_tap::Labels;
use http::HeaderMap;
use percent_encoding::percent_decode;
use serde_json::Value;

use crate::headers::OWN;
use crate::refusal::Refusal;

fn id(bytes: &[u8]) -> Option<CompactString> {
    str::from_utf8(bytes).ok().filter(|id| (1..=MAX_ID_BYTES).contains(&id.len())).map(Into::into)
}

/// Reads `team=search,customer=acme`. As in W3C baggage, a value may be percent-encoded, which lets
/// it hold a comma, and lets clients that send only ASCII write any letter.
fn tags(header: &[u8]) -> Result<Tags, String> {
    let written = header.split(|byte| *byte == b',').filter(|it| !it.trim_ascii().is_empty());
    let pairs = written.map(|tag| {
        let equals = memchr::memchr(b'=', tag)
            .ok_or("write `team=search,customer=acme`, and a comma within a value as %2C")?;
        let text = |bytes| {
            percent_decode(bytes).decode_utf8().or(Err("it must be UTF-8; write ü as %C3%BC"))
        };
        Ok((text(&tag[..equals])?, text(&tag[equals + 1..])?))
    });
    Tags::new(pairs.collect::<Result<Vec<_>, &str>>()?)
}

fn bad_tags(problem: String) -> Refusal {
    Refusal::Invalid(format!("in `{OWN}tags`, {problem}"))
}

/// Like [`Tags::over`], but with no copy where `weaker` is all there is.
fn joined(stronger: &Tags, weaker: Tags) -> Result<Tags, Refusal> {
    if stronger.is_empty() { Ok(weaker) } else { stronger.over(&weaker).map_err(bad_tags) }
}

/// Reads a call's labels. A key's agent and tags win, as a client could claim any.
pub(crate) fn read(headers: &HeaderMap, key: Option<&ClientKey>) -> Result<Labels, Refusal> {
    let mut labels = Labels::default();
    for (name, value) in headers.iter().filter(|(_, value)| !value.is_empty()) {
        let label = match name.as_str().strip_prefix(OWN) {
            Some("task") => &mut labels.task,
            Some("agent") => &mut labels.agent,
            Some("user") => &mut labels.user,
            Some("stratum") => &mut labels.stratum,
            Some("tags") => {
                let more = tags(value.as_bytes()).map_err(bad_tags)?;
                labels.tags = joined(&labels.tags, more)?;
                continue;
            }
            _ => continue,
        };
        if label.is_none() {
            let invalid =
                || Refusal::Invalid(format!("`{name}` must be at most 256 bytes of UTF-8"));
            *label = Some(id(value.as_bytes()).ok_or_else(invalid)?);
        }
    }
    if let Some(key) = key {
        labels.key = Some(key.name.as_str().into());
        labels.agent = key.agent.as_deref().map(Into::into).or(labels.agent.take());
        labels.tags = joined(&key.tags, std::mem::take(&mut labels.tags))?;
    }
    Ok(labels)
}

/// The id that a coding agent gives to its conversation, if it can be a job's.
pub(crate) fn session(headers: &HeaderMap, body: &RequestBody) -> Option<CompactString> {
    body.session_id(headers)
        .filter(|it| !it.contains(char::is_control))
        .and_then(|it| id(it.trim().as_bytes()))
}

/// Reads a job's id from the place that a route's `task_from` names. The value was not written for
/// holdgate, so one that cannot be an id leaves the call untagged and is no error.
pub(crate) fn task_from(
    place: &TaskFrom,
    headers: &HeaderMap,
    body: &RequestBody,
) -> Option<CompactString> {
    match place {
        TaskFrom::Header(name) => id(headers.get(name)?.as_bytes()),
        TaskFrom::Body(path) => {
            let (first, within) = path.split_first()?;
            let field = body.small_field(first)?;
            match within.iter().try_fold(&field, |value, name| value.get(name))? {
                // The reply's header must be able to carry it.
                Value::String(text) if !text.contains(char::is_control) => {
                    id(text.as_bytes().trim_ascii())
                }
                Value::Number(number) => id(number.to_string().as_bytes()),
                _ => None,
            }
        }
    }
}
