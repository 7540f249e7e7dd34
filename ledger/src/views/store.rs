//! Pages in sled. A checkpoint is one atomic batch, and every value stays under 4 KB, because
//! sled keeps larger ones in side files that it never syncs.

use std::ops::Range;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::LedgerError;
use crate::error::{At, Result};

/// Of everything under `views/`. A mismatch rebuilds them, so this is no released format.
pub(super) const VERSION: u32 = 5;
const PAGE_BYTES: usize = 3600;
const CACHE_BYTES: u64 = 4 << 20;
const HEAD: &[u8] = b"head";

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum Table {
    State,
    Filters,
    Index,
    SpendByDay,
    SpendByQuarter,
    SpendByCall,
    AgentJobs,
}

/// Sorts by table, `major`, `minor` and page.
fn key(table: Table, major: u64, minor: u64, page: u32) -> Vec<u8> {
    [&[table as u8][..], &major.to_be_bytes(), &minor.to_be_bytes(), &page.to_be_bytes()].concat()
}

#[derive(Default)]
pub(super) struct Pages(sled::Batch);

/// How many pages a blob has, and its checksum.
type Seal = (u32, u32);

impl Pages {
    /// Packs whole items into pages. `minor` gives a page's place from its last item.
    pub(super) fn add_items<T: Serialize>(
        &mut self,
        table: Table,
        major: u64,
        items: impl IntoIterator<Item = T>,
        minor: impl Fn(&T) -> u64,
    ) -> Result<()> {
        let (mut items, mut page, mut number) = (items.into_iter().peekable(), Vec::new(), 0);
        while let Some(item) = items.next() {
            postcard::to_io(&item, &mut page)?;
            if page.len() >= PAGE_BYTES || items.peek().is_none() {
                self.0.insert(key(table, major, minor(&item), number), &page[..]);
                page.clear();
                number += 1;
            }
        }
        Ok(())
    }

    /// Page 0 holds the seal. Pages left over from a longer blob are never read.
    pub(super) fn add_blob(&mut self, table: Table, id: u64, value: &impl Serialize) -> Result<()> {
        let bytes = postcard::to_stdvec(value)?;
        let seal: Seal = (bytes.len().div_ceil(PAGE_BYTES) as u32, crc32fast::hash(&bytes));
        self.0.insert(key(table, id, 0, 0), postcard::to_stdvec(&seal)?);
        for (page, number) in bytes.chunks(PAGE_BYTES).zip(1..) {
            self.0.insert(key(table, id, 0, number), page);
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct Store(sled::Db);

impl Store {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let config =
            sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        Ok(Self(config.open()?))
    }

    /// Deletes whatever is at `path` first.
    pub(super) fn create(path: &Path) -> Result<Self> {
        match path.is_dir() {
            true => std::fs::remove_dir_all(path).at(path)?,
            false => _ = std::fs::remove_file(path),
        }
        Self::open(path)
    }

    /// `None` before the first checkpoint.
    pub(super) fn state<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        match self.0.get(HEAD)? {
            Some(version) if version == VERSION.to_be_bytes() => {
                self.blob(Table::State, 0).map(Some)
            }
            None if self.0.is_empty() => Ok(None),
            _ => Err(LedgerError::Views("they are from another version, or were set aside".into())),
        }
    }

    pub(super) fn save(&self, mut pages: Pages, state: &impl Serialize) -> Result<()> {
        pages.add_blob(Table::State, 0, state)?;
        // Only the first time, so that views which were set aside stay so.
        if !self.0.contains_key(HEAD)? {
            pages.0.insert(HEAD, &VERSION.to_be_bytes());
        }
        self.0.apply_batch(pages.0)?;
        // The batch is readable now. If it misses the disk, the next start replays more.
        _ = self.0.flush();
        Ok(())
    }

    pub(super) fn invalidate(&self) {
        _ = self.0.insert(HEAD, b"invalid").and_then(|_| self.0.flush());
    }

    pub(super) fn blob<T: DeserializeOwned>(&self, table: Table, id: u64) -> Result<T> {
        let page = |number| {
            Ok::<_, LedgerError>(self.0.get(key(table, id, 0, number))?.unwrap_or_default())
        };
        let (pages, checksum): Seal = postcard::from_bytes(&page(0)?)?;
        let mut bytes = Vec::new();
        for number in 1..=pages {
            bytes.extend_from_slice(&page(number)?);
        }
        if crc32fast::hash(&bytes) != checksum {
            return Err(LedgerError::Views("a page is missing".into()));
        }
        Ok(postcard::from_bytes(&bytes)?)
    }

    /// Visits one `major`'s items, last page first, with the `minor` of each one's page.
    pub(super) fn visit_backwards<T: DeserializeOwned>(
        &self,
        table: Table,
        major: u64,
        minors: Range<u64>,
        mut visit: impl FnMut(u64, T) -> Result<()>,
    ) -> Result<()> {
        if minors.is_empty() {
            return Ok(());
        }
        let keys = key(table, major, minors.start, 0)..key(table, major, minors.end, 0);
        for page in self.0.range(keys).rev() {
            let (key, page) = page?;
            let minor = key.get(9..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
            let mut rest = &page[..];
            while !rest.is_empty() {
                let item;
                (item, rest) = postcard::take_from_bytes(rest)?;
                visit(u64::from_be_bytes(minor), item)?;
            }
        }
        Ok(())
    }

    /// Visits items from the page at `(majors.start, minor)` on, until `visit` returns false.
    pub(super) fn visit<T: DeserializeOwned>(
        &self,
        table: Table,
        majors: Range<u64>,
        minor: u64,
        mut visit: impl FnMut(T) -> bool,
    ) -> Result<()> {
        if majors.is_empty() {
            return Ok(());
        }
        for page in self.0.range(key(table, majors.start, minor, 0)..key(table, majors.end, 0, 0)) {
            let (_, page) = page?;
            let mut rest = &page[..];
            while !rest.is_empty() {
                let item;
                (item, rest) = postcard::take_from_bytes(rest)?;
                if !visit(item) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
