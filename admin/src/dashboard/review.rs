//! The page on which people compare a shadow test's replies, and afterwards read the pairs that a
//! candidate lost.

mod layout;

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use holdgate_shadow::{LostPair, Reviews, Side};

use self::layout::LaidOut;
use super::frame::{Frame, Page, Shown};
use super::inline::counted;
use crate::Admin;
use crate::error::ApiError;
use crate::guard::Visitor;
use crate::input::Name;
use crate::pairs::reviews_of;

const MOST_LOST_SHOWN: usize = 50;

#[derive(Template)]
#[template(path = "review.html")]
struct Review<'a> {
    name: &'a str,
    /// Whether the experiment has a page to go back to.
    has_dashboard: bool,
    /// What a person is asked about, beside the whole reply.
    focus: Option<String>,
    standing: String,
    /// The further labels that the verdict is likely to need.
    outlook: Option<String>,
    pair: Option<LaidOut>,
    is_final: bool,
    lost: Vec<LaidOut>,
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Name(name): Name,
) -> Shown {
    let reviews = reviews_of(&admin, visitor, &name)?;
    let verdict = admin.control.reviewed(&name).await?.verdict(&name).await?;
    page(&reviews, Some(verdict.conclusion.labels_needed.unwrap_or(0))).await
}

pub(super) async fn show_alone(State(reviews): State<Arc<Reviews>>) -> Result<Response, ApiError> {
    Frame::bare(page(&reviews, None).await?).answer(StatusCode::OK)
}

/// `labels_needed` is the verdict's estimate, which only a server with a dashboard has.
async fn page(reviews: &Reviews, labels_needed: Option<u64>) -> Shown {
    let (plan, lost) = (reviews.plan(), reviews.lost(MOST_LOST_SHOWN).await?);
    let mut waiting = reviews.waiting(1).await?;
    let remaining = waiting.waiting as u64;
    let shown = match lost.lost > lost.pairs.len() {
        true => format!(" These are the first {}.", lost.pairs.len()),
        false => String::new(),
    };
    let named = |LostPair { mut pair, arm, candidate, .. }: LostPair| {
        let model = plan.candidates.get(&arm).map_or(&arm, |it| &it.model);
        let titles =
            [format!("Accepted: {}", plan.control.model), format!("Not accepted: {model}")];
        if candidate == Side::A {
            std::mem::swap(&mut pair.a, &mut pair.b);
        }
        LaidOut::new(pair, titles)
    };
    let review = Review {
        name: &plan.name,
        has_dashboard: labels_needed.is_some(),
        focus: match (&plan.fields, &plan.extract) {
            (Some(fields), _) => Some(format!("Only {} is compared.", fields.join(", "))),
            (_, Some(pattern)) => Some(format!("Only the last match of {pattern} is compared.")),
            _ => None,
        },
        standing: match lost.is_final {
            true => format!("{} kept.{shown}", counted(lost.lost as u64, "lost pair")),
            false => format!("{} waiting", counted(remaining, "pair")),
        },
        outlook: (labels_needed.filter(|needed| *needed > remaining))
            .map(|needed| format!("about {} to a verdict", counted(needed, "label"))),
        pair: waiting.pairs.pop().map(|pair| LaidOut::new(pair, ["A", "B"].map(String::from))),
        is_final: lost.is_final,
        lost: lost.pairs.into_iter().map(named).collect(),
    };
    Page::still(&format!("Review {}", plan.name), &review)
}
