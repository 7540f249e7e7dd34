//! Runs a replay's lines, a few at a time and within its spend limit.
//!
//! Results are stored in the seeded order and not as they arrive, so that the verdict never rests on
//! just the lines that were answered quickly.

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use holdgate_holdout::describe::{count, dollars};
use holdgate_holdout::shadow::MOST_WAITING;
use holdgate_ledger::{MirrorEnd, MirrorStep, Mirroring, Skip, now};
use holdgate_pricing::Usd;
use holdgate_shadow::{Line, Replay, ReplayError};
use holdgate_tap::Caller;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::task::JoinHandle;

use super::args::Args;
use super::lines::cost_of;
use super::test::{TRIAL, Test};
use crate::signals::Signals;
use crate::{Failure, output};

/// The length of a reply that the first estimate of the cost assumes.
const USUAL_OUTPUT_TOKENS: u64 = 300;
const LOOK_FOR_LABELS_EVERY: Duration = Duration::from_millis(250);
/// If control fails this many lines in a row, the fault is taken to be its provider's.
const MOST_FAILED_IN_A_ROW: usize = 15;
/// Where there is no terminal to draw a bar on, progress is a line this often.
const REPORT_EVERY: Duration = Duration::from_secs(10);

pub(super) enum Ending {
    Decided,
    SpendLimit,
    Interrupted,
}

struct OpenLine {
    task: String,
    result: JoinHandle<Result<(Vec<MirrorStep>, Usd), ReplayError>>,
    reserved: Usd,
}

pub(super) struct Run<'a, C> {
    args: &'a Args,
    test: &'a mut Test,
    replay: Arc<Replay<C>>,
    to_do: VecDeque<Line>,
    open: VecDeque<OpenLine>,
    /// How many lines may be open. It starts at one, so a wrong key or a dear model costs one line.
    pace: usize,
    /// The most that a line has cost so far.
    dearest: Usd,
    /// The latest lines, if control failed them. They are stored as skipped only once a later line
    /// shows that the fault was theirs and not the provider's.
    failed: Vec<String>,
    /// Once this is set no line starts, and those that are open are still stored.
    halt: Option<Result<Ending, Failure>>,
    bar: ProgressBar,
    reported: Instant,
}

impl<'a, C: Caller> Run<'a, C> {
    /// Finds the lines that no earlier run has paid for, and states their likely cost.
    pub(super) async fn new(
        args: &'a Args,
        test: &'a mut Test,
        replay: Replay<C>,
        mut lines: Vec<Line>,
    ) -> Result<Self, Failure> {
        let total = lines.len() as u64;
        let unpaid = test.ledger.read(move |views| {
            lines.retain(|line| !views.was_skipped(TRIAL, &line.task));
            let pairs = views.pairs(TRIAL)?;
            lines.retain(|line| pairs.job(&line.task).is_none());
            Ok(lines)
        });
        let (to_do, mirror, so_far) = (unpaid.await?, test.mirror()?, test.mirroring().await?);
        let left = to_do.len() as u64;
        if left < total {
            let (done, spent) = (count(total - left), dollars(Some(so_far.spent)));
            output::notice(format_args!("Earlier runs did {done} of the lines, for {spent}."));
        }
        if !test.is_decided() && left > 0 {
            let likely = to_do.iter().map(|line| cost_of(&mirror, line, USUAL_OUTPUT_TOKENS)).sum();
            let stops = if args.all { "" } else { "at the first final verdict, or " };
            output::notice(format_args!(
                "Running {} lines would cost about {} at list prices, if replies are {USUAL_OUTPUT_TOKENS} \
                 tokens long and all differ. It stops {stops}once a line would likely take it past {}.",
                count(left),
                dollars(Some(likely)),
                dollars(Some(args.spend_limit_usd)),
            ));
        }
        let style = ProgressStyle::with_template("{bar:30} {human_pos}/{human_len} lines, {msg}")?;
        Ok(Self {
            args,
            test,
            replay: replay.into(),
            to_do: to_do.into(),
            open: VecDeque::new(),
            pace: 1,
            dearest: Usd::nearest(so_far.spent.as_f64() / so_far.jobs.max(1) as f64),
            failed: Vec::new(),
            halt: None,
            bar: ProgressBar::new(total).with_style(style).with_position(total - left),
            reported: Instant::now(),
        })
    }

    pub(super) async fn finish(mut self, signals: &mut Signals) -> Result<Ending, Failure> {
        let ending = loop {
            let mirroring = self.test.mirroring().await?;
            self.show(&mirroring);
            if self.test.is_decided() {
                self.halt = Some(Ok(Ending::Decided));
            }
            let end = self.start_lines(&mirroring)?;
            if !self.open.is_empty() {
                self.store_the_oldest(mirroring.jobs > 0, signals).await?;
            } else if let Some(ending) = self.halt.take() {
                break ending;
            } else {
                self.conclude_or_wait(end, signals).await?;
            }
        };
        self.bar.finish_and_clear();
        ending
    }

