//! Runs one line of a file as a shadow test runs a call, with control asked here too.

use std::sync::Arc;

use bytes::Bytes;
use compact_str::CompactString;
use futures_util::future::join_all;
use holdgate_config::{Mirror, Upstream};
use holdgate_ledger::{Call, Ledger, MirrorStep, Skip, now};
use holdgate_pricing::Usd;
use holdgate_protocol::{Api, RequestBody};
use holdgate_tap::Caller;
use tokio::time::Instant;

use crate::pairing::{Original, Pairing, Shared, likely_cost};
use crate::sending::{Request, Sender, Sent, skip_for};

/// One request of a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Line {
    pub task: CompactString,
    pub api: Api,
    /// The JSON body, which has a `model` for each arm's to replace.
    pub body: Bytes,
    pub expected: Option<String>,
}

impl Line {
    pub fn new(task: &str, api: Api, body: Bytes, expected: Option<String>) -> Self {
        Self { task: task.into(), api, body, expected }
    }
}

/// Why a line has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// A fault of the set-up, which says nothing of any model and would meet every line.
    #[error(
        "`{0}` answered {1}; check its key, the model's name, and that it speaks the file's API"
    )]
    NoAccess(String, u16),
    #[error("`{0}` refused the request with status {1}")]
    ControlRefused(String, u16),
    #[error("`{0}` gave no answer within `--outcome-window`")]
    ControlSilent(String),
    #[error("the judge {0}; mend that in its `[judges]` table")]
    Judge(&'static str),
}

/// Runs lines. It has connections of its own, so it must stay on one runtime.
pub struct Replay<C>(Pairing<C>);

impl<C: Caller> Replay<C> {
    pub fn new(caller: C, ledger: Ledger, mirror: &Mirror) -> Self {
        let sender = Arc::new(Sender { caller, throttle: Arc::default() });
        Self(Pairing::new(sender, ledger, mirror))
    }

    /// Returns the line's steps, which must be stored together, and what a line like it may cost.
    /// `has_worked` says that an earlier line reached every model.
    pub async fn run(
        &self,
        mirror: Arc<Mirror>,
        Line { task, api, body, expected }: Line,
        has_worked: bool,
    ) -> Result<(Vec<MirrorStep>, Usd), ReplayError> {
        let parsed = RequestBody::parse(body, usize::MAX).or(Err(Skip::UnsupportedApi));
        let request = match parsed.and_then(|body| body.copy(api).map_err(skip_for)) {
            Ok(body) => Request { api, body, client: None },
            Err(why) => return Ok((vec![MirrorStep::Skipped { task, why }], Usd::ZERO)),
        };
        let (control, deadline) =
            (&mirror.control, || Instant::now() + mirror.plan.outcome_window.duration());
        let attempts =
            self.0.sender.send(&mirror, control, &request, deadline(), &self.0.is_over).await;
        let (answer, call) = match (attempts.sent, attempts.last) {
            (Sent::Answered(answer), Some(call)) => (answer, call),
            (Sent::Refused, Some(Call { status: Some(status), .. })) => {
                check_access(control, Some(status), has_worked)?;
                return Err(ReplayError::ControlRefused(control.target.model.clone(), status));
            }
            _ => return Err(ReplayError::ControlSilent(control.target.model.clone())),
        };
        let (id, cost) = (call.id, call.cost.into());
        let mut steps = vec![MirrorStep::Taken { task: task.clone(), call: id, cost, due: None }];
        let original = Original {
            deadline: deadline(),
            began: now(),
            is_chosen: true,
            shared: Shared::default(),
            mirror: Arc::clone(&mirror),
            task,
            request,
            call,
            answer,
            expected,
        };
        let results = join_all(mirror.candidates.iter().map(|it| self.0.compare(&original, it)));
        for (result, (_, upstream)) in results.await.into_iter().zip(&mirror.candidates) {
            if let Some(MirrorStep::Compared(compared)) = result.first() {
                check_access(upstream, compared.status, has_worked)?;
            }
            steps.extend(result);
        }
        if let Some(why) = original.shared.judge_fault.get() {
            return Err(ReplayError::Judge(why.in_words()));
        }
        let had_it_differed = attempts.spent + likely_cost(&mirror, &original.call.usage);
        Ok((steps, original.shared.spend(attempts.spent).max(had_it_differed)))
    }
}

/// Once a model has been reached, a 403 or a 404 is about the request, as from a content filter.
fn check_access(
    upstream: &Upstream,
    status: Option<u16>,
    has_worked: bool,
) -> Result<(), ReplayError> {
    let is_fatal = |status: &u16| {
        matches!(status, 401 | 402) || (!has_worked && matches!(status, 300..=399 | 403..=405))
    };
    status
        .filter(is_fatal)
        .map_or(Ok(()), |status| Err(ReplayError::NoAccess(upstream.target.model.clone(), status)))
}
