//! Finds the config file that a command works from.

use std::path::{Path, PathBuf};

use holdgate_config::{ConfigError, ConfigFile};

#[derive(Clone, Default, clap::Args)]
pub(crate) struct ConfigArg {
    /// The config file [default: holdgate.toml]
    #[arg(long = "config", global = true, value_name = "FILE")]
    given: Option<PathBuf>,
}

impl ConfigArg {
    pub(crate) fn path(&self) -> &Path {
        self.given.as_deref().unwrap_or(Path::new(ConfigFile::DEFAULT_PATH))
    }

    /// Whether no file was named, and the default one does not exist.
    pub(crate) fn is_absent(&self) -> bool {
        self.given.is_none() && self.path().symlink_metadata().is_err()
    }

    /// Reads the config file. An absent one reads as empty.
    pub(crate) fn read(&self) -> Result<ConfigFile, ConfigError> {
        match self.is_absent() {
            true => ConfigFile::parse(self.path(), ""),
            false => ConfigFile::read(self.path()),
        }
    }
}

pub(crate) fn env(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
