//! A new user's first steps. Each is read from the ledger, so the list is the same after a restart
//! and on every replica.

mod examples;
mod failure;

use askama::Template;
use askama::filters::HtmlSafe;
use axum::http::request::Parts;
use holdgate_reports::Advice;

use self::examples::Examples;
use super::inline::{Inline, Tone};
use crate::Admin;
use crate::error::ApiError;

#[derive(Template)]
#[template(path = "checklist.html")]
pub(super) struct Checklist {
    call: Step,
    agent: Step,
    advice: Step,
    test: Step,
    left: usize,
    failure: Option<Inline>,
    /// What advice says so far, which may be how much more traffic it takes.
    outlook: Inline,
    examples: Examples,
}

impl HtmlSafe for Checklist {}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Done,
    /// The first step that is not done.
    Next,
    Later,
    /// Advice, for someone who has started a test without it.
    Skipped,
}

impl Step {
    fn is_next(self) -> bool {
        self == Self::Next
    }

    fn badge(self) -> Inline {
        let (tone, text) = match self {
            Self::Done => (Tone::Good, "Done"),
            Self::Next => (Tone::Open, "Next"),
            Self::Later => (Tone::Plain, "To do"),
            Self::Skipped => (Tone::Plain, "Skipped"),
        };
        Inline::Badge(tone, text.into())
    }
}

pub(super) fn has_enough_traffic(advice: &Advice) -> bool {
    !advice.advice.is_empty() || advice.workloads.iter().any(|it| it.has_enough_calls)
}

impl Checklist {
    /// The list as it stands, or `None` once it is done.
    pub(super) async fn read(
        admin: &Admin,
        head: &Parts,
        advice: &Advice,
    ) -> Result<Option<Self>, ApiError> {
        let calls = admin.control.ledger().query(|it| Ok(it.first_calls())).await?;
        let (has_advice, outlook) =
            (has_enough_traffic(advice), Inline::Prose(advice.summary.clone()));
        let has_a_test = !admin.control.registry().experiments.is_empty();
        let mut steps = [calls.has_an_answer, calls.has_an_agent, has_advice, has_a_test]
            .map(|is_done| if is_done { Step::Done } else { Step::Later });
        // Advice comes and goes with the traffic, and must not bring back a list that was done.
        if has_a_test && !has_advice {
            steps[2] = Step::Skipped;
        }
        let left = steps.iter().filter(|it| **it == Step::Later).count();
        let Some(next) = steps.iter_mut().find(|it| **it == Step::Later) else { return Ok(None) };
        *next = Step::Next;
        let [call, agent, advice, test] = steps;
        let failure = failure::latest(&calls, admin.gateway.latest_refusal());
        Ok(Some(Self {
            call,
            agent,
            advice,
            test,
            left,
            failure,
            outlook,
            examples: Examples::new(admin, head),
        }))
    }
}
