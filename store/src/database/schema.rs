//! The schema, and the move from one format to the next. Any number of replicas may try it at once.
//!
//! A replica refuses a database whose version in `holdgate_migrations` is above its own. So the
//! version rises only once every running replica has said that it reads the new format.

use sqlx::{query, query_scalar, raw_sql};

use super::{Session, in_time};
use crate::error::Result;
use crate::{FORMAT, StoreError};

/// The first migration. A released script never changes.
const CREATE_TABLES: &str = include_str!("1.sql");
const CLOSE_TO_FORMAT_1: &str = include_str!("2.sql");

/// Takes the advisory lock for migrations, whose key is "holdgate" in ASCII.
const LOCK_SCHEMA: &str = "SELECT pg_advisory_xact_lock(7525352680712729701)";
const KEEP_VERSIONS: &str = "CREATE TABLE IF NOT EXISTS holdgate_migrations (
    version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now())";

const HAS_READS_FORMAT: &str = "SELECT EXISTS (SELECT FROM pg_attribute
    WHERE attrelid = to_regclass('holdgate_replicas') AND attname = 'reads_format')";
/// Replicas of format 1 do not name this column, so they go on working and get the default.
const ADD_READS_FORMAT: &str = "ALTER TABLE holdgate_replicas
    ADD COLUMN IF NOT EXISTS reads_format integer NOT NULL DEFAULT 1";
const HAS_OLDER_REPLICA: &str = "SELECT EXISTS (SELECT FROM holdgate_replicas
    WHERE reads_format < 2 AND NOT is_done AND lost_at IS NULL)";

impl Session {
    /// Returns the schema's version: 0 for a new database, and an error for one that a newer
    /// release has migrated.
    pub(super) async fn schema_version(&mut self) -> Result<u32> {
        if !self.ask("SELECT to_regclass('holdgate_migrations') IS NOT NULL").await? {
            return Ok(0);
        }
        let latest = query_scalar("SELECT coalesce(max(version), 0) FROM holdgate_migrations");
        match in_time::<i32>(latest.fetch_one(&mut self.0)).await? as u32 {
            version @ ..=FORMAT => Ok(version),
            version => Err(StoreError::Database(format!(
                "it has schema {version}, from a newer holdgate; this one reads schema {FORMAT}, so \
                 upgrade it"
            ))),
        }
    }

    /// Makes the tables ready for this release, in a way that older replicas can live with. Returns
    /// the id that tells this ledger from any other.
    pub async fn migrate(&mut self) -> Result<String> {
        if self.schema_version().await? == 0 || !self.ask(HAS_READS_FORMAT).await? {
            self.begin().await?;
            self.run(&[LOCK_SCHEMA, KEEP_VERSIONS]).await?;
            if self.schema_version().await? == 0 {
                self.apply(1, CREATE_TABLES).await?;
            }
            self.run(&[ADD_READS_FORMAT]).await?;
            self.commit().await?;
        }
        in_time(query_scalar("SELECT id::text FROM holdgate_ledger").fetch_one(&mut self.0)).await
    }

    /// Moves the database to [`FORMAT`] unless an older replica is running. Returns the format that
    /// may be written to it.
    pub async fn upgrade(&mut self) -> Result<u32> {
        let version = self.schema_version().await?;
        if version == FORMAT || self.ask(HAS_OLDER_REPLICA).await? {
            return Ok(version);
        }
        self.begin().await?;
        self.run(&[LOCK_SCHEMA, "LOCK holdgate_replicas"]).await?;
        if self.schema_version().await? < FORMAT && !self.ask(HAS_OLDER_REPLICA).await? {
            self.apply(2, CLOSE_TO_FORMAT_1).await?;
        }
        self.commit().await?;
        self.schema_version().await
    }

    async fn apply(&mut self, version: i32, script: &'static str) -> Result<()> {
        self.run(&[script]).await?;
        let note = query("INSERT INTO holdgate_migrations (version) VALUES ($1)");
        in_time(note.bind(version).execute(&mut self.0)).await.map(drop)
    }

    async fn run(&mut self, statements: &[&'static str]) -> Result<()> {
        for statement in statements {
            in_time(raw_sql(*statement).execute(&mut self.0)).await?;
        }
        Ok(())
    }

    async fn ask(&mut self, question: &'static str) -> Result<bool> {
        in_time(query_scalar(question).fetch_one(&mut self.0)).await
    }
}
