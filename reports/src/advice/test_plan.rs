//! The shadow test that would settle a finding: its plan, or what stands in its way.

use std::collections::{BTreeMap, BTreeSet};

use holdgate_holdout::plan::{CONTROL, Differences, PlanSpec};
use holdgate_ledger::Endpoint;
use holdgate_registry::{Experiment, State};
use serde_json::{Value, json};

use super::answer::{AdviceItem, AdviceKind, TestForecast};
use super::finding::{Finding, cents, money, round_up};
use super::profile::Profile;
use super::test_forecast::describe_effort;
use crate::Reports;

const MARGIN: f64 = 0.05;
const MIN_SAVING: f64 = 0.2;
/// Answers of up to this many tokens are a label or a line, which two models can give alike. JSON
/// may be longer, but past its limit it holds prose.
const SHORT_ANSWER: f64 = 32.0;
const STRUCTURED_ANSWER: f64 = 300.0;
/// The spend limit is this many times the forecast, as half of all tests take longer than that.
const HEADROOM: f64 = 4.0;
/// A long weekend is no sign that a workload has stopped.
const MOST_IDLE_DAYS: i64 = 4;
const SECOND: u64 = 1_000_000;

impl Reports {
    /// Gives the item its test, or says in `next_step` why it has none. `names` holds the names
    /// of the plans so far.
    pub(super) fn add_test(
        &self,
        item: &mut AdviceItem,
        (profile, finding): (&Profile, &Finding),
        profiles: &[Profile],
        names: &mut BTreeSet<String>,
    ) {
        if finding.to_try.is_empty() {
            return;
        }
        let is_copied =
            matches!(profile.endpoint, Endpoint::Chat | Endpoint::Responses | Endpoint::Messages);
        let Some(route) = profile.name.requested_as.as_deref() else {
            item.next_step = "These calls were imported, so there are none to copy. Send them \
                              through holdgate to test this, or run a file of their requests \
                              through `holdgate replay`."
                .into();
            return;
        };
        if !is_copied || route == "(default)" {
            item.next_step =
                "A shadow test copies only calls that name a model in Chat, Responses \
                              or Messages. Try this in a live test, which needs outcomes."
                    .into();
        } else if profile.has_been_idle_for(MOST_IDLE_DAYS) {
            item.next_step = format!(
                "It has made no call for {MOST_IDLE_DAYS} days, so a test might get no copies. One is \
                 offered once it calls again."
            );
        } else if let Some(test) = self.test_in_the_way(route, profile) {
            item.experiment = Some(test.plan.name.clone());
            item.next_step = match test.state {
                State::Adopted => format!(
                    "A test on route `{route}` has found a winner. Promote or stop `{}` first.",
                    test.plan.name
                ),
                _ => format!(
                    "Route `{route}` has one test at a time, and `{}` is running.",
                    test.plan.name
                ),
            };
        } else {
            let name = self.free_name(profile, finding.kind, names);
            match self.plan_for(&name, route, (profile, finding), profiles) {
                Ok((plan, test)) => {
                    item.next_step = describe_effort(&test, finding);
                    (item.plan, item.test) = (Some(plan), Some(test));
                }
                Err(problem) => item.next_step = format!("No test is ready, as {problem}."),
            }
        }
    }

    fn test_in_the_way(&self, route: &str, profile: &Profile) -> Option<&Experiment> {
        let registry = &self.registry;
        let awaits_a_decision = |it: &&Experiment| {
            it.state.is_testing() && it.plan.covers(profile.name.agent.as_deref())
        };
        let running = registry.test_on(route).or_else(|| registry.mirroring_on(route));
        running.or_else(|| registry.on_route(route).find(awaits_a_decision))
    }

    fn free_name(
        &self,
        profile: &Profile,
        kind: AdviceKind,
        names: &mut BTreeSet<String>,
    ) -> String {
        let whose = profile.name.agent.as_ref().or(profile.name.requested_as.as_ref());
        let what = if kind == AdviceKind::CheaperModel { "cheaper" } else { "low-effort" };
        let stem = format!("{}-{what}", as_name(whose.map_or("", String::as_str)));
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut choices = [stem.clone()].into_iter().chain(numbered);
        let is_free = |name: &String| {
            !self.registry.experiments.contains_key(name) && names.insert(name.clone())
        };
        choices.find(is_free).unwrap_or_default()
    }

