//! Texts in a sled database.
//!
//! sled writes a large value to a side file that it does not sync, and losing one of those drops
//! every later write. So a text is stored in pieces that are small enough to stay in its main file.

use std::path::PathBuf;
use std::sync::Mutex;

use sled::{Batch, Db};

use crate::error::{At, Result};
use crate::{Micros, lock};

/// sled keeps up to 16 values in one node, and gives a node of 128 KiB a side file.
const PIECE_BYTES: usize = 4096;
const CACHE_BYTES: u64 = 4 << 20;
/// The keys with this prefix hold each text's time of expiry. They sort apart from the pieces, so
/// that listing them reads no text.
const EXPIRY: &str = "expires ";

pub(super) struct Folder {
    path: PathBuf,
    open: Mutex<Option<Db>>,
}

fn pieces_of(id: &str) -> String {
    format!("text {id} ")
}

impl Folder {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, open: Mutex::default() }
    }

    /// Runs `work` on the database, which is opened first if need be.
    fn with<T>(&self, work: impl FnOnce(&Db) -> sled::Result<T>) -> Result<T> {
        let mut open = lock(&self.open);
        let config = || sled::Config::new().path(&self.path).cache_capacity(CACHE_BYTES);
        let db = open.take().map_or_else(|| config().flush_every_ms(None).open(), Ok);
        db.and_then(|db| work(open.insert(db))).map_err(std::io::Error::from).at(&self.path)
    }

    pub(super) fn put(&self, id: &str, expires: Micros, sealed: &[u8]) -> Result<()> {
        let mut batch = Batch::default();
        batch.insert(format!("{EXPIRY}{id}").as_str(), &expires.to_be_bytes());
        for (number, piece) in sealed.chunks(PIECE_BYTES).enumerate() {
            batch.insert(format!("{}{number:06}", pieces_of(id)).as_str(), piece);
        }
        self.with(|db| db.apply_batch(batch).and_then(|()| db.flush()).map(drop))
    }

    pub(super) fn get(&self, id: &str) -> Result<Option<Vec<u8>>> {
        if !self.path.exists() {
            return Ok(None);
        }
        let pieces: Vec<_> = self.with(|db| db.scan_prefix(pieces_of(id)).values().collect())?;
        Ok((!pieces.is_empty()).then(|| pieces.iter().flat_map(|it| it.iter().copied()).collect()))
    }

    pub(super) fn list(&self) -> Result<Vec<(String, Micros)>> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        let entries: Vec<_> = self.with(|db| db.scan_prefix(EXPIRY).collect())?;
        let read = entries.iter().map(|(key, expires)| {
            let id = String::from_utf8_lossy(&key[EXPIRY.len()..]).into_owned();
            (id, expires.first_chunk().copied().map_or(0, Micros::from_be_bytes))
        });
        Ok(read.collect())
    }

    pub(super) fn remove(&self, ids: &[String]) -> Result<()> {
        self.with(|db| {
            let mut batch = Batch::default();
            for id in ids {
                batch.remove(format!("{EXPIRY}{id}").as_str());
                for key in db.scan_prefix(pieces_of(id)).keys() {
                    batch.remove(key?);
                }
            }
            db.apply_batch(batch).and_then(|()| db.flush())
        })?;
        // sled leaves removed bytes in its file until it reuses the space.
        let mut open = lock(&self.open);
        match open.take_if(|db| db.is_empty()) {
            Some(_) => std::fs::remove_dir_all(&self.path).at(&self.path),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_texts_need_no_side_file_and_leave_nothing_behind() {
        let parent = tempfile::tempdir().unwrap();
        let folder = Folder::new(parent.path().join("pairs"));
        let large: Vec<u8> = (0..1_000_000u32).map(|n| (n % 251) as u8).collect();
        for (id, text) in [("1", &large[..]), ("10", b"short")] {
            folder.put(id, 7, text).unwrap();
        }
        assert_eq!(std::fs::read_dir(folder.path.join("blobs")).unwrap().count(), 0);
        assert_eq!(folder.get("1").unwrap(), Some(large));
        folder.remove(&["1".into()]).unwrap();
        assert_eq!(
            (folder.get("1").unwrap(), folder.list().unwrap()),
            (None, vec![("10".into(), 7)])
        );
        folder.remove(&["10".into()]).unwrap();
        assert_eq!((folder.list().unwrap(), folder.path.exists()), (vec![], false));
        folder.put("2", 7, b"again").unwrap();
        assert_eq!(folder.get("2").unwrap().unwrap(), b"again");
    }
}
