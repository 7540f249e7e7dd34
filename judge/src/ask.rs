//! Asks a judge about one answer.

use compact_str::CompactString;
use holdgate_config::Judge;
use holdgate_ledger::{GradingResult, Ledger, now};
use holdgate_pricing::Usd;
use holdgate_protocol::Answer;
use holdgate_protocol::transcript::{self, Turn};
use holdgate_tap::{Caller, OwnCall};

use crate::prompt;

/// An answer to grade, and all that the model had been told.
#[non_exhaustive]
pub struct Case<'a> {
    /// The client's request, for the tools that it offered.
    pub request: &'a [u8],
    pub question: Vec<Turn>,
    pub answer: String,
    /// The names of the models, which the judge must not see.
    pub models: &'a [CompactString],
    pub route: Option<&'a str>,
    /// The agent that the grading is metered under, if not the judge's own.
    pub agent: Option<CompactString>,
}

impl<'a> Case<'a> {
    pub fn new(request: &'a [u8], question: Vec<Turn>, answer: String) -> Self {
        Self { request, question, answer, models: &[], route: None, agent: None }
    }
}

/// Asks the judge, and adds what that costs to `spent`. An error says why there is no label.
pub async fn ask(
    caller: &impl Caller,
    ledger: &Ledger,
    judge: &Judge,
    case: Case<'_>,
    spent: &mut Usd,
) -> Result<bool, GradingResult> {
    let tools = transcript::tools(case.request);
    let data = prompt::exchange(case.question, &tools, case.answer, case.models);
    let data = data.ok_or(GradingResult::TooLong)?;
    let mut enforces_schema = judge.enforces_schema;
    loop {
        let body = prompt::request(judge.api, &judge.rubric, &data, enforces_schema);
        let mut call =
            OwnCall::by_judge(judge, case.route, body.ok_or(GradingResult::ProviderFailed)?);
        call.agent = case.agent.clone().unwrap_or(call.agent);
        let since = now() - judge.spend_limit.period.micros();
        if ledger.tally().key_spend(&call.account, since) >= judge.spend_limit.usd {
            return Err(GradingResult::SpendLimit);
        }
        let exchange = caller.call(call).await;
        *spent += exchange.call.as_ref().map_or(Usd::ZERO, |call| call.cost.for_limits());
        let is_about_the_schema = |body: &[u8]| {
            let text = String::from_utf8_lossy(body);
            text.contains("response_format") || text.contains("json_schema")
        };
        match (exchange.answer().map(|reply| Answer::read(reply)), exchange.status()) {
            _ if exchange.has_timed_out => return Err(GradingResult::Timeout),
            (Some(answer), _) => {
                let label = prompt::label(&answer.to_text()).filter(|_| !answer.is_cut_off);
                return label.ok_or(GradingResult::Unparsable);
            }
            // The instructions name the answer's shape too, so a model can do without the schema.
            (None, Some(400 | 422))
                if enforces_schema && exchange.body.as_deref().is_some_and(is_about_the_schema) =>
            {
                enforces_schema = false;
            }
            (None, _) => return Err(GradingResult::ProviderFailed),
        }
    }
}
