//! Gives recorded calls a price or an estimate afterwards. Each is a new event; the call's own
//! stays in the log.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use holdgate_config::Settings;
use holdgate_ledger::{
    Call, Cost, Endpoint, Event, LedgerError, Repriced, Snapshot, Unsettled, now, timestamp,
};
use holdgate_pricing::{Price, Usage, Usd};
use holdgate_registry::{ControlError, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OwnedMutexGuard};
use utoipa::ToSchema;

use crate::writer::Writer;

const ESTIMATE_EVERY: Duration = Duration::from_secs(1);
/// How long a start or a reload waits before it leaves the rest to the background.
const PATIENCE: Duration = Duration::from_secs(2);
/// A rollback or a read waits behind at most one commit of this size.
const EVENTS_PER_COMMIT: usize = 512;

/// Which calls to price again, at the prices now in force.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reprice {
    /// The target whose calls to reprice, as `provider/model`.
    pub target: String,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only say what would change.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Repricing {
    /// Calls whose cost changed.
    pub calls: u64,
    #[schema(value_type = String)]
    pub before_usd: Usd,
    #[schema(value_type = String)]
    pub after_usd: Usd,
}

fn price<'a>(settings: &'a Settings, call: &Call) -> Option<&'a Price> {
    settings.price(&call.target, call.reply_model.as_deref(), timestamp(call.started))
}

fn listed(settings: &Settings, call: &Call) -> Option<Cost> {
    // A background call's first record has no usage, and must never be priced as free.
    if call.endpoint == Endpoint::Responses && call.usage == Usage::default() {
        return None;
    }
    price(settings, call)?.cost(&call.usage).ok().map(Cost::Listed)
}

#[derive(Clone)]
pub(crate) struct Repricer {
    writer: Writer,
    /// The lock that is held while calls get new costs, as each event names the cost that it
    /// replaces.
    busy: Arc<Mutex<()>>,
}

impl Repricer {
    pub(crate) fn new(writer: Writer) -> Self {
        Self { writer, busy: Arc::default() }
    }

    pub(crate) async fn lock(&self) -> OwnedMutexGuard<()> {
        Arc::clone(&self.busy).lock_owned().await
    }

    pub(crate) async fn reprice(&self, request: Reprice) -> Result<Repricing> {
        let Reprice { target, since, until, dry_run } = request;
        if self.writer.settings().price(&target, None, Timestamp::now()).is_none() {
            return Err(ControlError::BadValue(format!(
                "`{target}` has no price as `provider/model`; add its `[prices]` table and reload first"
            )));
        }
        if let Some(fault) = self.writer.ledger.database_fault().filter(|_| !dry_run) {
            return Err(LedgerError::Unreachable(fault).into());
        }
        let times = since.unwrap_or(Timestamp::MIN)..until.unwrap_or(Timestamp::MAX);
        let new_cost = move |settings: &Settings, call: &Call| {
            let is_listed = matches!(call.cost, Cost::Listed(_)) || call.cost.lacks_only_a_price();
            listed(settings, call).filter(|_| is_listed && times.contains(&timestamp(call.ended())))
        };
        self.revisit([target].into(), 0, dry_run, new_cost).await
    }

    /// Prices the calls that lacked only a price.
    pub(crate) async fn settle_prices(&self) {
        let repricer = self.clone();
        let settling = tokio::spawn(async move {
            let new_cost = |settings: &Settings, call: &Call| {
                listed(settings, call).filter(|_| call.cost.lacks_only_a_price())
            };
            match repricer.settle(|_, unsettled| unsettled.lacking_a_price > 0, new_cost).await {
                Ok(Repricing { calls: 0, .. }) => {}
                Ok(it) => tracing::info!(it.calls, usd = %it.after_usd, "priced earlier calls"),
                Err(error) => tracing::error!(%error, "earlier calls were not priced"),
            }
        });
        _ = tokio::time::timeout(PATIENCE, settling).await;
    }

