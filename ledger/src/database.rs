//! The log in PostgreSQL. A replica writes with single statements, so one that stalls or dies
//! holds no lock that another needs.

mod kept;
mod roster;
mod rows;
mod schema;

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection};

pub use self::roster::{Replica, ReplicaState};
pub(crate) use self::rows::ENOUGH_BYTES;
use crate::LedgerError;
use crate::error::Result;

/// For a connection, and for each statement.
const PATIENCE: Duration = Duration::from_secs(10);

/// The server ends a silent session, which frees its advisory lock. Whatever the server's defaults,
/// a commit is durable and an update sees the one before it.
const SESSION: &str = "
    SET idle_session_timeout = '10s';
    SET idle_in_transaction_session_timeout = '60s';
    SET statement_timeout = '10s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

/// The PostgreSQL that replicas share.
#[derive(Clone, Debug)]
pub struct Database {
    pub url: SecretString,
    /// How long verdicts wait for a replica that has gone silent.
    pub replica_timeout: Duration,
}

pub(crate) struct Session(PgConnection);

impl From<sqlx::Error> for LedgerError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            // How rustls reports a certificate that it does not accept.
            sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
                Self::Database(cause.to_string())
            }
            sqlx::Error::Io(cause) => Self::Unreachable(cause.to_string()),
            sqlx::Error::Database(cause) => {
                // Connection lost, out of resources, shutting down, or a standby.
                let passing = ["08", "53", "57", "25006"];
                match cause.code().is_some_and(|code| passing.iter().any(|it| code.starts_with(it)))
                {
                    true => Self::Unreachable(cause.message().into()),
                    false => Self::Database(cause.message().into()),
                }
            }
            other => Self::Database(other.to_string()),
        }
    }
}

async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let late = |_| LedgerError::Unreachable(format!("no answer within {} s", PATIENCE.as_secs()));
    Ok(tokio::time::timeout(PATIENCE, work).await.map_err(late)??)
}

impl Database {
    pub(crate) async fn connect(&self) -> Result<Session> {
        // The parser's own message may quote a part of the URL.
        let mut options: PgConnectOptions = self.url.expose_secret().parse().map_err(|_| {
            let form = "postgres://USER:PASSWORD@HOST:5432/NAME?sslmode=verify-full";
            LedgerError::Database(format!(
                "its URL must read {form}, with the password URL-encoded"
            ))
        })?;
        if options.get_application_name().is_none() {
            options = options.application_name("holdgate");
        }
        let mut connection = in_time(PgConnection::connect_with(&options)).await?;
        let version = connection.server_version_num();
        if version.is_some_and(|version| version < 140_000) {
            return Err(LedgerError::Database("holdgate needs PostgreSQL 14 or later".into()));
        }
        in_time(sqlx::raw_sql(SESSION).execute(&mut connection)).await?;
        Ok(Session(connection))
    }

    /// Every [`crate::Event::Decision`] of a database that may be in use, or new. Writes nothing.
    pub async fn read_decisions(&self) -> Result<Vec<String>> {
        let mut session = self.connect().await?;
        let is_new = session.schema_version().await? == 0;
        let decisions = if is_new { Vec::new() } else { session.decisions().await? };
        session.close().await;
        Ok(decisions)
    }
}

impl Session {
    pub(crate) async fn begin(&mut self) -> Result<()> {
        in_time(sqlx::raw_sql("BEGIN").execute(&mut self.0)).await.map(drop)
    }

    /// Until [`Self::commit`], every read sees the same rows.
    async fn begin_snapshot(&mut self) -> Result<()> {
        let begin = sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        in_time(begin.execute(&mut self.0)).await.map(drop)
    }

    pub(crate) async fn commit(&mut self) -> Result<()> {
        in_time(sqlx::raw_sql("COMMIT").execute(&mut self.0)).await.map(drop)
    }

    pub(crate) async fn close(self) {
        _ = in_time(self.0.close()).await;
    }
}
