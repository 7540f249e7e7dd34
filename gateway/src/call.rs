//! What is known of a call before it is sent, and how that becomes the ledger's record.

use compact_str::CompactString;
use holdgate_ledger::{Assignment, Call, CallId, Endpoint, JobKey, Micros};
use holdgate_protocol::Api;
use holdgate_tap::Labels;

/// The name under which the ledger stores each API's calls.
const STORED_AS: [(Api, Endpoint); 6] = [
    (Api::Chat, Endpoint::Chat),
    (Api::Completions, Endpoint::Completions),
    (Api::Embeddings, Endpoint::Embeddings),
    (Api::Responses, Endpoint::Responses),
    (Api::Messages, Endpoint::Messages),
    (Api::Gemini, Endpoint::Gemini),
];

pub(crate) fn stored_endpoint(api: Option<Api>) -> Endpoint {
    STORED_AS.into_iter().find(|it| Some(it.0) == api).map_or(Endpoint::Other, |it| it.1)
}

/// The facts that routing and admission settle. The meter adds what it measures.
#[derive(Clone, Debug, Default)]
pub(crate) struct PendingCall {
    pub(crate) id: CallId,
    pub(crate) started: Micros,
    /// The API, or `None` for a request that is not metered.
    pub(crate) api: Option<Api>,
    pub(crate) labels: Labels,
    pub(crate) route: Option<CompactString>,
    pub(crate) assignment: Option<Assignment>,
    pub(crate) is_fallback: bool,
    pub(crate) names_provider: bool,
    pub(crate) is_structured: bool,
    /// The trial whose `max_job_cost` follows this job.
    pub(crate) capped_by: Option<u32>,
}

impl PendingCall {
    /// A call without a task id is a job of its own, named by the call's id.
    pub(crate) fn task_id(&self) -> CompactString {
        self.labels.task.clone().unwrap_or_else(|| self.id.text())
    }

    pub(crate) fn job_key(&self) -> JobKey {
        JobKey::of(&self.task_id())
    }

    /// The record's fields that are known before the call is sent.
    pub(crate) fn into_record(self) -> Call {
        Call {
            id: self.id,
            started: self.started,
            endpoint: stored_endpoint(self.api),
            task: self.labels.task,
            agent: self.labels.agent,
            user: self.labels.user,
            stratum: self.labels.stratum,
            tags: self.labels.tags,
            key: self.labels.key,
            route: self.route,
            assignment: self.assignment,
            is_fallback: self.is_fallback,
            names_provider: self.names_provider,
            is_structured: self.is_structured,
            ..Call::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_api_is_stored_under_its_own_name() {
        for &api in Api::ALL {
            assert_eq!(json!(stored_endpoint(Some(api))), json!(api), "add it to `STORED_AS`");
        }
    }
}
