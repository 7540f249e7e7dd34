//! A data folder that a test owns, and blocking access to the ledger in it.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use holdgate_ledger::{
    Database, Event, Gap, Ledger, LedgerError, Look, Micros, Options, Totals, Views,
};
use tempfile::TempDir;

use crate::database;

/// Contents by path, relative to a folder.
pub(crate) type Files = BTreeMap<PathBuf, Vec<u8>>;

pub(crate) struct Folder(TempDir, pub(crate) Option<Database>);

pub(crate) struct Opened(Ledger);

pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

pub(crate) fn checkpoint_every(checkpoint_events: u64) -> Options {
    Options { checkpoint_events, ..Options::default() }
}

pub(crate) fn files_under(root: &Path) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(root).unwrap() {
        let path = entry.unwrap().path();
        let name = PathBuf::from(path.file_name().unwrap());
        if path.is_dir() {
            files.extend(files_under(&path).into_iter().map(|(at, bytes)| (name.join(at), bytes)));
        } else {
            files.insert(name, fs::read(&path).unwrap());
        }
    }
    files
}

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), database::fresh())
    }

    pub(crate) fn holding(files: &Files) -> Self {
        let folder = Self::new();
        for (name, bytes) in files {
            fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            fs::write(folder.join(name), bytes).unwrap();
        }
        folder
    }

    pub(crate) fn try_open(&self, options: Options) -> Result<Opened, LedgerError> {
        match self.1.clone() {
            Some(database) => Ledger::join(self, options, database).map(Opened),
            None => Ledger::open(self, options).map(Opened),
        }
    }

    pub(crate) fn open_with(&self, options: Options) -> Opened {
        self.try_open(options).unwrap()
    }

    pub(crate) fn open(&self) -> Opened {
        self.open_with(Options::default())
    }

    pub(crate) fn refusal(&self) -> LedgerError {
        self.try_open(Options::default()).err().expect("the folder was opened")
    }

    /// The file that begins at this position of the log.
    pub(crate) fn segment(&self, start: u64) -> PathBuf {
        self.join(format!("log/{start:020}.log"))
    }

    pub(crate) fn log_files(&self) -> Files {
        files_under(&self.join("log"))
    }

    /// Forgets that the ledger was closed, for a test that makes the log look as a crash leaves it.
    pub(crate) fn forget_its_length(&self) {
        fs::remove_file(self.join("REACHED")).unwrap();
    }

    pub(crate) fn delete_views(&self) {
        fs::remove_dir_all(self.join(if self.1.is_some() { "replicas/1/views" } else { "views" }))
            .unwrap();
    }
}

impl Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

impl Opened {
    /// Commits, and returns where the log then ends.
    pub(crate) fn store(&self, events: &[Event]) -> u64 {
        wait(self.commit(events)).unwrap();
        self.end()
    }

    pub(crate) fn end(&self) -> u64 {
        self.view(|views| Ok(views.position()))
    }

    pub(crate) fn view<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Views) -> Result<T, LedgerError> + Send + 'static,
    ) -> T {
        wait(self.read(query)).unwrap()
    }

    pub(crate) fn decisions(&self) -> Vec<String> {
        self.view(Views::decisions)
    }

    pub(crate) fn totals(&self) -> Totals {
        self.view(|views| views.spend(0..Micros::MAX, None)).totals
    }

    pub(crate) fn gaps(&self) -> Vec<Gap> {
        self.view(|views| Ok(views.gaps(&(Micros::MIN..Micros::MAX))))
    }

    pub(crate) fn look(&self, trial: u32, now: Micros) -> Look {
        self.view(move |views| views.look(trial, now))
    }
}

impl Deref for Opened {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.0
    }
}
