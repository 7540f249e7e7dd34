//! A target joined to its provider, with the parts of a request that depend only on those two.

use std::sync::Arc;

use holdgate_holdout::Target;
use holdgate_protocol::{Api, Edits, Fitting, Quirks, Vendor};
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
    /// The APIs that it is called in, with the best one for a translation first.
    pub apis: Arc<[Api]>,
    quirks: Quirks,
    /// Whether its preset adapts requests to what the model is known to refuse.
    adapts: bool,
}

impl Upstream {
    pub fn new(provider: Arc<Provider>, target: Target) -> Self {
        let apis = Arc::clone(&provider.apis);
        Self::speaking(provider, target, apis)
    }

    /// Like [`Self::new`], as if the provider spoke `apis`.
    pub(crate) fn speaking(provider: Arc<Provider>, target: Target, apis: Arc<[Api]>) -> Self {
        let model = target.split().1;
        let (model_json, quirks) =
            (Value::from(model).to_string(), Quirks::of(provider.vendor, model));
        let header = HeaderValue::from_bytes(target.model.as_bytes())
            .unwrap_or(HeaderValue::from_static("unknown"));
        let adapts = provider.vendor != Vendor::Other;
        let apis = match target.api.as_deref().and_then(Api::named) {
            Some(api) => [api].into(),
            None if adapts && quirks.lacks_chat() && apis.contains(&Api::Responses) => {
                [Api::Responses].into()
            }
            None => apis,
        };
        Self { provider, target, model_json, header, apis, quirks, adapts }
    }

    /// The same target, with nothing translated or adapted.
    pub(crate) fn taking_requests_as_written(self) -> Self {
        Self { apis: Api::ALL.into(), adapts: false, ..self }
    }

    /// Whether it can answer the API with this name, with translation if need be.
    pub fn serves(&self, api: &str) -> bool {
        Api::named(api).is_none_or(|api| api.is_served_by(&self.apis))
    }

    /// How a request is fitted to this target. A client that asked for this very model wrote its
    /// request for it, so that is not adapted.
    pub fn fitting(&self, is_asked_for_by_name: bool) -> Fitting<'_> {
        let edits = Edits::new(&self.target.remove, &self.target.rename, &self.target.set);
        let mut fitting = Fitting::new(&self.provider.name, &self.apis, &self.quirks, edits);
        fitting.adapts = self.adapts && !is_asked_for_by_name;
        fitting
    }
}
