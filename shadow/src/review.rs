//! Shows people the pairs that wait for them, blind, and stores their labels.

use std::sync::Arc;

use holdgate_holdout::plan::Plan;
use holdgate_holdout::shadow::Review;
use holdgate_ledger::{
    Acceptable, Ledger, LedgerError, MirrorStep, PairId, ReviewPair, Texts, now,
};
use holdgate_protocol::{Answer, transcript};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::kept::{KeptPair, TextKey, text_id};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReviewError {
    #[error("experiment `{0}` has no pair `{1}` for people to review")]
    UnknownPair(String, String),
    #[error("the verdict on this pair's candidate is final, so its labels no longer change")]
    Final,
    #[error("this pair's text has expired, so it takes no label any more")]
    Expired,
    #[error(
        "the kept pairs cannot be opened with this server's text key; start it with the key that \
         the test began with (`server.text_key_env`, by default HOLDGATE_TEXT_KEY)"
    )]
    WrongKey,
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

/// Whether each of a pair's two replies is acceptable.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = PairLabel)]
#[non_exhaustive]
pub struct Label {
    pub a: bool,
    pub b: bool,
}

#[derive(Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Reply {
    pub text: String,
    /// Each call's `name`, and its `arguments` as parsed JSON.
    #[schema(value_type = Vec<Object>)]
    pub tool_calls: Vec<holdgate_protocol::ToolCall>,
    /// Whether the token limit ended the reply.
    pub cut_off: bool,
}

impl From<Answer> for Reply {
    fn from(answer: Answer) -> Self {
        let image = if answer.has_image { " [an image, which is not kept]" } else { "" };
        Self {
            text: answer.text + image,
            tool_calls: answer.tool_calls,
            cut_off: answer.is_cut_off,
        }
    }
}

/// A request and its two replies, in a seeded order that does not show which model gave which.
#[derive(Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct WaitingPair {
    pub id: String,
    pub task: String,
    /// The request's body.
    #[schema(value_type = Object)]
    pub request: Value,
    /// The request as turns, each with a `role` and a `text`, whatever its API.
    #[schema(value_type = Vec<Object>)]
    pub turns: Vec<transcript::Turn>,
    /// The tools that the request offers, each with `name`, `description` and `parameters`.
    #[schema(value_type = Vec<Object>)]
    pub tools: Vec<Value>,
    pub a: Reply,
    pub b: Reply,
    /// Whether a part was too long to keep whole.
    pub shortened: bool,
}

#[derive(Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct WaitingPairs {
    /// How many pairs wait, shown or not.
    pub waiting: usize,
    pub pairs: Vec<WaitingPair>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Side {
    A,
    B,
}

/// A pair in which a person accepted only control's reply.
#[derive(Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct LostPair {
    #[serde(flatten)]
    pub pair: WaitingPair,
    /// The candidate's name, and which of the replies is its own.
    pub arm: String,
    pub candidate: Side,
}

#[derive(Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct LostPairs {
    /// Whether the test is over. Until then no pair is listed, as that would unblind the review.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// How many such pairs are still kept, shown or not.
    pub lost: usize,
    pub pairs: Vec<LostPair>,
}

/// The review of one shadow test. Use it on one runtime only.
pub struct Reviews {
    ledger: Ledger,
    texts: Texts,
    trial: u32,
    plan: Arc<Plan>,
    key: Option<SecretString>,
}

