//! The real executable, on a ledger that was filled beforehand.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use holdgate_config::ConfigFile;
use holdgate_control::Control;
use holdgate_ledger::{Assignment, Call, Cost, Event, Ledger, Micros, Options};
use holdgate_pricing::{Usage, Usd};
use holdgate_registry::Label;
use http::Request;
use serde_json::Value;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) const MODELS: &str = "
    providers.mock.base_url = 'http://127.0.0.1:1/v1'
    prices.'mock/large' = { input = 2, output = 8 }
    prices.'mock/small' = { input = 0.2, output = 0.8 }
";

pub(crate) struct Server {
    folder: TempDir,
    child: Child,
    pub(crate) gateway: String,
    admin: String,
}

/// A route, and a test of it under the same name.
pub(crate) fn experiment(name: &str, keys: &str) -> String {
    format!(
        "routes.{name}.model = 'mock/large'
        experiments.{name} = {{ route = '{name}', candidate = 'mock/small', margin = 0.001, \
         min_saving = 0.2, max_units = 1_000_000_000, {keys} }}\n"
    )
}

/// A job of one call, in a trial if one is given. It costs more than its tokens do at [`MODELS`].
pub(crate) fn job(number: u64, started: Micros, trial: Option<(u32, &str)>) -> Call {
    let (arm, input) = ((number % 2) as u8, 200 + number * 7919 % 3800);
    Call {
        started,
        task: Some(format!("job-{number}").into()),
        route: trial.map(|(_, route)| route.into()),
        assignment: trial.map(|(trial, _)| Assignment { trial, arm: Some(arm) }),
        target: ["mock/large", "mock/small"][usize::from(arm)].into(),
        status: Some(200),
        usage: Usage { input, output: 100, ..Usage::default() },
        cost: Cost::Listed(Usd::from_units(u128::from(input) * 9_000_000)),
        ..Call::default()
    }
}

impl Server {
    /// The server folds all of `events` itself. Experiments get their trials in the order of their names.
    pub(crate) async fn start(config: &str, events: impl Iterator<Item = Event>) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let (file, data) =
            (folder.path().join("holdgate.toml"), folder.path().join("holdgate-data"));
        std::fs::write(&file, config)?;
        let ledger = Ledger::open(&data, Options::default())?;
        Control::open(
            ConfigFile::read(&file)?.settings(&|_| None)?,
            ledger.clone(),
            Label::Synthetic,
        )
        .await?;
        let recorder = ledger.recorder();
        for (number, mut event) in events.enumerate() {
            if let Event::Call(call) = &mut event {
                call.id = recorder.next_call_id();
            }
            recorder.record(&event);
            if number % 10_000 == 0 {
                ledger.read(|_| Ok(())).await?;
            }
        }
        ledger.close()?;
        std::fs::remove_dir_all(data.join("views"))?;
        Self::launch(env!("CARGO_BIN_EXE_holdgate"), folder)
    }

    /// Starts `executable`, which may be another release's, on an empty ledger.
    pub(crate) fn start_empty(executable: &str, config: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("holdgate.toml"), config)?;
        Self::launch(executable, folder)
    }

    fn launch(executable: &str, folder: TempDir) -> Result<Self> {
        let mut child = Command::new(executable)
            .args(["serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"])
            .current_dir(folder.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        let mut url = || -> Result<String> {
            let line = lines.next().context("the server did not start")??;
            Ok(line.rsplit(' ').next().unwrap_or_default().into())
        };
        Ok(Self { folder, child, gateway: url()?, admin: url()? })
    }

    /// Makes a GET, or a POST of `body`. Returns the time that it took, and the reply.
    pub(crate) async fn ask(&self, path: &str, body: Option<Value>) -> Result<(Duration, Vec<u8>)> {
        let request = Request::builder()
            .method(if body.is_some() { "POST" } else { "GET" })
            .uri(format!("{}{path}", self.admin))
            .header("content-type", "application/json")
            .body(body.map(|it| it.to_string()).unwrap_or_default().into())?;
        let began = Instant::now();
        let reply = holdgate_gateway::fetch(request, None, PATIENCE).await?;
        ensure!(reply.status().is_success(), "{path}: {}", String::from_utf8_lossy(reply.body()));
        Ok((began.elapsed(), reply.into_body()))
    }

    pub(crate) async fn read(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&self.ask(path, None).await?.1)?)
    }

    pub(crate) fn reload(&self, config: &str) -> Result<()> {
        std::fs::write(self.folder.path().join("holdgate.toml"), config)?;
        ensure!(
            Command::new("kill").args(["-HUP", &self.child.id().to_string()]).status()?.success()
        );
        Ok(())
    }

    /// `field` is `VmRSS` for the resident memory now, or `VmHWM` for its peak.
    pub(crate) fn mib(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find(|line| line.starts_with(field)).context("no such field")?;
        Ok(line.split_whitespace().nth(1).unwrap_or_default().parse::<f64>()? / 1024.0)
    }

    /// The CPU time of all its threads so far, which the kernel counts in hundredths of a second.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let ticks = stat.split_whitespace().skip(13).take(2).map(str::parse::<u64>);
        Ok(Duration::from_millis(10 * ticks.sum::<Result<u64, _>>()?))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
