//! `holdgate check`: whether `serve` or a reload would take a file. It changes nothing.

use holdgate_config::ConfigFile;

use crate::config::{ConfigArg, env};
use crate::output::{self, table};
use crate::{Failure, store};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArg,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let path = args.config.path();
    let settings = ConfigFile::read(path).and_then(|file| file.settings(&env));
    let settings = settings.map_err(Failure::input)?;
    let providers = settings.providers.iter().map(|(name, it)| ("provider", name, it.base_url()));
    let routes = settings.routes.iter().map(|(name, it)| ("route", name, it.model.model.clone()));
    let tests =
        settings.experiments.iter().map(|(name, it)| ("experiment", name, it.route.clone()));
    let named = |kind, name| (kind, name, String::new());
    let others = (settings.contracts.keys().map(|name| named("contract", name)))
        .chain(settings.judges.keys().map(|name| named("judge", name)))
        .chain(settings.webhooks.keys().map(|name| named("webhook", name)));
    let rows = providers.chain(routes).chain(tests).chain(others);
    let contents = table(
        &["kind", "name", "leads to"],
        rows.map(|(kind, name, target)| vec![kind.into(), name.clone(), target]),
    );
    let (mut warnings, decisions) =
        (settings.warnings.clone(), store::decisions(&settings.server).await?);
    warnings.extend(holdgate_control::check(settings, &decisions).map_err(Failure::from_control)?);
    warnings.iter().for_each(|warning| output::notice(format_args!("warning: {warning}")));
    output::print(format_args!("{} is valid.\n\n{contents}", path.display()));
    Ok(())
}
