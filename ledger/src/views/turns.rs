//! How a job's latest call relates to the one before it, as far as counts and times can show.

use std::hash::{Hash, Hasher};

use crate::{Call, Cost, Ending, Endpoint, Event, Micros};

/// How long providers keep a prompt in their cache after its last use.
pub(super) const CACHE_LIFE: Micros = 300_000_000;

/// A hash of a call's agent, target, route and API. It is never zero.
pub(super) type WorkloadId = u64;

/// The workload of a client's model call. holdgate's own calls and charges have none.
pub(super) fn workload_of(call: &Call) -> Option<WorkloadId> {
    let is_a_model_call =
        call.cost != Cost::Unmetered && !call.is_charge() && call.endpoint != Endpoint::Other;
    (is_a_model_call && !call.is_own()).then(|| {
        let Call { agent, target, route, endpoint, names_provider, .. } = call;
        hash((agent, target, route, *endpoint as u8, names_provider)) | 1
    })
}

/// FNV-1a. Checkpoints hold these hashes, so they must be the same in every build.
struct Fnv(u64);

impl Hasher for Fnv {
    fn write(&mut self, bytes: &[u8]) {
        let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        self.0 = bytes.iter().fold(self.0, step);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = Fnv(0xcbf2_9ce4_8422_2325);
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Turns {
    /// The workload of the job's first call, under which the whole job is counted, or zero.
    pub(super) home: WorkloadId,
    /// The workload of the latest call, or zero if that was no client's model call.
    pub(super) latest: WorkloadId,
    answered: Answered,
    /// The tokens of the previous prompt, if the latest call seems to have built on it.
    pub(super) continued_tokens: u32,
    /// How many of the job's calls seem to have sent an answered request again.
    pub(super) repeats: u32,
}

/// The job's latest answered call.
#[derive(Clone, Copy, Debug, Default)]
struct Answered {
    workload: u32,
    size: u32,
    input: u32,
    /// A call that begins before this ran beside it. It lies just before the call's end, as the
    /// client may have the reply a moment before that is recorded.
    nearly_over: Micros,
}

/// What two sendings of one request share. A reported call has no bytes, so its output stands in.
fn size_of(call: &Call) -> u32 {
    let second = if call.is_proxied() { call.request_bytes } else { call.usage.output };
    (call.usage.input.wrapping_mul(0x9e37_79b1) ^ second) as u32
}

impl Turns {
    pub(super) fn apply(&mut self, event: &Event) {
        if let Event::Call(call) = event {
            self.add(call);
        } else if let Event::Withdrawn(call) = event
            && size_of(call) == self.answered.size
        {
            self.repeats = self.repeats.saturating_sub(1);
        }
    }

    fn add(&mut self, call: &Call) {
        (self.latest, self.continued_tokens) = (workload_of(call).unwrap_or(0), 0);
        if self.home == 0 {
            self.home = self.latest;
        }
        if self.latest == 0 || call.ending != Ending::Complete || call.usage.input == 0 {
            return;
        }
        let this = Answered {
            workload: self.latest as u32,
            size: size_of(call),
            input: call.usage.input.try_into().unwrap_or(u32::MAX),
            nearly_over: call.started.saturating_add_unsigned(call.duration - call.duration / 10),
        };
        let before = std::mem::replace(&mut self.answered, this);
        let pause = call.started.saturating_sub(before.nearly_over);
        if before.workload != this.workload || !(1..=CACHE_LIFE).contains(&pause) {
            return;
        }
        if before.size == this.size {
            self.repeats = self.repeats.saturating_add(1);
        } else if before.input < this.input {
            self.continued_tokens = before.input;
        }
    }
}
