//! The page on which people label the audit's sample, one job at a time. It shows neither an arm
//! nor a judge's label.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use holdgate_economics::Judged;
use holdgate_reports::AuditItem;
use serde::Deserialize;

use super::frame::{Page, Shown};
use super::inline::{Inline, counted, encoded};
use super::labellers::MOST_LABELLERS;
use crate::Admin;
use crate::guard::Visitor;
use crate::input::Params;

/// One person's place in the queue. The waiting jobs are ordered by the key of their task, and the
/// order wraps around, so a job that is put off comes again after all the others, whatever happens
/// to those.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Cursor {
    labeller: Option<u32>,
    from: Option<u32>,
    /// How many jobs to pass over. Only older links set it.
    skip: usize,
    /// The job that was labelled last, which another replica may still list.
    labelled: Option<String>,
}

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit<'a> {
    waiting: String,
    item: Option<&'a AuditItem>,
    is_taken: bool,
    /// A link to the job that was labelled last, whose page is the way to that label after a
    /// reload.
    labelled: Option<Inline>,
    /// The addresses of this job, of the next, and of the next once this one is labelled.
    here: String,
    later: Option<String>,
    done: String,
    may_change: bool,
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Params(cursor): Params<Cursor>,
) -> Shown {
    let labeller = cursor.labeller.unwrap_or_else(rand::random);
    // Replicas do not know each other's labellers, so with replicas each labeller starts at a
    // different place.
    let start = if admin.control.ledger().is_shared() { labeller } else { 0 };
    let mut audits = admin
        .control
        .reports()
        .audits_from(cursor.from.unwrap_or(start), MOST_LABELLERS + 2)
        .await?;
    if let Some(place) =
        audits.tasks.iter().position(|it| Some(&it.task) == cursor.labelled.as_ref())
    {
        audits.tasks.remove(place);
        audits.waiting -= 1;
    }
    let passed_over = cursor.skip.checked_rem(audits.tasks.len()).unwrap_or(0);
    audits.tasks.rotate_left(passed_over);
    let claimed = match visitor.may_change {
        true => admin.labellers.claim(labeller, audits.tasks.iter().map(|it| it.task.as_str())),
        false => Some(0),
    };
    let item = audits.tasks.get(claimed.unwrap_or(0));
    let task = item.map_or("", |it| &it.task);
    let address = |step| {
        format!("/audit?labeller={labeller}&from={}", Judged::key_of(task).wrapping_add(step))
    };
    let page = Audit {
        waiting: counted(audits.waiting, "job"),
        item,
        is_taken: claimed.is_none(),
        labelled: (cursor.labelled.clone()).map(|task| Inline::Link {
            href: format!("/jobs?task={}", encoded(&task)),
            text: task,
        }),
        here: address(0),
        later: (audits.waiting > 1).then(|| address(1)),
        done: format!("{}&labelled={}", address(1), encoded(task)),
        may_change: visitor.may_change,
    };
    // The page does not refresh itself, as the job must not change while somebody reads it.
    Page::still("Audit", &page)
}
