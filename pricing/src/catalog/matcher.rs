//! Conditions on a lower-cased model name or URL.

use std::sync::OnceLock;

use regex_lite::Regex;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Matcher {
    Equals(Box<str>),
    StartsWith(Box<str>),
    EndsWith(Box<str>),
    Contains(Box<str>),
    Regex(Box<LazyRegex>),
    Any(Box<[Matcher]>),
    /// Matches if every condition does. It stops at the first that fails, so a cheap test in front
    /// keeps a regex uncompiled.
    All(Box<[Matcher]>),
    Not(Box<Matcher>),
}

#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct LazyRegex {
    pattern: Box<str>,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

impl Matcher {
    pub(super) fn matches(&self, name: &str) -> bool {
        match self {
            Self::Equals(text) => name == &**text,
            Self::StartsWith(text) => name.starts_with(&**text),
            Self::EndsWith(text) => name.ends_with(&**text),
            Self::Contains(text) => name.contains(&**text),
            Self::Regex(regex) => {
                let compiled = regex.compiled.get_or_init(|| Regex::new(&regex.pattern).ok());
                compiled.as_ref().is_some_and(|regex| regex.is_match(name))
            }
            Self::Any(matchers) => matchers.iter().any(|matcher| matcher.matches(name)),
            Self::All(matchers) => matchers.iter().all(|matcher| matcher.matches(name)),
            Self::Not(matcher) => !matcher.matches(name),
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self {
            Self::Equals(text)
            | Self::StartsWith(text)
            | Self::EndsWith(text)
            | Self::Contains(text) => match text.to_lowercase() == **text {
                true => Ok(()),
                false => Err(format!("`{text}` can never match; write it in lower case")),
            },
            Self::Regex(regex) => Regex::new(&regex.pattern)
                .map(drop)
                .map_err(|error| format!("`{}` is not a usable regex: {error}", regex.pattern)),
            Self::Any(matchers) | Self::All(matchers) if matchers.is_empty() => {
                Err("`any` and `all` need at least one condition".into())
            }
            Self::Any(matchers) | Self::All(matchers) => matchers.iter().try_for_each(Self::check),
            Self::Not(matcher) => matcher.check(),
        }
    }
}
