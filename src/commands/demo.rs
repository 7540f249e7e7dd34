//! `holdgate demo`: a real server on a temporary folder, in front of a mock provider.

mod judge;
mod past;
mod shadow;
mod story;

use std::net::Ipv4Addr;

use holdgate_config::ConfigFile;
use holdgate_loadtest::MockProvider;
use holdgate_registry::Label;

use self::story::Story;
use crate::remote::Remote;
use crate::server::Server;
use crate::signals::{Signal, Signals};
use crate::{Failure, output};

const CONFIG: &str = include_str!("demo/holdgate.toml");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Stop at the end, in place of staying up
    #[arg(long)]
    exit: bool,
    /// The clients' listener [default: a free port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// The admin listener [default: a free port]
    #[arg(long, value_name = "ADDRESS")]
    admin: Option<String>,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let mut signals = Signals::listen()?;
    let folder = tempfile::Builder::new().prefix("holdgate-demo-").tempdir()?;
    let mock = MockProvider::start((Ipv4Addr::LOCALHOST, 0).into()).await?;
    story::cast(&mock);
    let text = CONFIG.replace("MOCK_URL", &mock.base_url());
    let file = ConfigFile::parse(&folder.path().join(ConfigFile::DEFAULT_PATH), &text)?;
    let text_key = format!("{:032x}", rand::random::<u128>());
    let env = |name: &str| (name == "DEMO_TEXT_KEY").then(|| text_key.clone());
    let settings = file.overridden(args.listen, args.admin, None).settings(&env);
    let server = Server::start(settings.map_err(Failure::input)?, Label::Synthetic).await?;
    output::print(format_args!(
        "Everything here is synthetic: made-up jobs go through a real gateway to a mock provider.\n\
         Seven routes try cheaper models. Each may lose a few points of quality, and must save \
         20%.\n\n{}",
        server.addresses()
    ));
    let admin = Remote::new(&server.admin_url, None, None);
    let story = Story { gateway: server.gateway_url.clone(), admin };
    let told = tokio::select! {
        told = tell(&story, &server, args.exit) => told,
        // A closed terminal sends the signal that means reload.
        Signal::Stop | Signal::Reload = signals.next() => Ok(()),
    };
    told.and(server.stop(signals.stop()).await)
}

async fn tell(story: &Story, server: &Server, exits: bool) -> Result<(), Failure> {
    story.tell().await?;
    if exits {
        output::print(
            "\nFor your own traffic, start with `holdgate init`.\n\
             Without --exit, the demo stays up and serves its dashboard.",
        );
        return Ok(());
    }
    output::print(format_args!(
        "\nFor your own traffic, start with `holdgate init`. The demo stays up until Ctrl-C, and \
         then\ndeletes its data. Try `holdgate experiments --admin {0}`, or open the \
         dashboard:\n\n  {0}",
        server.admin_url
    ));
    std::future::pending().await
}
