//! One row's cells as a call, a charge or an outcome.

use std::borrow::Cow;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_holdout::Score;
use holdgate_ledger::{CallId, CallReport, Micros, OutcomeReport, Source};
use holdgate_pricing::Usd;
use jiff::Timestamp;

use super::fields::{COUNT, Field};
use crate::cell::{self, excerpt, is_missing};
use crate::dates::Order;
use crate::number::Numbers;
use crate::{Kind, Report};

/// A row's cells by field, with `None` for a column that the file lacks.
pub(super) type Cells<'a> = [Option<Cow<'a, [u8]>>; COUNT];
/// What is wrong with a row, with the field at fault if there is just one.
pub(super) type Problem = (Option<Field>, String);
type Result<T> = std::result::Result<T, Problem>;

pub(super) const NOT_A_ROW: &str =
    "it looks like a total or a note, which would count as a job; remove it";

/// What carries over from row to row.
pub(super) struct RowReader {
    pub(super) dates: Order,
    pub(super) numbers: [Numbers; COUNT],
    pub(super) is_openrouter: bool,
    /// How often each row without an id has come.
    seen: HashMap<CallId, u32>,
    kind: Option<Kind>,
    now: Micros,
}

struct Row<'a> {
    cells: &'a Cells<'a>,
    number: u64,
    reader: &'a mut RowReader,
}

impl RowReader {
    pub(super) fn new(kind: Option<Kind>, now: Micros) -> Self {
        let numbers = std::array::from_fn(|_| Numbers::default());
        let (dates, seen) = (Order::default(), HashMap::default());
        Self { dates, numbers, is_openrouter: false, seen, kind, now }
    }

    /// Reads one row. Returns `None` for an outcome's row that has yet to be filled in.
    pub(super) fn read(&mut self, cells: &Cells, number: u64) -> Result<Option<Report>> {
        let has_any =
            |fields: &[Field]| fields.iter().any(|field| cells[*field as usize].is_some());
        let has_cost = has_any(&[Field::Cost, Field::Input, Field::Output]);
        let refuse = |problem: &str| Err((None, problem.into()));
        let kind = match (self.kind, has_cost, has_any(&[Field::Success, Field::Score])) {
            (_, true, _) if has_any(&[Field::Calls]) => {
                return refuse(
                    "it has a count of `calls`, so it holds totals; import single calls",
                );
            }
            (None | Some(Kind::Calls), true, false) | (Some(Kind::Calls), true, _) => Kind::Calls,
            (None | Some(Kind::Outcomes), false, true) | (Some(Kind::Outcomes), _, true) => {
                Kind::Outcomes
            }
            (None, true, true) => {
                return refuse(
                    "it could be a call or an outcome; pass `--as calls` or `--as outcomes`",
                );
            }
            (Some(Kind::Outcomes), ..) => return refuse("an outcome needs `success` or `score`"),
            _ => {
                return refuse(
                    "a call needs `cost_usd`, or `input_tokens` and `output_tokens`; an outcome \
                     needs `success` or `score`",
                );
            }
        };
        let mut row = Row { cells, number, reader: self };
        if row.is_a_summary() {
            return refuse(NOT_A_ROW);
        }
        match kind {
            Kind::Calls => row.call().map(|call| Some(Report::Call(call.into()))),
            Kind::Outcomes => Ok(row.outcome()?.map(|outcome| Report::Outcome(outcome.into()))),
        }
    }
}

