//! The log in PostgreSQL. A replica writes with single statements, so one that stalls or dies
//! holds no lock that another needs.

mod kept;
mod roster;
mod rows;
mod schema;
mod texts;

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection, Row as _};

pub use self::roster::{Replica, ReplicaState};
pub use self::rows::{ENOUGH_BYTES, Row};
use crate::StoreError;
use crate::error::Result;

/// How long a connection, and then each statement, may take.
const PATIENCE: Duration = Duration::from_secs(10);
const SECOND_SESSION_PATIENCE: Duration = Duration::from_secs(2);

const POOLED: &str = "it is behind a pooler in transaction mode, and holdgate needs a session of \
    its own for its lock and its settings; set PgBouncer's `pool_mode = session` for this \
    database, or connect to PostgreSQL directly";

/// The settings of each session. The server ends a silent one, which frees its advisory lock.
/// Whatever the server's defaults, a commit is durable and an update sees the one before it.
const SESSION: &str = "
    SET idle_session_timeout = '10s';
    SET idle_in_transaction_session_timeout = '60s';
    SET statement_timeout = '10s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

/// One connection to the PostgreSQL that replicas share.
pub struct Session(PgConnection);

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            // This is how rustls reports a certificate that it does not accept.
            sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
                Self::Database(cause.to_string())
            }
            sqlx::Error::Io(cause) => Self::Unreachable(cause.to_string()),
            // A prepared statement is missing or there twice, so the server process has changed.
            sqlx::Error::Database(cause)
                if cause.code().is_some_and(|code| code == "26000" || code == "42P05") =>
            {
                Self::Database(POOLED.into())
            }
            sqlx::Error::Database(cause) => {
                // These codes mean a lost connection, a lack of resources, a shutdown and a
                // standby.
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
    let late = |_| StoreError::Unreachable(format!("no answer within {} s", PATIENCE.as_secs()));
    Ok(tokio::time::timeout(PATIENCE, work).await.map_err(late)??)
}

async fn open_connection(url: &SecretString) -> Result<PgConnection> {
    // The parser's own message may quote a part of the URL.
    let mut options: PgConnectOptions = url.expose_secret().parse().map_err(|_| {
        let form = "postgres://USER:PASSWORD@HOST:5432/NAME?sslmode=verify-full";
        StoreError::Database(format!("its URL must read {form}, with the password URL-encoded"))
    })?;
    if options.get_application_name().is_none() {
        options = options.application_name("holdgate");
    }
    // PgBouncer refuses this start-up parameter, and no query here returns a float.
    in_time(PgConnection::connect_with(&options.extra_float_digits(None))).await
}

/// Fails behind a pooler that moves a client from one server process to another. It sends only
/// unprepared statements that change nothing, as other clients may share those processes.
pub async fn check_session_pooling(url: &SecretString) -> Result<()> {
    let process = async |connection: &mut PgConnection| {
        let row = in_time(sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(connection)).await?;
        Ok::<i32, StoreError>(row.try_get(0)?)
    };
    let mut first = open_connection(url).await?;
    let before = process(&mut first).await?;
    // A pool with room for one session proves nothing, and is no fault.
    let second = tokio::time::timeout(SECOND_SESSION_PATIENCE, async {
        let mut second = open_connection(url).await.ok()?;
        let other = process(&mut second).await.ok();
        _ = second.close().await;
        other
    });
    let is_shared = second.await.ok().flatten() == Some(before);
    let has_moved = process(&mut first).await? != before;
    _ = in_time(first.close()).await;
    if is_shared || has_moved { Err(StoreError::Database(POOLED.into())) } else { Ok(()) }
}

impl Session {
    pub async fn connect(url: &SecretString) -> Result<Self> {
        let mut connection = open_connection(url).await?;
        let version = connection.server_version_num();
        if version.is_some_and(|version| version < 140_000) {
            return Err(StoreError::Database("holdgate needs PostgreSQL 14 or later".into()));
        }
        in_time(sqlx::raw_sql(SESSION).execute(&mut connection)).await?;
        Ok(Self(connection))
    }

    pub async fn begin(&mut self) -> Result<()> {
        in_time(sqlx::raw_sql("BEGIN").execute(&mut self.0)).await.map(drop)
    }

    /// Begins a transaction in which every read sees the same rows, until [`Self::commit`].
    async fn begin_snapshot(&mut self) -> Result<()> {
        let begin = sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        in_time(begin.execute(&mut self.0)).await.map(drop)
    }

    pub async fn commit(&mut self) -> Result<()> {
        in_time(sqlx::raw_sql("COMMIT").execute(&mut self.0)).await.map(drop)
    }

    pub async fn close(self) {
        _ = in_time(self.0.close()).await;
    }
}
