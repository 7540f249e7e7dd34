//! A provider's bill, in one shape for every format. It keeps no user, key or project of the files.

mod csv;
mod json;
mod line;

use std::collections::{BTreeMap, BTreeSet};

use jiff::ToSpan;
use jiff::civil::Date;

use self::line::FileContent;
pub(crate) use self::line::{Item, Line, Part, day_of};
use crate::request::{BillFile, Request};

const MOST_DAYS: usize = 400;
const MOST_ITEMS: usize = 500;
const MOST_FILES: usize = 1000;

/// Why a bill cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
#[non_exhaustive]
pub struct BillError(pub(crate) String);

#[derive(Debug, Default)]
pub(crate) struct Bill {
    pub(crate) lines: Vec<Line>,
    /// The days that the bill speaks for, including those on which nothing was spent.
    pub(crate) days: BTreeSet<Date>,
    pub(crate) notes: Vec<String>,
}

fn refuse<T>(problem: impl Into<String>) -> Result<T, BillError> {
    Err(BillError(problem.into()))
}

/// The start of a user's text, safe to print.
fn excerpt(text: &str) -> String {
    text.chars().take(200).map(|it| if it.is_control() { '\u{fffd}' } else { it }).collect()
}

fn read_file(file: &BillFile) -> Result<FileContent, BillError> {
    let text = file.text.trim_start_matches('\u{feff}');
    let content = match text.trim_start().chars().next() {
        None => Err("it is empty".into()),
        Some('{' | '[') => json::read(text),
        _ if text.starts_with("%PDF") || text.starts_with("PK\u{3}") => {
            Err("a PDF or a workbook cannot be read; export the provider's costs as CSV".into())
        }
        _ => csv::read(text),
    };
    let name = if file.name.is_empty() { "the bill".into() } else { excerpt(&file.name) };
    content.or_else(|problem| refuse(format!("{name}: {problem}")))
}

/// Every day from `first` until just before `end`, cut off once there are too many.
fn days_between(first: Date, end: Date) -> impl Iterator<Item = Date> {
    first.series(1.day()).take_while(move |day| *day < end).take(MOST_DAYS + 1)
}

impl Bill {
    pub(crate) fn read(request: &Request) -> Result<Self, BillError> {
        let Request { files, since, until, .. } = request;
        if !(1..=MOST_FILES).contains(&files.len()) {
            return refuse(format!("give from 1 to {MOST_FILES} files of the bill"));
        }
        if files.iter().map(|file| file.text.len()).sum::<usize>() > Request::MOST_BYTES {
            return refuse("the files hold more than the limit of 100 MiB; take fewer days");
        }
        if since.zip(*until).is_some_and(|(since, until)| since >= until) {
            return refuse("`since` must be an earlier day than `until`");
        }
        let wanted = since.unwrap_or(Date::MIN)..until.unwrap_or(Date::MAX);
        let (mut bill, mut contents, mut lacks_pages) = (Self::default(), Vec::new(), None);
        for file in files {
            let FileContent { mut lines, days, blank_rows, has_more } = read_file(file)?;
            if blank_rows > 0 {
                let name = excerpt(&file.name);
                bill.notes
                    .push(format!("Rows with no amount count as $0: {blank_rows} in {name}."));
            }
            if let Some((first, last)) = days {
                let end = last.saturating_add(1.day()).min(wanted.end);
                bill.days.extend(days_between(first.max(wanted.start), end));
            }
            lacks_pages = has_more.map(|it| it && lacks_pages != Some(false)).or(lacks_pages);
            lines.retain(|line| wanted.contains(&line.day));
            contents.push(lines);
        }
        // A CSV does not say which days it was asked for, so quiet days at its ends are not in it.
        let (first, last) = (bill.days.first().copied(), bill.days.last().copied());
        let end = last.map(|last| last.saturating_add(1.day()));
        for stretch in [since.zip(first.or(*until)), end.zip(*until)].into_iter().flatten() {
            bill.days.extend(days_between(stretch.0, stretch.1));
        }
        if lacks_pages == Some(true) {
            bill.notes.push("The report says `has_more`, and its last page is missing.".into());
        }
        bill.join(contents);
        bill.check_size()?;
        Ok(bill)
    }

    /// Adds up the files' lines. A call, or a whole day, that two files have alike counts once.
    fn join(&mut self, files: Vec<Vec<Line>>) {
        let mut by_day = BTreeMap::<Date, Vec<Vec<Line>>>::new();
        let (mut ids, mut repeated) = (BTreeSet::new(), BTreeSet::new());
        for lines in files {
            let mut own = BTreeMap::<Date, Vec<Line>>::new();
            for line in lines {
                match line.call_id.clone().map(|id| ids.insert(id)) {
                    Some(true) => self.lines.push(line),
                    Some(false) => _ = repeated.insert(line.day),
                    None => own.entry(line.day).or_default().push(line),
                }
            }
            for (day, mut lines) in own {
                lines.sort();
                let known = by_day.entry(day).or_default();
                if known.contains(&lines) {
                    repeated.insert(day);
                } else {
                    known.push(lines);
                }
            }
        }
        if let Some(day) = repeated.first() {
            self.notes.push(format!("The files repeat lines, first on {day}. Each counts once."));
        }
        if let Some((day, _)) = by_day.iter().find(|(_, files)| files.len() > 1) {
            self.notes.push(format!(
                "Several files have different lines for one day, first for {day}. They were added \
                 up, so leave out any file that an export of the same account has replaced."
            ));
        }
        self.lines.extend(by_day.into_values().flatten().flatten());
    }

    fn check_size(&self) -> Result<(), BillError> {
        let items: BTreeSet<_> = self.lines.iter().map(|line| &line.item).collect();
        match self.days.len() {
            0 => refuse("the bill has no day to compare; check the dates of its export"),
            days if days > MOST_DAYS => refuse(format!(
                "the bill covers more than the limit of {MOST_DAYS} days; set `since` and `until`"
            )),
            _ if items.len() > MOST_ITEMS => {
                refuse(format!("the bill has more than the limit of {MOST_ITEMS} models and items"))
            }
            _ => Ok(()),
        }
    }
}