impl<'a> Row<'a> {
    fn cell(&self, field: Field) -> &'a [u8] {
        self.cells[field as usize].as_deref().unwrap_or_default()
    }

    fn refuse<T>(&self, field: Field, problem: &str) -> Result<T> {
        Err((Some(field), format!("{} {problem}", excerpt(self.cell(field)))))
    }

    fn text(&self, field: Field) -> Result<Option<CompactString>> {
        match str::from_utf8(self.cell(field)) {
            Ok(text) => Ok((!text.is_empty()).then(|| text.into())),
            Err(_) => self.refuse(field, "is not UTF-8; save the file as CSV UTF-8"),
        }
    }

    /// Reads a name, taking `null` and the like as no name.
    fn name(&self, field: Field) -> Result<Option<CompactString>> {
        Ok(self.text(field)?.filter(|text| !is_missing(text.as_bytes())))
    }

    fn word(&self, field: Field) -> Result<Option<CompactString>> {
        Ok(self.name(field)?.map(|word| word.to_lowercase()))
    }

    fn amount(&mut self, field: Field) -> Result<Option<Usd>> {
        cell::amount(self.cell(field), self.number, &mut self.reader.numbers[field as usize])
            .map_err(|problem| (Some(field), problem))
    }

    fn score(&mut self, field: Field) -> Result<Option<Score>> {
        cell::outcome(self.cell(field), self.number, &mut self.reader.numbers[field as usize])
            .map_err(|problem| (Some(field), problem))
    }

    fn flag(&mut self, field: Field) -> Result<Option<bool>> {
        match self.score(field) {
            Ok(score @ (None | Some(Score::PASS | Score::FAIL))) => {
                Ok(score.map(|it| it == Score::PASS))
            }
            _ => self.refuse(field, "is neither true nor false"),
        }
    }

    fn quantity(&mut self, field: Field) -> Result<Option<f64>> {
        if is_missing(self.cell(field)) {
            return Ok(None);
        }
        let text = String::from_utf8_lossy(self.cell(field));
        let plain = self.reader.numbers[field as usize].plain(&text, self.number);
        match plain.map_err(|problem| (Some(field), problem))?.and_then(|it| it.parse().ok()) {
            Some(number) if f64::is_finite(number) => Ok(Some(number)),
            _ => self.refuse(field, "is not a number of 0 or more"),
        }
    }

    fn count(&self, field: Field) -> Result<Option<u64>> {
        match cell::count(self.cell(field)) {
            None if !is_missing(self.cell(field)) => {
                self.refuse(field, "is not a whole number of 0 or more")
            }
            count => Ok(count),
        }
    }

    fn time(&self) -> Result<Option<Timestamp>> {
        let cell = Some(self.cell(Field::At)).filter(|cell| !is_missing(cell));
        cell.map(|cell| self.reader.dates.time(cell))
            .transpose()
            .map_err(|it| (Some(Field::At), it))
    }

    /// Whether the row says `Total`, or leaves blank every column that tells calls apart.
    fn is_a_summary(&self) -> bool {
        const TOTALS: [&str; 6] = ["total", "totals", "grand total", "subtotal", "sum", "summe"];
        let says_total =
            |field| TOTALS.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(self.cell(field)));
        let telling = [Field::Id, Field::At, Field::Kind, Field::Model, Field::Name];
        let present = || telling.into_iter().filter(|field| self.cells[*field as usize].is_some());
        let is_blank = present().all(|field| self.cell(field).is_empty() || says_total(field));
        let has_a_label = [Field::Task, Field::Agent].into_iter().chain(telling).any(says_total);
        let is_a_call = self.cells[Field::Model as usize].is_some();
        is_blank && (has_a_label || (is_a_call && present().count() > 1))
    }

    fn call(&mut self) -> Result<CallReport> {
        let (name, model) = (self.name(Field::Name)?, self.name(Field::Model)?);
        let is_charge = match self.word(Field::Kind)?.as_deref() {
            Some("tool" | "charge") => true,
            Some("model" | "call") => false,
            Some(_) => return self.refuse(Field::Kind, "is neither `model` nor `tool`"),
            None => model.is_none() && name.is_some(),
        };
        let has_failed = |status: CompactString| match status.parse::<u16>() {
            Ok(code) => code >= 400,
            Err(_) => ["error", "failed", "failure", "timeout"].contains(&status.as_str()),
        };
        let status = cell::count(self.cell(Field::Status)).and_then(|it| u16::try_from(it).ok());
        let mut call = CallReport {
            id: self.text(Field::Id)?.unwrap_or_default(),
            task: self.text(Field::Task)?,
            agent: self.name(Field::Agent)?,
            user: self.name(Field::User)?,
            stratum: self.name(Field::Stratum)?,
            name: is_charge.then(|| name.unwrap_or("unknown".into())),
            provider: self.word(Field::Provider)?,
            model: (!is_charge).then(|| model.unwrap_or("unknown".into())),
            reply_model: self.name(Field::ReplyModel)?,
            response_id: self.name(Field::ResponseId)?.filter(|_| !is_charge),
            service_tier: self.word(Field::ServiceTier)?,
            at: self.time()?,
            duration_ms: self.quantity(Field::DurationMs)?,
            input_tokens: self.count(Field::Input)?,
            cache_read_tokens: self.count(Field::CacheRead)?,
            cache_write_tokens: self.count(Field::CacheWrite)?,
            cache_write_1h_tokens: self.count(Field::CacheWrite1h)?,
            output_tokens: self.count(Field::Output)?,
            reasoning_tokens: self.count(Field::Reasoning)?,
            web_searches: self.count(Field::WebSearches)?,
            cost_usd: self.amount(Field::Cost)?,
            failed: self.word(Field::Status)?.map(has_failed),
            status: status.filter(|it| (100..600).contains(it)),
            ..CallReport::default()
        };
        if self.reader.is_openrouter {
            call.provider = Some("openrouter".into());
            // With the customer's own key, the total is only OpenRouter's fee.
            if let Some(upstream) = self.amount(Field::UpstreamCost)?.filter(|it| *it > Usd::ZERO) {
                call.cost_usd = Some(call.cost_usd.unwrap_or_default() + upstream);
            }
            // OpenRouter may count the prompt with another tokenizer than the cache.
            call.input_tokens = call.input_tokens.max(call.cache_read_tokens);
        }
        if call.id.is_empty() {
            // Equal rows in one file are separate calls; the same rows in a later import are not.
            let content = call.content_id();
            let seen = self.reader.seen.entry(content).or_default();
            *seen += 1;
            call.id = CallId::derived(&[content.text().as_bytes(), &seen.to_le_bytes()]).text();
        }
        call.check(self.reader.now).map_err(|problem| (None, problem))?;
        Ok(call)
    }

    fn outcome(&mut self) -> Result<Option<OutcomeReport>> {
        let source = match self.word(Field::Source)?.as_deref() {
            None => None,
            Some("system") => Some(Source::System),
            Some("human") => Some(Source::Human),
            Some("judge") => Some(Source::Judge),
            Some(_) => return self.refuse(Field::Source, "is not `system`, `human` or `judge`"),
        };
        let figures = OutcomeReport {
            score: self.score(Field::Success)?.or(self.score(Field::Score)?).map(Score::as_f64),
            error_flagged: self.flag(Field::ErrorFlagged)?,
            confirmed: self.flag(Field::Confirmed)?,
            value_usd: self.amount(Field::Value)?,
            human_minutes: self.quantity(Field::HumanMinutes)?,
            remediation_usd: self.amount(Field::Remediation)?,
            incident_usd: self.amount(Field::Incident)?,
            ..OutcomeReport::default()
        };
        if figures == OutcomeReport::default() {
            return Ok(None);
        }
        let (task, response_id) = (self.text(Field::Task)?, self.name(Field::ResponseId)?);
        let outcome = OutcomeReport { task, response_id, at: self.time()?, source, ..figures };
        outcome.check(self.reader.now).map_err(|problem| (None, problem))?;
        Ok(Some(outcome))
    }
}
