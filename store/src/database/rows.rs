//! Appends to the shared log, and reads it.

use std::ops::Range;

use sqlx::{query, query_as, query_scalar};

use super::{Session, in_time};
use crate::error::Result;
use crate::log::frame;
use crate::{Micros, StoreError};

/// A write or a read ends with the first whole commit past this many bytes.
pub const ENOUGH_BYTES: usize = 512 << 10;

/// Appends spooled records and moves the spool's position in one statement, so that no byte is
/// appended twice. It returns a row if the position moved, even where there were no records.
const APPEND_SPOOLED: &str = "
    WITH spool AS (
        UPDATE holdgate_replicas
        SET sent = $3, whole_until = coalesce($4, whole_until), seen = now(), lost_at = NULL,
            is_done = false
        WHERE id = $1 AND sent = $2 RETURNING id
    ), ledger AS (
        UPDATE holdgate_ledger SET log_end = log_end + length($5::bytea)
        WHERE EXISTS (SELECT FROM spool) AND length($5) > 0 RETURNING log_end
    ), appended AS (
        INSERT INTO holdgate_log SELECT log_end, $1, false, $5 FROM ledger
    )
    SELECT FROM spool";

/// Ends a run. It leaves `sent` alone, as the run may still be alive while a copy of its folder
/// ends it.
const LEAVE: &str = "
    WITH run AS (
        UPDATE holdgate_replicas SET is_done = true WHERE id = $1 AND NOT is_done RETURNING id
    ), ledger AS (
        UPDATE holdgate_ledger SET log_end = log_end + length($2::bytea)
        WHERE EXISTS (SELECT FROM run) AND length($2) > 0 RETURNING log_end
    )
    INSERT INTO holdgate_log SELECT log_end, $1, false, $2 FROM ledger";

const APPEND_DECIDED: &str = "
    WITH ledger AS (
        UPDATE holdgate_ledger
        SET log_end = log_end + length($3::bytea), decided_end = log_end + length($3)
        WHERE decided_end <= $2 RETURNING log_end
    )
    INSERT INTO holdgate_log SELECT log_end, $1, true, $3 FROM ledger";

const ROWS_AFTER: &str = "
    SELECT log_end, replica, records
    FROM (SELECT * FROM holdgate_log WHERE log_end > $1 ORDER BY log_end LIMIT 1024) AS next
    WHERE log_end - length(records) < $1 + $2 ORDER BY log_end";

#[non_exhaustive]
pub struct Row {
    pub positions: Range<u64>,
    pub replica: Option<String>,
    pub records: Vec<u8>,
}

pub(super) fn damage(position: u64) -> StoreError {
    StoreError::Database(format!("its log is damaged at byte {position}; restore it from a backup"))
}

pub(super) fn checked((end, replica, records): (i64, Option<String>, Vec<u8>)) -> Result<Row> {
    let positions = (end as u64).saturating_sub(records.len() as u64)..end as u64;
    match frame::is_sealed(&records, 0) {
        true => Ok(Row { positions, replica, records }),
        false => Err(damage(positions.start)),
    }
}

impl Session {
    /// Appends spooled records, and moves the replica's position from `sent.start` to `sent.end`.
    /// Returns `false`, and stores nothing, if the position was elsewhere.
    pub async fn append_spooled(
        &mut self,
        replica: &str,
        sent: Range<u64>,
        whole_until: Option<Micros>,
        mut records: Vec<u8>,
    ) -> Result<bool> {
        frame::seal(&mut records, 0);
        let append = query(APPEND_SPOOLED).bind(replica).bind(sent.start as i64);
        let append = append.bind(sent.end as i64).bind(whole_until).bind(records);
        Ok(in_time(append.execute(&mut self.0)).await?.rows_affected() == 1)
    }

    /// Takes a run off the roster, and appends its last `records` unless that was done before.
    pub async fn leave(&mut self, replica: &str, mut records: Vec<u8>) -> Result<()> {
        frame::seal(&mut records, 0);
        in_time(query(LEAVE).bind(replica).bind(records).execute(&mut self.0)).await.map(drop)
    }

