//! Runs `holdgate serve` in a folder of its own, and talks to it as clients and operators do.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output};
use std::time::{Duration, Instant};

use holdgate_loadtest::{Answer, Client, MockProvider};
use http::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Only a broken run waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Holdgate {
    folder: TempDir,
    env: Vec<(String, String)>,
    process: Option<Child>,
    /// Ends in `/v1`.
    pub(crate) gateway: String,
    pub(crate) admin: String,
    pub(crate) client: Client,
}

pub(crate) async fn mock() -> MockProvider {
    MockProvider::start(([127, 0, 0, 1], 0).into()).await.unwrap()
}

/// Asks again until `probe` gives something.
pub(crate) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

#[track_caller]
pub(crate) fn assert_says(said: impl ToString, wanted: &str) {
    let said = said.to_string();
    assert!(said.contains(wanted), "`{wanted}` is not in: {said}");
}

impl Holdgate {
    /// Not yet running. Its process sees no variable but those of `env`.
    pub(crate) fn new(config: &str, env: &[(&str, &str)]) -> Self {
        let holdgate = Self {
            folder: tempfile::tempdir().unwrap(),
            env: env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            process: None,
            gateway: String::new(),
            admin: String::new(),
            client: Client::new(),
        };
        holdgate.write_config(config);
        holdgate
    }

    pub(crate) async fn start(config: &str) -> Self {
        Self::start_with(config, &[]).await
    }

    pub(crate) async fn start_with(config: &str, env: &[(&str, &str)]) -> Self {
        let mut holdgate = Self::new(config, env);
        holdgate.launch().await;
        holdgate
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write_config(&self, config: &str) {
        fs::write(self.path("holdgate.toml"), config).unwrap();
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_holdgate"));
        command.current_dir(&self.folder).env_clear().envs(self.env.clone());
        command
    }

    /// On free ports, whatever the file says.
    pub(crate) async fn launch(&mut self) {
        let log = File::options().create(true).append(true).open(self.path("stderr")).unwrap();
        let mut command = self.command();
        command.args(["serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]);
        command.stdout(File::create(self.path("stdout")).unwrap()).stderr(log);
        self.process = Some(command.spawn().unwrap());
        let printed = eventually("the server's addresses", async || {
            let status = self.process.as_mut().unwrap().try_wait().unwrap();
            assert!(status.is_none(), "the server exited: {}", self.log());
            fs::read_to_string(self.path("stdout")).ok().filter(|it| it.matches('\n').count() == 2)
        });
        let printed = printed.await;
        let words: Vec<_> = printed.split_whitespace().collect();
        (self.gateway, self.admin) = (words[1].into(), words[3].into());
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(self.process.as_ref().unwrap())
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub(crate) async fn exit_status(&mut self) -> ExitStatus {
        let mut process = self.process.take().unwrap();
        eventually("the server to exit", async || process.try_wait().unwrap()).await
    }

    pub(crate) async fn terminate(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.exit_status().await.success(), "{}", self.log());
    }

    pub(crate) async fn restart(&mut self) {
        self.terminate().await;
        self.launch().await;
    }

    /// With no chance to tidy up.
    pub(crate) async fn crash_and_restart(&mut self) {
        self.signal(Signal::KILL);
        self.exit_status().await;
        self.launch().await;
    }

    /// The error is what the server logged.
    pub(crate) async fn reload(&self, config: &str) -> Result<(), String> {
        let known = self.log().len();
        self.write_config(config);
        self.signal(Signal::HUP);
        let news = eventually("the reload", async || {
            Some(self.log().split_off(known))
                .filter(|it| it.contains("reloaded") && it.ends_with('\n'))
        });
        let news = news.await;
        if news.contains("not reloaded") { Err(news) } else { Ok(()) }
    }

    /// Every file of the ledger, joined.
    pub(crate) fn stored_bytes(&self) -> String {
        let (mut pending, mut bytes) = (vec![self.path("holdgate-data")], Vec::new());
        while let Some(path) = pending.pop() {
            match path.read_dir() {
                Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
                // A running server may remove a file meanwhile.
                Err(_) => bytes.extend(std::fs::read(path).unwrap_or_default()),
            }
        }
        text(&bytes)
    }

    pub(crate) fn log(&self) -> String {
        text(&fs::read(self.path("stderr")).unwrap())
    }

    /// A command in the server's folder. `ADMIN` stands for the admin listener's URL.
    pub(crate) async fn run(&self, line: &str) -> Output {
        let mut command = self.command();
        command.args(line.replace("ADMIN", &self.admin).split_whitespace());
        tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap()
    }

    /// What a command that must succeed prints with `--json`.
    pub(crate) async fn run_json(&self, line: &str) -> Value {
        let output = self.run(&format!("{line} --json")).await;
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// A request to the clients' listener; `path` follows `/v1`.
    pub(crate) async fn call(&self, path: &str, headers: &[(&str, &str)], body: &Value) -> Answer {
        let request = Client::json_request(&format!("{}{path}", self.gateway), headers, body);
        self.client.send(request.unwrap()).await.unwrap()
    }

    pub(crate) async fn chat(&self, model: &str, task: &str) -> Answer {
        let body = json!({"model": model, "messages": [{"role": "user", "content": task}]});
        self.call("/chat/completions", &[("x-holdgate-task", task)], &body).await
    }

    /// A request to the admin listener, with the token if the server has one.
    pub(crate) async fn ask(&self, path: &str, body: Option<&Value>) -> Answer {
        self.ask_by(if body.is_some() { Method::POST } else { Method::GET }, path, body).await
    }

    pub(crate) async fn ask_by(&self, method: Method, path: &str, body: Option<&Value>) -> Answer {
        let token = self.env.iter().find(|(name, _)| name == "HOLDGATE_ADMIN_TOKEN");
        let bearer = token.map(|(_, token)| format!("Bearer {token}"));
        let headers: Vec<_> = bearer.iter().map(|it| ("authorization", it.as_str())).collect();
        let url = format!("{}{path}", self.admin);
        let mut request = Client::json_request(&url, &headers, body.unwrap_or(&json!({}))).unwrap();
        *request.method_mut() = method;
        if body.is_none() {
            *request.body_mut() = Default::default();
        }
        self.client.send(request).await.unwrap()
    }

    /// A page of the dashboard as a person reads it, without its markup.
    pub(crate) async fn page_text(&self, path: &str) -> String {
        let answer = self.ask(path, None).await;
        assert_eq!(answer.status, 200, "{path}: {}", answer.text());
        let html = answer.text().replace("&#39;", "'");
        html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text)).collect()
    }

    /// What a command prints on both of its outputs.
    pub(crate) async fn printed(&self, line: &str) -> String {
        let output = self.run(line).await;
        text(&output.stdout) + &text(&output.stderr)
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        successful(self.ask(path, None).await)
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Value {
        successful(self.ask(path, Some(&body)).await)
    }
}

fn successful(answer: Answer) -> Value {
    assert!(answer.status.is_success(), "{}: {}", answer.status, answer.text());
    answer.json()
}

impl Drop for Holdgate {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }
}
