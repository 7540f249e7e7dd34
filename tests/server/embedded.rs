//! A program that runs the gateway as a library, by the names of the first release, with its own
//! taps.
#![expect(
    deprecated,
    reason = "a program that was written for the first release must keep working"
)]

use std::sync::Arc;

use holdgate_config::{ConfigFile, Judge};
use holdgate_control::{Control, Label};
use holdgate_gateway::{Gateway, JudgeCaller, Listener, Tap, Tapped, TraceReader, Traces, bind};
use holdgate_ledger::{Call, Endpoint, Ledger, Options};
use holdgate_loadtest::{Client, ScriptedProvider};
use holdgate_tap::{CallStart, Host, Watcher};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::stage::{completion, healthy, plain, task};

/// Reports its name, the job and the reply of each call that it watches.
#[derive(Clone)]
struct Reporter {
    reports: UnboundedSender<String>,
    text: String,
}

impl Reporter {
    fn about(&self, task: &str) -> Box<Self> {
        Box::new(Self { text: format!("{} {task} ", self.text), ..self.clone() })
    }
}

impl Tap for Reporter {
    fn begin(&self, _: &Arc<Judge>, call: &Call, _: &[u8]) -> Option<Box<dyn Tapped>> {
        Some(self.about(&call.task_id()))
    }
}

impl Tapped for Reporter {
    fn reply(&mut self, bytes: &[u8]) {
        self.text += str::from_utf8(bytes).unwrap();
    }

    fn end(self: Box<Self>, _: &Call) {
        self.reports.send(self.text).unwrap();
    }
}

impl holdgate_tap::Tap for Reporter {
    fn begin(&self, call: &CallStart<'_>) -> Option<Box<dyn Watcher>> {
        Some(self.about(&call.task_id()))
    }
}

impl Watcher for Reporter {
    fn reply(&mut self, bytes: &[u8]) {
        Tapped::reply(self, bytes);
    }

    fn end(self: Box<Self>, call: &Call) {
        Tapped::end(self, call);
    }
}

#[tokio::test]
async fn every_tap_sees_a_client_s_call_and_none_sees_a_judge_s() {
    let (provider, folder) =
        (ScriptedProvider::start(healthy).await.unwrap(), tempfile::tempdir().unwrap());
    let config = format!(
        "providers.main.base_url = '{}'\nprices.large = {{ input = 2, output = 8 }}\n\
         routes.support.model = 'main/large'\nserver.threads = 1\n\
         [judges.grader]\nmodel = 'main/large'\nrubric = 'Is it right?'\nroutes = ['support']\n\
         quiet = '1h'\nspend_limit = {{ usd = 5, period = '1d' }}",
        provider.base_url()
    );
    let file = ConfigFile::parse(&folder.path().join("holdgate.toml"), &config).unwrap();
    let settings = file.settings(&|_| None).unwrap();
    let judge = Arc::clone(&settings.judges["grader"]);
    let ledger = Ledger::open(&settings.server.data_dir, Options::default()).unwrap();
    let control = Control::open(settings, ledger.clone(), Label::Verified).await.unwrap();
    let read_traces: TraceReader =
        |Traces { body, is_json: _, is_gzip: _, agent: _ }| Ok((vec![], body.into()));
    let gateway =
        Gateway::new(Arc::clone(control.routing()), ledger.clone(), read_traces).await.unwrap();

    let (reports, mut reported) = unbounded_channel();
    let _judging = holdgate_judge::start(Arc::clone(&gateway), ledger).unwrap();
    gateway.set_tap(Arc::new(Reporter { reports: reports.clone(), text: "old".into() }));
    gateway.add_tap(Arc::new(Reporter { reports, text: "new".into() }));
    let [socket, admin_socket] = [(); 2].map(|()| bind(([127, 0, 0, 1], 0).into()).unwrap());
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    let _running = gateway.start(socket).unwrap();
    let admin: Listener = holdgate_admin::start(admin_socket, control, Arc::clone(&gateway), &url);

    let caller: JudgeCaller = gateway.judge_caller();
    let answer = caller.call(&judge, Endpoint::Chat, plain().to_string().into()).await;
    assert_eq!(answer.unwrap(), completion().to_string());
    let request = Client::json_request(&format!("{url}/chat/completions"), &task("job"), &plain());
    assert_eq!(Client::new().send(request.unwrap()).await.unwrap().status, 200);
    for name in ["old", "new"] {
        assert_eq!(reported.try_recv().unwrap(), format!("{name} job {}", completion()));
    }
    assert!(reported.is_empty());
    admin.drain().await;
}
