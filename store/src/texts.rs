//! Values that their owner has encrypted, each with an id and a time at which it expires. They lie
//! in a folder on one machine, and in a table for replicas.

mod folder;

use std::path::PathBuf;
use std::sync::Arc;

use secrecy::SecretString;
use tokio::sync::Mutex;

use self::folder::Folder;
use crate::database::Session;
use crate::error::Result;
use crate::{Micros, StoreError};

/// A handle to the texts. A clone has a connection of its own, so each runtime needs its own clone.
pub struct Texts {
    place: Place,
    session: Mutex<Option<Session>>,
}

#[derive(Clone)]
enum Place {
    Folder(Arc<Folder>),
    Database(SecretString),
}

impl Clone for Texts {
    fn clone(&self) -> Self {
        Self { place: self.place.clone(), session: Mutex::default() }
    }
}

/// Runs `$work` on the database. The server ends an idle session, so a failure on an old one is
/// tried once more on a new one.
macro_rules! in_session {
    ($texts:expr, $url:expr, |$session:ident| $work:expr) => {{
        let mut held = $texts.session.lock().await;
        if let Some($session) = held.as_mut()
            && let Ok(answer) = $work.await
        {
            return Ok(answer);
        }
        let $session = held.insert(Session::connect($url).await?);
        $work.await
    }};
}

async fn off_thread<T: Send + 'static>(
    folder: &Arc<Folder>,
    work: impl FnOnce(&Folder) -> Result<T> + Send + 'static,
) -> Result<T> {
    let folder = Arc::clone(folder);
    let done = tokio::task::spawn_blocking(move || work(&folder)).await;
    done.map_err(|error| StoreError::Unreachable(error.to_string()))?
}

impl Texts {
    /// The folder exists only while it holds a text.
    pub fn in_folder(path: PathBuf) -> Self {
        Self { place: Place::Folder(Folder::new(path).into()), session: Mutex::default() }
    }

    pub fn in_database(url: SecretString) -> Self {
        Self { place: Place::Database(url), session: Mutex::default() }
    }

    /// Stores a value durably.
    pub async fn put(&self, id: String, expires: Micros, sealed: Vec<u8>) -> Result<()> {
        match &self.place {
            Place::Folder(it) => off_thread(it, move |it| it.put(&id, expires, &sealed)).await,
            Place::Database(url) => in_session!(self, url, |it| it.put_text(&id, expires, &sealed)),
        }
    }

    pub async fn get(&self, id: String) -> Result<Option<Vec<u8>>> {
        match &self.place {
            Place::Folder(it) => off_thread(it, move |it| it.get(&id)).await,
            Place::Database(url) => in_session!(self, url, |it| it.text(&id)),
        }
    }

    /// Every id, with the time at which its value expires.
    pub async fn list(&self) -> Result<Vec<(String, Micros)>> {
        match &self.place {
            Place::Folder(it) => off_thread(it, Folder::list).await,
            Place::Database(url) => in_session!(self, url, |it| it.list_texts()),
        }
    }

    pub async fn remove(&self, ids: Vec<String>) -> Result<()> {
        match &self.place {
            Place::Folder(it) => off_thread(it, move |it| it.remove(&ids)).await,
            Place::Database(url) => in_session!(self, url, |it| it.remove_texts(&ids)),
        }
    }
}
