//! The file as written: well-formed, but not yet checked against the environment.

pub(crate) mod billing;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use holdgate_economics::Contract;
use holdgate_holdout::plan::PlanSpec;
use holdgate_pricing::{Catalog, Price, PriceBook};
use serde::Deserialize;

use crate::judge::RawJudge;
use crate::key::RawKey;
use crate::provider::RawProvider;
use crate::route::RouteSettings;
use crate::server::{AdminAccess, RawServer};
use crate::source::{ConfigError, Env, Source};
use crate::text::read_text;
use crate::webhook::RawWebhook;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tables {
    pub(crate) server: RawServer,
    pub(crate) providers: BTreeMap<String, RawProvider>,
    pub(crate) prices: BTreeMap<String, Price>,
    pub(crate) keys: BTreeMap<String, RawKey>,
    pub(crate) routes: BTreeMap<String, RouteSettings>,
    pub(crate) experiments: BTreeMap<String, PlanSpec>,
    pub(crate) contracts: BTreeMap<String, Contract>,
    pub(crate) judges: BTreeMap<String, RawJudge>,
    pub(crate) webhooks: BTreeMap<String, RawWebhook>,
}

#[derive(Debug)]
pub struct ConfigFile {
    pub(crate) source: Source,
    pub(crate) tables: Tables,
}

impl ConfigFile {
    pub const DEFAULT_PATH: &str = "holdgate.toml";

    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let text = read_text(path).map_err(|error| {
            let hint = match error.kind() {
                io::ErrorKind::NotFound => "; `holdgate init` writes a starter file",
                _ => "",
            };
            Source::whole_file_error(path, format!("cannot be read: {error}{hint}"))
        })?;
        Self::parse(path, &text)
    }

    /// Parses `text` as if it were the file at `path`, which errors name and relative paths start
    /// from.
    pub fn parse(path: &Path, text: &str) -> Result<Self, ConfigError> {
        let source = Source { path: path.into(), text: text.into() };
        let tables = toml::from_str(text).map_err(|error| source.syntax_error(&error))?;
        Ok(Self { source, tables })
    }

    /// Puts values from the command line in place of the file's.
    pub fn overridden(
        mut self,
        listen: Option<String>,
        admin: Option<String>,
        data_dir: Option<PathBuf>,
    ) -> Self {
        let server = &mut self.tables.server;
        server.listen = listen.or(server.listen.take());
        server.admin = admin.or(server.admin.take());
        server.data_dir =
            data_dir.map(|dir| std::path::absolute(&dir).unwrap_or(dir)).or(server.data_dir.take());
        self
    }

    pub fn admin_access(&self, env: Env<'_>) -> Result<AdminAccess, ConfigError> {
        self.tables.server.admin_access(&self.source, env)
    }

    /// Where `holdgate prices --update` keeps a catalog that replaces the built-in one.
    pub fn catalog_path(&self) -> PathBuf {
        self.source.resolve(Path::new("holdgate-prices.json"))
    }

    /// The `[prices]` tables, by the name they were given.
    pub fn own_prices(&self) -> &BTreeMap<String, Price> {
        &self.tables.prices
    }

    /// The `[routes]` tables, which are not yet checked against the providers.
    pub fn routes(&self) -> &BTreeMap<String, RouteSettings> {
        &self.tables.routes
    }

    /// The checked contracts by agent. Checking them needs nothing from the environment.
    pub fn contracts(&self) -> Result<&BTreeMap<String, Contract>, ConfigError> {
        for (agent, contract) in &self.tables.contracts {
            contract.check(agent).map_err(|error| {
                self.source
                    .error(&["contracts", agent, error.key], format!("contract `{agent}`: {error}"))
            })?;
        }
        Ok(&self.tables.contracts)
    }

    pub fn price_book(&self) -> Result<PriceBook, ConfigError> {
        let path = self.catalog_path();
        let unusable = |problem: String| {
            Source::whole_file_error(&path, format!("{problem}; delete it to use built-in prices"))
        };
        let catalog = match read_text(&path) {
            Ok(text) => Catalog::parse(text).map_err(|error| unusable(error.to_string()))?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Catalog::built_in(),
            Err(error) => return Err(unusable(error.to_string())),
        };
        let mut book = PriceBook::new(self.tables.prices.clone(), Arc::new(catalog));
        for (name, provider) in &self.tables.providers {
            if let Some(discount) = provider.discount(name, &self.source)? {
                book.set_discount(name, discount);
            }
        }
        Ok(book)
    }
}
