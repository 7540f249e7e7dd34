//! Why a command did not succeed, and the exit status that says so.

use std::fmt::Display;
use std::process::ExitCode;

use anyhow::anyhow;
use holdgate_registry::ControlError;

#[derive(Debug)]
pub(crate) struct Failure {
    status: u8,
    error: anyhow::Error,
}

impl Failure {
    pub(crate) fn failed(error: impl Into<anyhow::Error>) -> Self {
        Self { status: 1, error: error.into() }
    }

    /// Bad usage, or a bad file.
    pub(crate) fn input(error: impl Into<anyhow::Error>) -> Self {
        Self { status: 2, error: error.into() }
    }

    pub(crate) fn from_control(error: ControlError) -> Self {
        match error {
            ControlError::Config(_) | ControlError::BadValue(_) => Self::input(error),
            _ => Self::failed(error),
        }
    }

    /// Fails with status 3 unless the result is the one that `--require` asked for.
    pub(crate) fn require<T: PartialEq + Display>(wanted: Option<T>, got: T) -> Result<(), Self> {
        match wanted.filter(|wanted| *wanted != got) {
            Some(wanted) => {
                Err(Self { status: 3, error: anyhow!("the result is `{got}`, not `{wanted}`") })
            }
            None => Ok(()),
        }
    }

    pub(crate) fn report(self) -> ExitCode {
        crate::output::notice(format_args!("error: {:#}", self.error));
        ExitCode::from(self.status)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::failed(error)
    }
}
