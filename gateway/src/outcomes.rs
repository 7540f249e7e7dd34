//! `POST /v1/outcomes`.

use compact_str::CompactString;
use holdgate_holdout::Score;
use holdgate_ledger::{Event, Micros, Outcome, Source, Subject};
use holdgate_pricing::Usd;
use http::StatusCode;
use hyper::body::Incoming;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::Reply;
use crate::handler::Asked;
use crate::labels::MAX_ID_BYTES;
use crate::refusal::{Refusal, json_reply};
use crate::request::read_body;

const MOST_OUTCOMES: usize = 10_000;
const MOST_BYTES: usize = 8 << 20;
/// A later `at` would outrank every correction until then.
const CLOCK_SKEW: Micros = 5 * 60_000_000;
const MOST_MINUTES: f64 = 1e6;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Report {
    task: Option<CompactString>,
    response_id: Option<CompactString>,
    success: Option<bool>,
    score: Option<f64>,
    at: Option<Timestamp>,
    source: Option<Source>,
    error_flagged: Option<bool>,
    confirmed: Option<bool>,
    value_usd: Option<Usd>,
    human_minutes: Option<f64>,
    remediation_usd: Option<Usd>,
    incident_usd: Option<Usd>,
}

impl Report {
    fn check(self, received: Micros) -> Result<Outcome, &'static str> {
        let is_id = |id: &CompactString| (1..=MAX_ID_BYTES).contains(&id.len());
        if !self.task.iter().chain(&self.response_id).all(is_id) {
            return Err("`task` and `response_id` must be 1 to 256 bytes");
        }
        let subject = self.task.map(Subject::Task).or(self.response_id.map(Subject::Response));
        let score = match (self.success, self.score) {
            (Some(success), None) => success.into(),
            (None, Some(score)) => Score::new(score).ok_or("`score` must be from 0 to 1")?,
            _ => return Err("give one of `success` (true or false) and `score` (0 to 1)"),
        };
        let at = self.at.map_or(received, Timestamp::as_microsecond);
        if at > received + CLOCK_SKEW {
            return Err("`at` is in the future; give the time at which the outcome became true");
        }
        if self.human_minutes.is_some_and(|minutes| !(0.0..=MOST_MINUTES).contains(&minutes)) {
            return Err("`human_minutes` must be from 0 to 1,000,000");
        }
        Ok(Outcome {
            subject: subject
                .ok_or("name the job with `task`, or one of its replies with `response_id`")?,
            score,
            source: self.source.unwrap_or_default(),
            at,
            received,
            error_flagged: self.error_flagged,
            confirmed: self.confirmed,
            value: self.value_usd,
            human_minutes: self.human_minutes,
            remediation: self.remediation_usd,
            incident: self.incident_usd,
        })
    }
}

fn read_one(json: &str, received: Micros) -> Result<Outcome, String> {
    if !json.starts_with('{') {
        return Err(
            r#"it must be an object such as {"task": "ticket-812", "success": true}"#.into()
        );
    }
    let report: Report =
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(|error| error.to_string())?;
    Ok(report.check(received)?)
}

fn read_all(body: &[u8], received: Micros) -> Result<Vec<Event>, Refusal> {
    let invalid = |error| Refusal::Invalid(format!("the body is not JSON: {error}"));
    let whole: &RawValue = serde_json::from_slice(body).map_err(invalid)?;
    let is_list = whole.get().starts_with('[');
    let reports =
        if is_list { serde_json::from_str(whole.get()).map_err(invalid)? } else { vec![whole] };
    if reports.len() > MOST_OUTCOMES {
        return Err(Refusal::BadOutcome("send at most 10,000 outcomes at a time".into()));
    }
    let read = |(index, report): (usize, &RawValue)| {
        read_one(report.get(), received).map(Event::Outcome).map_err(|problem| {
            let which = if is_list {
                format!("the outcome at index {index}")
            } else {
                "the outcome".into()
            };
            Refusal::BadOutcome(format!("{which} is not valid, so nothing was recorded: {problem}"))
        })
    };
    reports.into_iter().enumerate().map(read).collect()
}

impl Asked<'_> {
    pub(crate) async fn take_outcomes(&self, body: Incoming) -> Result<Reply, Refusal> {
        let body =
            read_body(&self.head.headers, body, MOST_BYTES, &self.routing.settings.server).await?;
        let events = read_all(&body, holdgate_ledger::now())?;
        self.worker.gateway.ledger.commit(&events).await.map_err(|_| Refusal::Unrecorded)?;
        Ok(json_reply(StatusCode::OK, &json!({"accepted": events.len()})))
    }
}
