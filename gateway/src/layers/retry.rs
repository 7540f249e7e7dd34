//! The layer that tries a call's upstreams in turn until one answers: retries at the same provider
//! first, then the fallbacks. Every attempt is recorded as a call of its own.

mod backoff;
mod rescue;

use std::sync::Arc;
use std::time::Duration;

use holdgate_config::{FallbackCause, Upstream};
use holdgate_ledger::{AnsweredBy, Call, Ending, Event, Refused};
use holdgate_protocol::Api;
use http::HeaderMap;
use tower::service_fn;

use self::backoff::{backoff, is_transient};
use self::rescue::Rescue;
use super::{Attempt, Attempted, Audience, CallRequest, Forwarding, Sender, Sent, Stage, pass_on};
use crate::call::PendingCall;
use crate::context::RequestContext;
use crate::headers;
use crate::meter::Meter;
use crate::outgoing::{self, Leg, Payload, Unsent};
use crate::refusal::Refusal;
use crate::relay::{self, Reply, whole_reply};

/// A failure after the first attempt becomes a reply here, so that it too names its call and job.
pub(super) fn layer<'a>(
    next: impl Stage<Attempt<'a>, Attempted, Unsent>,
) -> impl Stage<CallRequest<'a, Forwarding>> {
    service_fn(move |CallRequest { context, call, plan }| {
        let mut attempts = Attempts {
            context,
            call,
            plan,
            place: 0,
            retries_made: 0,
            rescue: None,
            distrusts_sealed_state: false,
            has_dropped_the_unfit: false,
        };
        async move { Ok(attempts.run(next).await) }
    })
}

fn is_a_refusal(status: u16) -> bool {
    Call::REFUSALS.contains(&status)
}

/// What follows an attempt.
enum Step {
    Answer(Result<Reply, Refusal>),
    Retry(Duration),
    /// The same upstream gets the request without the sealed state that it could not open.
    Resend,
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
    distrusts_sealed_state: bool,
    has_dropped_the_unfit: bool,
}

