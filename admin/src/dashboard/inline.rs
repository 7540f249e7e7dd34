//! The small pieces of a page. Each holds plain text, and only its template makes markup of it.

use askama::Template;
use askama::filters::HtmlSafe;
use holdgate_economics::{Decision, Figure, Grade, Label};
use holdgate_holdout::describe::count;
use holdgate_holdout::{GateState, Target, Verdict};
use holdgate_pricing::{Balance, Usd};
use holdgate_registry::{Revision, State};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use super::amount::{Amount, Bound, Scale};
use super::glossary;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// How good a piece of news is. Each tone has a sign and a colour of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Good,
    Bad,
    Warning,
    Open,
    Plain,
}

#[derive(Clone, Template)]
#[template(path = "parts/inline.html")]
pub(super) enum Inline {
    Text(String),
    /// Money. In a table, the amounts of a column share their decimals.
    Amount(Amount),
    Code(String),
    /// Text in which backticks mark code.
    Prose(String),
    /// Stands where there is no figure, so that it cannot pass for one.
    Absent(String),
    Link {
        href: String,
        text: String,
    },
    Badge(Tone, String),
    Label(Label),
    /// Stands for `verified` beside an open test, where that would read as approval.
    Randomised,
    Time(Timestamp),
    /// A second, quieter line.
    Note(String),
    Several(Vec<Inline>),
}

impl HtmlSafe for Inline {}

impl std::fmt::Display for Tone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Warning => "warning",
            Self::Open => "open",
            Self::Plain => "plain",
        })
    }
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Adopt => Self::Good,
            Verdict::RejectQuality | Verdict::RejectCost => Self::Bad,
            Verdict::Incomplete => Self::Warning,
            Verdict::InsufficientEvidence => Self::Open,
            Verdict::Inconclusive => Self::Plain,
        }
    }
}

impl From<GateState> for Tone {
    fn from(state: GateState) -> Self {
        match state {
            GateState::Pass => Self::Good,
            GateState::Fail => Self::Bad,
            GateState::Open => Self::Open,
        }
    }
}

impl From<Decision> for Tone {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Scale => Self::Good,
            Decision::Assist => Self::Warning,
            Decision::Stop => Self::Bad,
            Decision::Incomplete => Self::Plain,
        }
    }
}

/// Percent-encodes one segment of a path, or one value of a query.
pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// An enum's name in JSON, with spaces for underscores.
pub(super) fn words(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().replace('_', " ")
}

pub(super) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Formats a count with its noun, such as `1 job` or `1,200 jobs`.
pub(super) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Formats a duration in its largest fitting unit, such as `3 days`.
pub(super) fn duration(seconds: u64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (size, name) = units.into_iter().find(|it| seconds >= 2 * it.0).unwrap_or((1, "second"));
    counted((seconds.saturating_add(size / 2) / size).max(1), name)
}

fn meaning(label: &Label) -> &'static str {
    match label {
        Label::Measured => "Arithmetic on what was reported",
        Label::Attributed => "Rests on linking outcomes to an agent through their jobs",
        Label::Estimate => "Declared, projected, or corrected from a sample",
        Label::Verified => "From arms that holdgate assigned at random",
        Label::Synthetic => "From made-up traffic",
    }
}

impl Inline {
    pub(super) fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub(super) fn absent(text: &str) -> Self {
        Self::Absent(text.into())
    }

    /// An API's message, as a sentence.
    pub(super) fn sentence(message: &str) -> Self {
        Self::Prose(format!("{}.", capitalised(message.trim_end_matches('.'))))
    }

    /// A figure as `describe` words it. One that is missing is set apart as absent.
    pub(super) fn figure<T>(value: Option<T>, describe: impl FnOnce(Option<T>) -> String) -> Self {
        if value.is_some() { Self::Text(describe(value)) } else { Self::Absent(describe(None)) }
    }

    pub(super) fn label_of_test(label: Label, is_final: bool) -> Self {
        if label == Label::Verified && !is_final { Self::Randomised } else { Self::Label(label) }
    }

    pub(super) fn count(number: u64) -> Self {
        Self::Text(count(number))
    }

