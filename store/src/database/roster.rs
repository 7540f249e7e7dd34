//! Which replicas there are, how far each has sent, and which one leads.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::{query, query_as, query_scalar};
use utoipa::ToSchema;

use super::{Session, in_time};
use crate::error::Result;
use crate::{FORMAT, Micros};

const ENTER: &str = "
    INSERT INTO holdgate_replicas (id, folder, whole_until, reads_format) VALUES ($1, $2, $3, $4)
    ON CONFLICT (id) DO UPDATE SET seen = now(), lost_at = NULL, reads_format = $4 RETURNING sent";

/// A replica's heartbeat. Its watermark may go back, as one that a wrong clock set ahead would stop
/// the others from waiting for this replica.
const REPORT: &str = "
    UPDATE holdgate_replicas
    SET whole_until = coalesce($2, whole_until), seen = now(), lost_at = NULL, is_done = false
    WHERE id = $1";

/// Takes the leader's advisory lock. The key is "hold" in ASCII and the table's id, so that each
/// schema has a lock of its own.
const TRY_LEADING: &str = "
    WITH lock AS MATERIALIZED (
        SELECT pg_try_advisory_lock(
            (1752132708::bigint << 32) | 'holdgate_ledger'::regclass::oid::bigint) AS is_ours
    )
    UPDATE holdgate_ledger SET acting = $1 WHERE (SELECT is_ours FROM lock)";

const GIVE_UP: &str = "
    UPDATE holdgate_replicas SET lost_at = $1
    WHERE NOT is_done AND lost_at IS NULL AND seen < now() - make_interval(secs => $2)";

const ROSTER: &str = "
    SELECT replica.id, host(address), folder, whole_until, lost_at,
        acting IS NOT DISTINCT FROM replica.id
    FROM holdgate_replicas AS replica, holdgate_ledger WHERE NOT is_done ORDER BY replica.id";

/// One run of a replica.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Replica {
    pub id: String,
    /// The replica's address as the database sees it; null over a Unix socket.
    pub address: Option<String>,
    pub folder: String,
    pub state: ReplicaState,
    /// The replica's watermark: the log holds all that it recorded by this time.
    pub whole_until: Timestamp,
    /// When the others stopped waiting for it.
    pub lost_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplicaState {
    /// The leader, which also reviews experiments, grades agents and sends webhooks.
    Acting,
    Serving,
    /// The replica has been silent for longer than `server.replica_timeout`.
    Lost,
}

type Columns = (String, Option<String>, String, Micros, Option<Micros>, bool);

fn replica((id, address, folder, whole_until, lost_at, is_acting): Columns) -> Replica {
    let state = match (lost_at, is_acting) {
        (Some(_), _) => ReplicaState::Lost,
        (None, true) => ReplicaState::Acting,
        (None, false) => ReplicaState::Serving,
    };
    let timestamp = |at| Timestamp::from_microsecond(at).unwrap_or_default();
    let (whole_until, lost_at) = (timestamp(whole_until), lost_at.map(timestamp));
    Replica { id, address, folder, state, whole_until, lost_at }
}

impl Session {
    /// Puts a run on the roster. Returns how many bytes of its spool the log holds.
    pub async fn enter(&mut self, id: &str, folder: &str, started: Micros) -> Result<u64> {
        let sent = query_scalar(ENTER).bind(id).bind(folder).bind(started).bind(FORMAT as i32);
        let sent = sent.fetch_one(&mut self.0);
        Ok(in_time::<i64>(sent).await? as u64)
    }

    /// Reports that the replica is alive and, with `whole_until`, sets its watermark.
    pub async fn report(&mut self, id: &str, whole_until: Option<Micros>) -> Result<()> {
        in_time(query(REPORT).bind(id).bind(whole_until).execute(&mut self.0)).await.map(drop)
    }

    /// Tries to become the leader, a role that lasts as long as this session.
    pub async fn try_leading(&mut self, id: &str) -> Result<bool> {
        Ok(in_time(query(TRY_LEADING).bind(id).execute(&mut self.0)).await?.rows_affected() == 1)
    }

    pub async fn stop_leading(&mut self) -> Result<()> {
        in_time(query("SELECT pg_advisory_unlock_all()").execute(&mut self.0)).await.map(drop)
    }

    /// Marks the replicas that have been silent for `timeout` as lost, and returns how many it
    /// marked.
    pub async fn give_up_on_silent(&mut self, timeout: Duration) -> Result<u64> {
        let give_up = query(GIVE_UP).bind(crate::now()).bind(timeout.as_secs_f64());
        Ok(in_time(give_up.execute(&mut self.0)).await?.rows_affected())
    }

    /// The runs that have not ended, oldest first.
    pub async fn roster(&mut self) -> Result<Vec<Replica>> {
        let rows = in_time(query_as(ROSTER).fetch_all(&mut self.0)).await?;
        Ok(rows.into_iter().map(replica).collect())
    }
}
