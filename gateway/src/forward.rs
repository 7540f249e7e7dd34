//! Sends a call to its upstreams in turn until one answers. Every attempt is a call of its own.

use std::sync::Arc;
use std::time::Duration;

use holdgate_config::Upstream;
use holdgate_ledger::{AnsweredBy, Call, Ending, Endpoint, Event, Refused};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Request, Response};
use http_body::Body;
use http_body_util::Either;
use hyper::body::Incoming;
use jiff::Timestamp;
use jiff::fmt::rfc2822;

use crate::handler::Asked;
use crate::headers::{self, Trust};
use crate::meter::Meter;
use crate::path::{self, Dialect};
use crate::refusal::Refusal;
use crate::refused::Rescue;
use crate::request::JsonBody;
use crate::route::Itinerary;
use crate::upstream::{Outgoing, SendError, UpstreamBody};
use crate::{Reply, relay};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A provider that asks for a longer wait is not retried.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub(crate) enum Payload {
    Json(JsonBody),
    /// Streamed, so it can be sent only once.
    Upload(Option<Incoming>),
}

pub(crate) struct Exchange<'a> {
    pub(crate) asked: &'a Asked<'a>,
    pub(crate) itinerary: Itinerary,
    /// The first attempt, as yet without its target.
    pub(crate) call: Call,
    pub(crate) capped_by: Option<u32>,
}

type Attempt = Result<Response<UpstreamBody>, SendError>;

fn is_worth_another_try(attempt: &Attempt) -> bool {
    attempt.as_ref().map_or(true, |reply| matches!(reply.status().as_u16(), 408 | 429 | 500..))
}

/// How long to wait before the same provider is tried again, if it should be.
fn backoff(attempt: &Attempt, retries_made: u8) -> Option<Duration> {
    let header = |name| attempt.as_ref().ok()?.headers().get(name)?.to_str().ok();
    let number = |name| header(name)?.parse::<f64>().ok();
    let until_the_date = || {
        let date = rfc2822::DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?;
        Some(date.duration_since(Timestamp::now()).as_secs_f64())
    };
    let seconds = number("retry-after-ms").map(|millis| millis / 1000.0);
    let seconds = seconds.or_else(|| number("retry-after")).or_else(until_the_date);
    let asked = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let wait = asked.unwrap_or(FIRST_BACKOFF * (1 << retries_made));
    (wait <= LONGEST_BACKOFF && header("x-should-retry") != Some("false")).then_some(wait)
}

/// What follows an attempt.
enum Next {
    Answer(Result<Reply, Refusal>),
    Retry(Duration),
    FallBack,
}

/// How far a request has come along its itinerary.
#[derive(Default)]
struct Position {
    place: usize,
    retries_made: u8,
    rescue: Option<Rescue>,
}

