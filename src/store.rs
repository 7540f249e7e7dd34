//! The ledger that a config file names: its data folder, or its database.

use holdgate_config::Server;
use holdgate_ledger::{Database, Ledger, LedgerError, Options, read_decisions};

pub(crate) fn database(server: &Server) -> Option<Database> {
    let replica_timeout = server.replica_timeout;
    server.database_url.clone().map(|url| Database { url, replica_timeout })
}

/// Names the ledger in messages. It never includes the database's URL.
pub(crate) fn name(server: &Server) -> String {
    match server.database_url {
        Some(_) => "the database".into(),
        None => server.data_dir.display().to_string(),
    }
}

pub(crate) fn open(server: &Server) -> Result<Ledger, LedgerError> {
    let options = Options { backlog_bytes: server.ledger_buffer_bytes, ..Options::default() };
    match database(server) {
        Some(database) => Ledger::join(&server.data_dir, options, database),
        None => Ledger::open(&server.data_dir, options),
    }
}

/// Reads the ledger's decisions. It writes nothing, and works while the ledger is in use.
pub(crate) async fn decisions(server: &Server) -> Result<Vec<String>, LedgerError> {
    match database(server) {
        Some(database) => database.read_decisions().await,
        None => read_decisions(&server.data_dir),
    }
}
