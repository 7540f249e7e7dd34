//! `[server]`: listeners, storage and limits.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use holdgate_holdout::Span;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::browser::origin;
use crate::key::KeyDigest;
use crate::source::{ConfigError, Env, Source};
use crate::tls::TlsFiles;
use crate::value::{timeout, web_url};

const SHORTEST_RETENTION: Duration = Duration::from_hours(24);

const DEFAULT_TOKEN_VARIABLE: &str = "HOLDGATE_ADMIN_TOKEN";
const DEFAULT_VIEWER_VARIABLE: &str = "HOLDGATE_VIEWER_TOKEN";
const DEFAULT_TEXT_KEY_VARIABLE: &str = "HOLDGATE_TEXT_KEY";
const SHORTEST_TEXT_KEY: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Durability {
    /// A call is on disk within 50 ms of its end.
    #[default]
    Batched,
    /// A call is on disk before its reply's last byte is sent.
    Confirmed,
}

/// What becomes of new calls once `ledger_buffer_mib` of them wait for the disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhenLedgerFull {
    #[default]
    Refuse,
    /// The calls go unrecorded, which makes spend and running tests incomplete.
    Serve,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RawServer {
    pub(crate) listen: Option<String>,
    pub(crate) admin: Option<String>,
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) default_provider: Option<String>,
    database_url_env: Option<String>,
    replica_timeout: Option<Span>,
    retention: Option<Span>,
    threads: Option<usize>,
    durability: Durability,
    when_ledger_full: WhenLedgerFull,
    ledger_buffer_mib: Option<usize>,
    admin_token_env: Option<String>,
    viewer_token_env: Option<String>,
    text_key_env: Option<String>,
    shadow_queue_mib: Option<usize>,
    shadow_concurrency: Option<usize>,
    allow_anonymous: bool,
    pub(crate) require_key: bool,
    allowed_origins: Vec<String>,
    tls: Option<TlsFiles>,
    admin_tls: Option<TlsFiles>,
    task_url: Option<String>,
    log_format: LogFormat,
    max_body_mib: Option<usize>,
    request_buffer_mib: Option<usize>,
    max_nesting: Option<usize>,
    max_connections: Option<usize>,
    header_timeout: Option<Span>,
    send_timeout: Option<Span>,
    drain_timeout: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    pub data_dir: PathBuf,
    /// The PostgreSQL that this server shares with its replicas.
    pub database_url: Option<SecretString>,
    pub replica_timeout: Duration,
    /// How long single calls are kept; `None` keeps them for good.
    pub retention: Option<Span>,
    pub threads: usize,
    pub durability: Durability,
    pub when_ledger_full: WhenLedgerFull,
    pub ledger_buffer_bytes: usize,
    pub admin_token: Option<KeyDigest>,
    /// This token reads all that the admin token reads, and changes nothing.
    pub viewer_token: Option<KeyDigest>,
    /// The secret that encrypts the pairs which a shadow test keeps for review.
    pub text_key: Option<SecretString>,
    /// The memory for the requests and replies that wait to be mirrored or compared.
    pub shadow_queue_bytes: usize,
    /// How many calls each shadow test mirrors at once.
    pub shadow_concurrency: usize,
    pub allow_anonymous: bool,
    /// The web pages that may call the clients' listener, as browsers name them in `Origin`.
    pub allowed_origins: Vec<String>,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub admin_tls: Option<Arc<rustls::ServerConfig>>,
    /// Where a job is shown in the user's own system, with `{task}` for its id.
    pub task_url: Option<String>,
    pub log_format: LogFormat,
    pub max_body_bytes: usize,
    /// The memory budget for all that the gateway holds, unpacks or parses for open requests.
    pub request_buffer_bytes: usize,
    pub max_nesting: usize,
    pub max_connections: usize,
    /// The longest wait on an idle connection, for a request's headers, and for more of its body.
    pub header_timeout: Duration,
    /// How long a client may take none of its reply.
    pub send_timeout: Duration,
    pub drain_timeout: Duration,
}

/// What a command needs to reach the server that runs on this file.
#[derive(Debug)]
pub struct AdminAccess {
    pub url: String,
    pub token: Option<SecretString>,
    /// The listener's own certificate, which the command trusts beside the system's roots.
    pub certificate: Option<PathBuf>,
}

fn address(source: &Source, key: &str, text: &str) -> Result<SocketAddr, ConfigError> {
    text.to_socket_addrs().ok().and_then(Iterator::min).ok_or_else(|| {
        let message = format!("`{key}`: `{text}` is no address; write one such as 127.0.0.1:4000");
        source.error(&["server", key], message)
    })
}

