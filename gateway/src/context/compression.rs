//! Reads a model call's body that may be compressed, as Codex's are.

use std::io::Read;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::header::CONTENT_ENCODING;
use hyper::body::Incoming;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use super::RequestContext;
use crate::memory::Reservation;
use crate::refusal::Refusal;

/// The body is unpacked this much at a time, each step within the memory budget.
const STEP: usize = 64 << 10;
/// HTTP allows zstd no larger window (RFC 9659). The decoder holds up to one beside its output.
const LARGEST_ZSTD_WINDOW: usize = 8 << 20;

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Zstd,
}

struct Unpacker {
    unpacked: Vec<u8>,
    most_bytes: usize,
    reservation: Reservation,
}

fn damaged(problem: impl std::fmt::Display) -> Refusal {
    Refusal::Invalid(format!(
        "the body cannot be unpacked as its `Content-Encoding` says: {problem}"
    ))
}

impl Unpacker {
    fn unpack(&mut self, coding: Coding, mut packed: &[u8]) -> Result<(), Refusal> {
        if let Coding::Gzip = coding {
            return self.drain(MultiGzDecoder::new(packed));
        }
        let kept = packed.len();
        self.reservation.grow_or_fill(LARGEST_ZSTD_WINDOW.min(self.most_bytes / 8))?;
        let mut decoder = FrameDecoder::new();
        decoder.set_max_window_size(LARGEST_ZSTD_WINDOW as u64);
        while !packed.is_empty() {
            self.drain(
                StreamingDecoder::new_with_decoder(&mut packed, &mut decoder).map_err(damaged)?,
            )?;
        }
        drop(self.reservation.split_off(kept + self.unpacked.len()));
        Ok(())
    }

    fn drain(&mut self, mut decoder: impl Read) -> Result<(), Refusal> {
        loop {
            let mut step = decoder.by_ref().take(STEP as u64);
            let length = step.read_to_end(&mut self.unpacked).map_err(damaged)?;
            if self.unpacked.len() > self.most_bytes {
                return Err(Refusal::TooLarge(self.most_bytes));
            }
            self.reservation.grow(length)?;
            if length < STEP {
                return Ok(());
            }
        }
    }
}

impl RequestContext<'_> {
    /// Reads the body and unpacks it. `server.max_body_mib` bounds it both before and after.
    pub(crate) async fn read_unpacked_body(
        &self,
        body: Incoming,
    ) -> Result<(Bytes, Reservation), Refusal> {
        let named =
            self.head.headers.get(CONTENT_ENCODING).map(|it| it.as_bytes().to_ascii_lowercase());
        let coding = match named.as_deref() {
            None | Some(b"identity") => None,
            Some(b"gzip" | b"x-gzip") => Some(Coding::Gzip),
            Some(b"zstd") => Some(Coding::Zstd),
            Some(_) => return Err(Refusal::Compressed("gzip, zstd or no ")),
        };
        let (most_bytes, mut reservation) =
            (self.settings().server.max_body_bytes, self.reservation());
        let bytes = self.read_body(body, most_bytes, &mut reservation).await?;
        let Some(coding) = coding else { return Ok((bytes, reservation)) };
        // A large body must not hold up this thread's other calls.
        let unpacking = tokio::task::spawn_blocking(move || {
            let mut unpacker = Unpacker { unpacked: Vec::new(), most_bytes, reservation };
            unpacker.unpack(coding, &bytes)?;
            drop(unpacker.reservation.split_off(unpacker.unpacked.len()));
            Ok((unpacker.unpacked.into(), unpacker.reservation))
        });
        unpacking.await.map_err(damaged)?
    }
}
