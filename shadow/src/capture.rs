//! The tap that holds a drawn call's request and control's reply. It runs on the request path, so
//! it only copies bytes and queues them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use holdgate_config::Mirror;
use holdgate_ledger::{Call, Ending, MirrorStep, Recorder, Skip};
use holdgate_protocol::Api;
use holdgate_tap::{CallStart, Client, LARGEST_REPLY, Tap, Watcher};
use tokio::sync::mpsc::UnboundedSender;

use crate::throttle::Throttle;

/// A call takes about this much memory beside its text, with its headers and its place in queues.
const OVERHEAD: usize = 4096;

pub(crate) struct Capture(Arc<Shared>);

struct Shared {
    /// The channel needs no limit of its own, as everything in it holds a [`Room`].
    captured: UnboundedSender<Captured>,
    used_bytes: Arc<AtomicUsize>,
    throttle: Arc<Throttle>,
    recorder: Recorder,
}

/// A share of `server.shadow_queue_mib`, which is given back when this is dropped.
pub(crate) struct Room {
    used_bytes: Arc<AtomicUsize>,
    held: usize,
}

impl Room {
    fn grow(&mut self, bytes: usize, mirror: &Mirror) -> Result<(), Skip> {
        let limit = mirror.settings.server.shadow_queue_bytes;
        let fits = |used: usize| Some(used + bytes).filter(|it| *it <= limit);
        let grown = self.used_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fits);
        grown.map(|_| self.held += bytes).or(Err(Skip::QueueFull))
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.used_bytes.fetch_sub(self.held, Ordering::Relaxed);
    }
}

/// A request and the reply that its client got.
pub(crate) struct Text {
    pub(crate) api: Api,
    pub(crate) client: Client,
    pub(crate) request: Vec<u8>,
    pub(crate) reply: Vec<u8>,
    pub(crate) room: Room,
}

/// A drawn call that control answered in full.
pub(crate) struct Captured {
    pub(crate) mirror: Arc<Mirror>,
    pub(crate) call: Call,
    pub(crate) text: Text,
}

struct OpenCall {
    shared: Arc<Shared>,
    mirror: Arc<Mirror>,
    text: Result<Text, Skip>,
}

impl Capture {
    pub(crate) fn new(
        captured: UnboundedSender<Captured>,
        throttle: Arc<Throttle>,
        recorder: Recorder,
    ) -> Self {
        Self(Arc::new(Shared { captured, used_bytes: Arc::default(), throttle, recorder }))
    }
}

impl Tap for Capture {
    fn begin(&self, call: &CallStart<'_>) -> Option<Box<dyn Watcher>> {
        let (mirrored, api) = (call.mirrored?, call.api?);
        let mirror = mirrored.mirror;
        if !mirror.draws(&call.task_id()) {
            return None;
        }
        let mut room = Room { used_bytes: Arc::clone(&self.0.used_bytes), held: 0 };
        let has_room = match api.generates_text() && api.answers_at(mirrored.head.uri.path()) {
            true => room.grow(OVERHEAD + call.request.len(), mirror),
            false => Err(Skip::UnsupportedApi),
        };
        let text = has_room.map(|()| {
            let client = Client::new(mirrored.head, mirrored.home, mirrored.has_gateway_key);
            Text { api, client, request: call.request.into(), reply: Vec::new(), room }
        });
        Some(Box::new(OpenCall { shared: Arc::clone(&self.0), mirror: Arc::clone(mirror), text }))
    }
}

impl Watcher for OpenCall {
    fn reply(&mut self, bytes: &[u8]) {
        let Ok(text) = &mut self.text else { return };
        let has_room = match text.reply.len() + bytes.len() <= LARGEST_REPLY {
            true => text.room.grow(bytes.len(), &self.mirror),
            false => Err(Skip::TooLarge),
        };
        match has_room {
            Ok(()) => text.reply.extend_from_slice(bytes),
            Err(why) => self.text = Err(why),
        }
    }

    fn end(self: Box<Self>, call: &Call) {
        let Self { shared, mirror, text } = *self;
        if call.status == Some(429) {
            shared.throttle.note_rate_limit(&mirror.control.provider.name, None);
        }
        match text {
            _ if call.ending != Ending::Complete => {}
            Ok(text) => _ = shared.captured.send(Captured { mirror, call: call.clone(), text }),
            Err(why) => {
                let skipped = MirrorStep::Skipped { task: call.task_id(), why };
                shared.recorder.record(&skipped.at(mirror.trial, call.ended()));
            }
        }
    }
}
