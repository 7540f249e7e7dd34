//! One request to a provider, or one other charge. It holds no prompt, completion or key.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use holdgate_pricing::{MostTokens, Price, Unpriced, Usage, Usd};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::{JobKey, Micros, Tags};

const SHADOW_TESTS: &str = "shadow/";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub started: Micros,
    /// Microseconds from the start to the reply's first byte of content.
    pub first_byte: Option<u64>,
    /// The call's duration, in microseconds.
    pub duration: u64,
    /// The task id. A call without one is a job of its own, named by the call's id.
    pub task: Option<CompactString>,
    pub agent: Option<CompactString>,
    pub user: Option<CompactString>,
    pub stratum: Option<CompactString>,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    /// The client key's name.
    pub key: Option<CompactString>,
    pub route: Option<CompactString>,
    pub assignment: Option<Assignment>,
    pub target: CompactString,
    pub is_fallback: bool,
    pub endpoint: Endpoint,
    pub streamed: bool,
    /// The provider's HTTP status, or `None` if no reply began.
    pub status: Option<u16>,
    pub ending: Ending,
    pub reply_model: Option<CompactString>,
    pub response_id: Option<CompactString>,
    pub request_bytes: u64,
    pub reply_bytes: u64,
    /// The most tokens that the request allowed. It is kept only if the usage never arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most_tokens: Option<MostTokens>,
    pub usage: Usage,
    pub cost: Cost,
    /// Whether the client wrote `target` itself as its `model`, with the provider in front.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_provider: bool,
    /// Whether the request demanded JSON or a tool call for an answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_structured: bool,
}

impl Call {
    /// Format 1 has no field for a judge, so its calls are stored under a key with this prefix.
    /// Use [`Self::account_of_judge`] and [`Self::judge`], which alone know that.
    pub const JUDGES: &str = "judge/";

    pub fn ended(&self) -> Micros {
        self.started.saturating_add_unsigned(self.duration)
    }

    pub fn task_id(&self) -> CompactString {
        self.task.clone().unwrap_or_else(|| self.id.text())
    }

    pub fn job_key(&self) -> JobKey {
        match &self.task {
            Some(task) => JobKey::of(task),
            None => JobKey::of(&self.id.text()),
        }
    }

    pub fn is_proxied(&self) -> bool {
        !matches!(self.endpoint, Endpoint::Reported | Endpoint::Charge)
    }

    /// The agent and the key that a judge's own calls go under. No client's key has such a name.
    pub fn account_of_judge(judge: &str) -> CompactString {
        CompactString::from(Self::JUDGES) + judge
    }

    pub(crate) fn judge_of_account(key: Option<&str>) -> Option<&str> {
        key?.strip_prefix(Self::JUDGES)
    }

    /// The built-in judge that made this call, if one did.
    pub fn judge(&self) -> Option<&str> {
        Self::judge_of_account(self.key.as_deref())
    }

    pub fn is_by_a_judge(&self) -> bool {
        self.judge().is_some()
    }

    /// The agent that a shadow test's calls go under. It is also their key, unless a judge makes
    /// them.
    pub fn account_of_shadow_test(experiment: &str) -> CompactString {
        CompactString::from(SHADOW_TESTS) + experiment
    }

    pub(crate) fn is_own_account(key: Option<&str>) -> bool {
        key.is_some_and(|key| key.starts_with(Self::JUDGES) || key.starts_with(SHADOW_TESTS))
    }

