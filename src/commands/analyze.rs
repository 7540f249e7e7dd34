#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Result<(), crate::Failure> {
    Err(crate::Failure::input(anyhow::anyhow!("this command is not built yet")))
}
