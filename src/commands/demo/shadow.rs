//! The demo's shadow test: jobs that report no outcome, and a simulated reviewer.

use std::time::Duration;

use anyhow::anyhow;
use holdgate_loadtest::Client;
use holdgate_reports::{ArmReport, VerdictReport};
use serde_json::{Value, json};

use crate::remote::Remote;
use crate::{Failure, output};

const NAME: &str = "tagging-brisk";
/// The models that the mock provider must have, each with the share of its answers that are right.
pub(super) const MODELS: [(&str, f64); 2] = [("careful", 0.96), ("brisk", 0.96)];
const JOBS: u64 = 400;

/// Runs the test to its verdict.
pub(super) async fn run(gateway: &str, admin: &Remote) -> Result<VerdictReport, Failure> {
    let plan = json!({
        "name": NAME, "mode": "shadow", "route": "tagging", "candidate": "mock/brisk",
        "margin": 0.05, "min_saving": 0.2, "differences": "review", "spend_limit_usd": 5,
        "outcome_window": "3s", "seed": 42,
    });
    admin.post("/api/experiments", &plan).await?;
    output::notice(format_args!("sending {JOBS} synthetic jobs on `tagging`"));
    let (client, url) = (Client::new(), format!("{gateway}/chat/completions"));
    for number in 0..JOBS {
        let (task, prompt) =
            (format!("synthetic-tagging-{number}"), format!("Tag synthetic ticket {number}."));
        let body = json!({"model": "tagging", "messages": [{"role": "user", "content": prompt}]});
        let headers =
            [("x-holdgate-task", task.as_str()), ("x-holdgate-agent", "synthetic-tagging")];
        client.send(Client::json_request(&url, &headers, &body)?).await?;
    }
    let path = format!("/api/experiments/{NAME}");
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let waiting: Value = admin.get(&format!("{path}/pairs?limit=200")).await?.parse()?;
        let pairs = waiting["pairs"].as_array().cloned().unwrap_or_default();
        let report: VerdictReport = admin.get(&format!("{path}/verdict")).await?.parse()?;
        let is_idle = |arm: &ArmReport| arm.pending + arm.pairs.map_or(0, |it| it.waiting) == 0;
        if report.is_final || report.arms.values().all(is_idle) {
            return Ok(report);
        }
        for pair in pairs {
            let id = pair["id"].as_str().ok_or_else(|| anyhow!("a pair has no id"))?;
            let label =
                json!({"a": pair["a"]["text"] == "right", "b": pair["b"]["text"] == "right"});
            // A label is refused once those before it have decided the test.
            if admin.put(&format!("{path}/pairs/{id}/label"), &label).await.is_err() {
                break;
            }
        }
    }
}
