//! Looks a job up, and lists the costliest.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use holdgate_ledger::CostlyJob;
use holdgate_reports::JobLine;
use serde::Deserialize;

use super::frame::Page;
use super::inline::{Inline, encoded};
use super::job;
use super::table::{Table, number, words};
use crate::Admin;
use crate::calls::find_job;
use crate::error::ApiError;
use crate::guard::Visitor;
use crate::input::Params;

/// The task to look up. It is in the query, as a browser would rewrite a task such as `..` in a
/// path.
#[derive(Deserialize)]
pub(super) struct Lookup {
    task: Option<String>,
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct Jobs {
    /// The task that was looked up and not found.
    missing: Option<String>,
    /// The first day of the list, which is kept by whole days.
    since: String,
    label: Inline,
    costliest: Table,
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Params(Lookup { task }): Params<Lookup>,
) -> Result<Response, ApiError> {
    let control = &admin.control;
    if let Some(task) = &task
        && let Some(found) = find_job(control, task.clone()).await?
    {
        return Ok(job::page(control, &found, visitor)?.into_response());
    }
    let status = if task.is_some() { StatusCode::NOT_FOUND } else { StatusCode::OK };
    let costliest = control.reports().costliest_jobs(CostlyJob::DAYS).await?;
    let columns = [words("Task"), words("Agent"), words("Began"), number("Calls"), number("Cost")];
    let jobs = Jobs {
        missing: task,
        since: costliest.since.strftime("%-d %B").to_string(),
        label: Inline::Label(costliest.label),
        costliest: Table::new("Jobs by cost", columns, costliest.jobs.iter().map(row)),
    };
    let page =
        if status.is_success() { Page::live("Jobs", &jobs) } else { Page::still("Jobs", &jobs) };
    Ok((status, page?).into_response())
}

fn row(job: &JobLine) -> [Inline; 5] {
    [
        Inline::Link { href: format!("/jobs?task={}", encoded(&job.task)), text: job.task.clone() },
        Inline::optional_link("agents", job.agent.as_deref()),
        Inline::Time(job.began_at),
        Inline::count(job.calls),
        Inline::cost(Some(job.cost_usd), job.unpriced_calls),
    ]
}
