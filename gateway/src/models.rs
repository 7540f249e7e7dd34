//! `GET /v1/models`: the routes, then the default provider's own models.

use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};

use crate::Reply;
use crate::admit::may_use;
use crate::handler::Asked;
use crate::refusal::{Refusal, json_reply};

const LARGEST_LIST: usize = 16 << 20;

/// Has the fields that OpenAI's and Anthropic's SDKs each expect.
fn entry(route: &str) -> Value {
    json!({
        "id": route, "object": "model", "created": 0, "owned_by": "holdgate",
        "type": "model", "display_name": route, "created_at": "1970-01-01T00:00:00Z",
    })
}

impl Asked<'_> {
    fn visible_routes(&self) -> impl Iterator<Item = &str> {
        self.routing
            .settings
            .routes
            .keys()
            .map(String::as_str)
            .filter(|name| may_use(self.key, Some(name)))
    }

    pub(crate) async fn describe_model(
        &self,
        name: &str,
        body: Incoming,
    ) -> Result<Reply, Refusal> {
        if self.visible_routes().any(|route| route == name) {
            return Ok(json_reply(StatusCode::OK, &entry(name)));
        }
        self.pass_through(None, body).await
    }

    pub(crate) async fn list_models(&self, body: Incoming) -> Result<Reply, Refusal> {
        let is_later_page = self.head.uri.query().is_some_and(|query| query.contains("after"));
        if is_later_page || self.visible_routes().next().is_none() {
            return self.pass_through(None, body).await;
        }
        let listed = match self.pass_through(None, body).await {
            // Clients list models to test their key.
            Ok(reply) if reply.status() == StatusCode::UNAUTHORIZED => return Ok(reply),
            Ok(reply) if reply.status().is_success() => {
                let bytes = Limited::new(reply.into_body(), LARGEST_LIST).collect().await.ok();
                bytes.and_then(|bytes| serde_json::from_slice::<Value>(&bytes.to_bytes()).ok())
            }
            _ => None,
        };
        let listed = listed.filter(|list| list["data"].is_array());
        let mut list =
            listed.unwrap_or_else(|| json!({"object": "list", "data": [], "has_more": false}));
        if let Some(models) = list["data"].as_array_mut() {
            models.retain(|model| self.visible_routes().all(|route| model["id"] != route));
            models.splice(..0, self.visible_routes().map(entry));
        }
        Ok(json_reply(StatusCode::OK, &list))
    }
}
