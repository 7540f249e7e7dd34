//! What a call consumed, in one shape for every provider, and why its cost may be unknown.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

/// Counts as the provider reported them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// All input: cache reads, cache writes and audio included.
    pub input: u64,
    pub cache_read: u64,
    /// All cache writes, those that last an hour included.
    pub cache_write: u64,
    pub cache_write_1h: u64,
    pub input_audio: u64,
    /// All output: reasoning and audio included.
    pub output: u64,
    pub output_audio: u64,
    pub reasoning: u64,
    pub web_searches: u64,
    pub tier: Tier,
    /// The reply shows a charge that no price table describes, such as a regional premium.
    pub unrated_charge: bool,
}

impl Usage {
    /// The largest plausible count. It is far above any real call, and low enough that sums and
    /// squares of costs cannot overflow.
    pub const MAX_COUNT: u64 = 1 << 40;

    /// How many hosted searches a call to `model` makes although its usage names none. A search
    /// model is billed one for every call.
    pub fn searches_implied_by(model: &str) -> u64 {
        let marks = ["-search-preview", "-search-api", "sonar-pro-search"];
        marks.iter().any(|mark| model.contains(mark)).into()
    }

    pub fn is_plausible(&self) -> bool {
        let counts =
            [self.input, self.cache_read, self.cache_write, self.output, self.web_searches];
        counts.into_iter().all(|count| count <= Self::MAX_COUNT)
    }
}

/// The service tier that served a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    #[default]
    Base,
    /// `flex`, `priority`, `fast` and the like.
    Named(CompactString),
}

impl Tier {
    pub fn new(name: &str) -> Self {
        match name {
            "" | "default" | "standard" | "auto" | "on_demand" => Self::Base,
            _ => Self::Named(name.chars().take(32).collect()),
        }
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Base => None,
            Self::Named(name) => Some(name),
        }
    }
}

/// Why a call's cost is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unpriced {
    /// The model, or one of the quantities it reported, has no price.
    NoPrice,
    /// The service tier has no price.
    NoTierPrice,
    /// See [`Usage::unrated_charge`].
    UnratedCharge,
    /// The counts contradict each other or are impossibly large.
    BadUsage,
    /// A complete reply reported no usage.
    NoUsage,
    ProviderError,
    /// The reply stopped before its end.
    Interrupted,
    ClientLeft,
    Timeout,
}

impl Unpriced {
    /// Whether the usage is complete, so that a price added later gives the exact cost.
    pub fn lacks_only_a_price(self) -> bool {
        matches!(self, Self::NoPrice | Self::NoTierPrice)
    }

    /// Whether the call was cut off before its usage arrived.
    pub fn is_cut_off(self) -> bool {
        matches!(self, Self::ProviderError | Self::Interrupted | Self::ClientLeft | Self::Timeout)
    }
}
