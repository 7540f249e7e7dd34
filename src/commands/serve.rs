//! `holdgate serve`: runs until told to stop, and reloads its file on SIGHUP.

use std::path::PathBuf;

use anyhow::bail;
use holdgate_config::{ConfigError, ConfigFile, LogFormat, Settings};
use holdgate_control::Control;
use holdgate_registry::Label;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::config::{ConfigArg, env};
use crate::server::Server;
use crate::signals::{Signal, Signals};
use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// The clients' listener, in place of `server.listen`
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// The admin listener, in place of `server.admin`
    #[arg(long, value_name = "ADDRESS")]
    admin: Option<String>,
    /// The ledger's folder, in place of `server.data_dir`
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// Start although the log has lost its end, and record a gap for what is missing
    #[arg(long)]
    accept_lost_log: bool,
}

impl Args {
    fn settings(&self, file: Result<ConfigFile, ConfigError>) -> Result<Settings, ConfigError> {
        let Self { listen, admin, data_dir, .. } = self;
        file?.overridden(listen.clone(), admin.clone(), data_dir.clone()).settings(&env)
    }
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let settings = args.settings(args.config.read()).map_err(Failure::input)?;
    start_logging(settings.server.log_format);
    if args.config.is_absent() {
        tracing::info!("there is no holdgate.toml, so calls are metered and sent to OpenAI");
    }
    settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    // A replica copies what its own log lacks from the database.
    if args.accept_lost_log
        && !settings.is_shared()
        && holdgate_ledger::accept_lost_log(&settings.server.data_dir)?.is_some()
    {
        tracing::warn!("the log has lost its end, which is now a gap; check `holdgate routes`");
    }
    let mut signals = Signals::listen()?;
    let server = Server::start(settings, Label::Verified).await?;
    output::print(server.addresses());
    while let Signal::Reload = signals.next().await {
        match reload(&args, &server.control).await {
            Ok(()) => tracing::info!("reloaded {}", args.config.path().display()),
            Err(error) => tracing::error!("not reloaded; the running settings stay: {error}"),
        }
    }
    tracing::info!("stopping once open calls end; a second signal cuts them off");
    server.stop(signals.stop()).await
}

async fn reload(args: &Args, control: &Control) -> anyhow::Result<()> {
    // A file that has gone missing must not read as an empty one, which asks for no keys.
    let settings = args.settings(ConfigFile::read(args.config.path()))?;
    if let Some(key) = settings.server.key_needing_restart(&control.settings().server) {
        bail!(settings.error(&["server", key], format!("changing `{key}` needs a restart")));
    }
    settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(control.reload(settings.into()).await?)
}

fn start_logging(format: LogFormat) {
    // Only holdgate's own lines are logged, as a library's could quote a header or a body.
    let ours = Targets::new().with_target("holdgate", Level::INFO);
    let lines = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
    let lines = lines.log_internal_errors(false);
    _ = match format {
        LogFormat::Text => lines.finish().with(ours).try_init(),
        LogFormat::Json => lines.json().flatten_event(true).finish().with(ours).try_init(),
    };
}
