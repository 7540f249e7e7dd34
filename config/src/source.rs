//! Errors that point at a line of the file. They never quote the line, which may hold a pasted key.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use secrecy::SecretString;
use toml::de::DeTable;

/// Reads an environment variable.
pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    path: PathBuf,
    line: Option<usize>,
    message: String,
}

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.path.display(), self.message),
            None => write!(f, "{}: {}", self.path.display(), self.message),
        }
    }
}

/// `did you mean …?` for the known name that is nearest, or else a list of them.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let name: String = name.to_lowercase().chars().take(64).collect();
    let likeness = |other: &str| strsim::jaro_winkler(&name, &other.to_lowercase());
    match known.iter().max_by(|left, right| likeness(left).total_cmp(&likeness(right))) {
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("choose from `{}`", known[..known.len().min(30)].join("`, `")),
        None => "there are none".into(),
    }
}

/// Serde's words for a value of the wrong kind quote the value, and name Rust's types.
fn wrong_kind(message: &str) -> Option<String> {
    let (_, expected) = message.strip_prefix("invalid ")?.rsplit_once(", expected ")?;
    let expected = match expected {
        "u32" | "u64" | "usize" => "a whole number that is not negative, without quotes",
        "a nonzero u32" => "a whole number above 0, without quotes",
        "f64" => "a number, without quotes",
        "a boolean" => "true or false, without quotes",
        "a string" | "path string" => "text in quotes",
        "a sequence" => "a list in square brackets",
        _ if expected == "a map" || expected.starts_with("struct ") => "a table",
        _ => expected,
    };
    Some(format!("this value must be {expected}"))
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

impl Source {
    pub(crate) fn whole_file_error(path: &Path, message: impl Display) -> ConfigError {
        ConfigError { path: path.into(), line: None, message: message.to_string() }
    }

    /// Points at the deepest part of the key path that the file has.
    pub(crate) fn error(&self, keys: &[&str], message: impl Display) -> ConfigError {
        let document = DeTable::parse(&self.text).ok();
        let mut table = document.as_ref().map(|document| document.get_ref());
        let mut offset = None;
        for key in keys {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(*key)) else {
                break;
            };
            (offset, table) = (Some(key.span().start), value.get_ref().as_table());
        }
        self.error_at(offset, message.to_string())
    }

    pub(crate) fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        let text = error.message();
        // Serde quotes the unknown name first, then the known ones.
        let mut quoted = text.split('`').skip(1).step_by(2);
        let message = match (text.split(" `").next(), quoted.next()) {
            (Some("unknown field"), Some(key)) if key.starts_with(char::is_numeric) => {
                format!("unknown key `{key}`; a name with a dot needs quotes, as in \"gpt-4.1\"")
            }
            (Some("unknown field"), Some(key)) => {
                format!("unknown key `{key}`; {}", did_you_mean(key, quoted))
            }
            (Some("unknown variant"), Some(value)) => {
                format!("unknown value `{value}`; {}", did_you_mean(value, quoted))
            }
            (Some("missing field"), Some(key)) => format!("this table needs the key `{key}`"),
            _ => wrong_kind(text).unwrap_or_else(|| text.into()),
        };
        self.error_at(error.span().map(|span| span.start), message)
    }

    fn error_at(&self, offset: Option<usize>, message: String) -> ConfigError {
        let line_of = |offset| self.text.bytes().take(offset).filter(|b| *b == b'\n').count() + 1;
        ConfigError { path: self.path.clone(), line: offset.map(line_of), message }
    }

    /// A path as the file means it: relative to its own folder.
    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    /// The value of the variable that a `…_env` key names.
    pub(crate) fn secret(
        &self,
        env: Env<'_>,
        keys: &[&str],
        variable: &str,
    ) -> Result<SecretString, ConfigError> {
        let key = keys.last().copied().unwrap_or_default();
        let is_plainly_a_name = variable.len() <= 64
            && variable.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        let problem = match env(variable).as_deref().map(str::trim) {
            Some(value) if value.bytes().any(|byte| !(b' '..=b'~').contains(&byte)) => {
                format!("the variable that `{key}` names holds more than printable ASCII")
            }
            Some(value) if !value.is_empty() => return Ok(value.into()),
            _ if is_plainly_a_name => {
                format!("`{key}` names ${variable}, which is unset or empty; export it first")
            }
            _ => format!(
                "the variable that `{key}` names is unset; write the variable's name here, never \
                 the secret itself"
            ),
        };
        Err(self.error(keys, problem))
    }
}