    /// Starts as many lines as the limits allow. Returns why no further line ever will, if so.
    fn start_lines(&mut self, mirroring: &Mirroring) -> Result<Option<MirrorEnd>, Failure> {
        let mirror = self.test.mirror()?;
        while self.halt.is_none() && self.open.len() < self.pace {
            let Some(line) = self.to_do.pop_front() else { return Ok(Some(MirrorEnd::EndOfFile)) };
            let (open, reserved) =
                (self.open.len() as u64, cost_of(&mirror, &line, 0).max(self.dearest));
            let committed =
                mirroring.spent_at(reserved) + self.open.iter().map(|it| it.reserved).sum();
            let end = if mirroring.jobs + open >= mirror.plan.planned_max_units {
                Some(MirrorEnd::MaxUnits)
            } else {
                (committed + reserved > self.args.spend_limit_usd).then_some(MirrorEnd::SpendLimit)
            };
            if end.is_some() || (!self.args.all && mirroring.waiting >= MOST_WAITING) {
                self.to_do.push_front(line);
                return Ok(end);
            }
            let (replay, mirror) = (Arc::clone(&self.replay), Arc::clone(&mirror));
            let (task, has_worked) = (line.task.to_string(), mirroring.jobs > 0);
            let result = tokio::spawn(async move { replay.run(mirror, line, has_worked).await });
            self.open.push_back(OpenLine { task, result, reserved });
        }
        Ok(None)
    }

    async fn store_the_oldest(
        &mut self,
        has_worked: bool,
        signals: &mut Signals,
    ) -> Result<(), Failure> {
        let Some(oldest) = self.open.front_mut() else { return Ok(()) };
        let result = tokio::select! {
            result = &mut oldest.result => result?,
            () = signals.stop() => {
                if self.halt.is_some() {
                    self.open.drain(..).for_each(|line| line.result.abort());
                }
                self.halt.get_or_insert(Ok(Ending::Interrupted));
                self.bar.suspend(|| output::notice("Finishing the lines that are paid for. Ctrl-C again drops them."));
                return Ok(());
            }
        };
        let task = self.open.pop_front().map(|line| line.task);
        let (steps, cost) = match result {
            Ok(done) => done,
            Err(error) => {
                self.failed.extend(task);
                let is_the_lines = match error {
                    ReplayError::ControlRefused(..) => true,
                    ReplayError::ControlSilent(_) => has_worked,
                    _ => false,
                };
                let is_last = !has_worked && self.to_do.is_empty();
                if !is_the_lines || is_last || self.failed.len() >= MOST_FAILED_IN_A_ROW {
                    let failed = self.failed.len();
                    let problem = anyhow!("{error}; lines that failed in a row: {failed}");
                    self.halt.get_or_insert(Err(problem.into()));
                }
                return Ok(());
            }
        };
        if matches!(steps.first(), Some(MirrorStep::Taken { .. })) {
            self.pace = (self.pace + 1).min(self.args.concurrency.into());
            self.skip_the_failed().await?;
        }
        let events: Vec<_> = steps.into_iter().map(|step| step.at(TRIAL, now())).collect();
        self.test.ledger.commit(&events).await?;
        self.bar.inc(1);
        self.dearest = self.dearest.max(cost);
        // After a fault the stored lines have a gap, and a verdict on them could leave out refusals.
        match self.args.all || self.test.is_decided() || self.has_a_fault() {
            true => Ok(()),
            false => self.test.record_results(false).await,
        }
    }

    fn has_a_fault(&self) -> bool {
        matches!(self.halt, Some(Err(_)))
    }

    async fn skip_the_failed(&mut self) -> Result<(), Failure> {
        if self.failed.is_empty() || self.has_a_fault() {
            return Ok(());
        }
        let skip =
            |task: String| MirrorStep::Skipped { task: task.into(), why: Skip::ControlFailed };
        let events: Vec<_> =
            self.failed.drain(..).map(|task| skip(task).at(TRIAL, now())).collect();
        self.bar.inc(events.len() as u64);
        Ok(self.test.ledger.commit(&events).await?)
    }

    /// With no line open: gives the verdict, or waits a moment for people's labels.
    async fn conclude_or_wait(
        &mut self,
        end: Option<MirrorEnd>,
        signals: &mut Signals,
    ) -> Result<(), Failure> {
        if end == Some(MirrorEnd::EndOfFile) {
            self.skip_the_failed().await?;
        }
        if end.is_some() && end != self.test.mirroring().await?.end {
            self.test
                .ledger
                .commit(&Vec::from_iter(end.map(|it| MirrorStep::Ended(it).at(TRIAL, now()))))
                .await?;
        }
        let (is_out_of_money, waits) =
            (end == Some(MirrorEnd::SpendLimit), self.test.waits_for_people().await?);
        if !self.args.all || !(waits || is_out_of_money) {
            self.test.record_results(end.is_some() && !is_out_of_money).await?;
        }
        if self.test.is_decided() {
            return Ok(());
        } else if is_out_of_money && !waits {
            self.halt = Some(Ok(Ending::SpendLimit));
            return Ok(());
        }
        tokio::select! {
            () = tokio::time::sleep(LOOK_FOR_LABELS_EVERY) => {}
            () = signals.stop() => self.halt = Some(Ok(Ending::Interrupted)),
        }
        Ok(())
    }

    fn show(&mut self, mirroring: &Mirroring) {
        let waiting = match mirroring.waiting {
            0 => String::new(),
            pairs => format!(", {} pairs to review", count(pairs)),
        };
        let figures = format!("{} spent{waiting}", dollars(Some(mirroring.spent)));
        if !std::io::stderr().is_terminal() && self.reported.elapsed() >= REPORT_EVERY {
            self.reported = Instant::now();
            output::notice(format_args!("{} lines done, {figures}", count(self.bar.position())));
        }
        self.bar.set_message(figures);
    }
}
