//! What the demo sends and shows. Every verdict comes from the running gateway.

use std::ops::Range;
use std::time::Duration;

use holdgate_control::{Promotion, Rollback, VerdictReport};
use holdgate_loadtest::{Behaviour, MockProvider, Traffic};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::commands::{experiments, rollback, savings, spend, verdict};
use crate::remote::Remote;
use crate::{Failure, output};

/// Long enough that a slow machine's outcomes are not late.
const OUTCOME_WINDOW: Duration = Duration::from_millis(1500);
const CONCURRENCY: usize = 32;
const JOBS_AFTER_PROMOTION: u64 = 600;

struct Act {
    title: &'static str,
    route: &'static str,
    candidate: &'static str,
    jobs: u64,
}

const ACTS: [Act; 4] = [
    Act { title: "As good, and far cheaper", route: "support", candidate: "small", jobs: 2400 },
    Act { title: "Cheapest of all, but worse", route: "coding", candidate: "tiny", jobs: 400 },
    Act {
        title: "Half the price per token, but many more tokens",
        route: "research",
        candidate: "wordy",
        jobs: 600,
    },
    Act { title: "Too little traffic to tell", route: "legal", candidate: "small", jobs: 90 },
];

pub(super) fn cast(mock: &MockProvider) {
    for (model, success_rate, output_tokens) in
        [("large", 0.9, 300), ("small", 0.9, 300), ("tiny", 0.6, 300), ("wordy", 0.9, 1500)]
    {
        let usual = Behaviour { latency: Duration::from_millis(2), ..Behaviour::default() };
        mock.set_model(model, Behaviour { success_rate, output_tokens, ..usual });
    }
}

pub(super) struct Story {
    pub(super) gateway: String,
    pub(super) admin: Remote,
}

impl Story {
    pub(super) async fn tell(&self) -> Result<(), Failure> {
        for (number, act) in (1..).zip(&ACTS) {
            heading(&format!("{number}. {}", act.title));
            self.run_experiment(act).await?;
        }
        self.promote_and_roll_back(&ACTS[0]).await?;
        heading("7. What all those calls cost");
        output::print(spend::describe(&self.admin.get("/api/spend?by=model").await?.parse()?));
        Ok(())
    }

    async fn run_experiment(&self, act: &Act) -> Result<(), Failure> {
        let plan = json!({
            "name": act.name(),
            "route": act.route,
            "candidate": format!("mock/{}", act.candidate),
            "margin": 0.05,
            "min_saving": 0.2,
            "seed": 42,
            "outcome_window": format!("{}ms", OUTCOME_WINDOW.as_millis()),
            "max_job_cost": "0.05",
            "retain": 0.1,
        });
        self.admin.post("/api/experiments", &plan).await?;
        self.send(act, 0..act.jobs).await?;
        let path = format!("/api/experiments/{}/verdict", act.name());
        let report = loop {
            let report: VerdictReport = self.admin.get(&path).await?.parse()?;
            if report.is_final || report.arms.values().all(|arm| arm.pending == 0) {
                break report;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        output::print(verdict::describe(&self.admin, &report).await?);
        Ok(())
    }

    async fn promote_and_roll_back(&self, act: &Act) -> Result<(), Failure> {
        let (name, route) = (act.name(), act.route);
        heading(&format!("5. holdgate promote {name}"));
        let path = format!("/api/experiments/{name}/promote");
        let promoted = self.admin.post(&path, &Promotion::default()).await?;
        output::print(experiments::describe_latest(&promoted.parse()?));
        self.send(act, act.jobs..act.jobs + JOBS_AFTER_PROMOTION).await?;
        let saved = self.admin.get(&format!("/api/routes/{route}/savings")).await?;
        output::print(format_args!("\n{}", savings::describe(&saved.parse()?)));
        heading(&format!("6. holdgate rollback {route}"));
        let path = format!("/api/routes/{route}/rollback");
        let rolled_back = self.admin.post(&path, &Rollback::default()).await?;
        output::print(rollback::describe(&rolled_back.parse()?));
        Ok(())
    }

    async fn send(&self, act: &Act, jobs: Range<u64>) -> Result<(), Failure> {
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} synthetic jobs")?;
        let progress = ProgressBar::new(jobs.end - jobs.start).with_style(style);
        if progress.is_hidden() {
            output::notice(format_args!("sending {} synthetic jobs", jobs.end - jobs.start));
        }
        let traffic = Traffic {
            gateway: self.gateway.clone(),
            route: act.route.into(),
            agent: format!("synthetic-{}", act.route),
            task_prefix: format!("synthetic-{}-", act.route),
            jobs,
            concurrency: CONCURRENCY,
        };
        traffic.run(|| progress.inc(1)).await?;
        progress.finish_and_clear();
        Ok(())
    }
}

impl Act {
    fn name(&self) -> String {
        format!("{}-{}", self.route, self.candidate)
    }
}

fn heading(title: &str) {
    output::print(format_args!("\n== {title} (synthetic)\n"));
}
