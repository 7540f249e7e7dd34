//! Which upstreams a call may go to, in order, and the arm it belongs to.

use std::sync::Arc;

use holdgate_config::{Judge, Provider, Route, Routing, Settings, Split, Upstream, did_you_mean};
use holdgate_holdout::Target;
use holdgate_holdout::plan::Unit;
use holdgate_ledger::{Assignment, Call};
use http::HeaderValue;
use smallvec::{SmallVec, smallvec};

use crate::refusal::Refusal;

/// Stands for the model in a call that names none.
const UNNAMED: &str = "(default)";

pub(crate) struct Itinerary {
    /// The first, then its fallbacks.
    pub(crate) upstreams: SmallVec<[Arc<Upstream>; 2]>,
    /// The provider that the client's own key is for.
    pub(crate) home: Arc<Provider>,
    pub(crate) arm: Option<HeaderValue>,
    pub(crate) judge: Option<Arc<Judge>>,
}

impl Itinerary {
    pub(crate) fn to(provider: &Arc<Provider>, model: &str) -> Self {
        let target = Target::new(&format!("{}/{model}", provider.name));
        let upstream = Arc::new(Upstream::new(Arc::clone(provider), target));
        Self { upstreams: smallvec![upstream], home: Arc::clone(provider), arm: None, judge: None }
    }

    /// For a model that is no route.
    pub(crate) fn direct(routing: &Routing, model: Option<&str>) -> Result<Self, Refusal> {
        let settings: &Settings = &routing.settings;
        if let Some((provider, model)) = model.and_then(|model| model.split_once('/'))
            && let Some(provider) = settings.providers.get(provider)
        {
            return Ok(Self::to(provider, model));
        }
        let model = model.unwrap_or(UNNAMED);
        let provider = settings.default_provider.as_ref().ok_or_else(|| {
            let hint = did_you_mean(model, routing.routes.keys().map(String::as_str));
            Refusal::NoDestination(format!(
                "`{model}` is no route, and `server.default_provider` is not set; write \
                 `provider/model`, or name a route: {hint}"
            ))
        })?;
        Ok(Self::to(provider, model))
    }

    /// Gives `call` its assignment.
    pub(crate) fn on_route(route: &Route, call: &mut Call) -> Self {
        let (mut first, mut header) = (&route.target, None);
        if let Some(split) = &route.split {
            let arm = draw(split, call).and_then(|draw| split.arms.get(draw)?.as_ref());
            call.assignment =
                Some(Assignment { trial: split.trial, arm: arm.map(|arm| arm.index) });
            first = arm.map_or(first, |arm| &arm.upstream);
            let shown = arm.or(split.arms.first().and_then(Option::as_ref));
            header = shown.filter(|_| split.assigner.is_some()).map(|arm| arm.name.clone());
        }
        let fallbacks = route.fallbacks.iter().filter(|it| it.target != first.target);
        Self {
            upstreams: [first].into_iter().chain(fallbacks).cloned().collect(),
            home: Arc::clone(&route.home.provider),
            arm: header,
            judge: route.judge.clone(),
        }
    }
}

/// `None` for a call that takes no part.
fn draw(split: &Split, call: &Call) -> Option<usize> {
    let plan = &split.plan;
    let is_listed =
        |agents: &Vec<String>| agents.iter().any(|it| call.agent.as_deref() == Some(it));
    let unit = match plan.unit {
        Unit::Job => &call.task,
        Unit::User => &call.user,
    };
    if !plan.agents.as_ref().is_none_or(is_listed) || (unit.is_none() && !plan.enrol_untagged) {
        return None;
    }
    Some(match (&split.assigner, unit) {
        (None, _) => 0,
        (Some(assigner), Some(id)) => assigner.arm(id.as_bytes()),
        (Some(assigner), None) => assigner.arm(call.task_id().as_bytes()),
    })
}
