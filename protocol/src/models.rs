//! The list of models, in a form that both OpenAI's and Anthropic's SDKs accept.

use serde_json::{Value, json};

/// Describes a route as a model.
pub fn entry(route: &str) -> Value {
    json!({
        "id": route, "object": "model", "created": 0, "owned_by": "holdgate",
        "type": "model", "display_name": route, "created_at": "1970-01-01T00:00:00Z",
    })
}

/// Whether a query asks for a page after the first.
pub fn is_later_page(query: &str) -> bool {
    query.contains("after")
}

/// Puts `routes` at the head of a provider's list. If that is not a list, the routes stand alone.
pub fn list_with_routes(providers_list: &[u8], routes: &[&str]) -> Value {
    let listed = serde_json::from_slice::<Value>(providers_list).ok();
    let listed = listed.filter(|list| list["data"].is_array());
    let mut list =
        listed.unwrap_or_else(|| json!({"object": "list", "data": [], "has_more": false}));
    if let Some(models) = list["data"].as_array_mut() {
        models.retain(|model| routes.iter().all(|route| model["id"] != *route));
        models.splice(..0, routes.iter().copied().map(entry));
    }
    list
}
