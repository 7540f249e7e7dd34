//! The steps of a shadow test in format 2.

use compact_str::CompactString;
use holdgate_holdout::shadow::{Edge, Finding, SecondAnswer};
use holdgate_pricing::Usd;
use prost::{Message, Oneof};

use super::code;
use crate::{
    Acceptable, CallCost, CallId, Compared, Event, Micros, MirrorEnd, MirrorStep, Mirrored, PairId,
    Skip,
};

/// A value's code is its place in its list, so these lists grow only at their ends.
const FINDINGS: [Finding; 14] = [
    Finding::Same,
    Finding::Refused,
    Finding::NoReply,
    Finding::Different,
    Finding::Lost,
    Finding::Expected(Edge::Worse),
    Finding::Expected(Edge::Even),
    Finding::Expected(Edge::Better),
    Finding::Judged(Edge::Worse),
    Finding::Judged(Edge::Even),
    Finding::Judged(Edge::Better),
    Finding::Repeated(SecondAnswer::LikeTheCandidate),
    Finding::Repeated(SecondAnswer::LikeItsFirst),
    Finding::Repeated(SecondAnswer::LikeNeither),
];
const SKIPS: [Skip; 8] = [
    Skip::QueueFull,
    Skip::StoredState,
    Skip::Background,
    Skip::HostedTool,
    Skip::UnsupportedApi,
    Skip::TooLarge,
    Skip::ControlFailed,
    Skip::Late,
];
const ENDS: [MirrorEnd; 3] = [MirrorEnd::SpendLimit, MirrorEnd::MaxUnits, MirrorEnd::EndOfFile];

#[derive(Message)]
pub(super) struct Step {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6, 7")]
    kind: Option<Kind>,
    #[prost(uint32, tag = "8")]
    trial: u32,
    /// Control's call and the candidate's place, for the kinds that name them.
    #[prost(bytes, tag = "9")]
    call: Vec<u8>,
    #[prost(uint32, tag = "10")]
    arm: u32,
    /// The cost in units of [`Usd`], as decimal digits, since it has 128 bits.
    #[prost(string, optional, tag = "11")]
    cost: Option<String>,
    #[prost(bool, tag = "12")]
    is_estimate: bool,
}

#[derive(Oneof)]
enum Kind {
    #[prost(message, tag = "1")]
    Taken(Taken),
    #[prost(uint32, tag = "2")]
    Skipped(u32),
    #[prost(message, tag = "3")]
    Compared(Comparison),
    #[prost(message, tag = "4")]
    Labelled(Label),
    #[prost(message, tag = "5")]
    TextLost(()),
    #[prost(message, tag = "6")]
    Dropped(()),
    #[prost(uint32, tag = "7")]
    Ended(u32),
}

#[derive(Message)]
struct Taken {
    #[prost(sint64, optional, tag = "1")]
    due: Option<i64>,
}

#[derive(Message)]
struct Comparison {
    #[prost(uint32, tag = "1")]
    finding: u32,
    #[prost(bytes, tag = "2")]
    copy: Vec<u8>,
    #[prost(uint32, optional, tag = "3")]
    status: Option<u32>,
}

/// A withdrawal has neither field.
#[derive(Message)]
struct Label {
    #[prost(bool, optional, tag = "1")]
    control: Option<bool>,
    #[prost(bool, optional, tag = "2")]
    candidate: Option<bool>,
}

impl Step {
    /// Returns the step's task id too, which the record around it holds.
    pub(super) fn store(Mirrored { trial, step, .. }: &Mirrored) -> Option<(String, Self)> {
        let (mut stored, mut job) = (Self { trial: *trial, ..Self::default() }, String::new());
        stored.kind = Some(match step {
            MirrorStep::Taken { task, call, cost, due } => {
                (job, stored.call) = (task.to_string(), call.0.into());
                stored.set_cost(*cost);
                Kind::Taken(Taken { due: *due })
            }
            MirrorStep::Skipped { task, why } => {
                job = task.to_string();
                Kind::Skipped(code(&SKIPS, why)?)
            }
            MirrorStep::Compared(it) => {
                stored.set_pair(it.pair);
                stored.set_cost(it.cost);
                Kind::Compared(Comparison {
                    finding: code(&FINDINGS, &it.finding)?,
                    copy: it.copy.map(|id| id.0.into()).unwrap_or_default(),
                    status: it.status.map(u32::from),
                })
            }
            MirrorStep::Labelled { pair, label } => {
                stored.set_pair(*pair);
                let (control, candidate) = label.map(|it| (it.control, it.candidate)).unzip();
                Kind::Labelled(Label { control, candidate })
            }
            MirrorStep::TextLost(pair) => {
                stored.set_pair(*pair);
                Kind::TextLost(())
            }
            MirrorStep::Dropped { arm } => {
                stored.arm = (*arm).into();
                Kind::Dropped(())
            }
            MirrorStep::Ended(why) => Kind::Ended(code(&ENDS, why)?),
        });
        Some((job, stored))
    }

    fn set_pair(&mut self, pair: PairId) {
        (self.call, self.arm) = (pair.call.0.into(), pair.arm.into());
    }

    fn set_cost(&mut self, cost: CallCost) {
        if let CallCost::Known(amount) | CallCost::Estimated(amount) = cost {
            self.cost = Some(amount.units().to_string());
            self.is_estimate = matches!(cost, CallCost::Estimated(_));
        }
    }

    pub(super) fn load(self, task: CompactString, at: Micros) -> Option<Event> {
        let id = |bytes: Vec<u8>| bytes.try_into().ok().map(CallId);
        let (call, arm) = (id(self.call), u8::try_from(self.arm).ok()?);
        let pair = call.map(|call| PairId::new(call, arm));
        let cost = match self.cost.map(|units| units.parse()).transpose().ok()? {
            Some(units) if self.is_estimate => CallCost::Estimated(Usd::from_units(units)),
            Some(units) => CallCost::Known(Usd::from_units(units)),
            None => CallCost::Unknown,
        };
        let step = match self.kind? {
            Kind::Taken(Taken { due }) => MirrorStep::Taken { task, call: call?, cost, due },
            Kind::Skipped(why) => MirrorStep::Skipped { task, why: *SKIPS.get(why as usize)? },
            Kind::Compared(it) => MirrorStep::Compared(Compared {
                pair: pair?,
                finding: *FINDINGS.get(it.finding as usize)?,
                copy: id(it.copy),
                cost,
                status: it.status.map(u16::try_from).transpose().ok()?,
            }),
            Kind::Labelled(Label { control, candidate }) => {
                let label = control.zip(candidate).map(|it| Acceptable::new(it.0, it.1));
                MirrorStep::Labelled { pair: pair?, label }
            }
            Kind::TextLost(()) => MirrorStep::TextLost(pair?),
            Kind::Dropped(()) => MirrorStep::Dropped { arm },
            Kind::Ended(why) => MirrorStep::Ended(*ENDS.get(why as usize)?),
        };
        Some(step.at(self.trial, at))
    }
}
