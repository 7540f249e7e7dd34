//! Pulls a reply from its provider no faster than the client takes it, and records how it ends.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use holdgate_ledger::{Ending, Endpoint, LedgerError};
use http_body::Body;
use tokio::time::{Instant, Sleep, sleep_until};

use super::{Format, Source};
use crate::meter::{Meter, Progress};

/// Events that have already arrived go out together, up to this much.
const BATCH_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Break {
    #[error("its reply broke off")]
    Cut,
    #[error("its reply stalled")]
    Idle,
    #[error("the call could not be written to disk")]
    Unconfirmed,
}

type Confirmation = Pin<Box<dyn Future<Output = Result<(), LedgerError>> + Send>>;

pub(super) struct Transfer {
    pub(super) meter: Box<Meter>,
    source: Source,
    format: Format,
    /// Otherwise only a closed connection marks the end, and a break looks just the same.
    is_framed: bool,
    buffer: BytesMut,
    ready: Bytes,
    outcome: Option<Result<(), Break>>,
    confirmation: Option<Confirmation>,
    idle: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
}

impl Transfer {
    pub(super) fn new(source: Source, format: Format, meter: Box<Meter>, is_framed: bool) -> Self {
        Self {
            meter,
            source,
            format,
            is_framed,
            buffer: BytesMut::new(),
            ready: Bytes::new(),
            outcome: None,
            confirmation: None,
            idle: None,
            is_waiting: false,
        }
    }

    /// `None` while more may come.
    pub(super) fn outcome(&self) -> Option<Result<(), Break>> {
        self.outcome
    }

    pub(super) fn take_ready(&mut self) -> Bytes {
        std::mem::take(&mut self.ready)
    }

    pub(super) fn lacks_only_usage(&self) -> bool {
        let reading = &self.meter.reading;
        self.meter.recorded().is_none()
            && reading.progress == Progress::Complete
            && reading.counted().is_none()
    }

    /// Ready once there are bytes for the client, or an outcome.
    pub(super) fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            if let Some(confirmation) = &mut self.confirmation {
                if ready!(confirmation.as_mut().poll(cx)).is_err() {
                    (self.ready, self.outcome) = (Bytes::new(), Some(Err(Break::Unconfirmed)));
                }
                self.confirmation = None;
            }
            if !self.ready.is_empty() || self.outcome.is_some() {
                return Poll::Ready(());
            }
            self.outcome = ready!(self.pull(cx));
            self.release();
        }
    }

    fn pull(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<(), Break>>> {
        let before = self.buffer.len();
        let outcome = loop {
            let pulled = self.buffer.len() - before;
            if self.source.is_end_stream() {
                break Some(Ok(()));
            } else if pulled >= BATCH_BYTES {
                break None;
            }
            match Pin::new(&mut self.source).poll_frame(cx) {
                Poll::Ready(Some(Ok(frame))) => match frame.into_data().unwrap_or_default() {
                    data if self.buffer.is_empty() => self.buffer = data.into(),
                    data => self.buffer.extend_from_slice(&data),
                },
                Poll::Ready(Some(Err(_))) => break Some(Err(Break::Cut)),
                Poll::Ready(None) => break Some(Ok(())),
                Poll::Pending if pulled > 0 => break None,
                Poll::Pending => {
                    ready!(self.poll_idle(cx));
                    break Some(Err(Break::Idle));
                }
            }
        };
        self.is_waiting = false;
        self.meter.call.reply_bytes += (self.buffer.len() - before) as u64;
        Poll::Ready(outcome)
    }

    /// Counts only the time spent waiting for the provider, never for the client.
    fn poll_idle(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let deadline = || Instant::now() + self.meter.provider.idle_timeout;
        let idle = self.idle.get_or_insert_with(|| Box::pin(sleep_until(deadline())));
        if !std::mem::replace(&mut self.is_waiting, true) {
            idle.as_mut().reset(deadline());
        }
        idle.as_mut().poll(cx)
    }

    fn release(&mut self) {
        let meter = &mut *self.meter;
        let released = self.format.release(
            &mut self.buffer,
            self.outcome.is_some(),
            &mut meter.reading,
            &meter.provider,
        );
        self.ready = released.bytes;
        if self.buffer.is_empty() {
            // Or it would keep the bytes that it has given away, for as long as a stream is quiet.
            self.buffer = BytesMut::new();
        }
        meter.tapped.iter_mut().for_each(|tapped| tapped.reply(&self.ready));
        let is_stream = matches!(self.format, Format::Events(_));
        if meter.reading.events > 0 || (!is_stream && meter.call.reply_bytes > 0) {
            meter.saw_content();
        }
        if meter.recorded().is_some() || (self.outcome.is_none() && !released.is_last) {
            return;
        }
        if matches!(self.outcome, Some(Ok(()))) && meter.reading.progress == Progress::Open {
            let is_judged_by_its_bytes =
                meter.call.endpoint != Endpoint::Other && meter.call.status < Some(300);
            match self.format {
                Format::Events(_) | Format::Document(_)
                    if !self.is_framed && is_judged_by_its_bytes =>
                {
                    self.outcome = Some(Err(Break::Cut));
                }
                Format::Events(_) => {}
                Format::Document(_) | Format::Opaque => meter.reading.complete(),
            }
        }
        meter.record(match self.outcome {
            None | Some(Ok(())) => Ending::Complete,
            Some(Err(Break::Idle)) => Ending::Timeout,
            Some(Err(_)) => Ending::Interrupted,
        });
        self.confirmation = meter.confirmation().map(|it| Box::pin(it) as Confirmation);
    }
}
