//! What a vendor's models are known to refuse, told from their names.

mod adapt;
mod history;
mod refusals;

use std::ops::RangeInclusive;

pub(crate) use self::adapt::adapted;
pub(crate) use self::history::lacks_its_thinking;

/// Whose servers a provider is, as far as that changes what a request may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Vendor {
    OpenAi,
    Anthropic,
    Google,
    Mistral,
    OpenRouter,
    /// A server for open models, which renders each prompt with the model's own chat template.
    Local,
    #[default]
    Other,
}

/// How hard a model thinks. All three APIs use these words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    ExtraHigh,
    Max,
}

/// Each effort with its name, and the thinking budget in tokens that stands for it.
const EFFORTS: [(Effort, &str, u64); 7] = [
    (Effort::None, "none", 0),
    (Effort::Minimal, "minimal", 1024),
    (Effort::Low, "low", 2048),
    (Effort::Medium, "medium", 8192),
    (Effort::High, "high", 16_384),
    (Effort::ExtraHigh, "xhigh", 32_000),
    (Effort::Max, "max", 48_000),
];

impl Effort {
    pub(crate) fn named(name: &str) -> Option<Self> {
        EFFORTS.iter().find(|it| it.1 == name).map(|it| it.0)
    }

    pub(crate) fn name(self) -> &'static str {
        EFFORTS[self as usize].1
    }

    pub(crate) fn budget(self) -> u64 {
        EFFORTS[self as usize].2
    }

    /// The effort for a thinking budget, among the three that every reasoning model takes.
    pub(crate) fn of_budget(tokens: u64) -> Self {
        let reached = [Self::High, Self::Medium].into_iter().find(|it| tokens >= it.budget());
        reached.unwrap_or(Self::Low)
    }
}

/// A model's major and minor version.
type Version = (u8, u8);

#[derive(Clone, Debug, Default, PartialEq)]
enum Family {
    /// One of OpenAI's models that do not reason.
    PlainGpt,
    /// One of OpenAI's reasoning models. The `o` series has version 0.
    ReasoningGpt(Version),
    Claude(Version),
    Gemini(Version),
    #[default]
    Unknown,
}

/// What is known of one model at one provider. An unknown model takes everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quirks {
    pub(crate) vendor: Vendor,
    family: Family,
    /// The least and the greatest effort that the model takes, if it is known to take any.
    efforts: Option<RangeInclusive<Effort>>,
    /// The most tokens that one reply may have.
    pub(crate) longest_reply: Option<u64>,
    lacks_chat: bool,
    /// Whether it refuses stop sequences while it reasons.
    refuses_stop_sequences: bool,
    refuses_forced_calls: bool,
}