    fn plan_for(
        &self,
        name: &str,
        route: &str,
        (profile, finding): (&Profile, &Finding),
        profiles: &[Profile],
    ) -> Result<(Value, TestForecast), String> {
        let mut keys = keys_of(route, profile, finding);
        let spec: PlanSpec = serde_json::from_value(keys.clone()).map_err(|it| it.to_string())?;
        let state =
            self.registry.routes.get(route).filter(|_| self.registry.served(route).is_some());
        if let Some(state) = state {
            state
                .current
                .revision
                .control_for(spec.agents.as_deref())
                .map_err(|it| it.to_string())?;
        } else if route.contains('*') {
            return Err(format!("`{route}` cannot be a route's name"));
        }
        let plan = spec.freeze(name, profile.target.clone(), 0).map_err(|it| it.to_string())?;
        self.settings.check_arms(&spec, &plan).map_err(|it| it.to_string())?;
        let mut test = self.forecast_of(&plan, profile, finding).ok_or("it would take too long")?;
        let limit = cents(round_up((HEADROOM * test.cost_usd.as_f64()).max(1.0)));
        let limit_in_words = money(limit.as_f64());
        test.notices
            .insert(0, format!("It spends at most about {limit_in_words}, and then stops."));
        (keys["name"], keys["spend_limit_usd"]) = (name.into(), json!(limit));
        match state {
            Some(state) => keys["if_revision"] = state.current.revision.revision.into(),
            None => {
                keys["route_target"] = profile.name.model.as_str().into();
                test.notices.push(format!(
                    "It makes the route `{route}`, which goes to `{}` as those calls do today. No \
                     client has to change.",
                    profile.name.model
                ));
            }
        }
        let shares_the_route = |it: &Profile| {
            it.name.agent.is_some() && it.name.requested_as == profile.name.requested_as
        };
        if profile.name.agent.is_none() && profiles.iter().any(shares_the_route) {
            test.notices.push(format!(
                "These calls name no agent, so the test and a promotion cover every agent that \
                 calls `{route}`."
            ));
        }
        Ok((keys, test))
    }
}

/// The plan's keys, with a spend limit that only holds its place.
fn keys_of(route: &str, profile: &Profile, finding: &Finding) -> Value {
    let calls = profile.calls as f64;
    let answer = profile.tokens(|it| it.output.saturating_sub(it.reasoning)) / calls;
    let is_structured = profile.sums.structured_calls as f64 >= 0.9 * calls;
    let is_short = answer <= if is_structured { STRUCTURED_ANSWER } else { SHORT_ANSWER };
    // A copy that outlasts the window counts as worse, so the window leaves ample time.
    let window = match profile.sums.slowest_call / SECOND {
        0..3 if profile.has_single_calls() && is_short => "30s",
        0..30 if profile.has_single_calls() => "2m",
        0..150 => "10m",
        _ => "30m",
    };
    // Each further candidate would give a person as many pairs again to review.
    let mut candidates = BTreeMap::new();
    for (nth, (target, _)) in (1..).zip(&finding.to_try).take(if is_short { usize::MAX } else { 1 })
    {
        let mut name = as_name(target.model.rsplit('/').next().unwrap_or_default());
        if target.model == profile.name.model {
            name = "low-effort".into();
        } else if name == CONTROL || candidates.contains_key(&name) {
            name = format!("{name}-{nth}");
        }
        candidates.insert(name, target);
    }
    let mut keys = json!({
        "mode": "shadow",
        "route": route,
        "candidates": candidates,
        "margin": MARGIN,
        "min_saving": if finding.kind == AdviceKind::CheaperModel { MIN_SAVING } else { 0.05 },
        "differences": if is_short { Differences::Repeat } else { Differences::Review },
        "outcome_window": window,
        "spend_limit_usd": 1,
    });
    if let Some(agent) = &profile.name.agent {
        keys["agents"] = json!([agent]);
    }
    keys
}

/// Makes a client's text into the start of an experiment's or an arm's name.
fn as_name(text: &str) -> String {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"_.".contains(it));
    let name = words.filter(|it| !it.is_empty()).collect::<Vec<_>>().join("-");
    let name: String = name.trim_start_matches('.').chars().take(40).collect();
    if name.is_empty() { "try".into() } else { name }
}
