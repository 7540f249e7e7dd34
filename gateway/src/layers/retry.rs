//! The layer that tries a call's upstreams in turn until one answers: retries at the same provider
//! first, then the fallbacks. Every attempt is recorded as a call of its own.

mod backoff;
mod rescue;

use std::sync::Arc;
use std::time::Duration;

use holdgate_ledger::{AnsweredBy, Call, Ending, Event, Refused};
use http::HeaderMap;
use tower::service_fn;

use self::backoff::{backoff, is_transient};
use self::rescue::Rescue;
use super::{Attempt, Attempted, Audience, CallRequest, Forwarding, Sender, Sent, Stage, pass_on};
use crate::call::PendingCall;
use crate::context::RequestContext;
use crate::headers;
use crate::outgoing::{self, Outgoing, Payload};
use crate::refusal::Refusal;
use crate::relay::{self, Reply, whole_reply};

/// A failure after the first attempt becomes a reply here, so that it too names its call and job.
pub(super) fn layer<'a>(
    next: impl Stage<Attempt<'a>, Attempted>,
) -> impl Stage<CallRequest<'a, Forwarding>> {
    service_fn(move |CallRequest { context, call, plan }| {
        let mut attempts =
            Attempts { context, call, plan, place: 0, retries_made: 0, rescue: None };
        async move { Ok(attempts.run(next).await) }
    })
}

/// What follows an attempt.
enum Step {
    Answer(Result<Reply, Refusal>),
    Retry(Duration),
    FallBack,
}

/// A request, and how far it has come along its itinerary.
struct Attempts<'a> {
    context: RequestContext<'a>,
    /// The current attempt's call.
    call: PendingCall,
    plan: Forwarding,
    /// The index of the current upstream in the itinerary.
    place: usize,
    retries_made: u8,
    rescue: Option<Rescue>,
}

impl<'a> Attempts<'a> {
    async fn run(&mut self, next: impl Stage<Attempt<'a>, Attempted>) -> Reply {
        let task = self.call.task_id();
        let answered = loop {
            let wait = match self.attempt(next).await.unwrap_or_else(|it| Step::Answer(Err(it))) {
                Step::Answer(answered) => break answered,
                Step::Retry(wait) => {
                    self.retries_made += 1;
                    Some(wait)
                }
                Step::FallBack => {
                    (self.place, self.retries_made) = (self.place + 1, 0);
                    self.call.is_fallback = true;
                    None
                }
            };
            if let Some(wait) = wait {
                tokio::time::sleep(wait).await;
            }
            // All attempts belong to one job, even if the client named none.
            self.call.labels.task = Some(task.clone());
            self.call.id = self.context.worker.recorder.next_call_id();
            self.call.started = holdgate_ledger::now();
        };
        let mut reply =
            answered.unwrap_or_else(|it| whole_reply(it.response(self.context.error_shape())));
        match self.rescue {
            Some(_) if self.place == 0 => self.note_refusal(&task, AnsweredBy::Nobody),
            Some(rescue) if reply.status().is_success() => {
                self.note_refusal(&task, rescue.answered_at(self.place));
            }
            // Control did no better, so the request itself may be to blame.
            _ => {}
        }
        self.describe(reply.headers_mut(), &task);
        reply
    }

    /// Sends the request once. It frees the payload as soon as no further attempt can follow.
    async fn attempt(&mut self, next: impl Stage<Attempt<'a>, Attempted>) -> Result<Step, Refusal> {
        let (sending, hides_usage) = {
            let (attempt, hides_usage) = self.prepare()?;
            (pass_on(next, attempt), hides_usage)
        };
        let Attempted { sent, mut meter } = sending.await?;
        let can_be_resent = matches!(self.plan.payload, Payload::Json(_));
        if let Some(step) = self.after_a_failure(&sent).filter(|_| can_be_resent) {
            meter.record(Ending::Failed);
            return Ok(step);
        }
        let is_refusal = meter.measured.status.is_some_and(|it| Call::REFUSALS.contains(&it));
        if !is_refusal {
            self.plan.payload = Payload::Spent;
        }
        let reply = relay::start(sent, meter, hides_usage).await?;
        Ok(if is_refusal { self.after_a_refusal(reply) } else { Step::Answer(Ok(reply)) })
    }