impl Exchange<'_> {
    pub(crate) async fn run(&mut self, mut payload: Payload) -> Reply {
        let (task, mut at) = (self.call.task_id(), Position::default());
        let answered = loop {
            match self.attempt(&mut payload, &mut at).await {
                Next::Answer(answered) => break answered,
                Next::Retry(wait) => {
                    at.retries_made += 1;
                    tokio::time::sleep(wait).await;
                }
                Next::FallBack => {
                    (at.place, at.retries_made, self.call.is_fallback) = (at.place + 1, 0, true);
                }
            }
            self.call.task = Some(task.clone());
            (self.call.id, self.call.started) =
                (self.asked.worker.recorder.next_call_id(), holdgate_ledger::now());
        };
        let head = self.asked.head;
        let mut reply =
            answered.unwrap_or_else(|it| it.reply(Dialect::of(head.uri.path(), &head.headers)));
        match at.rescue {
            Some(_) if at.place == 0 => self.note_refusal(&task, AnsweredBy::Nobody),
            Some(rescue) if reply.status().is_success() => {
                self.note_refusal(&task, rescue.answered_at(at.place));
            }
            // Control did no better, so the request itself may be to blame.
            _ => {}
        }
        self.describe(reply.headers_mut(), &task, at.place);
        reply
    }

    /// Sends the request once. It frees `payload` as soon as no further attempt can follow.
    async fn attempt(&mut self, payload: &mut Payload, at: &mut Position) -> Next {
        let upstream = Arc::clone(&self.itinerary.upstreams[at.place]);
        let (mut request, hides_usage) = match self.request_for(&upstream, payload) {
            Ok(prepared) => prepared,
            Err(refusal) => return Next::Answer(Err(refusal)),
        };
        let call = Call {
            target: upstream.target.model.as_str().into(),
            streamed: matches!(payload, Payload::Json(body) if body.asks_for_a_stream()),
            request_bytes: request.body().size_hint().lower(),
            ..self.call.clone()
        };
        let mut meter =
            Meter::new(self.asked, call, Arc::clone(&upstream.provider), self.capped_by);
        if let (Some(judge), Payload::Json(body)) = (&self.itinerary.judge, &*payload) {
            let tap = self.asked.worker.gateway.tap.get();
            meter.tapped = tap.and_then(|tap| tap.begin(judge, &meter.call, body.bytes()));
        }
        let pool = &self.asked.worker.pool;
        let attempt = pool.send(&upstream.provider, &mut request, &mut meter.was_sent).await;
        drop(request);
        meter.call.status = attempt.as_ref().ok().map(|reply| reply.status().as_u16());
        if let Err(error) = &attempt {
            tracing::warn!(provider = upstream.provider.name, call = %self.call.id, "{error}");
            meter.record(error.ending());
        }
        let can_be_resent = matches!(payload, Payload::Json(_));
        if let Some(next) = self.after_a_failure(&attempt, at).filter(|_| can_be_resent) {
            meter.record(Ending::Failed);
            return next;
        }
        let is_refusal = meter.call.status.is_some_and(|it| Call::REFUSALS.contains(&it));
        if !is_refusal {
            *payload = Payload::Upload(None);
        }
        match attempt {
            Ok(reply) => match relay::start(reply, meter, hides_usage).await {
                Ok(reply) if is_refusal => self.after_a_refusal(reply, at),
                answered => Next::Answer(answered),
            },
            Err(error) => {
                if let Some(confirmation) = meter.confirmation() {
                    // The provider's failure is the news, whatever the disk says.
                    _ = confirmation.await;
                }
                Next::Answer(Err(error.refusal(&upstream.provider)))
            }
        }
    }

    fn has_upstream_after(&self, place: usize) -> bool {
        place + 1 < self.itinerary.upstreams.len()
    }

    /// `None` where the attempt did not fail, or where its failure goes to the client.
    fn after_a_failure(&self, attempt: &Attempt, at: &Position) -> Option<Next> {
        let retries = self.itinerary.upstreams[at.place].provider.retries;
        let is_transient = is_worth_another_try(attempt);
        if is_transient
            && at.retries_made < retries
            && let Some(wait) = backoff(attempt, at.retries_made)
        {
            return Some(Next::Retry(wait));
        }
        let awaits_control = at.rescue.is_some_and(|rescue| rescue.goes_on_after(at.place))
            && !attempt.as_ref().is_ok_and(|reply| reply.status().is_success());
        ((is_transient || awaits_control) && self.has_upstream_after(at.place))
            .then_some(Next::FallBack)
    }

    fn after_a_refusal(&mut self, refusal: Reply, at: &mut Position) -> Next {
        let mut goes_on = self.itinerary.falls_back_on(&refusal);
        if self.itinerary.is_on_trial && at.place == 0 {
            (at.rescue, goes_on) = (Some(self.itinerary.rescue(goes_on)), true);
        }
        match goes_on && self.has_upstream_after(at.place) {
            true => Next::FallBack,
            false => Next::Answer(Ok(refusal)),
        }
    }

    fn note_refusal(&self, task: &str, answered_by: AnsweredBy) {
        let Some(assignment) = self.call.assignment else { return };
        let refused = Refused::new(task, assignment, answered_by, holdgate_ledger::now());
        let (server, at) = (&self.asked.routing.settings.server, refused.at);
        self.asked.worker.record(server, &Event::Refused(refused), at);
    }

    /// Also says whether the client must not see a chunk that holds only usage.
    fn request_for(
        &self,
        upstream: &Upstream,
        payload: &mut Payload,
    ) -> Result<(Request<Outgoing>, bool), Refusal> {
        let (head, provider) = (self.asked.head, &upstream.provider);
        let trust = Trust {
            is_home: Arc::ptr_eq(provider, &self.itinerary.home),
            has_gateway_key: self.asked.key.is_some(),
            settings: &self.asked.routing.settings,
        };
        let mut headers = headers::for_provider(&head.headers, provider, trust);
        let (body, hides_usage) = match payload {
            Payload::Json(body) => {
                let needs_usage =
                    matches!(self.call.endpoint, Endpoint::Chat | Endpoint::Completions)
                        && provider.include_usage
                        && body.asks_for_a_stream();
                (
                    Either::Left(body.for_upstream(upstream, needs_usage)?),
                    needs_usage && !body.asks_for_usage(),
                )
            }
            Payload::Upload(body) => {
                headers.extend(
                    head.headers.get(CONTENT_LENGTH).map(|it| (CONTENT_LENGTH, it.clone())),
                );
                (body.take().map_or_else(|| Either::Left(Default::default()), Either::Right), false)
            }
        };
        let mut request = Request::new(body);
        *request.uri_mut() =
            path::at_provider(provider, upstream.target.split().1, &head.uri, trust)?;
        (*request.method_mut(), *request.headers_mut()) = (head.method.clone(), headers);
        Ok((request, hides_usage))
    }

    fn describe(&mut self, headers: &mut HeaderMap, task: &str, place: usize) {
        headers::set(headers, headers::TASK, task);
        headers::set(headers, headers::CALL, &self.call.id.text());
        headers.insert(headers::TARGET, self.itinerary.upstreams[place].header.clone());
        headers.extend(self.itinerary.arm.take().map(|arm| (headers::ARM, arm)));
    }
}
