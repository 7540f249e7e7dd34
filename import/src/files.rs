//! Finds the files to import, and tells from its content which kind each one is.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use holdgate_ledger::{CallReport, Micros, OutcomeReport};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::claude::Sessions;
use crate::{TableError, codex, json, otlp, rows};

#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    Call(Box<CallReport>),
    Outcome(Box<OutcomeReport>),
}

pub(crate) type Sink<'a> = &'a mut dyn FnMut(Report);

/// What a table's rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Calls,
    Outcomes,
}

/// Reads files one after another. A sub-agent's transcript must come after its session's.
#[derive(Default)]
pub struct Importer {
    /// The agent of calls that name none.
    pub agent: Option<String>,
    sessions: Sessions,
    codex: codex::History,
    nesting: otlp::Nesting,
    cut_lines: Vec<usize>,
}

/// The kinds of JSON file.
enum Format {
    Traces,
    Claude,
    Codex,
    /// Codex's `history.jsonl`.
    Prompts,
    Rows,
}

impl Format {
    /// Tells the format by the keys of the first record. `text` begins at that record.
    fn of(text: &[u8]) -> Self {
        fn keys(json: &[u8]) -> Option<BTreeMap<String, &RawValue>> {
            Deserialize::deserialize(&mut serde_json::Deserializer::from_slice(json)).ok()
        }
        // The first line of a log may be the one that was cut short.
        let second_line = || text.split(|it| *it == b'\n').nth(1).and_then(keys);
        let Some(first) = keys(text).or_else(second_line) else {
            let is_a_new_log = !text.contains(&b'\n')
                && (json::LINE_OPENINGS[..1].iter().any(|it| text.starts_with(it))
                    || [&b"\"sessionId\""[..], b"\"session_meta\""]
                        .iter()
                        .any(|key| text.windows(key.len()).any(|it| it == *key)));
            return if is_a_new_log { Self::Claude } else { Self::Rows };
        };
        let has = |key: &str| first.contains_key(key);
        let wrapped = first.get("trace").and_then(|it| keys(it.get().as_bytes()));
        if ["resourceSpans", "resource_spans"].into_iter().any(has)
            || first.get("batches").is_some_and(|it| it.get().starts_with('['))
            || wrapped.is_some_and(|it| it.contains_key("resourceSpans"))
        {
            Self::Traces
        } else if has("type")
            && ["sessionId", "leafUuid", "messageId", "parentUuid"].into_iter().any(has)
        {
            Self::Claude
        } else if has("payload") && first.get("type").is_some_and(|it| codex::is_a_kind(it.get())) {
            Self::Codex
        } else if first.len() == 3 && ["session_id", "ts", "text"].into_iter().all(has) {
            Self::Prompts
        } else {
            Self::Rows
        }
    }
}

impl Importer {
    pub fn new(agent: Option<String>) -> Self {
        Self { agent, ..Self::default() }
    }

    /// The numbers of the half-written lines that were left out of the log that was read last.
    pub fn cut_lines(&self) -> &[usize] {
        &self.cut_lines
    }

    /// Reads one file. `sink` gets each report as it is read, so read once to check a file before
    /// storing any.
    pub fn read(
        &mut self,
        text: &[u8],
        kind: Option<Kind>,
        now: Micros,
        mut sink: impl FnMut(Report),
    ) -> Result<(), String> {
        let agent = self.agent.as_deref();
        let sink = &mut |mut report| {
            if let Report::Call(call) = &mut report {
                call.agent = call.agent.take().or_else(|| agent.map(Into::into));
            }
            sink(report);
        };
        let start = text.trim_ascii_start();
        self.cut_lines.clear();
        // A program creates its log before it has anything to write.
        if start.is_empty() {
            return Ok(());
        }
        let in_list = start.strip_prefix(b"[").map_or(start, <[u8]>::trim_ascii_start);
        if !in_list.starts_with(b"{") {
            let has_json = || text.split(|it| *it == b'\n').take(20).any(|it| it.starts_with(b"{"));
            return rows::read_csv(text, kind, now, sink).map_err(|error| match error {
                TableError::NoHeader(_) if has_json() => "remove the text above its JSON".into(),
                error => error.to_string(),
            });
        }
        self.cut_lines = match Format::of(in_list) {
            Format::Traces => otlp::read_file(text, &mut self.nesting, agent, now, sink)?,
            Format::Claude => self.sessions.read(text, now, sink)?,
            Format::Codex => self.codex.read(text, now, sink)?,
            Format::Prompts => {
                return Err("this file of Codex's holds prompts and no usage; import the folder \
                            `sessions` beside it"
                    .into());
            }
            Format::Rows => return rows::read_json(text, kind, now, sink),
        };
        Ok(())
    }
}

/// The files that a path stands for: a file with the sub-agent transcripts beside it, or each
/// `.jsonl` file under a folder. Sub-agents come last.
pub fn expand(path: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    if path.is_dir() {
        folders.push(path.to_owned());
    } else {
        files.push(path.to_owned());
        folders.extend(Some(path.with_extension("").join("subagents")).filter(|it| it.is_dir()));
    }
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir()? {
            let (entry_path, kind) = entry.and_then(|it| Ok((it.path(), it.file_type()?)))?;
            if kind.is_dir() {
                folders.push(entry_path);
            } else if entry_path.extension().is_some_and(|it| it == "jsonl") {
                files.push(entry_path);
            }
        }
    }
    let is_sub_agent = |file: &Path| {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-"))
    };
    files.sort_by_key(|file| {
        (file != path, is_sub_agent(file), file.components().count(), file.clone())
    });
    Ok(files)
}
