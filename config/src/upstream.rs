//! A target joined to its provider, with the parts of a request that depend only on those two.

use std::sync::Arc;

use holdgate_holdout::Target;
use http::HeaderValue;
use serde_json::Value;

use crate::provider::Provider;

/// A target joined to its provider.
#[derive(Debug)]
pub struct Upstream {
    pub provider: Arc<Provider>,
    pub target: Target,
    /// The model's name as a JSON string.
    pub model_json: String,
    /// The target as a reply's `x-holdgate-target` header shows it.
    pub header: HeaderValue,
}

impl Upstream {
    pub fn new(provider: Arc<Provider>, target: Target) -> Self {
        let model_json = Value::from(target.split().1).to_string();
        let header = HeaderValue::from_bytes(target.model.as_bytes())
            .unwrap_or(HeaderValue::from_static("unknown"));
        Self { provider, target, model_json, header }
    }
}
