//! What a span claims of its call, and which of the spans around one call is the one to count.

use compact_str::CompactString;
use holdgate_ledger::CallReport;

/// Input and output. Libraries differ on whether these include the cache and the reasoning, so each
/// is kept both with and without them.
#[derive(Clone, Copy, Default)]
struct Tokens([[u64; 2]; 2]);

impl Tokens {
    fn of(call: &CallReport) -> Option<Self> {
        let both_ways = |all: Option<u64>, parts: &[Option<u64>]| {
            let all = all.unwrap_or(0);
            [all, parts.iter().flatten().fold(all, |rest, part| rest.saturating_sub(*part))]
        };
        let input =
            both_ways(call.input_tokens, &[call.cache_read_tokens, call.cache_write_tokens]);
        let output = both_ways(call.output_tokens, &[call.reasoning_tokens]);
        call.has_usage().then_some(Self([input, output]))
    }

    fn agree(self, other: Self) -> bool {
        let agree = |[all, less]: [u64; 2], [theirs, their_less]: [u64; 2]| {
            all == theirs || all == their_less || less == theirs
        };
        agree(self.0[0], other.0[0]) && agree(self.0[1], other.0[1])
    }

    fn plus(mut self, other: Self) -> Self {
        let pairs = self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened());
        pairs.for_each(|(sum, more)| *sum = sum.saturating_add(*more));
        self
    }
}

pub(super) struct Claim {
    tokens: Option<Tokens>,
    pub(super) response_id: Option<CompactString>,
    /// What the span knows that bears on the cost, with the most telling first.
    detail: [bool; 6],
    /// Whether the span shows a call of its own even without usage, as a failed attempt does.
    stands_alone: bool,
    /// How many reports the span gave.
    pub(super) shares: usize,
    /// Whether those reports have been handed on.
    pub(super) is_reported: bool,
    /// Whether another span counts for this one. That is final, as its reports are not kept.
    pub(super) is_repeat: bool,
    /// Whether this span counts for one within it, which it does only once.
    pub(super) has_replaced: bool,
}

/// How a span relates to the calls within it.
pub(super) enum Relation {
    Separate,
    /// It adds nothing to them.
    Repeats,
    /// It is the one at this place among them, and knows more about it.
    Replaces(usize),
}

impl Claim {
    pub(super) fn of(calls: &[CallReport], has_reply: bool) -> Option<Self> {
        let call = calls.first()?;
        let (has_cost, has_status) = (call.cost_usd.is_some(), call.status >= Some(300));
        let has_cache = call.cache_read_tokens.max(call.cache_write_tokens) > Some(0);
        let has_id = call.response_id.is_some();
        Some(Self {
            tokens: Tokens::of(call),
            response_id: call.response_id.clone(),
            detail: [has_cost, call.has_usage(), has_reply, has_cache, has_status, has_id],
            stands_alone: has_cost || has_status || call.failed == Some(true),
            shares: calls.len(),
            is_reported: false,
            is_repeat: false,
            has_replaced: false,
        })
    }

    /// The reply's id and output, by which the ledger itself knows two reports for one call.
    pub(super) fn reply(&self) -> Option<(&str, u64)> {
        Some((self.response_id.as_deref()?, self.tokens.unwrap_or_default().0[1][0]))
    }

    /// Nesting alone proves nothing, as an application may make a call while it reads another's
    /// stream. So a span with usage repeats those within it only if the counts or the ids agree.
    pub(super) fn relation_to(&self, within: &[&Self]) -> Relation {
        if within.is_empty() || self.has_replaced {
            return Relation::Separate;
        }
        let is_same = |inner: &&Self| {
            self.tokens.zip(inner.tokens).is_some_and(|(own, theirs)| own.agree(theirs))
                || (self.response_id.is_some() && self.response_id == inner.response_id)
        };
        let sum = within.iter().filter_map(|it| it.tokens).reduce(Tokens::plus);
        let same = match (self.tokens, sum) {
            (None, _) if within.len() == 1 => Some(0),
            (None, _) => return Relation::Repeats,
            (Some(_), None) => within.iter().rposition(|it| !it.stands_alone),
            (Some(_), Some(_)) => within.iter().rposition(is_same),
        };
        match same {
            Some(place) if self.detail > within[place].detail => Relation::Replaces(place),
            Some(_) => Relation::Repeats,
            None if self.tokens.zip(sum).is_some_and(|(own, sum)| own.agree(sum)) => {
                Relation::Repeats
            }
            None => Relation::Separate,
        }
    }
}
