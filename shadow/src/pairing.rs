//! Turns one call that control answered into a result for each candidate: sends the copy, compares
//! the replies, and settles a difference as the plan says.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use compact_str::CompactString;
use holdgate_config::{Judge, Mirror, Upstream};
use holdgate_holdout::plan::Differences;
use holdgate_holdout::shadow::{Edge, Finding, SecondAnswer};
use holdgate_judge::Case;
use holdgate_ledger::{
    Call, Compared, Cost, GradingResult, Ledger, Micros, MirrorStep, PairId, Texts,
};
use holdgate_pricing::{Usage, Usd};
use holdgate_protocol::{Answer, transcript};
use holdgate_tap::Caller;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, timeout};

use crate::kept::{KeptPair, TextKey, text_id};
use crate::sameness::{Comparer, Gist};
use crate::sending::{Request, Sender, Sent};

/// What a grade is taken to cost in output tokens, and its instructions in input tokens.
const GRADE_TOKENS: u64 = 200;
/// How long storing a result may take before its pair counts as lost.
const TIME_TO_RECORD: Duration = Duration::from_secs(2);

/// A call that control answered and the test has taken. Its candidates share it.
pub(crate) struct Original {
    pub(crate) mirror: Arc<Mirror>,
    pub(crate) task: CompactString,
    /// When its job began, from which the time that its text is kept counts.
    pub(crate) began: Micros,
    pub(crate) request: Request,
    pub(crate) call: Call,
    pub(crate) answer: Answer,
    pub(crate) expected: Option<String>,
    /// Whether it is its job's pair so far. The other calls are copied only for their cost.
    pub(crate) is_chosen: bool,
    pub(crate) deadline: Instant,
    pub(crate) shared: Shared,
}

/// The work that is done once for a call, however many candidates differ from control.
#[derive(Default)]
pub(crate) struct Shared {
    second_answer: OnceCell<Option<Gist>>,
    controls_grade: OnceCell<Option<bool>>,
    spent: Mutex<Usd>,
    /// Why the judge gave no grade, if that is its set-up's fault and would meet every call.
    pub(crate) judge_fault: OnceLock<GradingResult>,
}

impl Shared {
    pub(crate) fn spend(&self, amount: Usd) -> Usd {
        let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        *spent += amount;
        *spent
    }
}

/// What one test's calls share.
pub(crate) struct Pairing<C> {
    pub(crate) sender: Arc<Sender<C>>,
    ledger: Ledger,
    texts: Texts,
    comparer: Comparer,
    gradings: Semaphore,
    has_graded: AtomicBool,
    /// Once this is set, calls that are open still end, but no further one is sent.
    pub(crate) is_over: AtomicBool,
}

/// The most that a call is likely to cost the test, if the candidates use as many tokens as control
/// did and every reply differs.
pub fn likely_cost(mirror: &Mirror, usage: &Usage) -> Usd {
    let at_prices_of = |upstream: &Upstream, usage: &Usage| {
        let now = holdgate_ledger::timestamp(holdgate_ledger::now());
        Cost::of(usage, mirror.settings.price(&upstream.target.model, None, now)).for_limits()
    };
    let tokens = |input, output| Usage { input, output, ..Usage::default() };
    let plain = tokens(usage.input, usage.output);
    let copies: Usd = mirror.candidates.iter().map(|(_, it)| at_prices_of(it, &plain)).sum();
    let settling = match (&mirror.judge, mirror.plan.differences) {
        (Some(judge), _) => {
            let read = usage.input + usage.output + judge.rubric.len() as u64 / 4 + GRADE_TOKENS;
            let grade = at_prices_of(&judge.upstream, &tokens(read, GRADE_TOKENS));
            std::iter::repeat_n(grade, mirror.candidates.len() + 1).sum()
        }
        (None, Some(Differences::Repeat)) => at_prices_of(&mirror.control, &plain),
        (None, _) => Usd::ZERO,
    };
    copies + settling
}

/// The longest that it may take from a call being taken until all of its results are stored.
pub(crate) fn time_allowed(mirror: &Mirror) -> Duration {
    let window = mirror.plan.outcome_window.duration();
    let settling = match (&mirror.judge, mirror.plan.differences) {
        (Some(judge), _) => window + judge.timeout,
        (None, Some(Differences::Repeat)) => window,
        (None, _) => Duration::ZERO,
    };
    window + settling + TIME_TO_RECORD
}

impl<C: Caller> Pairing<C> {
    pub(crate) fn new(sender: Arc<Sender<C>>, ledger: Ledger, mirror: &Mirror) -> Self {
        let gradings = Semaphore::new(mirror.judge.as_ref().map_or(0, |it| it.concurrency));
        Self {
            sender,
            texts: ledger.texts(),
            ledger,
            comparer: Comparer::new(&mirror.plan),
            gradings,
            has_graded: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
        }
    }

