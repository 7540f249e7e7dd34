//! The thread on which a server's shadow tests run.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use foldhash::HashMap;
use holdgate_ledger::Ledger;
use holdgate_tap::Host;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::capture::{Capture, Captured};
use crate::dispatch::Dispatcher;
use crate::sending::Sender;
use crate::sweep::keep_sweeping;
use crate::throttle::Throttle;

/// The running shadow tests. Dropping this cuts off the open copies, whose pairs then count as
/// lost, and returns once their calls are recorded.
pub struct Mirroring {
    /// Sending on this starts a drain, and takes the end on which it reports.
    drain: Option<oneshot::Sender<oneshot::Sender<()>>>,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

/// Taps the calls of `host`, which is the gateway, and starts the thread that mirrors them.
pub fn start(host: Arc<impl Host>, ledger: Ledger) -> std::io::Result<Mirroring> {
    let (throttle, (capturing, captured)) = (Arc::<Throttle>::default(), unbounded_channel());
    host.add_tap(Arc::new(Capture::new(capturing, Arc::clone(&throttle), ledger.recorder())));
    let ((drain, draining), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let thread = thread::Builder::new().name("shadow".into()).spawn(move || {
        runtime.spawn(keep_sweeping(ledger.clone()));
        runtime.spawn(hand_out(host, ledger, throttle, captured, draining));
        _ = runtime.block_on(stopped);
        runtime.shutdown_timeout(Duration::from_secs(1));
    })?;
    Ok(Mirroring { drain: Some(drain), stop: Some(stop), thread: Some(thread) })
}

impl Mirroring {
    /// Takes no further job, and waits up to `patience` for the open copies to get their results.
    pub async fn drain(&mut self, patience: Duration) {
        let (report, drained) = oneshot::channel();
        if self.drain.take().is_some_and(|drain| drain.send(report).is_ok()) {
            _ = timeout(patience, drained).await;
        }
    }
}

impl Drop for Mirroring {
    fn drop(&mut self) {
        self.stop = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Passes each captured call to its test's dispatcher, which begins with the test's first call.
async fn hand_out<H: Host>(
    host: Arc<H>,
    ledger: Ledger,
    throttle: Arc<Throttle>,
    mut captured: UnboundedReceiver<Captured>,
    mut draining: oneshot::Receiver<oneshot::Sender<()>>,
) {
    let (mut sender, mut dispatchers) = (None, JoinSet::new());
    let mut tests = HashMap::<u32, UnboundedSender<Captured>>::default();
    let report = loop {
        let call = tokio::select! {
            Some(call) = captured.recv() => call,
            report = &mut draining => break report,
        };
        let test = tests.entry(call.mirror.trial).or_insert_with(|| {
            let sender = sender.get_or_insert_with(|| {
                Arc::new(Sender {
                    caller: Arc::clone(&host).caller(),
                    throttle: Arc::clone(&throttle),
                })
            });
            let dispatcher =
                Dispatcher::new(Arc::clone(&call.mirror), ledger.clone(), Arc::clone(sender));
            let (test, calls) = unbounded_channel();
            dispatchers.spawn(dispatcher.run(calls));
            test
        });
        // A test that is over takes no call.
        _ = test.send(call);
    };
    drop((tests, captured));
    while dispatchers.join_next().await.is_some() {}
    _ = report.map(|report| report.send(()));
}
