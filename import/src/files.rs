//! Finds the files to import, and tells from its content which kind each one is.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use holdgate_ledger::{CallReport, Micros, OutcomeReport};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::claude::Sessions;
use crate::{TableError, otlp, rows};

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
}

impl Importer {
    pub fn new(agent: Option<String>) -> Self {
        Self { agent, sessions: Sessions::default() }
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
        let in_list = start.strip_prefix(b"[").map_or(start, <[u8]>::trim_ascii_start);
        if !in_list.starts_with(b"{") {
            let has_json = || text.split(|it| *it == b'\n').take(20).any(|it| it.starts_with(b"{"));
            return rows::read_csv(text, kind, now, sink).map_err(|error| match error {
                TableError::NoHeader(_) if start.is_empty() => "the file is empty".into(),
                TableError::NoHeader(_) if has_json() => "remove the text above its JSON".into(),
                error => error.to_string(),
            });
        }
        let first = BTreeMap::<String, IgnoredAny>::deserialize(
            &mut serde_json::Deserializer::from_slice(in_list),
        );
        let has_any =
            |keys: &[&str]| first.iter().any(|it| keys.iter().any(|key| it.contains_key(*key)));
        if has_any(&["resourceSpans", "resource_spans"]) {
            otlp::read_file(text, agent, now, sink)
        } else if has_any(&["type"])
            && has_any(&["sessionId", "leafUuid", "messageId", "parentUuid"])
        {
            self.sessions.read(text, now, sink)
        } else {
            rows::read_json(text, kind, now, sink)
        }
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
