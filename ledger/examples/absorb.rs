//! How many calls a second one database absorbs from replicas that do nothing else.
//!
//! ```sh
//! DATABASE_URL=postgres://… cargo run --release -p holdgate-ledger --example absorb -- REPLICAS CALLS
//! ```
//!
//! The database must be empty, and keeps the calls. The clock stops once every replica has folded
//! all of them.

use std::error::Error;
use std::time::{Duration, Instant};

use holdgate_ledger::{Call, CallId, Cost, Database, Event, Ledger, Micros, Options, now};
use holdgate_pricing::{Usage, Usd};
use tokio::task::JoinSet;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// What a replica gathers in 25 ms at 40,000 calls a second.
const BATCH: u64 = 1000;

fn call(id: CallId) -> Event {
    Event::Call(Call {
        id,
        started: now(),
        first_byte: Some(400_000),
        duration: 900_000,
        task: Some(format!("ticket-{id}").into()),
        agent: Some("support".into()),
        key: Some("support-app".into()),
        route: Some("support".into()),
        target: "openai/gpt-4.1".into(),
        status: Some(200),
        reply_model: Some("gpt-4.1-2025-04-14".into()),
        response_id: Some(format!("chatcmpl-{id}").into()),
        request_bytes: 4000,
        reply_bytes: 900,
        usage: Usage { input: 1000, output: 100, ..Usage::default() },
        cost: Cost::Listed(Usd::from_units(2_800_000_000)),
        ..Call::default()
    })
}

async fn folded(ledger: &Ledger) -> Result<(u64, u64)> {
    let read = ledger.read(|it| Ok((it.spend(0..Micros::MAX, None)?.totals.calls, it.position())));
    Ok(read.await?)
}

async fn record(ledger: Ledger, calls: u64, of_all: u64) -> Result<u64> {
    let recorder = ledger.recorder();
    for _ in 0..calls / BATCH {
        (0..BATCH).for_each(|_| recorder.record(&call(recorder.next_call_id())));
        ledger.commit(&[]).await?;
    }
    loop {
        match folded(&ledger).await? {
            (calls, bytes) if calls == of_all => return Ok(bytes),
            (calls, _) if calls > of_all => return Err("the database was not empty".into()),
            _ => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let number = |nth| std::env::args().nth(nth)?.parse::<u64>().ok().filter(|it| *it > 0);
    let (replicas, calls) = number(1).zip(number(2)).ok_or("usage: absorb REPLICAS CALLS")?;
    let each = (calls / replicas).next_multiple_of(BATCH);
    let url = std::env::var("DATABASE_URL").or(Err("DATABASE_URL must name an empty database"))?;
    let database = Database { url: url.into(), replica_timeout: Duration::from_secs(30) };
    let folder = tempfile::tempdir()?;
    let join = |_| Ledger::join(folder.path(), Options::default(), database.clone());
    let ledgers = (0..replicas).map(join).collect::<std::result::Result<Vec<_>, _>>()?;
    let (began, calls) = (Instant::now(), each * replicas);
    let runs: JoinSet<_> = ledgers.iter().map(|it| record(it.clone(), each, calls)).collect();
    let bytes = runs.join_all().await.into_iter().try_fold(0, |_, bytes| bytes)?;
    let seconds = began.elapsed().as_secs_f64();
    let rate = calls as f64 / seconds;
    println!("{calls} calls of {} bytes in {seconds:.1} s: {rate:.0} a second", bytes / calls);
    Ok(ledgers.iter().try_for_each(Ledger::close)?)
}
