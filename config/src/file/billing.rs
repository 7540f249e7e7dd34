//! What `holdgate reconcile --fetch` needs to read a provider's cost report.

use std::path::PathBuf;

use holdgate_pricing::Catalog;
use holdgate_protocol::Api;
use secrecy::SecretString;

use super::ConfigFile;
use crate::source::{ConfigError, Env};

/// Where a provider's cost report is, and the key that opens it.
#[derive(Debug)]
#[non_exhaustive]
pub struct BillingAccess {
    pub base_url: String,
    pub admin_key: SecretString,
    pub ca_file: Option<PathBuf>,
    /// Whether the report has Anthropic's shape. Otherwise it has OpenAI's.
    pub is_anthropic: bool,
}

impl ConfigFile {
    /// Reads the admin key and no other secret. The server never reads that key, so it need not be
    /// in the server's environment.
    pub fn billing_access(&self, name: &str, env: Env<'_>) -> Result<BillingAccess, ConfigError> {
        let at = ["providers", name, "admin_key_env"];
        let mut raw = self.tables.providers.get(name).cloned().unwrap_or_default();
        let Some(variable) = raw.admin_key_env.take() else {
            let message = format!(
                "`--fetch` needs `admin_key_env` under `[providers.{name}]`, naming the variable \
                 that holds the provider's admin key"
            );
            return Err(self.source.error(&at, message));
        };
        raw.api_key_env = None;
        let (provider, api) = raw.check(name, &self.source, env, &Catalog::built_in())?;
        if !["", "openai", "anthropic"].contains(&provider.preset.name) {
            let message = "only OpenAI's and Anthropic's cost reports can be fetched; download \
                           this provider's, and pass the file";
            return Err(self.source.error(&at, message));
        }
        Ok(BillingAccess {
            base_url: provider.base_url(),
            admin_key: self.source.secret(env, &at, &variable)?,
            ca_file: raw.ca_file.map(|file| self.source.resolve(&file)),
            is_anthropic: api == Api::Messages,
        })
    }
}