impl<'a> Attempts<'a> {
    async fn run(&mut self, next: impl Stage<Attempt<'a>, Attempted, Unsent>) -> Reply {
        let task = self.call.task_id();
        let answered = loop {
            let wait = match self.attempt(next).await.unwrap_or_else(|it| Step::Answer(Err(it))) {
                Step::Answer(answered) => break answered,
                Step::Retry(wait) => {
                    self.retries_made += 1;
                    Some(wait)
                }
                Step::Resend => {
                    self.distrusts_sealed_state = true;
                    None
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
    async fn attempt(
        &mut self,
        next: impl Stage<Attempt<'a>, Attempted, Unsent>,
    ) -> Result<Step, Refusal> {
        let Attempted { sent, mut meter, mut delivery } =
            match pass_on(next, self.next_attempt()).await {
                Ok(attempted) => attempted,
                Err(Unsent::Answered(reply)) => return Ok(Step::Answer(Ok(whole_reply(*reply)))),
                Err(Unsent::Refused(it @ Refusal::Untranslatable { .. })) => {
                    return self.after_no_translation(it);
                }
                Err(Unsent::Refused(refusal)) => return Err(refusal),
            };
        let can_be_resent = matches!(self.plan.payload, Payload::Json(_));
        if let Some(step) = self.after_a_failure(&sent).filter(|_| can_be_resent) {
            meter.record(Ending::Failed);
            return Ok(step);
        }
        delivery.looks_for_an_overflow = can_be_resent && self.may_hide_an_overflow(&meter);
        let may_be_refused =
            delivery.looks_for_an_overflow || meter.measured.status.is_some_and(is_a_refusal);
        if !may_be_refused {
            self.plan.payload = Payload::Spent;
        }
        // An overflow that is found comes back as a refusal of its own.
        let reply = relay::start(sent, meter, delivery).await?;
        Ok(match may_be_refused && is_a_refusal(reply.status().as_u16()) {
            true => self.after_a_refusal(reply),
            false => Step::Answer(Ok(reply)),
        })
    }

    /// Whether the reply may yet say that the prompt is too long, which Responses does after status
    /// 200, and another upstream could then answer.
    fn may_hide_an_overflow(&self, meter: &Meter) -> bool {
        let itinerary = &self.plan.itinerary;
        let has_a_rescue =
            (itinerary.is_on_trial && itinerary.control.is_some() && self.place == 0)
                || (!itinerary.fallback_on.is_empty() && self.has_another_upstream());
        has_a_rescue
            && meter.reader.api() == Some(Api::Responses)
            && meter.measured.status == Some(200)
    }

    fn leg_to(&self, upstream: &Arc<Upstream>) -> Leg {
        Leg {
            upstream: Arc::clone(upstream),
            home: Arc::clone(&self.plan.itinerary.home),
            has_gateway_key: self.context.key.is_some()
                || matches!(self.plan.sender, Sender::Holdgate { has_gateway_key: true, .. }),
            is_for_a_client: matches!(self.plan.sender, Sender::Client),
            distrusts_sealed_state: self.distrusts_sealed_state,
        }
    }

    fn next_attempt(&mut self) -> Attempt<'a> {
        let leg = self.leg_to(&self.plan.itinerary.upstreams[self.place]);
        let Forwarding { itinerary, payload, sender, metering, upload } = &mut self.plan;
        let audience = match (&*sender, &*payload) {
            (Sender::Holdgate { receipt, .. }, _) => Audience::Sender(receipt.clone()),
            (Sender::Client, Payload::Json(asked)) => {
                let mirror = itinerary.mirror.as_ref();
                let mirror = mirror.filter(|it| it.control.target == leg.upstream.target);
                Audience::Taps {
                    metering: metering.clone(),
                    body: asked.body.bytes().clone(),
                    judge: itinerary.judge.clone(),
                    mirror: mirror.map(|mirror| (Arc::clone(mirror), Arc::clone(&leg.home))),
                    head: self.context.head,
                    has_gateway_key: leg.has_gateway_key,
                }
            }
            (Sender::Client, _) => {
                Audience::Nobody { metering: metering.clone(), upload: upload.take() }
            }
        };
        let (context, call) = (self.context.clone(), self.call.clone());
        Attempt { context, call, leg, payload: payload.for_an_attempt(), audience }
    }

    /// Takes off the itinerary the later upstreams for which the request cannot be translated. The
    /// client must hear why its first choice failed, and not that a fallback could not help.
    fn drop_the_unfit(&mut self) {
        let Payload::Json(asked) = &self.plan.payload else { return };
        if std::mem::replace(&mut self.has_dropped_the_unfit, true) {
            return;
        }
        let is_fit = |it: &Arc<Upstream>| outgoing::can_take(it, asked, self.context.head);
        let itinerary = &mut self.plan.itinerary;
        let later: Vec<_> = itinerary.upstreams.drain(self.place + 1..).filter(is_fit).collect();
        itinerary.upstreams.extend(later);
        itinerary.control.take_if(|control| !is_fit(control));
        itinerary.last_resort.take_if(|last| !is_fit(last));
    }

    fn has_another_upstream(&self) -> bool {
        self.place + 1 < self.plan.itinerary.upstreams.len()
    }

    /// Returns `None` if the attempt did not fail, or if its failure goes to the client.
    fn after_a_failure(&mut self, sent: &Sent) -> Option<Step> {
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
        (is_transient || awaits_control).then(|| self.drop_the_unfit())?;
        self.has_another_upstream().then_some(Step::FallBack)
    }

    fn after_a_refusal(&mut self, refusal: Reply) -> Step {
        // Only on a route can holdgate have changed the conversation's provider.
        if self.call.route.is_some()
            && !self.distrusts_sealed_state
            && rescue::blames_sealed_state(&refusal)
        {
            return Step::Resend;
        }
        self.drop_the_unfit();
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

    /// Any other target of the route that can take the request gets it, whatever `fallback_on` says.
    fn after_no_translation(&mut self, refusal: Refusal) -> Result<Step, Refusal> {
        self.drop_the_unfit();
        let itinerary = &mut self.plan.itinerary;
        if itinerary.is_on_trial && self.place == 0 {
            let covers_it = itinerary.control.is_none()
                || itinerary.fallback_on.contains(&FallbackCause::BadRequest);
            self.rescue = Some(rescue::add_control(itinerary, covers_it));
        }
        if self.place + 1 == itinerary.upstreams.len() {
            itinerary.upstreams.extend(itinerary.last_resort.take());
        }
        self.has_another_upstream().then_some(Step::FallBack).ok_or(refusal)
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
