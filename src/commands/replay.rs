//! `holdgate replay`: a shadow test on a file of requests, with no server.
//!
//! It keeps a ledger of its own, so its calls are metered and its verdict is read exactly as a
//! server's are, and a second run on the same folder goes on where the first stopped.

mod args;
mod lines;
mod running;
mod test;

use std::fs;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;
use holdgate_config::Routing;
use holdgate_gateway::Gateway;
use holdgate_ledger::{Ledger, Options};
use holdgate_protocol::Api;
use holdgate_shadow::Replay;
use holdgate_tap::Host;

pub(crate) use self::args::Args;
use self::lines::Lines;
use self::running::{Ending, Run};
use self::test::{NAME, Test};
use super::verdict::describe_with;
use crate::server::{bind, read_traces};
use crate::signals::Signals;
use crate::{Failure, output};

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let settings = Arc::new(args.settings()?);
    let usual =
        settings.upstream(&args.control).map_or(Api::Chat, |it| settings.api_of(&it.provider));
    let lines = Lines::read(&args.file, args.api, usual)?;
    let spec = args.spec(&lines)?;
    let plan = args.freeze(&spec, &settings)?;
    let scratch = tempfile::Builder::new().prefix("holdgate-replay-").tempdir()?;
    let folder = args.out.as_deref().unwrap_or(scratch.path());
    let ledger = Ledger::open(&folder.join("ledger"), Options::default())?;
    let done = replay(&args, Test::open(ledger.clone(), settings, &spec, plan).await?, lines).await;
    ledger.close()?;
    done
}

async fn replay(args: &Args, mut test: Test, lines: Lines) -> Result<(), Failure> {
    let (mut signals, ledger) = (Signals::listen()?, test.ledger.clone());
    let routing =
        Arc::new(ArcSwap::from_pointee(Routing::without_routes(Arc::clone(&test.settings))));
    let gateway = Gateway::open(Arc::clone(&routing), ledger.clone(), read_traces).await?;
    let review = match test.plan().needs_people() {
        true => {
            let (socket, url) = bind(args.review_address(), "review-port", false)?;
            holdgate_admin::serve_review(socket, routing, test.reviews());
            output::notice(format_args!("Review the pairs at {url}/"));
            Some(url)
        }
        false => None,
    };
    let mirror = test.mirror()?;
    let (replay, lines) =
        (Replay::new(gateway.caller(), ledger.clone(), &mirror), lines.drawn(&mirror));
    let ending = Run::new(args, &mut test, replay, lines).await?.finish(&mut signals).await;
    holdgate_shadow::sweep(&ledger, &ledger.texts()).await?;
    let way_on = match args.out {
        Some(_) => "run the same command again to go on",
        None => "with `--out DIR`, a replay can be resumed",
    };
    match ending? {
        Ending::Decided => {}
        Ending::SpendLimit => {
            let raise =
                if args.out.is_some() { "Raise `--spend-limit-usd`, and" } else { "Note that" };
            output::notice(format_args!(
                "The spend limit ended it, so the verdict rests on a random part of the file. {raise} {way_on}."
            ));
        }
        Ending::Interrupted => return Err(anyhow!("stopped before a verdict; {way_on}").into()),
    }
    let reports = test.reports().await?;
    let verdict = reports.verdict(NAME).await?;
    if let Some(out) = &args.out {
        let record = serde_json::to_vec(&reports.shadow_record(NAME).await?)?;
        for (name, json) in
            [("verdict.json", serde_json::to_vec_pretty(&verdict)?), ("record.json", record)]
        {
            let path = out.join(name);
            fs::write(&path, json).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    match args.json {
        true => output::print_json(&verdict)?,
        false => output::print(describe_with(&verdict, test.plan(), &[])),
    }
    // A script must get its exit status, but a person may want to see why the candidate lost.
    if let Some(url) = review.filter(|_| std::io::IsTerminal::is_terminal(&std::io::stdout())) {
        output::notice(format_args!(
            "\nThe pairs that the candidate lost are at {url}/ until Ctrl-C."
        ));
        signals.stop().await;
    }
    Failure::require(args.require, verdict.conclusion.verdict)
}
