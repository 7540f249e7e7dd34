//! Joins the ledger, control and both listeners into one running server.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::anyhow;
use holdgate_allocator::release_free_memory;
use holdgate_config::Settings;
use holdgate_control::Control;
use holdgate_gateway::{Gateway, Reserve, Running, Traces, TracesRead, fetch};
use holdgate_import::otlp;
use holdgate_judge::Judging;
use holdgate_ledger::Ledger;
use holdgate_listener::Listener;
use holdgate_registry::Label;
use holdgate_shadow::Mirroring;
use http::{Request, Response};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::{Failure, store};

const WEBHOOK_PATIENCE: Duration = Duration::from_secs(15);
const ADMIN_DRAIN: Duration = Duration::from_secs(2);
/// A copy that is cut off counts against its candidate, so a shutdown waits a little for it.
const COPY_DRAIN: Duration = Duration::from_secs(10);
const RELEASE_MEMORY_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Server {
    pub(crate) control: Control,
    pub(crate) gateway_url: String,
    pub(crate) admin_url: String,
    gateway: Running,
    judging: Judging,
    mirroring: Mirroring,
    admin: Listener,
    chores: JoinSet<()>,
}

impl Server {
    /// Starts the server. It takes the data folder and both ports first, so that no experiment
    /// starts without them.
    pub(crate) async fn start(settings: Settings, label: Label) -> Result<Self, Failure> {
        let server = &settings.server;
        let ledger = store::open(server)?;
        let (socket, origin) = bind(server.listen, "listen", server.tls.is_some())?;
        let (admin_socket, admin_url) = bind(server.admin, "admin", server.admin_tls.is_some())?;
        let control = Control::open(settings, ledger.clone(), label).await;
        let control = control.map_err(Failure::from_control)?;
        let gateway = Gateway::open(Arc::clone(control.routing()), ledger, read_traces).await?;
        let mut chores = JoinSet::new();
        chores.spawn(control.clone().keep_following());
        chores.spawn(control.clone().keep_reading_budgets());
        chores.spawn(control.clone().keep_dropping_detail());
        chores.spawn(control.clone().while_leading(Control::keep_reviewing));
        chores.spawn(control.clone().while_leading(Control::keep_estimating));
        chores.spawn(control.clone().while_leading(Control::keep_grading));
        chores.spawn(control.clone().while_leading(|it| it.keep_announcing(send_webhook)));
        chores.spawn(keep_releasing_memory(control.ledger().clone()));
        let gateway_url = format!("{origin}/v1");
        Ok(Self {
            judging: holdgate_judge::start(Arc::clone(&gateway), control.ledger().clone())?,
            mirroring: holdgate_shadow::start(Arc::clone(&gateway), control.ledger().clone())?,
            gateway: gateway.start(socket)?,
            admin: holdgate_admin::start(admin_socket, control.clone(), gateway, &gateway_url),
            gateway_url,
            admin_url,
            control,
            chores,
        })
    }

    pub(crate) fn addresses(&self) -> String {
        format!("gateway  {}\nadmin    {}", self.gateway_url, self.admin_url)
    }

    /// Lets open calls end, until `drain_timeout` or `impatience`, and stores all of them.
    pub(crate) async fn stop(
        mut self,
        impatience: impl Future<Output = ()>,
    ) -> Result<(), Failure> {
        let patience = self.control.settings().server.drain_timeout;
        let draining = async {
            let is_drained = timeout(patience, self.gateway.drain()).await.is_ok();
            self.mirroring.drain(patience.min(COPY_DRAIN)).await;
            is_drained
        };
        let is_drained = tokio::select! {
            is_drained = draining => is_drained,
            () = impatience => false,
        };
        if !is_drained {
            tracing::warn!("cutting off the calls that are still open");
        }
        drop((self.gateway, self.judging, self.mirroring));
        _ = timeout(ADMIN_DRAIN, self.admin.drain()).await;
        self.chores.shutdown().await;
        Ok(self.control.ledger().close()?)
    }
}

pub(crate) fn bind(
    address: SocketAddr,
    key: &str,
    is_tls: bool,
) -> Result<(TcpListener, String), Failure> {
    let socket = holdgate_listener::bind(address).map_err(|error| {
        let problem = match error.kind() {
            ErrorKind::AddrInUse => "the port is in use; stop what uses it, or".into(),
            _ => format!("{error};"),
        };
        anyhow!(
            "cannot listen on {address}: {problem} choose another with `--{key}` or `server.{key}`"
        )
    })?;
    let url = format!("{}://{}", if is_tls { "https" } else { "http" }, socket.local_addr()?);
    Ok((socket, url))
}

pub(crate) fn read_traces(traces: Traces<'_>, reserve: Reserve<'_>) -> TracesRead {
    static RECEIVER: LazyLock<otlp::Receiver> = LazyLock::new(otlp::Receiver::default);
    let Traces { body, is_json, is_gzip, agent } = traces;
    let encoding = otlp::Encoding { is_json, is_gzip };
    RECEIVER.read_export(body, encoding, agent, holdgate_ledger::now(), reserve)
}

/// Periodically returns free memory to the system from two threads: this one, which allocates the
/// views at a start, and the fold thread, which does so later.
async fn keep_releasing_memory(ledger: Ledger) {
    loop {
        release_free_memory();
        let on_the_fold = ledger.read(|_| {
            release_free_memory();
            Ok(())
        });
        _ = on_the_fold.await;
        tokio::time::sleep(RELEASE_MEMORY_EVERY).await;
    }
}

async fn send_webhook(request: Request<String>) -> Result<Response<Vec<u8>>, String> {
    let reply = fetch(request.map(Into::into), None, WEBHOOK_PATIENCE).await;
    reply.map_err(|error| error.to_string())
}
