//! The columns that an import reads. Any other is ignored.

macro_rules! fields {
    ($($field:ident: $($name:literal)|+,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Field { $($field,)* }

        /// The column names of each [`Field`], in order: holdgate's own first, then others in use.
        pub(super) const NAMES: &[&[&str]] = &[$(&[$($name,)+],)*];
    };
}

fields! {
    Task: "task" | "task_id",
    Id: "id" | "event_id" | "call_id",
    At: "at" | "started_at" | "timestamp" | "time" | "date",
    ResponseId: "response_id",
    Kind: "event_type" | "kind",
    Name: "name",
    Model: "target" | "model",
    Provider: "provider",
    ReplyModel: "reply_model",
    Agent: "agent",
    User: "user",
    Stratum: "stratum",
    ServiceTier: "service_tier",
    DurationMs: "duration_ms",
    Input: "input_tokens" | "prompt_tokens",
    CacheRead: "cache_read_tokens" | "cached_tokens",
    CacheWrite: "cache_write_tokens",
    CacheWrite1h: "cache_write_1h_tokens",
    Output: "output_tokens" | "completion_tokens",
    Reasoning: "reasoning_tokens",
    WebSearches: "web_searches",
    Cost: "cost_usd" | "direct_cost_usd",
    UpstreamCost: "byok_usage_inference",
    Status: "status",
    Calls: "calls",
    Success: "success" | "acceptable",
    Score: "score",
    Source: "source",
    ErrorFlagged: "error_flagged",
    Confirmed: "confirmed",
    Value: "value_usd" | "business_value_usd",
    HumanMinutes: "human_minutes",
    Remediation: "remediation_usd" | "remediation_cost_usd",
    Incident: "incident_usd" | "incident_loss_usd",
}

pub(super) const COUNT: usize = NAMES.len();

/// The columns of OpenRouter's activity export. Its rows are calls to the provider `openrouter`.
const OPENROUTER: &[(Field, &[&str])] = &[
    (Field::Id, &["generation_id"]),
    (Field::ResponseId, &["generation_id"]),
    (Field::At, &["created_at"]),
    (Field::Model, &["model_permaslug"]),
    (Field::DurationMs, &["generation_time_ms"]),
    (Field::Input, &["tokens_prompt"]),
    (Field::CacheRead, &["tokens_cached"]),
    (Field::Output, &["tokens_completion"]),
    (Field::Reasoning, &["tokens_reasoning"]),
    (Field::Cost, &["cost_total"]),
    (Field::Status, &["finish_reason_normalized"]),
];

/// No other file has all of these columns.
pub(super) const OPENROUTER_MARKS: [&str; 2] = ["generation_id", "cost_total"];

/// [`NAMES`] for OpenRouter's export. Columns that were added to it, such as `task`, are read too.
pub(super) fn openrouter_names() -> Vec<&'static [&'static str]> {
    let mut names = NAMES.to_vec();
    OPENROUTER.iter().for_each(|(field, theirs)| names[*field as usize] = theirs);
    names
}
