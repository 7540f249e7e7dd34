//! Reads the configuration file into checked settings, and defines the routing snapshot that the
//! gateway reads.
//!
//! Each TOML table has a module of its own. `file` gathers them as written, and `settings` checks
//! them against each other and the environment.
//!
//! ```
//! use holdgate_config::ConfigFile;
//!
//! let text = "[routes.support]\nmodel = \"openai/gpt-6-luna\"";
//! let settings = ConfigFile::parse("holdgate.toml".as_ref(), text)?.settings(&|_| None)?;
//! assert_eq!(settings.routes["support"].model.split(), ("openai", "gpt-6-luna"));
//! # Ok::<(), holdgate_config::ConfigError>(())
//! ```

mod auth;
mod browser;
mod file;
mod judge;
mod key;
mod keyring;
mod preset;
mod provider;
mod route;
mod routing;
mod server;
mod settings;
mod source;
mod text;
mod tls;
mod upstream;
mod value;
mod webhook;

pub use auth::Auth;
pub use browser::{SESSION_COOKIE, comes_from_a_web_page, host_of, names_another_machine};
pub use file::ConfigFile;
pub use file::billing::BillingAccess;
pub use judge::Judge;
pub use key::{ClientKey, KeyDigest, KeySettings, RateLimit, SpendLimit};
pub use keyring::{Keyring, Validity};
pub use provider::Provider;
pub use route::{FallbackCause, RouteSettings, TaskFrom};
pub use routing::{Mirror, Route, Routing, Split, SplitArm, StandIn};
pub use server::{AdminAccess, Durability, LogFormat, Server, WhenLedgerFull};
pub use settings::Settings;
pub use source::{ConfigError, Env, did_you_mean};
pub use text::read_text;
pub use tls::client_tls;
pub use upstream::Upstream;
pub use webhook::{Topic, Webhook};