/// The variable that the file names, or else the usual one where that is set.
fn variable_of<'a>(env: Env<'_>, named: &'a Option<String>, usual: &'a str) -> Option<&'a str> {
    named.as_deref().or(env(usual).filter(|token| !token.trim().is_empty()).map(|_| usual))
}

impl RawServer {
    fn admin_address(&self, source: &Source) -> Result<SocketAddr, ConfigError> {
        address(source, "admin", self.admin.as_deref().unwrap_or("127.0.0.1:4001"))
    }

    fn token(&self, source: &Source, env: Env<'_>) -> Result<Option<SecretString>, ConfigError> {
        let variable = variable_of(env, &self.admin_token_env, DEFAULT_TOKEN_VARIABLE);
        variable.map(|name| source.secret(env, &["server", "admin_token_env"], name)).transpose()
    }

    fn viewer_token(
        &self,
        source: &Source,
        env: Env<'_>,
    ) -> Result<Option<KeyDigest>, ConfigError> {
        let keys = &["server", "viewer_token_env"];
        let Some(name) = variable_of(env, &self.viewer_token_env, DEFAULT_VIEWER_VARIABLE) else {
            return Ok(None);
        };
        let digest = |token: SecretString| KeyDigest::of(token.expose_secret());
        let viewer = digest(source.secret(env, keys, name)?);
        let problem = match self.token(source, env)?.map(digest) {
            None => {
                "without an admin token anyone may change anything; export HOLDGATE_ADMIN_TOKEN"
            }
            Some(admin) if admin == viewer => "it equals the admin token; choose another",
            Some(_) => return Ok(Some(viewer)),
        };
        Err(source.error(keys, format!("${name} holds a read-only token, but {problem}")))
    }

    fn text_key(&self, source: &Source, env: Env<'_>) -> Result<Option<SecretString>, ConfigError> {
        let keys = &["server", "text_key_env"];
        let Some(name) = variable_of(env, &self.text_key_env, DEFAULT_TEXT_KEY_VARIABLE) else {
            return Ok(None);
        };
        let key = source.secret(env, keys, name)?;
        if key.expose_secret().len() >= SHORTEST_TEXT_KEY {
            return Ok(Some(key));
        }
        let problem = "must hold at least 32 bytes; `openssl rand -hex 32` makes such a key";
        Err(source.error(keys, format!("the text key in ${name} {problem}")))
    }

    fn database_url(
        &self,
        source: &Source,
        env: Env<'_>,
    ) -> Result<Option<SecretString>, ConfigError> {
        let Some(variable) = &self.database_url_env else { return Ok(None) };
        let keys = ["server", "database_url_env"];
        let url = source.secret(env, &keys, variable)?;
        match url.expose_secret().split_once("://") {
            Some(("postgres" | "postgresql", _)) => Ok(Some(url)),
            _ => Err(source.error(
                &keys,
                "the variable that `database_url_env` names must hold a URL that starts with postgres://",
            )),
        }
    }

    pub(crate) fn admin_access(
        &self,
        source: &Source,
        env: Env<'_>,
    ) -> Result<AdminAccess, ConfigError> {
        let mut address = self.admin_address(source)?;
        if address.ip().is_unspecified() {
            let (v4, v6) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
            address.set_ip(if address.is_ipv4() { v4 } else { v6 });
        }
        let scheme = if self.admin_tls.is_some() { "https" } else { "http" };
        Ok(AdminAccess {
            url: format!("{scheme}://{address}"),
            token: self.token(source, env)?,
            certificate: self.admin_tls.as_ref().map(|files| source.resolve(&files.cert_file)),
        })
    }

