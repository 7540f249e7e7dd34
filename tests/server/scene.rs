//! A server with one route in front of the mock, for tests of experiments.

use std::ops::{Deref, DerefMut, Range};

use holdgate_loadtest::{Answer, Behaviour, MockProvider, Traffic};
use serde_json::{Value, json};

use crate::harness::{Holdgate, eventually, mock};

/// Wide bars, so that a few hundred jobs decide.
pub(crate) const PLAN: &str = r#"
[experiments.trial]
route = "support"
candidate = "mock/small"
margin = 0.2
min_saving = 0.2
seed = 7
outcome_window = "1500ms"
"#;

pub(crate) struct Scene {
    pub(crate) holdgate: Holdgate,
    pub(crate) mock: MockProvider,
}

impl Scene {
    /// `more` goes at the end of the file.
    pub(crate) async fn start(more: &str) -> Self {
        Self::start_with(more, &[]).await
    }

    pub(crate) async fn start_with(more: &str, env: &[(&str, &str)]) -> Self {
        let mock = mock().await;
        Self { holdgate: Holdgate::start_with(&config(&mock, more), env).await, mock }
    }

    pub(crate) fn config(&self, more: &str) -> String {
        config(&self.mock, more)
    }

    pub(crate) fn set_success_rate(&self, model: &str, success_rate: f64) {
        self.mock.set_model(model, Behaviour { success_rate, ..Behaviour::default() });
    }

    /// Jobs `job-N`, each with its outcome.
    pub(crate) async fn work(&self, jobs: Range<u64>) {
        let (gateway, route, agent) = (self.gateway.clone(), "support".into(), "helper".into());
        let traffic =
            Traffic { gateway, route, agent, task_prefix: "job-".into(), jobs, concurrency: 8 };
        traffic.run(|| ()).await.unwrap();
    }

    pub(crate) async fn report(&self, outcomes: Value) {
        let answer = self.call("/outcomes", &[], &outcomes).await;
        assert_eq!(answer.status, 200, "{}", answer.text());
    }

    /// Starts `trial` through the API, with `changes` to [`PLAN`]. A null takes a key out.
    pub(crate) async fn try_plan(&self, changes: Value) -> Answer {
        let mut plan = json!({
            "name": "trial", "route": "support", "candidate": "mock/small", "margin": 0.2,
            "min_saving": 0.2, "seed": 7, "outcome_window": "1500ms",
        });
        let keys = plan.as_object_mut().unwrap();
        keys.extend(changes.as_object().unwrap().clone());
        keys.retain(|_, value| !value.is_null());
        self.ask("/api/experiments", Some(&plan)).await
    }

    pub(crate) async fn plan(&self, changes: Value) -> Value {
        let answer = self.try_plan(changes).await;
        assert_eq!(answer.status, 201, "{}", answer.text());
        answer.json()
    }

    pub(crate) async fn verdict(&self) -> Value {
        self.get("/api/experiments/trial/verdict").await
    }

    /// The verdict, once no unit is inside its window.
    pub(crate) async fn ripe_verdict(&self) -> Value {
        eventually("all units to mature", async || {
            let verdict = self.verdict().await;
            let latest = if verdict["final"] == true { &verdict["current"] } else { &verdict };
            // A dropped candidate keeps the figures it was judged on.
            let is_ripe = |arm: &Value| arm["pending"] == 0 || arm["verdict"] == "reject_quality";
            latest["arms"].as_object()?.values().all(is_ripe).then_some(verdict)
        })
        .await
    }

    /// The models that answer 40 new jobs, sorted.
    pub(crate) async fn served_by(&self) -> Vec<String> {
        self.serving("").await
    }

    /// The same for the jobs of one agent.
    pub(crate) async fn serving(&self, agent: &str) -> Vec<String> {
        let body = json!({"model": "support", "messages": [{"role": "user", "content": "Hi"}]});
        let (batch, mut models) = (jiff::Timestamp::now(), Vec::new());
        for job in 0..40 {
            let task = format!("probe-{batch}-{job}");
            let headers = [("x-holdgate-task", task.as_str()), ("x-holdgate-agent", agent)];
            let answer = self.call("/chat/completions", &headers, &body).await;
            models.push(answer.header("x-holdgate-target").unwrap().replace("mock/", ""));
        }
        models.sort();
        models.dedup();
        models
    }

    pub(crate) async fn force_promotion(&self, name: &str) -> Value {
        let body = json!({"force": true, "reason": "the old model is being retired"});
        self.post(&format!("/api/experiments/{name}/promote"), body).await
    }

    /// The sentences of an experiment's history, joined.
    pub(crate) async fn history(&self, name: &str) -> String {
        let steps = self.get(&format!("/api/experiments/{name}")).await["history"].take();
        steps.as_array().unwrap().iter().map(|step| step["summary"].as_str().unwrap()).collect()
    }

    pub(crate) async fn roll_back(&self, body: Value) -> Value {
        self.post("/api/routes/support/rollback", body).await
    }
}

fn config(mock: &MockProvider, more: &str) -> String {
    format!(
        r#"
[providers.mock]
base_url = "{}"

[prices]
"mock/large" = {{ input = 2, cache_read = 0.5, output = 8 }}
"mock/small" = {{ input = 0.2, cache_read = 0.05, output = 0.8 }}
"mock/tiny" = {{ input = 0.1, cache_read = 0.025, output = 0.4 }}
"mock/huge" = {{ input = 6, cache_read = 1.5, output = 24 }}

[routes.support]
model = "mock/large"
{more}"#,
        mock.base_url()
    )
}

impl Deref for Scene {
    type Target = Holdgate;

    fn deref(&self) -> &Holdgate {
        &self.holdgate
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Holdgate {
        &mut self.holdgate
    }
}

/// The sum of one figure over a verdict's arms.
pub(crate) fn both_arms(verdict: &Value, figure: &str) -> f64 {
    verdict["arms"].as_object().unwrap().values().map(|arm| number(&arm[figure])).sum()
}

/// A number, or an amount of money.
pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_else(|| panic!("{value}"))
}
