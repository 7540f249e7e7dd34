//! Stores and fetches the compacted start of the shared log.

use std::path::Path;
use std::time::Duration;

use sqlx::{query, query_as, query_scalar, raw_sql};

use super::rows::{Row, checked, damage};
use super::{ENOUGH_BYTES, Session, in_time};
use crate::StoreError;
use crate::error::Result;
use crate::log::{Draft, frame};

/// Deletes a few rows at a time, as the leader sends its calls over the same connection.
const DELETE_SUPERSEDED: &str = "
    WITH kept AS (SELECT log_end, stored FROM holdgate_kept ORDER BY log_end DESC LIMIT 1),
    superseded AS (
        SELECT log_end FROM holdgate_log WHERE log_end <= (SELECT log_end FROM kept)
        ORDER BY log_end LIMIT 128
    ), deleted AS (
        DELETE FROM holdgate_log WHERE log_end IN (SELECT * FROM superseded)
        AND (SELECT stored FROM kept) < now() - make_interval(secs => $1)
    )
    SELECT EXISTS (SELECT FROM superseded)";

impl Session {
    /// Stores all of `draft` or nothing, in place of the compacted start that ends at
    /// `replaced_end`. It ends the session, which aborts the transaction after an error.
    pub async fn store_kept(self, replaced_end: u64, draft: &Draft) -> Result<()> {
        let mut session = self;
        session.begin().await?;
        in_time(raw_sql("LOCK holdgate_kept IN EXCLUSIVE MODE").execute(&mut session.0)).await?;
        if session.kept_end().await? != replaced_end {
            return Err(StoreError::WriteConflict);
        }
        in_time(raw_sql("DELETE FROM holdgate_kept").execute(&mut session.0)).await?;
        let (mut log, mut rest) = (draft.reader()?, draft.positions());
        while !rest.is_empty() {
            let records = log.copy(rest.clone(), ENOUGH_BYTES)?;
            rest.start += records.len() as u64;
            session.insert_kept(rest.start, records).await?;
        }
        session.commit().await?;
        session.close().await;
        Ok(())
    }

    /// Where the compacted start ends, or 0 if nothing has been dropped.
    pub async fn kept_end(&mut self) -> Result<u64> {
        let end = query_scalar("SELECT coalesce(max(log_end), 0) FROM holdgate_kept");
        Ok(in_time::<i64>(end.fetch_one(&mut self.0)).await? as u64)
    }

    /// Inserts a row of the compacted start, whose records end at position `end`.
    pub async fn insert_kept(&mut self, end: u64, mut records: Vec<u8>) -> Result<()> {
        frame::seal(&mut records, 0);
        let insert = query("INSERT INTO holdgate_kept (log_end, records) VALUES ($1, $2)");
        in_time(insert.bind(end as i64).bind(records).execute(&mut self.0)).await.map(drop)
    }

    pub(super) async fn kept_row_after(&mut self, position: u64) -> Result<Option<Row>> {
        let next = "SELECT log_end, NULL::text, records FROM holdgate_kept
            WHERE log_end > $1 ORDER BY log_end LIMIT 1";
        let found = query_as(next).bind(position as i64).fetch_optional(&mut self.0);
        in_time(found).await?.map(checked).transpose()
    }

    /// Copies the compacted start to a draft in a log's folder.
    pub async fn fetch_kept(&mut self, folder: &Path) -> Result<Draft> {
        self.begin_snapshot().await?;
        let start = self.kept_row_after(0).await?.ok_or_else(|| damage(0))?.positions.start;
        let mut draft = Draft::create(folder, start..self.kept_end().await?)?;
        while let Some(mut row) = self.kept_row_after(draft.written()).await? {
            if row.positions.start != draft.written() {
                return Err(damage(draft.written()));
            }
            draft.append(&mut row.records)?;
        }
        self.commit().await.map(|()| draft)
    }

    /// Deletes some of the rows that compaction superseded, once replicas have had `grace` to copy
    /// them. Returns whether there were any.
    pub async fn delete_superseded(&mut self, grace: Duration) -> Result<bool> {
        let delete = query_scalar(DELETE_SUPERSEDED).bind(grace.as_secs_f64());
        in_time(delete.fetch_one(&mut self.0)).await
    }
}
