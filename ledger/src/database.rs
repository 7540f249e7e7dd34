//! The PostgreSQL that replicas share, as the configuration names it.

use std::time::Duration;

use holdgate_store::database::Session;
use secrecy::SecretString;

use crate::error::Result;
use crate::format;

#[derive(Clone, Debug)]
pub struct Database {
    pub url: SecretString,
    /// How long verdicts wait for a replica that has gone silent.
    pub replica_timeout: Duration,
}

impl Database {
    pub(crate) async fn connect(&self) -> Result<Session> {
        Ok(Session::connect(&self.url).await?)
    }

    /// Also checks the way to the database, which is worth doing once in a process.
    pub(crate) async fn connect_first(&self) -> Result<Session> {
        holdgate_store::database::check_session_pooling(&self.url).await?;
        self.connect().await
    }

    /// Every [`crate::Event::Decision`] of a database that may be in use, or new. Writes nothing.
    pub async fn read_decisions(&self) -> Result<Vec<String>> {
        let (mut session, mut decisions) = (self.connect_first().await?, Vec::new());
        session.visit_decided(|records| decisions.extend(format::decisions_in(records))).await?;
        session.close().await;
        Ok(decisions)
    }
}
