//! Format 2: Protocol Buffers, where every field has a tag and a reader skips the tags it lacks.
//!
//! To add a field, give it an unused tag and make its absence mean what it meant before. For an
//! event of format 1, such as a call, put the field in [`Record`] beside [`Kind::Format1`], and let
//! `v1::write` refuse the events that set it. No migration is needed, and older replicas go on
//! reading. A new [`Kind`] or code is different: they cannot skip it, so it needs a new format.

mod mirrored;

use holdgate_pricing::MostTokens;
use prost::{Message, Oneof};

use super::v1;
use crate::{
    AnsweredBy, Assignment, CallId, Endpoint, Event, GradingResult, LabelChange, RollUp, Tags,
};

pub(super) const VERSION: u8 = 2;

/// A value's code is its place in its list, so these lists grow only at their ends.
const GRADING_RESULTS: [GradingResult; 11] = [
    GradingResult::Pass,
    GradingResult::Fail,
    GradingResult::CallFailed,
    GradingResult::SpendLimit,
    GradingResult::Timeout,
    GradingResult::ProviderFailed,
    GradingResult::Unparsable,
    GradingResult::TooLong,
    GradingResult::Unfinished,
    GradingResult::EmptyReply,
    GradingResult::NoQuestion,
];
const ANSWERERS: [AnsweredBy; 3] = [AnsweredBy::Control, AnsweredBy::Fallback, AnsweredBy::Nobody];

#[derive(Message)]
struct Record {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6")]
    kind: Option<Kind>,
    /// The job and the time, for every kind but [`Kind::Format1`].
    #[prost(string, tag = "14")]
    task: String,
    #[prost(sint64, tag = "15")]
    at: i64,
    /// Whether the call in [`Kind::Format1`], which says Chat there, was in Gemini's own API.
    #[prost(bool, tag = "13")]
    is_gemini: bool,
    /// The `most_tokens` of the call in [`Kind::Format1`].
    #[prost(uint64, optional, tag = "20")]
    most_input: Option<u64>,
    #[prost(uint64, optional, tag = "21")]
    most_output: Option<u64>,
    /// The tags of the call or the roll-up in [`Kind::Format1`]: each name, and then its value.
    #[prost(string, repeated, tag = "12")]
    tags: Vec<String>,
    #[prost(message, optional, tag = "11")]
    cache_writes: Option<CacheWrites>,
    /// These two are fields of the call in [`Kind::Format1`].
    #[prost(bool, tag = "25")]
    names_provider: bool,
    #[prost(bool, tag = "26")]
    is_structured: bool,
}

#[derive(Message)]
struct CacheWrites {
    #[prost(uint64, tag = "1")]
    tokens: u64,
    #[prost(uint64, tag = "2")]
    one_hour_tokens: u64,
}

#[derive(Oneof)]
enum Kind {
    /// An event in format 1, without its version byte.
    #[prost(bytes, tag = "1")]
    Format1(Vec<u8>),
    #[prost(message, tag = "2")]
    Graded(Grading),
    #[prost(message, tag = "3")]
    Labelled(Labelling),
    #[prost(message, tag = "4")]
    ErrorCode(ErrorCode),
    #[prost(message, tag = "5")]
    Refused(Refused),
    #[prost(message, tag = "6")]
    Mirrored(mirrored::Step),
}

#[derive(Message)]
struct Grading {
    #[prost(string, tag = "1")]
    judge: String,
    #[prost(uint32, tag = "2")]
    result: u32,
    #[prost(sint64, tag = "3")]
    call_ended: i64,
}

#[derive(Message)]
struct Labelling {
    #[prost(bytes, tag = "1")]
    id: Vec<u8>,
    /// The outcome in the layout of format 1. Without one, the label is withdrawn.
    #[prost(bytes, optional, tag = "2")]
    outcome: Option<Vec<u8>>,
    #[prost(uint32, optional, tag = "3")]
    if_version: Option<u32>,
}

#[derive(Message)]
struct ErrorCode {
    #[prost(message, required, tag = "1")]
    assignment: Place,
    #[prost(uint32, optional, tag = "2")]
    status: Option<u32>,
    #[prost(string, tag = "3")]
    code: String,
}

#[derive(Message)]
struct Refused {
    #[prost(message, required, tag = "1")]
    assignment: Place,
    #[prost(uint32, tag = "2")]
    answered_by: u32,
}

#[derive(Message)]
struct Place {
    #[prost(uint32, tag = "1")]
    trial: u32,
    #[prost(uint32, optional, tag = "2")]
    arm: Option<u32>,
}

impl Place {
    fn store(Assignment { trial, arm }: Assignment) -> Self {
        Self { trial, arm: arm.map(u32::from) }
    }

    fn load(self) -> Option<Assignment> {
        Some(Assignment { trial: self.trial, arm: self.arm.map(u8::try_from).transpose().ok()? })
    }
}

fn code<T: PartialEq>(list: &[T], value: &T) -> Option<u32> {
    list.iter().position(|listed| listed == value).map(|place| place as u32)
}

