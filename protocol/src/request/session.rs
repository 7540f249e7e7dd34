//! Finds the id that a coding agent gives to each of its conversations.

use std::borrow::Cow;

use http::HeaderMap;

use super::RequestBody;
use crate::json::Object;

/// Claude Code sends the first and Codex the second. Older releases of Codex send the last two.
const HEADERS: [&str; 4] =
    ["x-claude-code-session-id", "session-id", "session_id", "conversation_id"];

impl RequestBody {
    /// The conversation's id. Both agents repeat it in the body, which serves where a proxy in
    /// front of holdgate drops their headers.
    pub fn session_id<'a>(&'a self, headers: &'a HeaderMap) -> Option<Cow<'a, str>> {
        let mut named = HEADERS.iter().filter_map(|name| headers.get(*name)?.to_str().ok());
        let in_a_header = named.find(|id| !id.is_empty()).map(Cow::from);
        in_a_header.or_else(|| self.get("client_metadata").get("session_id").as_str()).or_else(
            || {
                let user = self.get("metadata").get("user_id").as_str()?;
                let id = match Object::parse(user.as_bytes()) {
                    Some(fields) => fields.get("session_id").as_str()?,
                    None => user.strip_prefix("user_")?.rsplit_once("_session_")?.1.into(),
                };
                Some(id.into_owned().into())
            },
        )
    }
}