    async fn withdraw_duplicate_reports(&self) -> Result<()> {
        let withdrawals = self.writer.ledger.query(Snapshot::withdrawals).await?;
        for events in withdrawals.chunks(EVENTS_PER_COMMIT) {
            self.writer.ledger.commit(events).await?;
        }
        Ok(())
    }

    /// Estimates calls that were cut off before their target had a priced call to judge them by,
    /// and takes back reports of calls that the gateway has since recorded too.
    pub(crate) async fn keep_estimating(self) {
        loop {
            tokio::time::sleep(ESTIMATE_EVERY).await;
            let ledger = self.writer.ledger.clone();
            // Without the database the views lack the last round's events, so each round would
            // spool them again.
            if ledger.database_fault().is_some() {
                continue;
            }
            let is_ready = |target: &str, unsettled: &Unsettled| {
                unsettled.lacking_an_estimate > 0
                    && self.writer.ledger.tally().calibration(target).is_some()
            };
            let new_cost = move |settings: &Settings, call: &Call| {
                let calibration = ledger.tally().calibration(&call.target)?;
                Some(calibration.estimated(call, price(settings, call)))
            };
            // The ledger reports its own faults, and the next round tries again.
            _ = self.settle(is_ready, new_cost).await;
            _ = self.withdraw_duplicate_reports().await;
        }
    }

    async fn settle(
        &self,
        is_wanted: impl Fn(&str, &Unsettled) -> bool,
        new_cost: impl Fn(&Settings, &Call) -> Option<Cost> + Send + 'static,
    ) -> Result<Repricing> {
        let mut unsettled =
            self.writer.ledger.read(|views| Ok(views.snapshot().unsettled())).await?;
        unsettled.retain(|target, it| is_wanted(target, it));
        let Some(from) = unsettled.values().map(|it| it.from).min() else {
            return Ok(Repricing::default());
        };
        self.revisit(unsettled.into_keys().map(Into::into).collect(), from, false, new_cost).await
    }

    async fn revisit(
        &self,
        targets: BTreeSet<String>,
        from: u64,
        dry_run: bool,
        new_cost: impl Fn(&Settings, &Call) -> Option<Cost> + Send + 'static,
    ) -> Result<Repricing> {
        let guard = self.lock().await;
        // Compaction is followed first, so as not to price calls that another replica has dropped.
        self.writer.ledger.follow_dropped_detail().await?;
        let scan = self.writer.ledger.query(move |snapshot| snapshot.calls_from(from)).await?;
        let (ledger, settings) = (self.writer.ledger.clone(), self.writer.settings());
        let runtime = tokio::runtime::Handle::current();
        let work = move || {
            let (mut total, mut events, _guard) = (Repricing::default(), Vec::new(), guard);
            let store = |events: Vec<Event>| match dry_run || events.is_empty() {
                true => Ok(()),
                // Waiting for the fold too keeps a backlog from building up in front of reads.
                false => runtime.block_on(async {
                    ledger.commit(&events).await?;
                    ledger.read(|_| Ok(())).await
                }),
            };
            let visit = |call: Call| {
                if let Some(cost) = new_cost(&settings, &call).filter(|cost| *cost != call.cost) {
                    total.calls += 1;
                    total.before_usd += call.cost.known().unwrap_or_default();
                    total.after_usd += cost.known().unwrap_or_default();
                    let (was, call) = (call.cost, Call { cost, ..call });
                    events.push(Event::Repriced(Repriced { call, was, at: now() }));
                }
                match events.len() {
                    EVENTS_PER_COMMIT => store(std::mem::take(&mut events)),
                    _ => Ok(()),
                }
            };
            scan.visit(|target| targets.contains(target), visit)?;
            store(events)?;
            Ok(total)
        };
        tokio::task::spawn_blocking(work).await?
    }
}
