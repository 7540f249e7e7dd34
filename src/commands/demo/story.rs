//! What the demo sends and shows. Every verdict comes from the running gateway.

use std::ops::Range;
use std::time::Duration;

use holdgate_control::{PromoteRequest, Rollback};
use holdgate_loadtest::{Behaviour, FinishedJob, MockProvider, Traffic};
use holdgate_reports::{ArmReport, VerdictReport};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::judge::{self, Judge};
use super::{past, shadow};
use crate::commands::{advise, agents, experiments, rollback, savings, spend, verdict};
use crate::remote::Remote;
use crate::{Failure, output};

/// The outcome window, which is long enough that a slow machine's outcomes are not late.
const OUTCOME_WINDOW: Duration = Duration::from_millis(2500);
/// More jobs at once would be no quicker, and each would take more of its window.
const CONCURRENCY: usize = 16;
const JOBS_AFTER_PROMOTION: u64 = 600;
/// Jobs sent after the audit. The agent's contract draws some of them, so that the dashboard has
/// jobs to label.
const JOBS_LEFT_TO_AUDIT: u64 = 30;

struct Act {
    title: &'static str,
    route: &'static str,
    candidates: &'static [&'static str],
    margin: f64,
    jobs: u64,
}

const ACTS: [Act; 5] = [
    Act {
        title: "A live test: as good, and far cheaper",
        route: "support",
        candidates: &["small"],
        margin: 0.05,
        jobs: 2400,
    },
    Act {
        title: "Cheapest of all, but worse",
        route: "coding",
        candidates: &["tiny"],
        margin: 0.05,
        jobs: 400,
    },
    Act {
        title: "Half the price per token, but many more tokens",
        route: "research",
        candidates: &["wordy"],
        margin: 0.05,
        jobs: 600,
    },
    Act {
        title: "Too little traffic to tell",
        route: "legal",
        candidates: &["small"],
        margin: 0.05,
        jobs: 90,
    },
    Act {
        title: "Three candidates at once",
        route: "triage",
        candidates: &["small", "tiny", "wordy"],
        margin: 0.1,
        jobs: 1400,
    },
];
const JUDGED: Act = Act {
    title: "A judge that flatters the candidate, caught by its audit",
    route: "summaries",
    candidates: &[judge::FAVOURITE],
    margin: 0.05,
    jobs: 600,
};

pub(super) fn cast(mock: &MockProvider) {
    for (model, success_rate, output_tokens) in [
        ("large", 0.9, 300),
        ("small", 0.9, 300),
        ("tiny", 0.6, 300),
        ("wordy", 0.9, 1500),
        (judge::FAVOURITE, 0.55, 300),
    ] {
        let usual = Behaviour { latency: Duration::from_millis(2), ..Behaviour::default() };
        mock.set_model(model, Behaviour { success_rate, output_tokens, ..usual });
    }
    for (model, success_rate) in shadow::MODELS {
        mock.set_model(model, Behaviour { success_rate, ..Behaviour::default() });
    }
}

pub(super) struct Story {
    pub(super) gateway: String,
    pub(super) admin: Remote,
}

impl Story {
    pub(super) async fn tell(&self) -> Result<(), Failure> {
        self.admin.post("/api/import", &past::four_weeks(Timestamp::now())).await?;
        heading("1. A shadow test: no outcomes, and no user sees the candidate");
        output::print("Replies that differ go to a person, who is simulated here.\n");
        self.show(&shadow::run(&self.gateway, &self.admin).await?).await?;
        self.begin(&ACTS[0]).await?;
        for (number, act) in (1..).zip(&ACTS) {
            // The next act's jobs go out while this one's mature.
            if let Some(next) = ACTS.get(number) {
                self.begin(next).await?;
            }
            heading(&format!("{}. {}", number + 1, act.title));
            self.show(&self.matured(act).await?).await?;
        }
        self.audit_a_judge(&JUDGED).await?;
        self.promote_and_roll_back(&ACTS[0]).await?;
        heading("10. Each agent against its contract, with four weeks of made-up past");
        output::print(agents::describe(&self.admin.get("/api/agents").await?.parse()?));
        heading("11. What all those calls cost");
        output::print(spend::describe(&self.admin.get("/api/spend?by=model").await?.parse()?));
        heading("12. holdgate advise: what to try next");
        output::print(advise::describe(&self.admin.get("/api/advice").await?.parse()?, 3));
        Ok(())
    }

    async fn begin(&self, act: &Act) -> Result<(), Failure> {
        self.admin.post("/api/experiments", &act.plan()).await?;
        self.send(act, 0..act.jobs, as_it_was).await
    }