    pub(super) fn cost(known: Option<Usd>, unpriced_calls: u64) -> Self {
        known.map_or(Self::absent("unknown"), Self::amount).at_least(unpriced_calls)
    }

    pub(super) fn amount(usd: impl Into<Balance>) -> Self {
        Self::Amount(Amount::new(usd.into(), Bound::Exact))
    }

    /// Gives a described figure its exact amount back, so that a table can set its decimals. Text
    /// that says more than an amount and its bound stays as it is.
    pub(super) fn exactly(self, figure: Option<Figure>) -> Self {
        let (Self::Text(text), Some(Figure::Money(usd))) = (&self, figure) else { return self };
        let amounts = [Bound::Exact, Bound::AtLeast, Bound::AtMost].map(|it| Amount::new(usd, it));
        amounts.into_iter().find(|it| it.to_string() == *text).map_or(self, Self::Amount)
    }

    /// Gives the amounts that lead these pieces the same decimals.
    pub(super) fn share_decimals<'a>(pieces: impl IntoIterator<Item = &'a mut Self>, scale: Scale) {
        Amount::share_decimals(
            pieces.into_iter().filter_map(Self::leading_amount).collect(),
            scale,
        );
    }

    fn leading_amount(&mut self) -> Option<&mut Amount> {
        match self {
            Self::Amount(amount) => Some(amount),
            Self::Several(parts) => parts.first_mut()?.leading_amount(),
            _ => None,
        }
    }

    /// Marks an amount as a lower bound if there are calls of unknown cost.
    pub(super) fn at_least(self, unpriced_calls: u64) -> Self {
        match self {
            Self::Text(amount) if unpriced_calls > 0 => Self::Text(format!("≥\u{a0}{amount}")),
            Self::Amount(amount) if unpriced_calls > 0 => Self::Amount(amount.at_least()),
            other => other,
        }
    }

    /// A link to the page of an experiment, a route or an agent.
    pub(super) fn link(section: &str, name: &str) -> Self {
        match name {
            // A browser takes these for steps in the path, however they are escaped.
            "." | ".." => Self::text(name),
            _ => Self::Link { href: format!("/{section}/{}", encoded(name)), text: name.into() },
        }
    }

    pub(super) fn optional_link(section: &str, name: Option<&str>) -> Self {
        name.map_or(Self::absent("none"), |name| Self::link(section, name))
    }

    pub(super) fn target(target: &Target) -> Self {
        let model = Self::Code(target.model.clone());
        if target.has_edits() {
            model.and(Self::Note("with edited parameters".into()))
        } else {
            model
        }
    }

    /// A route's target, and below it the agents that go elsewhere.
    pub(super) fn targets(revision: &Revision) -> Self {
        let moved = revision.agent_targets.iter();
        let moved = moved.map(|(agent, target)| Self::Note(format!("{agent}: {}", target.model)));
        Self::Several([Self::target(&revision.target)].into_iter().chain(moved).collect())
    }

    pub(super) fn and(self, next: Self) -> Self {
        Self::Several(vec![self, next])
    }
}

impl From<Option<Self>> for Inline {
    fn from(piece: Option<Self>) -> Self {
        Self::Several(Vec::from_iter(piece))
    }
}

impl From<Verdict> for Inline {
    fn from(verdict: Verdict) -> Self {
        Self::Badge(verdict.into(), verdict.in_words().into())
    }
}

impl From<Decision> for Inline {
    fn from(decision: Decision) -> Self {
        Self::Badge(decision.into(), glossary::decision(decision).into())
    }
}

impl From<State> for Inline {
    fn from(state: State) -> Self {
        let tone = match state {
            State::Running => Tone::Open,
            State::Adopted | State::Promoted => Tone::Good,
            State::Ended => Tone::Plain,
            State::RolledBack => Tone::Warning,
        };
        Self::Badge(tone, capitalised(&words(state)))
    }
}

impl From<Grade> for Inline {
    fn from(grade: Grade) -> Self {
        let tone = match grade {
            Grade::Meets => Tone::Good,
            Grade::Misses => Tone::Bad,
            Grade::Tracking => Tone::Open,
            Grade::NotGraded => Tone::Plain,
        };
        Self::Badge(tone, capitalised(&words(grade)))
    }
}
