//! An HTTP/1.1 server on raw TCP, so that a test controls every write, pause and fault.
//!
//! ```
//! use holdgate_loadtest::{Client, Reply, ScriptedProvider};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let provider = ScriptedProvider::start(|_| Reply::sse(["data: {}\n\n"]).reset()).await?;
//! assert!(Client::new().get(&provider.base_url()).await.is_err());
//! assert_eq!(provider.received()[0].path, "/v1");
//! # Ok(())
//! # }
//! ```

mod playback;
mod received;
mod reply;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::net::TcpStream;

use self::playback::{Ending, play};
pub use self::received::Received;
use self::received::RequestReader;
pub use self::reply::Reply;
use crate::listener::{Listener, lock};

/// Serves on the current runtime, on a free loopback port, until it is dropped.
pub struct ScriptedProvider {
    listener: Listener,
    log: Arc<Log>,
}

#[derive(Default)]
struct Log {
    received: Mutex<Vec<Received>>,
    connections: AtomicUsize,
    hangups: AtomicUsize,
}

impl ScriptedProvider {
    pub async fn start(
        script: impl Fn(&Received) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let (script, log) = (Arc::new(script), Arc::new(Log::default()));
        let shared = Arc::clone(&log);
        let listener = Listener::start((Ipv4Addr::LOCALHOST, 0).into(), move |socket| {
            shared.connections.fetch_add(1, Ordering::SeqCst);
            let (script, log) = (Arc::clone(&script), Arc::clone(&shared));
            async move { serve(socket, &*script, &log).await }
        });
        Ok(Self { listener: listener.await?, log })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Ends in `/v1`.
    pub fn base_url(&self) -> String {
        self.listener.base_url()
    }

    /// Every whole request so far, in order of arrival.
    pub fn received(&self) -> Vec<Received> {
        lock(&self.log.received).clone()
    }

    /// Connections accepted so far.
    pub fn connections(&self) -> usize {
        self.log.connections.load(Ordering::SeqCst)
    }

    /// Replies that the peer abandoned before their last step.
    pub fn hangups(&self) -> usize {
        self.log.hangups.load(Ordering::SeqCst)
    }
}

async fn serve(mut socket: TcpStream, script: &impl Fn(&Received) -> Reply, log: &Log) {
    let (reader, mut writer) = socket.split();
    let mut reader = RequestReader::new(reader);
    while let Some(request) = reader.next(&mut writer).await {
        lock(&log.received).push(request.clone());
        let reply = script(&request);
        let ending = tokio::select! {
            biased;
            ending = play(&reply, &request, &mut writer) => ending.ok(),
            () = reader.closed() => None,
        };
        match ending {
            Some(Ending::KeepAlive) => continue,
            Some(Ending::Close) => {}
            Some(Ending::Reset) => _ = socket.set_zero_linger(),
            None => _ = log.hangups.fetch_add(1, Ordering::SeqCst),
        }
        return;
    }
}