    /// Returns the next attempt, and whether its usage event must be hidden from the client.
    fn prepare(&mut self) -> Result<(Attempt<'a>, bool), Refusal> {
        let Forwarding { itinerary, payload, sender } = &mut self.plan;
        let upstream = Arc::clone(&itinerary.upstreams[self.place]);
        let (context, home) = (&self.context, &itinerary.home);
        let has_gateway_key = context.key.is_some()
            || matches!(sender, Sender::Holdgate { has_gateway_key: true, .. });
        let Outgoing { request, hides_usage } =
            outgoing::prepare(context, self.call.api, &upstream, (home, has_gateway_key), payload)?;
        let json = if let Payload::Json(body) = payload { Some(&*body) } else { None };
        let audience = match (&*sender, json) {
            (Sender::Holdgate { receipt, .. }, _) => Audience::Sender(receipt.clone()),
            (Sender::Client, None) => Audience::Nobody,
            (Sender::Client, Some(body)) => {
                let mirror = itinerary.mirror.as_ref();
                let mirror = mirror.filter(|it| it.control.target == upstream.target);
                Audience::Taps {
                    body: body.bytes().clone(),
                    judge: itinerary.judge.clone(),
                    mirror: mirror.map(|mirror| (Arc::clone(mirror), Arc::clone(home))),
                    head: context.head,
                    has_gateway_key,
                }
            }
        };
        let attempt = Attempt {
            worker: self.context.worker,
            settings: Arc::clone(&self.context.routing.settings),
            call: self.call.clone(),
            upstream,
            request,
            asks_for_a_stream: json.is_some_and(|body| body.asks_for_a_stream()),
            audience,
        };
        Ok((attempt, hides_usage))
    }

    fn has_another_upstream(&self) -> bool {
        self.place + 1 < self.plan.itinerary.upstreams.len()
    }

    /// Returns `None` if the attempt did not fail, or if its failure goes to the client.
    fn after_a_failure(&self, sent: &Sent) -> Option<Step> {
        let retries = self.plan.itinerary.upstreams[self.place].provider.retries;
        let is_transient = is_transient(sent);
        let is_retried = !matches!(self.plan.sender, Sender::Holdgate { is_retried: false, .. });
        if is_transient
            && is_retried
            && self.retries_made < retries
            && let Some(wait) = backoff(sent, self.retries_made)
        {
            return Some(Step::Retry(wait));
        }
        let awaits_control = self.rescue.is_some_and(|rescue| rescue.goes_on_after(self.place))
            && !sent.as_ref().is_ok_and(|reply| reply.status().is_success());
        ((is_transient || awaits_control) && self.has_another_upstream()).then_some(Step::FallBack)
    }

    fn after_a_refusal(&mut self, refusal: Reply) -> Step {
        let itinerary = &mut self.plan.itinerary;
        let mut goes_on = rescue::falls_back_on(itinerary, &refusal);
        if itinerary.is_on_trial && self.place == 0 {
            (self.rescue, goes_on) = (Some(rescue::add_control(itinerary, goes_on)), true);
        }
        match goes_on && self.has_another_upstream() {
            true => Step::FallBack,
            false => Step::Answer(Ok(refusal)),
        }
    }

    /// Records that a candidate refused the request, and who answered it instead.
    fn note_refusal(&self, task: &str, answered_by: AnsweredBy) {
        let Some(assignment) = self.call.assignment else { return };
        let refused = Refused::new(task, assignment, answered_by, holdgate_ledger::now());
        let (server, at) = (&self.context.settings().server, refused.at);
        self.context.worker.record(server, &Event::Refused(refused), at);
    }

    /// Tells the client which job, call, target and arm its reply belongs to.
    fn describe(&mut self, headers: &mut HeaderMap, task: &str) {
        let itinerary = &mut self.plan.itinerary;
        headers::set(headers, headers::TASK, task);
        headers::set(headers, headers::CALL, &self.call.id.text());
        headers.insert(headers::TARGET, itinerary.upstreams[self.place].header.clone());
        headers.extend(itinerary.arm.take().map(|arm| (headers::ARM, arm)));
    }
}