/// Reads the first number in a name, such as `5.4` or `4-5`. A date is no version.
fn version_in(name: &str) -> Option<Version> {
    let parts = name.split(['-', '.', '@', ':']).skip_while(|it| it.parse::<u8>().is_err());
    let mut numbers = parts.map(|part| part.parse().ok().filter(|_| part.len() == 1));
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

impl Quirks {
    /// For [`Vendor::Other`], the model's name alone says whose it is.
    pub fn of(vendor: Vendor, model: &str) -> Self {
        let model = model.strip_prefix("ft:").unwrap_or(model);
        let is_at = |owner| vendor == owner || vendor == Vendor::Other;
        let known = match model.as_bytes() {
            [b'o', b'1'..=b'9', ..] if is_at(Vendor::OpenAi) => Self::reasoning_gpt((0, 0), model),
            [b'g', b'p', b't', b'-', b'1'..=b'9', ..] if is_at(Vendor::OpenAi) => Self::gpt(model),
            _ if model.starts_with("claude-") && is_at(Vendor::Anthropic) => Self::claude(model),
            _ if model.starts_with("gemini-") && is_at(Vendor::Google) => Self::gemini(model),
            _ => Self::default(),
        };
        Self { vendor: if vendor == Vendor::Other { known.vendor } else { vendor }, ..known }
    }

    fn gpt(model: &str) -> Self {
        let longest_reply = match version_in(model).filter(|_| !model.starts_with("gpt-4o")) {
            Some(version) if version >= (5, 0) && !model.contains("-chat") => {
                return Self::reasoning_gpt(version, model);
            }
            Some((5.., _)) => return Self { vendor: Vendor::OpenAi, ..Self::default() },
            Some((4, 1)) => Some(32_768),
            _ => model.starts_with("gpt-4o").then_some(16_384),
        };
        Self { vendor: Vendor::OpenAi, family: Family::PlainGpt, longest_reply, ..Self::default() }
    }

    fn reasoning_gpt(version: Version, model: &str) -> Self {
        let lacks_chat = model.split(['-', ':']).any(|word| matches!(word, "pro" | "codex"));
        let always_reasons =
            model.contains("-astra") || (version >= (6, 1) && model.contains("-sol"));
        let least = match version {
            _ if lacks_chat || always_reasons => Effort::Low,
            (0, _) => Effort::Low,
            (5, 0) => Effort::Minimal,
            _ => Effort::None,
        };
        let greatest = match version {
            (0, _) | (5, ..=1) => Effort::High,
            (5, ..=5) => Effort::ExtraHigh,
            _ => Effort::Max,
        };
        Self {
            vendor: Vendor::OpenAi,
            family: Family::ReasoningGpt(version),
            efforts: Some(least..=greatest),
            longest_reply: Some(if version.0 == 0 { 100_000 } else { 128_000 }),
            lacks_chat,
            refuses_stop_sequences: !model.starts_with("o1") && !model.starts_with("o3-mini"),
            refuses_forced_calls: false,
        }
    }

    fn claude(model: &str) -> Self {
        let Some(version) = version_in(model) else {
            return Self { vendor: Vendor::Anthropic, ..Self::default() };
        };
        let (is_opus, is_haiku) = (model.contains("opus"), model.contains("haiku"));
        let longest_reply = match version {
            (..=2, _) | (3, ..=4) => 4096,
            (3, 5) => 8192,
            (4, ..=1) if is_opus => 32_000,
            (3, _) | (4, ..=5) => 64_000,
            _ => 128_000,
        };
        let always_thinks =
            (version >= (5, 5) && !is_haiku) || model.contains("fable") || model.contains("mythos");
        let least = if always_thinks { Effort::Low } else { Effort::None };
        let efforts = match version {
            (4, 5) if is_opus => Some(least..=Effort::High),
            _ => (version >= (4, 6)).then_some(least..=Effort::Max),
        };
        let (family, longest_reply) = (Family::Claude(version), Some(longest_reply));
        let refuses_forced_calls = always_thinks && version >= (5, 1);
        Self {
            vendor: Vendor::Anthropic,
            family,
            efforts,
            longest_reply,
            refuses_forced_calls,
            ..Self::default()
        }
    }

    fn gemini(model: &str) -> Self {
        let version = version_in(model);
        let can_stop_thinking = version == Some((2, 5)) && model.contains("flash");
        let least = if can_stop_thinking { Effort::None } else { Effort::Low };
        Self {
            vendor: Vendor::Google,
            // A name without a version, such as `gemini-flash-latest`, is a recent model's.
            family: Family::Gemini(version.unwrap_or((3, 0))),
            efforts: Some(least..=Effort::High),
            ..Self::default()
        }
    }

    /// Whether the model is served through Responses alone.
    pub fn lacks_chat(&self) -> bool {
        self.lacks_chat
    }

    /// Whether parts of a prompt may carry OpenAI's `prompt_cache_breakpoint`.
    pub(crate) fn takes_cache_breakpoints(&self) -> bool {
        matches!(self.family, Family::ReasoningGpt(version) if version >= (5, 6))
    }

    /// Whether a system message may follow a user's. Many chat templates raise an error on one.
    pub(crate) fn takes_late_system_messages(&self) -> bool {
        !matches!(self.vendor, Vendor::Local | Vendor::Mistral | Vendor::Google)
    }

    /// Whether one of OpenAI's reasoning models reasons on a request that names no effort.
    fn reasons_unasked(&self) -> bool {
        self.nearest_effort(Effort::None) != Some(Effort::None)
            || matches!(self.family, Family::ReasoningGpt(version) if version > (5, 4))
    }

    /// The effort that the model takes which is nearest to `wanted`.
    fn nearest_effort(&self, wanted: Effort) -> Option<Effort> {
        let (least, greatest) = self.efforts.clone()?.into_inner();
        Some(match wanted.clamp(least, greatest) {
            Effort::Minimal if least != Effort::Minimal => Effort::Low,
            Effort::ExtraHigh if self.family == Family::Claude((4, 6)) => Effort::High,
            effort => effort,
        })
    }
}
