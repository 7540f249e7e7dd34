//! Which upstreams a call may go to, in order, and the arm it belongs to.

use std::sync::Arc;

use holdgate_config::{
    FallbackCause, Judge, Mirror, Provider, Route, Routing, Split, Upstream, did_you_mean,
};
use holdgate_holdout::Target;
use holdgate_holdout::plan::Unit;
use holdgate_ledger::Assignment;
use holdgate_protocol::Api;
use http::HeaderValue;
use smallvec::{SmallVec, smallvec};

use crate::call::PendingCall;
use crate::refusal::Refusal;

/// This stands for the model in a call that names none.
const UNNAMED: &str = "(default)";

pub(crate) struct Itinerary {
    /// The first choice, followed by its fallbacks.
    pub(crate) upstreams: SmallVec<[Arc<Upstream>; 2]>,
    pub(crate) fallback_on: SmallVec<[FallbackCause; 2]>,
    /// Whether the first choice is a candidate whose refusals go on to control.
    pub(crate) is_on_trial: bool,
    /// Control's target for such a call, unless the call needs state that another provider holds.
    pub(crate) control: Option<Arc<Upstream>>,
    /// The target that clients were set up for, where that is not the first choice. It takes a
    /// request that cannot be translated for any other.
    pub(crate) last_resort: Option<Arc<Upstream>>,
    /// The provider that the client's own key is for.
    pub(crate) home: Arc<Provider>,
    /// The arm's name, for the reply's `x-holdgate-arm` header.
    pub(crate) arm: Option<HeaderValue>,
    pub(crate) judge: Option<Arc<Judge>>,
    /// The shadow test that covers the call's agent.
    pub(crate) mirror: Option<Arc<Mirror>>,
}

impl Itinerary {
    pub(crate) fn to(provider: &Arc<Provider>, model: &str) -> Self {
        let target = Target::new(&format!("{}/{model}", provider.name));
        Self::only(Arc::new(Upstream::new(Arc::clone(provider), target)))
    }

    pub(crate) fn only(upstream: Arc<Upstream>) -> Self {
        Self {
            home: Arc::clone(&upstream.provider),
            upstreams: smallvec![upstream],
            fallback_on: SmallVec::new(),
            is_on_trial: false,
            control: None,
            last_resort: None,
            arm: None,
            judge: None,
            mirror: None,
        }
    }

    /// The itinerary for a model that is not a route.
    pub(crate) fn direct(
        routing: &Routing,
        model: Option<&str>,
        api: Api,
        is_for_azure: bool,
    ) -> Result<Self, Refusal> {
        let model = model.unwrap_or(UNNAMED);
        let destination = routing.settings.destination(model, api, is_for_azure);
        let (provider, model) = destination.map_err(|problem| {
            let routes = routing.routes.keys().map(String::as_str);
            let hint = (!routing.routes.is_empty()).then(|| did_you_mean(model, routes));
            let hint = hint.map(|hint| format!(", or name a route: {hint}")).unwrap_or_default();
            Refusal::NoDestination(format!("`{model}` {problem}{hint}"))
        })?;
        Ok(Self::to(provider, model))
    }

    /// The itinerary of a call on `route`. This also gives `call` its assignment.
    pub(crate) fn on_route(route: &Route, call: &mut PendingCall) -> Self {
        let agent = call.labels.agent.as_deref();
        let (target, joined) = (route.target_for(agent), route.split_for(agent));
        let arm = joined.and_then(|split| split.arms.get(draw(split, call)?)?.as_ref());
        let split = joined.or(route.split.as_ref());
        call.assignment =
            split.map(|split| Assignment { trial: split.trial, arm: arm.map(|arm| arm.index) });
        let shown = split.filter(|split| split.assigner.is_some());
        let shown = shown.and_then(|split| arm.or_else(|| split.main_arm_on(&target.target)));
        let is_on_trial = split.is_some_and(|split| split.sends_refusals_to_control)
            && arm.is_some_and(|arm| arm.index > 0);
        let first = arm.map_or(target, |arm| &arm.upstream);
        let fallbacks = route.fallbacks.iter().filter(|it| it.target != first.target);
        Self {
            upstreams: [first].into_iter().chain(fallbacks).cloned().collect(),
            fallback_on: route.fallback_on.iter().copied().collect(),
            is_on_trial,
            control: is_on_trial.then(|| Arc::clone(target)),
            last_resort: (route.home.target != first.target).then(|| Arc::clone(&route.home)),
            home: Arc::clone(&route.home.provider),
            arm: shown.map(|arm| arm.name.clone()),
            judge: route.judge.clone(),
            mirror: route.mirror.as_ref().filter(|it| it.plan.covers(agent)).cloned(),
        }
    }
}

/// Draws the call's arm. A call that lacks the id of its unit gets none.
fn draw(split: &Split, call: &PendingCall) -> Option<usize> {
    let plan = &split.plan;
    let unit = match plan.unit {
        Unit::Job => &call.labels.task,
        Unit::User => &call.labels.user,
    };
    if unit.is_none() && !plan.enrol_untagged {
        return None;
    }
    Some(match (&split.assigner, unit) {
        (None, _) => 0,
        (Some(assigner), Some(id)) => assigner.arm(id.as_bytes()),
        (Some(assigner), None) => assigner.arm(call.task_id().as_bytes()),
    })
}
