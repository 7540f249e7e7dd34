//! The form that writes, changes or retires an agent's contract.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::http::Method;
use holdgate_economics::{Contract, Scorecard, Term};
use holdgate_reports::Window;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::Action;
use super::frame::{Page, Shown};
use super::glossary::{self, Unit};
use super::inline::{Inline, encoded};
use crate::Admin;
use crate::error::ApiError;
use crate::guard::Visitor;
use crate::input::Params;

/// A key, and what someone needs to know to fill it in.
type Key = (&'static str, &'static str);

const TERMS: [Key; 7] = [
    ("min_success_rate", "0.8 is 80% of the outcomes that you report"),
    ("max_cost_per_success", "All costs, failed jobs' too, divided by the successes"),
    ("max_p95_job_cost", "19 jobs in 20 must cost no more"),
    ("max_job_spend", "It is graded, and stops no call"),
    ("max_job_calls", "Tool calls and other charges count too"),
    ("min_net_value", "0 asks only that it pays for itself"),
    ("min_gain_over_baseline", "Per job. 0 asks only that it matches the baseline"),
];
const WORTH: [Key; 3] = [
    ("value_per_success", "For a success whose outcome states no value"),
    ("baseline.cost_per_attempt", "The baseline is how the work gets done without the agent"),
    ("baseline.success_rate", "0.7 is 70%"),
];
const MORE: [Key; 11] = [
    ("window", "`30d` by default"),
    ("min_outcomes", "With fewer, rates are not graded. 20 by default"),
    ("unit", "What one outcome is called, such as `support case`"),
    ("max_error_rate", "Of outcomes that state `error_flagged`"),
    ("min_confirmed_rate", "Of outcomes that state `confirmed`"),
    ("max_cost_per_outcome", "Calls and charges alone, without people's time"),
    ("human_hourly_cost", "Prices the minutes that outcomes report"),
    ("baseline.name", "Such as `human queue`"),
    ("baseline.value_per_success", "By default, that of the agent's"),
    ("audit_rate", "Of the jobs that a judge labelled. 0 by default"),
    ("audit_rates", "Higher shares for some strata, one to a line: `refunds = 0.5`"),
];

/// The agent is in the query, as a browser would rewrite a name such as `..` in a path.
#[derive(Deserialize)]
pub(super) struct Lookup {
    agent: Option<String>,
}

#[derive(Template)]
#[template(path = "contract_agent.html")]
struct WhichAgent;

#[derive(Template)]
#[template(path = "contract.html")]
struct Form {
    agent: String,
    page: String,
    api_path: String,
    version: Option<u32>,
    budget: Field,
    periods: [(&'static str, &'static str, bool); 3],
    is_enforced: bool,
    terms: Vec<Field>,
    worth: Vec<Field>,
    more: Vec<Field>,
    retire: Option<Action>,
    may_change: bool,
}

#[derive(Template)]
#[template(path = "parts/field.html")]
struct Field {
    key: &'static str,
    title: String,
    /// How the script turns the text into JSON.
    kind: &'static str,
    value: String,
    hint: Inline,
    today: Option<Inline>,
}

impl askama::filters::HtmlSafe for Field {}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Params(Lookup { agent }): Params<Lookup>,
) -> Shown {
    let Some(agent) = agent else { return Page::still("New contract", &WhichAgent) };
    Contract::default().check(&agent).map_err(ApiError::bad_value)?;
    let registry = admin.control.registry();
    let current = registry.agents.get(&agent).and_then(|it| it.current());
    let card = admin.control.reports().grade(&agent, Window::default()).await?;
    let stated = current.map_or_else(|| json!(Contract::default()), |it| json!(it.contract));
    let field = |key| Field::new(key, &stated, &card);
    let budget = current.and_then(|it| it.contract.budget);
    let days = budget.map_or(30, |it| it.period.duration().as_secs() / 86_400);
    let name = encoded(&agent);
    let (page, api_path) = (format!("/agents/{name}"), format!("/api/agents/{name}/contract"));
    let retire = current.filter(|_| visitor.may_change).map(|current| {
        let consequence = format!(
            "Agent `{agent}` will no longer be graded, and its budget will stop no call. The \
             contract's versions stay on record."
        );
        let body = json!({"if_version": current.version});
        let action = Action::new("Retire the contract", consequence, api_path.clone(), body);
        action.by(Method::DELETE).leading_to(page.clone())
    });
    let form = Form {
        version: current.map(|it| it.version),
        budget: field(("budget.usd", "Over a trailing period. You are warned at 80%")),
        periods: [(1, "24h", "24 hours"), (7, "7d", "7 days"), (30, "30d", "30 days")]
            .map(|(length, value, text)| (value, text, length == days)),
        is_enforced: budget.is_some_and(|it| it.enforce),
        terms: TERMS.map(field).into(),
        worth: WORTH.map(field).into(),
        more: MORE.map(field).into(),
        may_change: visitor.may_change,
        agent,
        page,
        api_path,
        retire,
    };
    Page::still(&format!("Contract of {}", form.agent), &form)
}

impl Field {
    fn new((key, hint): Key, contract: &Value, card: &Scorecard) -> Self {
        let (_, title, unit) = glossary::key(key);
        let value = match key.split('.').fold(contract, |value, part| &value[part]) {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Object(rates) => {
                let line = |(name, rate): (&String, &Value)| format!("{} = {rate}", json!(name));
                rates.iter().map(line).collect::<Vec<_>>().join("\n")
            }
            other => other.to_string(),
        };
        let kind = match (key, unit) {
            ("audit_rates", _) => "table",
            ("max_job_calls" | "min_outcomes", _) => "count",
            (_, Unit::Share) => "share",
            (_, Unit::Money) => "money",
            _ => "text",
        };
        // What the agent does today is the best guide to a limit.
        let term = serde_json::from_value::<Term>(json!(key.trim_end_matches(".usd"))).ok();
        let today = card.shown().find(|(measure, ..)| {
            Some(*measure) == term.map(Term::measure) && card.figure(*measure).is_some()
        });
        let since = card.since.strftime("%-d %b");
        let today = today.map(|(_, figure, label)| {
            Inline::Text(format!("Since {since}: {figure}")).and(Inline::Label(label))
        });
        let hint = Inline::Prose(hint.into());
        let title = if kind == "money" { format!("{title}, in USD") } else { title };
        Self { key, title, kind, value, hint, today }
    }
}
