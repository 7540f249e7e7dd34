//! Labels the audit's sample, one job at a time. Nothing here shows an arm or a judge's label.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use holdgate_control::AuditItem;
use serde::Deserialize;
use serde_json::json;

use super::frame::{Page, Shown};
use super::inline::counted;
use crate::Admin;
use crate::guard::Visitor;
use crate::input::Params;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    /// How many jobs were put off.
    skip: usize,
    /// The job that was labelled last, and how.
    labelled: Option<String>,
    success: bool,
}

impl Place {
    fn opposite(&self) -> bool {
        !self.success
    }
}

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit<'a> {
    waiting: String,
    item: Option<&'a AuditItem>,
    next_skip: Option<usize>,
    place: &'a Place,
    may_change: bool,
}

fn label(task: &str, success: bool) -> String {
    json!({"task": task, "success": success}).to_string()
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Params(place): Params<Place>,
) -> Shown {
    let audits = admin.control.audits(place.skip.saturating_add(1)).await?;
    let skip = if place.skip < audits.tasks.len() { place.skip } else { 0 };
    let page = Audit {
        waiting: counted(audits.waiting, "job"),
        item: audits.tasks.get(skip),
        next_skip: (audits.waiting > 1).then_some(skip + 1),
        place: &place,
        may_change: visitor.may_change,
    };
    // Not live: the job must not change while somebody reads it.
    Page::still("Audit", &page)
}
