//! What a client says about a call: its job, agent, user and stratum.

use compact_str::CompactString;
use holdgate_config::{ClientKey, TaskFrom};
use holdgate_ledger::MAX_ID_BYTES;
use holdgate_protocol::RequestBody;
use holdgate_tap::Labels;
use http::HeaderMap;
use serde_json::Value;

use crate::headers::OWN;
use crate::refusal::Refusal;

fn id(bytes: &[u8]) -> Option<CompactString> {
    str::from_utf8(bytes).ok().filter(|id| (1..=MAX_ID_BYTES).contains(&id.len())).map(Into::into)
}

/// Reads a call's labels. A key's agent wins, as a client could claim any.
pub(crate) fn read(headers: &HeaderMap, key: Option<&ClientKey>) -> Result<Labels, Refusal> {
    let mut labels = Labels::default();
    for (name, value) in headers.iter().filter(|(_, value)| !value.is_empty()) {
        let label = match name.as_str().strip_prefix(OWN) {
            Some("task") => &mut labels.task,
            Some("agent") => &mut labels.agent,
            Some("user") => &mut labels.user,
            Some("stratum") => &mut labels.stratum,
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
