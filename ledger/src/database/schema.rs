//! Versioned migrations, which any number of replicas may run at once.

use sqlx::{query, query_scalar, raw_sql};

use super::{Session, in_time};
use crate::LedgerError;
use crate::error::Result;

/// A released one never changes.
const MIGRATIONS: [&str; 1] = [include_str!("1.sql")];

/// The key is "holdgate" in ASCII.
const TAKE_TURN: &str = "SELECT pg_advisory_xact_lock(7525352680712729701)";
const KEEP_VERSIONS: &str = "CREATE TABLE IF NOT EXISTS holdgate_migrations (
    version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now())";

impl Session {
    /// 0 for a new database, and an error for one that a newer release has migrated.
    pub(super) async fn schema_version(&mut self) -> Result<usize> {
        let exists = query_scalar("SELECT to_regclass('holdgate_migrations') IS NOT NULL");
        if !in_time::<bool>(exists.fetch_one(&mut self.0)).await? {
            return Ok(0);
        }
        let latest = query_scalar("SELECT coalesce(max(version), 0) FROM holdgate_migrations");
        match in_time::<i32>(latest.fetch_one(&mut self.0)).await? as usize {
            version if version <= MIGRATIONS.len() => Ok(version),
            version => Err(LedgerError::Database(format!(
                "it has schema {version}, from a newer holdgate; this one reads schema {}, so \
                 upgrade it",
                MIGRATIONS.len()
            ))),
        }
    }

    /// Returns the id that tells this ledger from any other.
    pub(crate) async fn migrate(&mut self) -> Result<String> {
        if self.schema_version().await? < MIGRATIONS.len() {
            self.begin().await?;
            for statement in [TAKE_TURN, KEEP_VERSIONS] {
                in_time(raw_sql(statement).execute(&mut self.0)).await?;
            }
            for (version, migration) in (1_i32..).zip(MIGRATIONS).skip(self.schema_version().await?)
            {
                in_time(raw_sql(migration).execute(&mut self.0)).await?;
                let note = query("INSERT INTO holdgate_migrations (version) VALUES ($1)");
                in_time(note.bind(version).execute(&mut self.0)).await?;
            }
            self.commit().await?;
        }
        in_time(query_scalar("SELECT id::text FROM holdgate_ledger").fetch_one(&mut self.0)).await
    }
}
