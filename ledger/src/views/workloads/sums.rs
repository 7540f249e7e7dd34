//! What is kept of one workload's calls and jobs, for one day or for several together.

use std::collections::BTreeMap;

use holdgate_pricing::{Tier, Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::views::spend::{DAY, QUARTER};
use crate::{Call, Cost, Ending, Micros};

/// Prompts are grouped at the lengths where providers' rates change.
const PROMPT_STEPS: [u64; 7] = [32_000, 100_000, 128_000, 200_000, 256_000, 272_000, 512_000];
/// Replies name tiers, so past this many groups a call on a further one counts as unpriced.
const MOST_GROUPS: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Sign {
    Plus,
    Minus,
}

impl Sign {
    fn count(self, sum: &mut u64, part: u64) {
        *sum = match self {
            Self::Plus => sum.saturating_add(part),
            Self::Minus => sum.saturating_sub(part),
        };
    }

    fn money(self, sum: &mut Usd, part: Usd) {
        *sum = match self {
            Self::Plus => *sum + part,
            Self::Minus => sum.saturating_sub(part),
        };
    }
}

/// Answered calls of known cost, on one tier and with prompts that the same rates apply to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallGroup {
    step: u8,
    pub calls: u64,
    /// The sums of their counts, and their tier.
    pub usage: Usage,
    pub cost: Usd,
}

/// Jobs whose costs lie within a quarter of each other.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobBucket {
    pub jobs: u64,
    pub calls: u64,
    pub cost: Usd,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkloadSums {
    pub groups: Vec<CallGroup>,
    /// Answered calls of unknown cost. They are in no group.
    pub unpriced_calls: u64,
    /// The calls in `groups` that were streamed, and those that demanded JSON or a tool call.
    pub streamed_calls: u64,
    pub structured_calls: u64,
    /// Calls that were paid for and gave their client no whole answer, and their known cost.
    pub failed_calls: u64,
    pub failed_cost: Usd,
    /// Those of them that have only an estimate, and its sum.
    pub estimated_calls: u64,
    pub estimate: Usd,
    /// Answered calls that seem to repeat the one before them in their job, and their tokens.
    pub repeated_calls: u64,
    pub repeated_input: u64,
    pub repeated_output: u64,
    /// Calls whose prompt grew from a cacheable one just before it, and the tokens of those.
    pub continuing_calls: u64,
    pub continued_tokens: u64,
    /// The other calls with a cacheable prompt, their tokens and the shortest of them.
    pub opening_calls: u64,
    pub opening_tokens: u64,
    pub shortest_opening: Option<u64>,
    /// The opening calls that came while a cache would still have held the call before.
    pub warm_openings: u64,
    pub longest_prompt: u64,
    /// The longest duration, in microseconds.
    pub slowest_call: u64,
    /// When its first and its last call began.
    pub began: Option<(Micros, Micros)>,
    /// A bit for each quarter of an hour of the day in which a call began.
    pub busy_quarters: u128,
    /// The jobs whose first call was this workload's, from the cheapest up.
    pub jobs: BTreeMap<u16, JobBucket>,
}

impl CallGroup {
    fn change(&mut self, (calls, usage, cost): (u64, &Usage, Usd), sign: Sign) {
        let own = &mut self.usage;
        sign.count(&mut self.calls, calls);
        sign.money(&mut self.cost, cost);
        sign.count(&mut own.input, usage.input);
        sign.count(&mut own.cache_read, usage.cache_read);
        sign.count(&mut own.cache_write, usage.cache_write);
        sign.count(&mut own.cache_write_1h, usage.cache_write_1h);
        sign.count(&mut own.input_audio, usage.input_audio);
        sign.count(&mut own.output, usage.output);
        sign.count(&mut own.output_audio, usage.output_audio);
        sign.count(&mut own.reasoning, usage.reasoning.min(usage.output));
        sign.count(&mut own.web_searches, usage.web_searches);
    }
}

impl JobBucket {
    fn change(&mut self, part: Self, sign: Sign) {
        sign.count(&mut self.jobs, part.jobs);
        sign.count(&mut self.calls, part.calls);
        sign.money(&mut self.cost, part.cost);
    }
}

/// The place of a job's cost on a scale with four steps for each doubling.
fn bucket_of(cost: Usd) -> u16 {
    let Some(doublings @ 2..) = cost.units().checked_ilog2() else { return 0 };
    (doublings * 4) as u16 + (cost.units() >> (doublings - 2) & 3) as u16
}

impl WorkloadSums {
    /// Providers cache no prompt that is shorter than this.
    pub const CACHEABLE_TOKENS: u64 = 1024;

    fn group(&mut self, step: u8, tier: &Tier) -> Option<&mut CallGroup> {
        let found = self.groups.iter().position(|it| it.step == step && it.usage.tier == *tier);
        if found.is_none() && self.groups.len() < MOST_GROUPS {
            let usage = Usage { tier: tier.clone(), ..Usage::default() };
            self.groups.reserve_exact(1);
            self.groups.push(CallGroup { step, usage, ..CallGroup::default() });
            return self.groups.last_mut();
        }
        self.groups.get_mut(found?)
    }

