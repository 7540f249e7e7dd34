//! The copy of a request that a shadow test sends, and the requests that must not be copied.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Deserialize;

use super::{Edits, RequestBody};
use crate::api::Api;

/// Parts of the `type` of the tools that the provider itself runs, and that can act on the world.
const ACTING_TOOLS: [&str; 6] =
    ["mcp", "shell", "code_interpreter", "code_execution", "computer", "bash"];

/// Why a second model cannot be sent a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Uncopyable {
    /// The API gives no answer that could be compared.
    NoAnswer,
    /// It names a reply, a conversation, a file or a container that a provider holds.
    StoredState,
    Background,
    /// It offers a hosted tool that can act, and would act twice.
    HostedTool,
}

impl RequestBody {
    /// The body for a copy of this request, which asks the provider to store nothing.
    pub fn copy(&self, api: Api) -> Result<Bytes, Uncopyable> {
        let is_true = |name| self.raw(name) == Some(b"true");
        if !api.generates_text() {
            return Err(Uncopyable::NoAnswer);
        } else if self.previous_reply().is_some()
            || self.refers_to_an_item()
            || self.uses_client_storage(Some(api))
        {
            return Err(Uncopyable::StoredState);
        } else if is_true("background") {
            return Err(Uncopyable::Background);
        } else if self.offers_an_acting_tool() {
            return Err(Uncopyable::HostedTool);
        } else if !api.stores_replies() && !is_true("store") {
            // Many providers refuse a field that they do not know, so none is added needlessly.
            return Ok(self.bytes.clone());
        }
        // Chat takes `metadata` only for a completion that is stored.
        let remove = if api.stores_replies() { vec![] } else { vec!["metadata".to_owned()] };
        let set = BTreeMap::from([("store".to_owned(), false.into())]);
        let edited = self.edited(Edits::new(&remove, &BTreeMap::new(), &set));
        edited.map(|body| body.bytes).or(Err(Uncopyable::StoredState))
    }

    fn offers_an_acting_tool(&self) -> bool {
        #[derive(Deserialize)]
        struct Tool {
            #[serde(default, rename = "type")]
            kind: Option<String>,
        }

        let tools = self.raw("tools").and_then(|raw| serde_json::from_slice::<Vec<Tool>>(raw).ok());
        let mut kinds = tools.into_iter().flatten().filter_map(|tool| tool.kind);
        self.raw("mcp_servers").is_some_and(|servers| servers != b"[]")
            || kinds.any(|kind| ACTING_TOOLS.iter().any(|part| kind.contains(part)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn copy(api: Api, body: &Value) -> Result<Value, Uncopyable> {
        let body = RequestBody::parse(body.to_string().into(), 64).unwrap();
        body.copy(api).map(|bytes| serde_json::from_slice(&bytes).unwrap())
    }

    #[test]
    fn a_copy_is_never_stored() {
        let plain = json!({"model": "m", "metadata": {"user_id": "u"}});
        assert_eq!(copy(Api::Messages, &plain), Ok(plain));
        let stored = json!({"model": "m", "store": true, "metadata": {"a": "b"}});
        assert_eq!(copy(Api::Chat, &stored), Ok(json!({"model": "m", "store": false})));
        assert_eq!(copy(Api::Responses, &json!({"model": "m"})).unwrap()["store"], false);
    }

    #[test]
    fn a_request_that_needs_state_or_can_act_is_not_copied() {
        let tool = |kind: &str| json!({"tools": [{"type": "function"}, {"type": kind}]});
        for (api, body, why) in [
            (Api::Embeddings, json!({}), Uncopyable::NoAnswer),
            (Api::Responses, json!({"previous_response_id": "resp_1"}), Uncopyable::StoredState),
            (Api::Responses, json!({"conversation": "conv_1"}), Uncopyable::StoredState),
            (Api::Messages, json!({"x": [{"file_id": "file_1"}]}), Uncopyable::StoredState),
            (
                Api::Responses,
                json!({"input": [{"type": "item_reference", "id": "msg_1"}]}),
                Uncopyable::StoredState,
            ),
            (Api::Gemini, json!({"cachedContent": "cachedContents/1"}), Uncopyable::StoredState),
            (Api::Responses, json!({"background": true}), Uncopyable::Background),
            (Api::Responses, tool("mcp"), Uncopyable::HostedTool),
            (Api::Responses, tool("computer_use_preview"), Uncopyable::HostedTool),
            (Api::Messages, tool("code_execution_20250825"), Uncopyable::HostedTool),
            (Api::Messages, json!({"mcp_servers": [{"url": "u"}]}), Uncopyable::HostedTool),
        ] {
            assert_eq!(copy(api, &body), Err(why), "{body}");
        }
        let own = json!({"tools": [{"name": "bash"}, {"type": "web_search"}], "background": false});
        assert!(copy(Api::Responses, &own).is_ok());
    }
}