impl Record {
    fn store(event: &Event) -> Option<Self> {
        let (task, at, kind) = match event {
            Event::Graded(it) => {
                let (judge, result) = (it.judge.to_string(), code(&GRADING_RESULTS, &it.result)?);
                (
                    &it.task,
                    it.at,
                    Kind::Graded(Grading { judge, result, call_ended: it.call_ended }),
                )
            }
            Event::Labelled(it) => {
                let (outcome, if_version) = match &it.change {
                    LabelChange::Give { outcome, if_version } => {
                        (Some(v1::outcome_bytes(outcome)), *if_version)
                    }
                    LabelChange::Withdraw => (None, None),
                };
                (
                    &it.task,
                    it.at,
                    Kind::Labelled(Labelling { id: it.id.0.into(), outcome, if_version }),
                )
            }
            Event::ErrorCode(it) => {
                let (assignment, status) = (Place::store(it.assignment), it.status.map(u32::from));
                let code = it.code.to_string();
                (&it.task, it.at, Kind::ErrorCode(ErrorCode { assignment, status, code }))
            }
            Event::Refused(it) => {
                let (assignment, answered_by) =
                    (Place::store(it.assignment), code(&ANSWERERS, &it.answered_by)?);
                (&it.task, it.at, Kind::Refused(Refused { assignment, answered_by }))
            }
            Event::Mirrored(it) => {
                let (task, step) = mirrored::Step::store(it)?;
                return Some(Self {
                    kind: Some(Kind::Mirrored(step)),
                    task,
                    at: it.at,
                    ..Self::default()
                });
            }
            Event::Call(_) | Event::Repriced(_) | Event::Withdrawn(_) => {
                let call = event.call()?;
                let is_gemini = call.endpoint == Endpoint::Gemini;
                let crate::Call { names_provider, is_structured, .. } = *call;
                let (most_input, most_output) =
                    call.most_tokens.map(|it| (it.input, it.output)).unzip();
                let rest = Self::around_format_1(event, &call.tags)?;
                return Some(Self {
                    is_gemini,
                    names_provider,
                    is_structured,
                    most_input,
                    most_output,
                    ..rest
                });
            }
            Event::RolledUp(_) => {
                let spend = event.spend_roll_up()?;
                let cache_writes = spend.cache_writes.map(|it| CacheWrites {
                    tokens: it.tokens,
                    one_hour_tokens: it.one_hour_tokens,
                });
                return Some(Self { cache_writes, ..Self::around_format_1(event, &spend.tags)? });
            }
            // Format 1 holds all of these whole.
            Event::Outcome(_)
            | Event::Capped(_)
            | Event::TrialOpened(_)
            | Event::TrialClosed(_)
            | Event::Decision(_)
            | Event::Stopped(_)
            | Event::Enrolled(_)
            | Event::Gap(_)
            | Event::Shortened(_)
            | Event::Moved(_) => return None,
        };
        Some(Self { kind: Some(kind), task: task.to_string(), at, ..Self::default() })
    }

    fn around_format_1(event: &Event, tags: &Tags) -> Option<Self> {
        let mut payload = Vec::with_capacity(256);
        v1::write_what_fits(event, &mut payload).then(|| payload.remove(0))?;
        let tags = tags.iter().flat_map(|(name, value)| [name.into(), value.into()]).collect();
        Some(Self { kind: Some(Kind::Format1(payload)), tags, ..Self::default() })
    }

    fn load(self) -> Option<Event> {
        let (task, at) = (self.task.into(), self.at);
        Some(match self.kind? {
            Kind::Format1(body) => {
                let mut event = v1::read(&body)?;
                let (pairs, _) = self.tags.as_chunks();
                let tags =
                    Tags::from_ordered(pairs.iter().map(|[name, value]| (&**name, &**value)));
                if let Some(call) = event.call_mut() {
                    call.tags = tags;
                    let most = self.most_input.zip(self.most_output);
                    call.most_tokens = most.map(|(input, output)| MostTokens::new(input, output));
                    call.names_provider = self.names_provider;
                    call.is_structured = self.is_structured;
                    if self.is_gemini {
                        call.endpoint = Endpoint::Gemini;
                    }
                } else if let Event::RolledUp(RollUp::Spend(spend)) = &mut event {
                    spend.tags = tags;
                    spend.cache_writes = self.cache_writes.map(|it| crate::CacheWrites {
                        tokens: it.tokens,
                        one_hour_tokens: it.one_hour_tokens,
                    });
                }
                event
            }
            Kind::Mirrored(it) => it.load(task, at)?,
            Kind::Graded(it) => {
                let result = *GRADING_RESULTS.get(it.result as usize)?;
                Event::Graded(crate::Grading::new(task, &it.judge, result, it.call_ended, at))
            }
            Kind::Labelled(Labelling { id, outcome, if_version }) => {
                let change = match outcome {
                    Some(bytes) => {
                        LabelChange::Give { outcome: v1::read_outcome(&bytes)?.into(), if_version }
                    }
                    None => LabelChange::Withdraw,
                };
                Event::Labelled(crate::Labelling {
                    task,
                    id: CallId(id.try_into().ok()?),
                    change,
                    at,
                })
            }
            Kind::ErrorCode(it) => Event::ErrorCode(crate::ErrorCode {
                task,
                assignment: it.assignment.load()?,
                status: it.status.map(u16::try_from).transpose().ok()?,
                code: it.code.into(),
                at,
            }),
            Kind::Refused(it) => Event::Refused(crate::Refused {
                task,
                assignment: it.assignment.load()?,
                answered_by: *ANSWERERS.get(it.answered_by as usize)?,
                at,
            }),
        })
    }
}

/// Appends the event's payload. Returns `false` if the event has no form in format 2.
pub(super) fn write(event: &Event, buffer: &mut Vec<u8>) -> bool {
    buffer.push(VERSION);
    Record::store(event).is_some_and(|record| record.encode(buffer).is_ok())
}

pub(super) fn read(body: &[u8]) -> Option<Event> {
    Record::decode(body).ok()?.load()
}

/// The payload in format 1 that a record holds beside its newer fields, if it holds one.
pub(super) fn format_1_within(payload: &[u8]) -> Option<Vec<u8>> {
    let Kind::Format1(body) = Record::decode(payload.strip_prefix(&[VERSION])?).ok()?.kind? else {
        return None;
    };
    Some([&[v1::VERSION], &body[..]].concat())
}