    /// Appends decisions. Returns `false`, and stores nothing, on a conflict: the log holds a
    /// decision beyond position `seen`.
    pub async fn append_decided(
        &mut self,
        replica: &str,
        seen: u64,
        mut records: Vec<u8>,
    ) -> Result<bool> {
        frame::seal(&mut records, 0);
        let append = query(APPEND_DECIDED).bind(replica).bind(seen as i64).bind(records);
        Ok(in_time(append.execute(&mut self.0)).await?.rows_affected() == 1)
    }

    /// Keeps every replica from appending until the current transaction ends. Returns the log's
    /// end.
    pub async fn lock_log(&mut self) -> Result<u64> {
        let end = query_scalar("SELECT log_end FROM holdgate_ledger FOR UPDATE");
        Ok(in_time::<i64>(end.fetch_one(&mut self.0)).await? as u64)
    }

    /// Inserts imported records that end at position `end`. Call [`Self::lock_log`] first.
    pub async fn insert_imported(
        &mut self,
        end: u64,
        mut records: Vec<u8>,
        has_decisions: bool,
    ) -> Result<()> {
        frame::seal(&mut records, 0);
        let insert = query("INSERT INTO holdgate_log VALUES ($1, NULL, $2, $3)").bind(end as i64);
        in_time(insert.bind(has_decisions).bind(records).execute(&mut self.0)).await.map(drop)
    }

    pub async fn end_import(&mut self, end: u64) -> Result<()> {
        let update = query("UPDATE holdgate_ledger SET log_end = $1, decided_end = $1");
        in_time(update.bind(end as i64).execute(&mut self.0)).await?;
        self.commit().await
    }

    pub async fn log_end(&mut self) -> Result<u64> {
        let end = query_scalar("SELECT log_end FROM holdgate_ledger").fetch_one(&mut self.0);
        Ok(in_time::<i64>(end).await? as u64)
    }

    /// Adjoining rows, from the one that holds `position`, which must be before the log's end.
    pub async fn rows_from(&mut self, position: u64, enough: usize) -> Result<Vec<Row>> {
        let found = query_as(ROWS_AFTER).bind(position as i64).bind(enough as i64);
        let found = in_time(found.fetch_all(&mut self.0)).await?;
        let rows = found.into_iter().map(checked).collect::<Result<Vec<_>>>()?;
        let adjoin = rows.windows(2).all(|pair| pair[0].positions.end == pair[1].positions.start);
        let begins = rows.first().is_some_and(|first| first.positions.contains(&position));
        match adjoin && begins {
            true => Ok(rows),
            false if position < self.kept_end().await? => Err(StoreError::Database(
                "retention has dropped calls that this replica never copied; restart it".into(),
            )),
            false => Err(damage(position)),
        }
    }

    /// Visits the records of every row that may hold a decision, in the log's order.
    pub async fn visit_decided(&mut self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        const NEXT: &str = "SELECT log_end, replica, records FROM holdgate_log
            WHERE has_decisions AND log_end > $1 ORDER BY log_end LIMIT 64";
        if self.schema_version().await? == 0 {
            return Ok(());
        }
        self.begin_snapshot().await?;
        let mut position = 0;
        while let Some(row) = self.kept_row_after(position).await? {
            visit(row.records_from(position));
            position = row.positions.end;
        }
        loop {
            let found =
                in_time(query_as(NEXT).bind(position as i64).fetch_all(&mut self.0)).await?;
            if found.is_empty() {
                return Ok(());
            }
            for row in found {
                let row = checked(row)?;
                visit(row.records_from(position));
                position = row.positions.end;
            }
        }
    }
}

impl Row {
    /// The row's records from `position` on.
    pub fn records_from(&self, position: u64) -> &[u8] {
        let skipped = position.saturating_sub(self.positions.start) as usize;
        self.records.get(skipped..).unwrap_or_default()
    }
}
