//! Why a request was not carried out. Nothing has changed after any of these, unless it says so.

use holdgate_config::{ConfigError, did_you_mean};
use holdgate_ledger::LedgerError;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    WrongState(String),
    #[error("{0}")]
    BadValue(String),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("the ledger holds a decision that this release cannot read ({0}); upgrade holdgate")]
    Unreadable(#[from] serde_json::Error),
}

pub type Result<T, E = ControlError> = std::result::Result<T, E>;

impl ControlError {
    pub fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a String>) -> Self {
        let hint = did_you_mean(name, known.map(String::as_str));
        Self::NotFound(format!("there is no {kind} `{name}`; {hint}"))
    }
}

impl From<tokio::task::JoinError> for ControlError {
    fn from(_: tokio::task::JoinError) -> Self {
        LedgerError::Closed.into()
    }
}
