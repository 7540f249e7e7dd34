//! The holdgate process under test, in a folder of its own.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use holdgate_loadtest::{Deployment, MockProvider};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const CONFIG: &str = include_str!("../../holdgate.toml");
/// Limits that the soak's clients can reach.
const LIMITS: &str = "[server]\nmax_body_mib = 1\nrequest_buffer_mib = 8\nsend_timeout = '5s'\n";
/// A second route, on which a shadow test copies every call for as long as the soak lasts.
const SHADOW_TEST: &str = "
[routes.copied]
model = 'mock/load-large'

[experiments.copied]
mode = 'shadow'
route = 'copied'
candidate = 'mock/load-small'
differences = 'repeat'
margin = 0.002
min_saving = 0.2
min_duration = '30d'
spend_limit_usd = 1_000_000
";

pub(crate) struct Server {
    process: Child,
    folder: TempDir,
    reloads: usize,
}

impl Server {
    pub(crate) fn start(executable: &Path, mock: &MockProvider) -> Result<(Self, Deployment)> {
        let folder = tempfile::tempdir()?;
        let config = CONFIG.replace("http://127.0.0.1:9000/v1", &mock.base_url());
        fs::write(folder.path().join("holdgate.toml"), format!("{LIMITS}{config}{SHADOW_TEST}"))?;
        let process = Command::new(executable)
            .args(["serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--config"])
            .arg(folder.path().join("holdgate.toml"))
            .env_remove("HOLDGATE_ADMIN_TOKEN")
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join("log"))?)
            .spawn()
            .with_context(|| format!("cannot run {}", executable.display()))?;
        let mut server = Self { process, folder, reloads: 0 };
        let mut lines = BufReader::new(server.process.stdout.take().context("no output")?).lines();
        let mut next_url = || {
            let line = lines.next().and_then(Result::ok).unwrap_or_default();
            let url = line.split_whitespace().nth(1).map(String::from);
            url.with_context(|| format!("the server did not start: {}", server.log()))
        };
        let deployment = Deployment {
            gateway: next_url()?,
            admin: next_url()?,
            mock: mock.base_url(),
            route: "load".into(),
            key: None,
            admin_token: None,
        };
        Ok((server, deployment))
    }

    pub(crate) fn id(&self) -> u32 {
        self.process.id()
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    pub(crate) fn reload(&mut self) -> Result<()> {
        self.reloads += 1;
        Ok(kill_process(Pid::from_child(&self.process), Signal::HUP)?)
    }

    /// How many were asked for, and how many the log confirms.
    pub(crate) fn reloads(&self) -> (usize, usize) {
        (self.reloads, self.log().matches("INFO reloaded").count())
    }

    pub(crate) fn stop(&mut self) -> Result<ExitStatus> {
        kill_process(Pid::from_child(&self.process), Signal::TERM)?;
        Ok(self.process.wait()?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