    /// Returns the steps to store for one candidate.
    pub(crate) async fn compare(
        &self,
        original: &Original,
        (arm, upstream): &(u8, Arc<Upstream>),
    ) -> Vec<MirrorStep> {
        let Original { mirror, request, deadline, .. } = original;
        let attempts = self.sender.send(mirror, upstream, request, *deadline, &self.is_over).await;
        original.shared.spend(attempts.spent);
        let (finding, answer) = match attempts.sent {
            Sent::Answered(answer) => {
                (self.settle(original, &answer, attempts.last.as_ref()).await, Some(answer))
            }
            Sent::Refused => (Finding::Refused, None),
            // A copy that was never sent says nothing of the candidate.
            Sent::Unanswered if attempts.last.is_none() => (Finding::Lost, None),
            Sent::Unanswered => (Finding::NoReply, None),
        };
        let pair = PairId::new(original.call.id, *arm);
        let mut compared = Compared::new(pair, finding);
        if let Some(copy) = attempts.last {
            (compared.copy, compared.cost) = (Some(copy.id), copy.cost.into());
            compared.status = copy.status.filter(|status| *status >= 300);
        }
        let mut steps = vec![MirrorStep::Compared(compared)];
        let is_drawn = || mirror.plan.review_assigner().arm(original.task.as_bytes()) == 1;
        if let Some(answer) = answer.filter(|_| original.is_chosen && finding.is_reviewable())
            && is_drawn()
            && let Err(problem) = self.keep(original, pair, answer).await
        {
            tracing::warn!("`{}` cannot keep a pair for review: {problem}", mirror.plan.name);
            steps.push(MirrorStep::TextLost(pair));
        }
        steps
    }

    async fn settle(&self, original: &Original, answer: &Answer, copy: Option<&Call>) -> Finding {
        let [control, candidate] = [&original.answer, answer].map(|it| self.comparer.gist(it));
        if candidate.is_same_as(&control) {
            return Finding::Same;
        }
        if let Some(expected) = &original.expected {
            let (text, calls) = (
                self.comparer.gist_of_expected(expected),
                self.comparer.gist_of_expected_calls(expected),
            );
            let matches = |reply: &Gist| calls.iter().chain([&text]).any(|it| reply.is_same_as(it));
            let edge = Edge::of(matches(&control), matches(&candidate));
            // A text cannot say which of two tool calls is right.
            if edge != Edge::Even || calls.is_some() || original.answer.tool_calls.is_empty() {
                return Finding::Expected(edge);
            }
        }
        match (&original.mirror.judge, original.mirror.plan.differences) {
            _ if !original.is_chosen => Finding::Different,
            (_, Some(Differences::Repeat)) => match self.second_answer(original).await {
                Some(it) if it.is_same_as(&candidate) => {
                    Finding::Repeated(SecondAnswer::LikeTheCandidate)
                }
                Some(it) if it.is_same_as(&control) => {
                    Finding::Repeated(SecondAnswer::LikeItsFirst)
                }
                Some(_) => Finding::Repeated(SecondAnswer::LikeNeither),
                None => Finding::Lost,
            },
            (Some(judge), _) => {
                let of_control = || self.grade(judge, original, &original.answer, None);
                let (control, candidate) = tokio::join!(
                    original.shared.controls_grade.get_or_init(of_control),
                    self.grade(judge, original, answer, copy),
                );
                let edge = control.zip(candidate).map(|it| Edge::of(it.0, it.1));
                edge.map_or(Finding::Different, Finding::Judged)
            }
            (None, Some(Differences::Expected)) => Finding::Lost,
            (None, _) => Finding::Different,
        }
    }

    async fn second_answer<'a>(&self, original: &'a Original) -> Option<&'a Gist> {
        let Original { mirror, request, shared, .. } = original;
        let ask = async || {
            let deadline = Instant::now() + mirror.plan.outcome_window.duration();
            let attempts =
                self.sender.send(mirror, &mirror.control, request, deadline, &self.is_over).await;
            shared.spend(attempts.spent);
            let Sent::Answered(answer) = attempts.sent else { return None };
            Some(self.comparer.gist(&answer))
        };
        shared.second_answer.get_or_init(ask).await.as_ref()
    }

    /// The judge's label for one reply, which it sees on its own.
    async fn grade(
        &self,
        judge: &Judge,
        original: &Original,
        answer: &Answer,
        copy: Option<&Call>,
    ) -> Option<bool> {
        let (plan, request) = (&original.mirror.plan, &original.request.body);
        let _turn = timeout(plan.outcome_window.duration(), self.gradings.acquire()).await.ok()?;
        if self.is_over.load(Ordering::Relaxed) {
            return None;
        }
        let targets = plan.arms().map(|(_, target)| target.split().1.into());
        let replied =
            [&original.call].into_iter().chain(copy).filter_map(|it| it.reply_model.clone());
        let models: Vec<_> = replied.chain(targets).collect();
        let question = transcript::question(request, std::iter::empty())?;
        let mut case = Case::new(request, question, answer.to_text());
        (case.models, case.route) = (&models, Some(plan.route.as_str()));
        case.agent = Some(Call::account_of_shadow_test(&plan.name));
        let mut spent = Usd::ZERO;
        let label =
            holdgate_judge::ask(&self.sender.caller, &self.ledger, judge, case, &mut spent).await;
        original.shared.spend(spent);
        let has_graded = self.has_graded.fetch_or(label.is_ok(), Ordering::Relaxed);
        match label {
            Err(why @ GradingResult::SpendLimit) => _ = original.shared.judge_fault.set(why),
            Err(why @ GradingResult::ProviderFailed) if !has_graded => {
                _ = original.shared.judge_fault.set(why)
            }
            _ => {}
        }
        label.ok()
    }

    async fn keep(&self, original: &Original, pair: PairId, answer: Answer) -> Result<(), String> {
        let Mirror { trial, plan, settings, .. } = &*original.mirror;
        let key = settings.server.text_key.as_ref().ok_or("this server has no text key")?;
        let kept = KeptPair::new(&original.request.body, original.answer.clone(), answer);
        let id = text_id(*trial, pair);
        let sealed = TextKey::new(key).seal(&id, &kept).ok_or("it could not be encrypted")?;
        let expires = original.began.saturating_add(plan.keep_text.map_or(0, |it| it.micros()));
        self.texts.put(id, expires, sealed).await.map_err(|error| error.to_string())
    }
}