    /// The verdict, once it is final or no job is inside its window.
    async fn matured(&self, act: &Act) -> Result<VerdictReport, Failure> {
        let path = format!("/api/experiments/{}/verdict", act.name());
        // A dropped candidate keeps the figures that it was judged on.
        let is_settled = |arm: &ArmReport| {
            arm.pending == 0 || arm.comparison.as_ref().is_some_and(|it| it.verdict.is_final())
        };
        loop {
            let report: VerdictReport = self.admin.get(&path).await?.parse()?;
            if report.is_final || report.arms.values().all(is_settled) {
                return Ok(report);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn show(&self, report: &VerdictReport) -> Result<(), Failure> {
        output::print(verdict::describe(&self.admin, report).await?);
        Ok(())
    }

    async fn audit_a_judge(&self, act: &Act) -> Result<(), Failure> {
        heading(&format!("7. {}", act.title));
        output::print("The judge and the audit's labels are both simulated.\n");
        let (mut plan, judge) = (act.plan(), Judge::default());
        (plan["outcome_source"], plan["audit_rate"]) = (json!("judge"), json!(0.5));
        self.admin.post("/api/experiments", &plan).await?;
        self.send(act, 0..act.jobs, |job| judge.label(job)).await?;
        self.matured(act).await?;
        let sample = self.admin.get(&format!("/api/audits/next?limit={}", act.jobs)).await?;
        self.admin.post("/api/outcomes", &judge.true_labels(&sample.parse()?)).await?;
        self.show(&self.matured(act).await?).await?;
        self.send(act, act.jobs..act.jobs + JOBS_LEFT_TO_AUDIT, |job| judge.label(job)).await
    }

    async fn promote_and_roll_back(&self, act: &Act) -> Result<(), Failure> {
        let (name, route) = (act.name(), act.route);
        heading(&format!("8. holdgate promote {name}"));
        let path = format!("/api/experiments/{name}/promote");
        let promoted = self.admin.post(&path, &PromoteRequest::default()).await?;
        output::print(experiments::describe_latest(&promoted.parse()?));
        self.send(act, act.jobs..act.jobs + JOBS_AFTER_PROMOTION, as_it_was).await?;
        let saved = self.admin.get(&format!("/api/routes/{route}/savings")).await?;
        output::print(format_args!("\n{}", savings::describe(&saved.parse()?)));
        heading(&format!("9. holdgate rollback {route}"));
        let path = format!("/api/routes/{route}/rollback");
        let rolled_back = self.admin.post(&path, &Rollback::default()).await?;
        output::print(rollback::describe(&rolled_back.parse()?));
        Ok(())
    }

    async fn send(
        &self,
        act: &Act,
        jobs: Range<u64>,
        outcome_of: impl Fn(FinishedJob<'_>) -> Value,
    ) -> Result<(), Failure> {
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} synthetic jobs")?;
        let progress = ProgressBar::new(jobs.end - jobs.start).with_style(style);
        if progress.is_hidden() {
            output::notice(format_args!(
                "sending {} synthetic jobs on `{}`",
                jobs.end - jobs.start,
                act.route
            ));
        }
        let traffic = Traffic {
            gateway: self.gateway.clone(),
            route: act.route.into(),
            agent: format!("synthetic-{}", act.route),
            task_prefix: format!("synthetic-{}-", act.route),
            jobs,
            concurrency: CONCURRENCY,
        };
        traffic.run_reporting(outcome_of, || progress.inc(1)).await?;
        progress.finish_and_clear();
        Ok(())
    }
}

impl Act {
    fn name(&self) -> String {
        match self.candidates {
            [only] => format!("{}-{only}", self.route),
            _ => format!("{}-shortlist", self.route),
        }
    }

    fn plan(&self) -> Value {
        let mut plan = json!({
            "name": self.name(),
            "route": self.route,
            "margin": self.margin,
            "min_saving": 0.2,
            "seed": 42,
            "outcome_window": format!("{}ms", OUTCOME_WINDOW.as_millis()),
            "max_job_cost": "0.05",
            "retain": 0.1,
        });
        let target = |model: &str| format!("mock/{model}");
        match self.candidates {
            [only] => plan["candidate"] = target(only).into(),
            several => plan["candidates"] = several.iter().map(|it| (*it, target(it))).collect(),
        }
        plan
    }
}

fn as_it_was(job: FinishedJob<'_>) -> Value {
    json!({"task": job.task, "success": job.success})
}

fn heading(title: &str) {
    output::print(format_args!("\n== {title} (synthetic)\n"));
}
