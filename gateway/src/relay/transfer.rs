//! Pulls a reply from its provider no faster than the client takes it, and records how it ends.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use holdgate_ledger::{Ending, LedgerError};
use holdgate_protocol::Progress;
use http_body::Body;
use http_body_util::combinators::UnsyncBoxBody;
use tokio::time::{Instant, Sleep, sleep_until};

use super::delivery::Rewrite;
use super::format::{Arrived, Format};
use crate::BoxError;
use crate::memory::{Reservation, UNCOUNTED_BYTES};
use crate::meter::Meter;

/// Events that have already arrived go out together, up to this much.
const BATCH_BYTES: usize = 32 << 10;

pub(super) type Source = UnsyncBoxBody<Bytes, BoxError>;

/// Why a reply did not reach its end.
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
    pub(super) rewrite: Option<Rewrite>,
    source: Source,
    format: Format,
    /// Whether HTTP marks the end. Otherwise only a closed connection does, and a break looks the
    /// same.
    is_framed: bool,
    buffer: BytesMut,
    reservation: Option<Reservation>,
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
            rewrite: None,
            source,
            format,
            is_framed,
            buffer: BytesMut::new(),
            reservation: None,
            ready: Bytes::new(),
            outcome: None,
            confirmation: None,
            idle: None,
            is_waiting: false,
        }
    }

    /// How the transfer ended, or `None` while more may come.
    pub(super) fn outcome(&self) -> Option<Result<(), Break>> {
        self.outcome
    }

    pub(super) fn take_ready(&mut self) -> Bytes {
        std::mem::take(&mut self.ready)
    }

    pub(super) fn lacks_only_usage(&self) -> bool {
        let reader = &self.meter.reader;
        self.meter.recorded().is_none()
            && reader.progress() == Progress::Complete
            && reader.counted().is_none()
    }

    /// Resolves once there are bytes for the client, or an outcome.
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
        self.meter.measured.reply_bytes += (self.buffer.len() - before) as u64;
        Poll::Ready(outcome)
    }

    /// Counts only the time spent waiting for the provider, never for the client.
    fn poll_idle(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let deadline = || Instant::now() + self.meter.provider().idle_timeout;
        let idle = self.idle.get_or_insert_with(|| Box::pin(sleep_until(deadline())));
        if !std::mem::replace(&mut self.is_waiting, true) {
            idle.as_mut().reset(deadline());
        }
        idle.as_mut().poll(cx)
    }

    /// Counts the buffer against the memory budget, and returns how much of it may be held.
    fn reserve_buffer(&mut self) -> usize {
        let counted = self.buffer.len().saturating_sub(UNCOUNTED_BYTES);
        let has_room = counted == 0
            || self
                .reservation
                .get_or_insert_with(|| self.meter.reservation())
                .grow_to(counted)
                .is_ok();
        if has_room { usize::MAX } else { UNCOUNTED_BYTES }
    }

    /// Makes `bytes` the next to go out. They stay counted until the client has taken them.
    fn set_ready(&mut self, bytes: Bytes) {
        let still_counted = self.buffer.len().saturating_sub(UNCOUNTED_BYTES);
        let freed = self.reservation.as_mut().and_then(|it| it.split_off(still_counted));
        if freed.is_some() || self.buffer.is_empty() {
            // The buffer shares its allocation with `bytes`, and would keep it while a stream is
            // quiet.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        self.ready = match freed {
            Some(reservation) => reservation.attach_to(bytes),
            None => bytes,
        };
    }

    /// Lets through what the format allows, and records the call if that was its end.
    fn release(&mut self) {
        let (most_held, is_end) = (self.reserve_buffer(), self.outcome.is_some());
        let arrived = Arrived { buffer: &mut self.buffer, is_end, most_held };
        let meter = &mut *self.meter;
        let released = self.format.release(arrived, &mut meter.reader, &meter.upstream.provider);
        let bytes = match &mut self.rewrite {
            Some(rewrite) => rewrite.apply(released.bytes, is_end, meter),
            None => released.bytes,
        };
        self.set_ready(bytes);
        let meter = &mut *self.meter;
        meter.show_watchers(&self.ready);
        let is_stream = matches!(self.format, Format::Events(_));
        if meter.reader.has_seen_an_event() || (!is_stream && meter.measured.reply_bytes > 0) {
            meter.saw_content();
        }
        if meter.recorded().is_some() || (!is_end && !released.is_last) {
            return;
        }
        if matches!(self.outcome, Some(Ok(()))) && meter.reader.progress() == Progress::Open {
            let must_say_it_ended =
                !self.is_framed && meter.is_metered() && meter.measured.status < Some(300);
            if must_say_it_ended && self.format.would_show_the_end() {
                self.outcome = Some(Err(Break::Cut));
            } else if !is_stream {
                meter.reader.complete();
            }
        }
        let is_untranslatable = self.rewrite.as_ref().and_then(|it| it.failure_status()).is_some();
        meter.record(match self.outcome {
            None | Some(Ok(()))
                if is_untranslatable && meter.reader.progress() == Progress::Complete =>
            {
                Ending::Failed
            }
            None | Some(Ok(())) => Ending::Complete,
            Some(Err(Break::Idle)) => Ending::Timeout,
            Some(Err(_)) => Ending::Interrupted,
        });
        self.confirmation = meter.confirmation().map(|it| Box::pin(it) as Confirmation);
        if let Some(follow_up) = meter.follow_up.take() {
            let own = self.confirmation.take();
            self.confirmation = Some(Box::pin(async move {
                follow_up.wait().await;
                if let Some(own) = own { own.await } else { Ok(()) }
            }));
        }
    }
}
