//! Prometheus metrics. Every label's values come from the configuration, never from a client.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arc_swap::ArcSwap;
use holdgate_config::Routing;
use holdgate_ledger::{Call, Cost, Ending, Event, LabelChange, Ledger};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
struct CallFamilies {
    calls: Family<Labels, Counter>,
    unpriced: Family<Labels, Counter>,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    tokens: Family<Labels, Counter>,
    duration: Family<Labels, Histogram, fn() -> Histogram>,
}

/// The members of those families for one route, target and ending.
struct CallSeries {
    calls: Counter,
    unpriced: Counter,
    cost: Counter<f64, AtomicU64>,
    tokens: [Counter; 2],
    duration: Histogram,
}

pub(crate) struct Metrics {
    registry: Registry,
    families: CallFamilies,
    outcomes: Counter,
    refusals: Family<[(&'static str, &'static str); 1], Counter>,
    judgements: Family<[(&'static str, String); 2], Counter>,
    connections: Gauge,
    backlog: Gauge,
    is_recording: Gauge,
    is_behind: Gauge,
    is_acting: Gauge,
    spooled: Gauge,
}

fn escaped(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', "\\\"")
}

/// Off a route the client names the model, and a follow-up on a route can inherit that name.
fn has_configured_target(call: &Call, routing: &ArcSwap<Routing>) -> bool {
    let is_named_by = |route: &str| {
        let routing = routing.load();
        let mut upstreams = routing.routes.get(route).into_iter().flat_map(|it| it.upstreams());
        upstreams.any(|it| it.target.model == call.target)
    };
    call.route.as_deref().is_some_and(|route| !call.is_fallback || is_named_by(route))
}

impl CallFamilies {
    fn series(&self, route: &str, target: &str, ending: Ending) -> CallSeries {
        let labels = vec![("route", escaped(route)), ("target", escaped(target))];
        let with = |name, value: &str| [labels.as_slice(), &[(name, value.into())]].concat();
        let ending = serde_json::json!(ending);
        CallSeries {
            calls: self
                .calls
                .get_or_create_owned(&with("ending", ending.as_str().unwrap_or_default())),
            unpriced: self.unpriced.get_or_create_owned(&labels),
            cost: self.cost.get_or_create_owned(&labels),
            tokens: ["input", "output"]
                .map(|kind| self.tokens.get_or_create_owned(&with("kind", kind))),
            duration: self.duration.get_or_create_owned(&labels),
        }
    }
}

impl CallSeries {
    fn count(&self, call: &Call) {
        self.calls.inc();
        self.unpriced.inc_by(call.cost.unpriced().is_some().into());
        self.cost.inc_by(call.cost.known().unwrap_or_default().as_f64());
        if call.usage.is_plausible() {
            self.tokens[0].inc_by(call.usage.input);
            self.tokens[1].inc_by(call.usage.output);
        }
        self.duration.observe(call.duration as f64 / 1e6);
    }
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("holdgate"),
            families: CallFamilies {
                calls: Family::default(),
                unpriced: Family::default(),
                cost: Family::default(),
                tokens: Family::default(),
                duration: Family::new_with_constructor(|| {
                    Histogram::new(exponential_buckets(0.05, 2.0, 14))
                }),
            },
            outcomes: Counter::default(),
            refusals: Family::default(),
            judgements: Family::default(),
            connections: Gauge::default(),
            backlog: Gauge::default(),
            is_recording: Gauge::default(),
            is_behind: Gauge::default(),
            is_acting: Gauge::default(),
            spooled: Gauge::default(),
        };
        let (registry, families) = (&mut metrics.registry, metrics.families.clone());
        registry.register("calls", "Metered calls, by how they ended", families.calls);
        registry.register(
            "unpriced_calls",
            "Calls recorded with an unknown cost",
            families.unpriced,
        );
        registry.register(
            "cost_usd",
            "Known cost when recorded; /api/spend is exact",
            families.cost,
        );
        registry.register("tokens", "Tokens that providers reported", families.tokens);
        registry.register(
            "call_duration_seconds",
            "From a call's start to its end",
            families.duration,
        );
        registry.register("outcomes", "Outcomes accepted", metrics.outcomes.clone());
        registry.register("refusals", "Requests that holdgate refused", metrics.refusals.clone());
        registry.register("judgements", "Jobs that a judge took up", metrics.judgements.clone());
        registry.register("open_connections", "Client connections", metrics.connections.clone());
        registry.register(
            "ledger_backlog_bytes",
            "Calls that wait for the disk",
            metrics.backlog.clone(),
        );
        registry.register(
            "ledger_up",
            "1 while the ledger can record",
            metrics.is_recording.clone(),
        );
        registry.register(
            "ledger_behind",
            "1 while figures may lack calls that have ended",
            metrics.is_behind.clone(),
        );
        registry.register(
            "ledger_spooled_bytes",
            "Calls that wait for the database",
            metrics.spooled.clone(),
        );
        registry.register(
            "acting",
            "1 on the replica that is the leader",
            metrics.is_acting.clone(),
        );
        metrics
    }

    /// Returns a counter of events. It runs on the ledger's thread, so the request path pays
    /// nothing for it.
    pub(crate) fn observer(
        &self,
        routing: Arc<ArcSwap<Routing>>,
    ) -> impl FnMut(&Event) + Send + use<> {
        let (families, outcomes) = (self.families.clone(), self.outcomes.clone());
        let mut known = foldhash::HashMap::default();
        move |event| match event {
            Event::Call(call) if call.cost != Cost::Unmetered && call.is_proxied() => {
                // A judge's calls name the route that they grade, but are no part of its traffic.
                let route = call.route.clone().filter(|_| !call.is_own());
                let target = match route.is_some() && has_configured_target(call, &routing) {
                    true => call.target.clone(),
                    false => call.target.split('/').next().unwrap_or_default().into(),
                };
                let key = (route.unwrap_or_default(), target, call.ending);
                known
                    .entry(key)
                    .or_insert_with_key(|it| families.series(&it.0, &it.1, it.2))
                    .count(call);
            }
            Event::Outcome(_) => _ = outcomes.inc(),
            Event::Graded(grading) if grading.result.label().is_some() => _ = outcomes.inc(),
            Event::Labelled(it) if it.change != LabelChange::Withdraw => _ = outcomes.inc(),
            _ => {}
        }
    }

    pub(crate) fn count_refusal(&self, code: &'static str) {
        self.refusals.get_or_create(&[("code", code)]).inc();
    }

    pub(crate) fn count_judgement(&self, judge: &str, result: &'static str) {
        self.judgements.get_or_create(&[("judge", judge.into()), ("result", result.into())]).inc();
    }

    pub(crate) fn text(&self, connections: usize, ledger: &Ledger) -> String {
        self.connections.set(connections as i64);
        self.backlog.set(ledger.backlog() as i64);
        self.is_recording.set(ledger.fault().is_none().into());
        self.is_behind.set(ledger.behind().is_some().into());
        self.is_acting.set((*ledger.leadership().borrow()).into());
        self.spooled.set(ledger.replicas().map_or(0, |it| it.spooled_bytes as i64));
        let mut text = String::new();
        _ = encode(&mut text, &self.registry);
        text
    }
}
