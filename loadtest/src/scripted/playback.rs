//! Plays a reply's script onto a connection.

use std::io;

use http::StatusCode;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::WriteHalf;

use super::Received;
use super::reply::{Framing, Reply, Step};

#[derive(PartialEq, Eq)]
pub(super) enum Ending {
    KeepAlive,
    Close,
    Reset,
}

pub(super) async fn play(
    reply: &Reply,
    request: &Received,
    socket: &mut WriteHalf<'_>,
) -> io::Result<Ending> {
    if let Some(ending) = play_steps(&reply.before_headers, reply.framing, socket).await? {
        return Ok(ending);
    }
    socket.write_all(head(reply).as_bytes()).await?;
    if request.method != "HEAD" && allows_body(reply.status) {
        if let Some(ending) = play_steps(&reply.body, reply.framing, socket).await? {
            return Ok(ending);
        }
        if reply.framing == Framing::Chunked {
            socket.write_all(b"0\r\n\r\n").await?;
        }
    }
    let says_close = |(name, value): &(String, String)| {
        name.eq_ignore_ascii_case("connection") && value.eq_ignore_ascii_case("close")
    };
    let closes = reply.framing == Framing::UntilClose
        || reply.headers.iter().any(says_close)
        || request.header_is("connection", "close");
    Ok(if closes { Ending::Close } else { Ending::KeepAlive })
}

/// `Some` if a step ends the connection.
async fn play_steps(
    steps: &[Step],
    framing: Framing,
    socket: &mut WriteHalf<'_>,
) -> io::Result<Option<Ending>> {
    for step in steps {
        // Lets a peer on the same thread read each write before the next is made.
        tokio::task::yield_now().await;
        match step {
            // An empty chunk would end the body.
            Step::Send(bytes) if bytes.is_empty() => {}
            Step::Send(bytes) if framing == Framing::Chunked => {
                let size = format!("{:x}\r\n", bytes.len());
                socket.write_all(&[size.as_bytes(), bytes, b"\r\n"].concat()).await?;
            }
            Step::Send(bytes) => socket.write_all(bytes).await?,
            Step::Pause(pause) => tokio::time::sleep(*pause).await,
            Step::WaitFor(release) => release.notified().await,
            Step::Stall => std::future::pending().await,
            Step::Close => return Ok(Some(Ending::Close)),
            Step::Reset => return Ok(Some(Ending::Reset)),
        }
    }
    Ok(None)
}

fn head(reply: &Reply) -> String {
    let status = StatusCode::from_u16(reply.status).ok();
    let reason = status.and_then(|status| status.canonical_reason()).unwrap_or("Unknown");
    let headers: String =
        reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let length = |step: &Step| if let Step::Send(bytes) = step { bytes.len() } else { 0 };
    let framing = match reply.framing {
        _ if !allows_body(reply.status) => String::new(),
        Framing::Chunked => "transfer-encoding: chunked\r\n".into(),
        Framing::Length(claimed) => {
            let length = claimed.unwrap_or_else(|| reply.body.iter().map(length).sum());
            format!("content-length: {length}\r\n")
        }
        Framing::UntilClose => "connection: close\r\n".into(),
    };
    format!("HTTP/1.1 {} {reason}\r\n{headers}{framing}\r\n", reply.status)
}

fn allows_body(status: u16) -> bool {
    !matches!(status, 204 | 304)
}