    pub(crate) fn check(
        &self,
        source: &Source,
        env: Env<'_>,
        has_keys: bool,
    ) -> Result<Server, ConfigError> {
        let count = |key, given: Option<usize>, default, most| match given.unwrap_or(default) {
            count if (1..=most).contains(&count) => Ok(count),
            _ => Err(source.error(&["server", key], format!("`{key}` must be from 1 to {most}"))),
        };
        let tls = |key, files: &Option<TlsFiles>| {
            let loaded = files.as_ref().map(|files| files.load(source)).transpose();
            loaded.map_err(|problem| source.error(&["server", key], problem))
        };
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let data_dir = self.data_dir.as_deref().unwrap_or(Path::new("holdgate-data"));
        let max_body_mib = count("max_body_mib", self.max_body_mib, 64, 2047)?;
        let request_buffer_mib =
            count("request_buffer_mib", self.request_buffer_mib, max_body_mib.max(512), 1 << 20)?;
        if request_buffer_mib < max_body_mib {
            let message = format!(
                "`request_buffer_mib` must hold one request of `max_body_mib`, {max_body_mib}; \
                 raise the first or lower the second"
            );
            return Err(source.error(&["server", "request_buffer_mib"], message));
        }
        let server = Server {
            listen: address(source, "listen", self.listen.as_deref().unwrap_or("127.0.0.1:4000"))?,
            admin: self.admin_address(source)?,
            data_dir: source.resolve(data_dir),
            database_url: self.database_url(source, env)?,
            replica_timeout: timeout(
                source,
                &["server", "replica_timeout"],
                self.replica_timeout,
                30,
            )?,
            retention: self.retention,
            threads: count("threads", self.threads, cores.min(1024), 1024)?,
            durability: self.durability,
            when_ledger_full: self.when_ledger_full,
            ledger_buffer_bytes: count("ledger_buffer_mib", self.ledger_buffer_mib, 64, 2047)?
                << 20,
            admin_token: self.token(source, env)?.map(|it| KeyDigest::of(it.expose_secret())),
            viewer_token: self.viewer_token(source, env)?,
            text_key: self.text_key(source, env)?,
            shadow_queue_bytes: count("shadow_queue_mib", self.shadow_queue_mib, 64, 2047)? << 20,
            shadow_concurrency: count("shadow_concurrency", self.shadow_concurrency, 64, 4096)?,
            allow_anonymous: self.allow_anonymous,
            allowed_origins: (self.allowed_origins.iter().map(|text| origin(text, has_keys)))
                .collect::<Result<_, _>>()
                .map_err(|problem| source.error(&["server", "allowed_origins"], problem))?,
            tls: tls("tls", &self.tls)?,
            admin_tls: tls("admin_tls", &self.admin_tls)?,
            task_url: self.task_url.clone(),
            log_format: self.log_format,
            max_body_bytes: max_body_mib << 20,
            request_buffer_bytes: request_buffer_mib.saturating_mul(1 << 20),
            max_nesting: count("max_nesting", self.max_nesting, 128, 10_000)?,
            max_connections: count("max_connections", self.max_connections, 10_000, 1_000_000)?,
            header_timeout: timeout(
                source,
                &["server", "header_timeout"],
                self.header_timeout,
                75,
            )?,
            send_timeout: timeout(source, &["server", "send_timeout"], self.send_timeout, 300)?,
            drain_timeout: timeout(source, &["server", "drain_timeout"], self.drain_timeout, 300)?,
        };
        let listeners = [
            (
                "listen",
                server.listen,
                has_keys,
                "add a `[keys.NAME]` table or `server.require_key = true`",
            ),
            ("admin", server.admin, server.admin_token.is_some(), "export HOLDGATE_ADMIN_TOKEN"),
        ];
        for (key, address, is_guarded, remedy) in listeners {
            if !(address.ip().is_loopback() || is_guarded || self.allow_anonymous) {
                let message = format!(
                    "anyone who can reach {address} could use it; {remedy}, or set \
                     `server.allow_anonymous = true`"
                );
                return Err(source.error(&["server", key], message));
            }
        }
        if (self.durability, self.when_ledger_full)
            == (Durability::Confirmed, WhenLedgerFull::Serve)
        {
            let message = "`durability = \"confirmed\"` completes no call that is not on disk, so \
                           it cannot serve unrecorded ones; remove one of the two keys";
            return Err(source.error(&["server", "when_ledger_full"], message));
        }
        if self.retention.is_some_and(|it| it.duration() < SHORTEST_RETENTION) {
            let message = "`retention` must be at least `1d`; leave it out to keep every call";
            return Err(source.error(&["server", "retention"], message));
        }
        let is_a_link = |url: &String| {
            url.contains("{task}")
                && web_url(&url.replace("{task}", "id").replace('#', "/")).is_some()
        };
        if !self.task_url.as_ref().is_none_or(is_a_link) {
            let message = "`task_url` must be an http or https URL with `{task}` in it";
            return Err(source.error(&["server", "task_url"], message));
        }
        if server.listen == server.admin && server.listen.port() != 0 {
            return Err(source.error(&["server", "admin"], "`admin` and `listen` must differ"));
        }
        Ok(server)
    }
}

impl Server {
    /// The first key that differs from `running` and that a reload cannot apply.
    pub fn key_needing_restart(&self, running: &Self) -> Option<&'static str> {
        let [url, running_url] =
            [self, running].map(|it| it.database_url.as_ref().map(ExposeSecret::expose_secret));
        let changes = [
            ("database_url_env", url != running_url),
            ("replica_timeout", self.replica_timeout != running.replica_timeout),
            ("listen", self.listen != running.listen),
            ("admin", self.admin != running.admin),
            ("data_dir", self.data_dir != running.data_dir),
            ("threads", self.threads != running.threads),
            ("ledger_buffer_mib", self.ledger_buffer_bytes != running.ledger_buffer_bytes),
            ("log_format", self.log_format != running.log_format),
        ];
        changes.into_iter().find_map(|(key, changed)| changed.then_some(key))
    }
}
