//! What `GET /api/advice` answers.

use holdgate_holdout::plan::Differences;
use holdgate_pricing::Usd;
use holdgate_registry::Label;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Advice {
    /// What the traffic costs and what might be saved, or why there is no advice.
    pub summary: String,
    /// At most 50 items, largest first.
    pub advice: Vec<AdviceItem>,
    /// The largest sum of items of which no two overlap.
    #[schema(value_type = String)]
    pub monthly_saving_usd: Usd,
    /// What the known costs of the workloads come to in 30 days.
    #[schema(value_type = Option<String>)]
    pub monthly_spend_usd: Option<Usd>,
    pub label: Label,
    /// The 50 workloads that cost most.
    pub workloads: Vec<WorkloadSpend>,
    /// What the advice leaves out, and why.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AdviceKind {
    CheaperModel,
    PromptCaching,
    ReasoningEffort,
    FlexOrBatch,
    FailedAndRepeatedCalls,
    RunawayJobs,
}

impl AdviceKind {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::CheaperModel => "Try a cheaper model",
            Self::PromptCaching => "Cache long prompts",
            Self::ReasoningEffort => "Try a lower reasoning effort",
            Self::FlexOrBatch => "Use a flex or batch rate",
            Self::FailedAndRepeatedCalls => "Stop paying for failed and repeated calls",
            Self::RunawayJobs => "Cap runaway jobs",
        }
    }
}

/// The calls of one agent to one model, under one name and in one API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct WorkloadName {
    pub agent: Option<String>,
    /// `provider/model`.
    pub model: String,
    /// What its clients send as `model`, whether or not that is a route; null for imported calls.
    pub requested_as: Option<String>,
    /// The API that its clients speak; null for imported calls.
    pub api: Option<String>,
}

impl WorkloadName {
    /// How its calls come, such as `chat, as support` or `imported`.
    pub fn describe_source(&self) -> String {
        let (Some(api), Some(name)) = (&self.api, &self.requested_as) else {
            return "imported".into();
        };
        let is_its_own = self.model.split_once('/').is_some_and(|(_, model)| model == name);
        if is_its_own { api.clone() } else { format!("{api}, as {name}") }
    }

    pub(super) fn describe(&self) -> String {
        let agent = self.agent.as_deref().unwrap_or("Calls with no agent");
        format!("{agent} on {} ({})", self.model, self.describe_source())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct WorkloadSpend {
    #[serde(flatten)]
    pub workload: WorkloadName,
    /// The answered calls of its last week.
    pub calls: u64,
    /// With any of these, `monthly_spend_usd` is a lower bound.
    pub unpriced_calls: u64,
    #[schema(value_type = Option<String>)]
    pub monthly_spend_usd: Option<Usd>,
    pub has_enough_calls: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AdviceItem {
    pub kind: AdviceKind,
    /// The workload, in words.
    pub subject: String,
    pub workload: WorkloadName,
    pub summary: String,
    #[schema(value_type = String)]
    pub monthly_saving_usd: Usd,
    pub label: Label,
    /// The steps from the counts to the saving, with all that they assume.
    pub arithmetic: Vec<String>,
    /// What to do, or what keeps its test from starting.
    pub next_step: String,
    /// The ranks, from 1, of the items that count some of the same dollars.
    pub overlaps: Vec<usize>,
    /// For `cheaper_model`: up to three models, cheapest first.
    pub candidates: Vec<CandidateSaving>,
    /// For `runaway_jobs`: the cap on a job's cost.
    #[schema(value_type = Option<String>)]
    pub max_job_cost_usd: Option<Usd>,
    /// A shadow test that `POST /api/experiments` takes as it is.
    #[schema(value_type = Option<Object>)]
    pub plan: Option<Value>,
    /// What that test takes.
    pub test: Option<TestForecast>,
    /// The experiment that must end before this one can be tested.
    pub experiment: Option<String>,
}

impl AdviceItem {
    /// A sentence that names the items whose savings this one's must not be added to.
    pub fn describe_overlaps(&self) -> Option<String> {
        let ranks: Vec<_> = self.overlaps.iter().map(usize::to_string).collect();
        let noun = if ranks.len() == 1 { "item" } else { "items" };
        (!ranks.is_empty())
            .then(|| format!("It overlaps {noun} {}, so do not add them up.", ranks.join(", ")))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CandidateSaving {
    pub model: String,
    /// This counts on the workload's cache hits only at the same provider.
    #[schema(value_type = String)]
    pub monthly_saving_usd: Usd,
    #[schema(value_type = String)]
    pub monthly_cost_with_cache_hits_usd: Usd,
    #[schema(value_type = String)]
    pub monthly_cost_without_cache_hits_usd: Usd,
}

/// What an item's shadow test takes, if the candidates are as good as control.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TestForecast {
    pub differences: Differences,
    pub pairs: u64,
    pub days: f64,
    /// The pairs that a person has to review.
    pub labels: u64,
    #[schema(value_type = String)]
    pub cost_usd: Usd,
    /// The providers that will receive copies of requests, each with its host.
    pub recipients: Vec<String>,
    /// What starting the test does, and who receives copies.
    pub summary: String,
    /// What else follows from it.
    pub notices: Vec<String>,
    /// Why the plan would be refused as the server stands.
    pub refusal: Option<String>,
}