impl Reviews {
    pub fn new(ledger: Ledger, trial: u32, plan: Arc<Plan>, key: Option<SecretString>) -> Self {
        Self { texts: ledger.texts(), ledger, trial, plan, key }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The oldest `limit` pairs that wait for a person.
    pub async fn waiting(&self, limit: usize) -> Result<WaitingPairs, ReviewError> {
        let trial = self.trial;
        let read = self.ledger.read(move |views| match views.mirroring(trial, now())?.is_closed {
            true => Ok(Vec::new()),
            false => Ok(views.pairs(trial)?.waiting(now())),
        });
        let all = read.await?;
        let mut shown = WaitingPairs { waiting: all.len(), pairs: Vec::new() };
        for pair in all {
            if shown.pairs.len() == limit {
                break;
            }
            match self.open(&pair).await? {
                Some(opened) => shown.pairs.push(opened),
                None => {
                    // Otherwise the verdict would wait for a label that nobody can give.
                    self.ledger.commit(&[MirrorStep::TextLost(pair.id).at(trial, now())]).await?;
                    shown.waiting -= 1;
                }
            }
        }
        Ok(shown)
    }

    /// The oldest `limit` pairs that a candidate lost, once the test is over.
    pub async fn lost(&self, limit: usize) -> Result<LostPairs, ReviewError> {
        let trial = self.trial;
        let read = self.ledger.read(move |views| match views.mirroring(trial, now())?.is_closed {
            true => Ok(Some(views.pairs(trial)?.lost_by_candidates(now()))),
            false => Ok(None),
        });
        let all = read.await?;
        let lost = all.as_ref().map_or(0, Vec::len);
        let mut shown = LostPairs { is_final: all.is_some(), lost, pairs: Vec::new() };
        for lost in all.into_iter().flatten().take(limit) {
            let arm = self.plan.arms().nth(lost.id.arm.into()).map_or("", |(name, _)| name);
            let (arm, candidate) = (arm.into(), self.candidates_side(lost.id));
            shown.pairs.extend(self.open(&lost).await?.map(|pair| LostPair {
                pair,
                arm,
                candidate,
            }));
        }
        Ok(shown)
    }

    /// Gives a pair its label, or with `None` withdraws it. This returns once that is on disk.
    pub async fn label(&self, id: &str, label: Option<Label>) -> Result<(), ReviewError> {
        let unknown = || ReviewError::UnknownPair(self.plan.name.clone(), id.into());
        let (trial, pair) = (self.trial, id.parse::<PairId>().map_err(|()| unknown())?);
        let read = self.ledger.read(move |views| {
            let is_closed = views.mirroring(trial, now())?.is_closed;
            let pairs = views.pairs(trial)?;
            Ok((pairs.review_pair(pair, now()), is_closed || !pairs.is_testing(pair.arm)))
        });
        let (found, is_final) = read.await?;
        let found = found.ok_or_else(unknown)?;
        let label = label.map(|Label { a, b }| match self.candidates_side(pair) {
            Side::A => Acceptable::new(b, a),
            Side::B => Acceptable::new(a, b),
        });
        match found.review {
            // A request that is sent twice succeeds twice, even if the first ended the test.
            _ if found.label == label && (label.is_some() || !is_final) => Ok(()),
            _ if is_final => Err(ReviewError::Final),
            Review::Missed => Err(ReviewError::Expired),
            _ => Ok(self
                .ledger
                .commit(&[MirrorStep::Labelled { pair, label }.at(trial, now())])
                .await?),
        }
    }

    fn candidates_side(&self, pair: PairId) -> Side {
        match self.plan.side_assigner().arm(pair.to_string().as_bytes()) {
            1 => Side::A,
            _ => Side::B,
        }
    }

    /// Returns `None` if the pair's text is gone.
    async fn open(&self, pair: &ReviewPair) -> Result<Option<WaitingPair>, ReviewError> {
        let id = text_id(self.trial, pair.id);
        let sealed = self.texts.get(id.clone()).await.map_err(LedgerError::from)?;
        let Some(sealed) = sealed else { return Ok(None) };
        let kept = self.key.as_ref().and_then(|key| TextKey::new(key).open(&id, sealed));
        let KeptPair { request, control, candidate, is_shortened } =
            kept.ok_or(ReviewError::WrongKey)?;
        let (a, b) = match self.candidates_side(pair.id) {
            Side::A => (candidate, control),
            Side::B => (control, candidate),
        };
        let body = request.to_string();
        Ok(Some(WaitingPair {
            id: pair.id.to_string(),
            task: pair.task.to_string(),
            turns: transcript::question(body.as_bytes(), std::iter::empty()).unwrap_or_default(),
            tools: transcript::tools(body.as_bytes()),
            request,
            a: a.into(),
            b: b.into(),
            shortened: is_shortened,
        }))
    }
}