    pub(super) fn count(&mut self, call: &Call, sign: Sign) {
        if call.ending != Ending::Complete {
            return self.count_failure(call, sign);
        }
        if call.cost == Cost::Unbilled {
            return;
        }
        let step = PROMPT_STEPS.partition_point(|it| *it < call.usage.input) as u8;
        let placed =
            call.cost.known().and_then(|cost| Some((cost, self.group(step, &call.usage.tier)?)));
        let Some((cost, group)) = placed else { return sign.count(&mut self.unpriced_calls, 1) };
        group.change((1, &call.usage, cost), sign);
        sign.count(&mut self.streamed_calls, call.streamed.into());
        sign.count(&mut self.structured_calls, call.is_structured.into());
    }

    fn count_failure(&mut self, call: &Call, sign: Sign) {
        let lost = match call.ending {
            // A reader who stops a stream has had what they wanted of it.
            Ending::ClientLeft if call.streamed => None,
            // An error is seldom billed, so it counts only where its reply states a usage.
            Ending::Failed | Ending::Unreachable | Ending::Complete => call.cost.known(),
            Ending::Interrupted | Ending::Timeout | Ending::ClientLeft => {
                call.cost.known_or_estimate()
            }
        };
        if let Some(lost) = lost.filter(|it| *it > Usd::ZERO) {
            sign.count(&mut self.failed_calls, 1);
            let is_estimate = call.cost.known().is_none();
            sign.count(&mut self.estimated_calls, is_estimate.into());
            sign.money(if is_estimate { &mut self.estimate } else { &mut self.failed_cost }, lost);
        }
    }

    pub(super) fn count_repeat(&mut self, call: &Call, sign: Sign) {
        sign.count(&mut self.repeated_calls, 1);
        sign.count(&mut self.repeated_input, call.usage.input);
        sign.count(&mut self.repeated_output, call.usage.output);
    }

    pub(super) fn count_job(&mut self, cost: Usd, calls: u64, sign: Sign) {
        let place = bucket_of(cost);
        if calls > 0 && place > 0 {
            let bucket = self.jobs.entry(place).or_default();
            bucket.change(JobBucket { jobs: 1, calls, cost }, sign);
            if bucket.jobs == 0 {
                self.jobs.remove(&place);
            }
        }
    }

    pub(super) fn note_time(&mut self, call: &Call) {
        self.cover((call.started, call.started));
        self.busy_quarters |= 1 << (call.started.rem_euclid(DAY) / QUARTER);
        self.slowest_call = self.slowest_call.max(call.duration);
    }

    fn cover(&mut self, (first, last): (Micros, Micros)) {
        let (earliest, latest) = self.began.unwrap_or((first, last));
        self.began = Some((earliest.min(first), latest.max(last)));
    }

    pub(super) fn note_prompt(&mut self, call: &Call, continued_tokens: u64, is_warm: bool) {
        let input = call.usage.input;
        self.longest_prompt = self.longest_prompt.max(input);
        if continued_tokens >= Self::CACHEABLE_TOKENS {
            self.continuing_calls += 1;
            Sign::Plus.count(&mut self.continued_tokens, continued_tokens);
        } else if input >= Self::CACHEABLE_TOKENS {
            self.opening_calls += 1;
            self.warm_openings += u64::from(is_warm);
            Sign::Plus.count(&mut self.opening_tokens, input);
            self.shortest_opening = Some(self.shortest_opening.unwrap_or(input).min(input));
        }
    }

    /// Adds the sums of another day or workload.
    pub fn merge(&mut self, other: &Self) {
        for part in other.groups.iter().filter(|it| it.calls > 0) {
            match self.group(part.step, &part.usage.tier) {
                Some(group) => group.change((part.calls, &part.usage, part.cost), Sign::Plus),
                None => self.unpriced_calls += part.calls,
            }
        }
        for (sum, part) in [
            (&mut self.unpriced_calls, other.unpriced_calls),
            (&mut self.streamed_calls, other.streamed_calls),
            (&mut self.structured_calls, other.structured_calls),
            (&mut self.failed_calls, other.failed_calls),
            (&mut self.estimated_calls, other.estimated_calls),
            (&mut self.repeated_calls, other.repeated_calls),
            (&mut self.repeated_input, other.repeated_input),
            (&mut self.repeated_output, other.repeated_output),
            (&mut self.continuing_calls, other.continuing_calls),
            (&mut self.continued_tokens, other.continued_tokens),
            (&mut self.opening_calls, other.opening_calls),
            (&mut self.opening_tokens, other.opening_tokens),
            (&mut self.warm_openings, other.warm_openings),
        ] {
            Sign::Plus.count(sum, part);
        }
        self.failed_cost += other.failed_cost;
        self.estimate += other.estimate;
        self.shortest_opening =
            self.shortest_opening.into_iter().chain(other.shortest_opening).min();
        self.longest_prompt = self.longest_prompt.max(other.longest_prompt);
        self.slowest_call = self.slowest_call.max(other.slowest_call);
        other.began.into_iter().for_each(|began| self.cover(began));
        self.busy_quarters |= other.busy_quarters;
        for (place, bucket) in &other.jobs {
            self.jobs.entry(*place).or_default().change(*bucket, Sign::Plus);
        }
    }
}
