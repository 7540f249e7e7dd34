//! The suite's other back end. With `HOLDGATE_TEST_DATABASE_URL` set, each folder is a replica of
//! a ledger of its own in that PostgreSQL. `tests/external/` runs it so, without the tests of files.

use std::time::Duration;

use holdgate_ledger::Database;
use sqlx::{AssertSqlSafe, Connection, PgConnection, raw_sql};

use crate::folder::wait;

pub(crate) fn fresh() -> Option<Database> {
    let url = std::env::var("HOLDGATE_TEST_DATABASE_URL").ok()?;
    let schema = format!("ledger_{:016x}", rand::random::<u64>());
    wait(async {
        let mut connection = PgConnection::connect(&url).await.unwrap();
        let create = raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}")));
        create.execute(&mut connection).await.unwrap();
    });
    let joint = if url.contains('?') { '&' } else { '?' };
    let url = format!("{url}{joint}options=-csearch_path%3D{schema}").into();
    Some(Database { url, replica_timeout: Duration::from_secs(30) })
}