    /// A client may give itself any agent's name, so only the key shows that a call is our own.
    pub(crate) fn shadow_test_of_account<'a>(
        agent: Option<&'a str>,
        key: Option<&str>,
    ) -> Option<&'a str> {
        agent.filter(|_| Self::is_own_account(key))?.strip_prefix(SHADOW_TESTS)
    }

    /// Whether holdgate made this call for itself, to grade or to test.
    pub fn is_own(&self) -> bool {
        Self::is_own_account(self.key.as_deref())
    }

    /// The shadow test whose cost this call is.
    pub fn shadow_test(&self) -> Option<&str> {
        Self::shadow_test_of_account(self.agent.as_deref(), self.key.as_deref())
    }

    pub fn is_charge(&self) -> bool {
        self.endpoint == Endpoint::Charge
    }

    /// Whether the provider let the client down. A client that left says nothing of the provider.
    pub fn failed(&self) -> bool {
        !matches!(self.ending, Ending::Complete | Ending::ClientLeft)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub trial: u32,
    /// The arm's place in the plan; `None` for a call that takes no part.
    pub arm: Option<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Endpoint {
    #[default]
    Chat,
    Completions,
    Embeddings,
    Responses,
    Messages,
    /// A request to another path, which is passed through and not metered.
    Other,
    /// A model call that did not pass the gateway.
    Reported,
    /// A tool's fee or another charge that is not a model call. Its target is `charge/NAME`.
    Charge,
    /// Gemini's own API.
    Gemini,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Complete,
    /// The provider answered with an error, by its status or in its body.
    Failed,
    /// The provider's reply stopped before its end.
    Interrupted,
    ClientLeft,
    Timeout,
    /// No connection could be made, so nothing was sent.
    Unreachable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cost {
    /// Usage at the day's prices.
    Listed(Usd),
    /// What the provider said it charged.
    Reported(Usd),
    /// The call was refused or never sent, so it is free.
    Unbilled,
    Unknown {
        why: Unpriced,
        estimate: Option<Usd>,
    },
    #[default]
    Unmetered,
    /// The cost is unknown, as a tier or a surcharge has no rate. `tokens` counts against limits
    /// and nowhere else.
    Unrated {
        why: Unpriced,
        tokens: Usd,
    },
}

impl Cost {
    pub fn of(usage: &Usage, price: Option<&Price>) -> Self {
        let unpriced = |why| match price.and_then(|it| it.cost_of_tokens(usage)) {
            Some(tokens) => Self::Unrated { why, tokens },
            None => Self::Unknown { why, estimate: None },
        };
        price
            .ok_or(Unpriced::NoPrice)
            .and_then(|it| it.cost(usage))
            .map_or_else(unpriced, Self::Listed)
    }

    pub fn known(self) -> Option<Usd> {
        match self {
            Self::Listed(cost) | Self::Reported(cost) => Some(cost),
            Self::Unbilled => Some(Usd::ZERO),
            Self::Unknown { .. } | Self::Unrated { .. } | Self::Unmetered => None,
        }
    }

    pub fn unpriced(self) -> Option<Unpriced> {
        match self {
            Self::Unknown { why, .. } | Self::Unrated { why, .. } => Some(why),
            Self::Listed(_) | Self::Reported(_) | Self::Unbilled | Self::Unmetered => None,
        }
    }

    pub fn estimate(self) -> Option<Usd> {
        let Self::Unknown { estimate, .. } = self else { return None };
        estimate
    }

    pub fn lacks_only_a_price(self) -> bool {
        self.unpriced().is_some_and(Unpriced::lacks_only_a_price)
    }

    pub fn lacks_an_estimate(self) -> bool {
        matches!(self, Self::Unknown { why, estimate: None } if why.is_cut_off())
    }

    pub fn known_or_estimate(self) -> Option<Usd> {
        self.known().or(self.estimate())
    }

    /// What counts against a key's or a job's limit.
    pub fn for_limits(self) -> Usd {
        if let Self::Unrated { tokens, .. } = self {
            return tokens;
        }
        self.known_or_estimate().unwrap_or_default()
    }
}

/// A call's id: 96 bits, written as 24 hex digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallId(pub(crate) [u8; 12]);

impl CallId {
    /// Derives an id for something that was reported. The same parts always give the same id.
    pub fn derived(parts: &[&[u8]]) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Self(hash.finalize().first_chunk().copied().unwrap_or_default())
    }

    pub fn text(self) -> CompactString {
        let mut digits = [0; 24];
        _ = hex::encode_to_slice(self.0, &mut digits);
        str::from_utf8(&digits).unwrap_or_default().into()
    }

    /// Mixes every byte into the leading bits, as a reported id may be a counter.
    pub(crate) fn short(self) -> u64 {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let [a, b, c, d, e, f, g, h, i, j, k, l] = self.0;
        let head = u64::from_le_bytes([a, b, c, d, e, f, g, h]).wrapping_mul(ODD);
        (head ^ head >> 32 ^ u64::from(u32::from_le_bytes([i, j, k, l]))).wrapping_mul(ODD)
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl FromStr for CallId {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl Serialize for CallId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => self.0.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for CallId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom),
            false => Deserialize::deserialize(deserializer).map(Self),
        }
    }
}
