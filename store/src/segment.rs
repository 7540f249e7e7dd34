//! A segment is an immutable file of checksummed pages. The log is folded in runs of events, and a
//! segment holds the tables of one run or, after merging, of several adjoining ones.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xorf::BinaryFuse8;

use crate::error::{Result, unusable};
use crate::lock;

/// A block has enough rows for deflate to learn the rows' shape.
pub const ROWS_PER_BLOCK: usize = 2048;

/// A table's number. Those below [`Table::FIRST_FREE`] belong to [`crate::index`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Table(pub u8);

impl Table {
    pub const FIRST_FREE: u8 = 4;
}

/// A page's table and two numbers. Pages with one key stay in the order they were added.
pub type Key = (Table, u64, u64);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Extent {
    offset: u64,
    length: u32,
    checksum: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Page {
    pub key: Key,
    extent: Extent,
}

/// All that is needed to open a segment, and to tell it from any other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SegmentId {
    pub(crate) runs: Range<u32>,
    directory: Extent,
}

/// A segment's filters for one index, each with its last hash.
pub(crate) struct Filters(pub(crate) Vec<(u64, BinaryFuse8)>);

pub struct Segment {
    pub(crate) id: SegmentId,
    file: Mutex<File>,
    /// The directory of pages, in the order of their keys.
    pages: Vec<Page>,
    /// The filters of each index, which are read when they are first needed.
    pub(crate) filters: [OnceLock<Filters>; 2],
}

pub(crate) fn path_of(folder: &Path, runs: &Range<u32>) -> PathBuf {
    folder.join(format!("runs-{}-{}", runs.start, runs.end))
}

impl Segment {
    pub(crate) fn open(folder: &Path, id: SegmentId) -> Result<Self> {
        let file = Mutex::new(File::open(path_of(folder, &id.runs)).map_err(unusable)?);
        let mut segment = Self { id, file, pages: Vec::new(), filters: Default::default() };
        segment.pages = postcard::from_bytes(&segment.load(segment.id.directory)?)?;
        Ok(segment)
    }

    fn load(&self, Extent { offset, length, checksum }: Extent) -> Result<Vec<u8>> {
        let (mut file, mut bytes) = (lock(&self.file), vec![0; length as usize]);
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes));
        read.map_err(unusable)?;
        (crc32fast::hash(&bytes) == checksum)
            .then_some(bytes)
            .ok_or_else(|| unusable("a page is damaged"))
    }

    pub fn pages(&self, keys: Range<Key>) -> &[Page] {
        let from = &self.pages[self.pages.partition_point(|page| page.key < keys.start)..];
        &from[..from.partition_point(|page| page.key < keys.end)]
    }

    pub fn table(&self, table: Table) -> &[Page] {
        self.pages((table, 0, 0)..(table, u64::MAX, u64::MAX))
    }

    pub fn bytes(&self, page: &Page) -> Result<Vec<u8>> {
        self.load(page.extent)
    }

    pub fn read<T: DeserializeOwned>(&self, page: &Page) -> Result<T> {
        Ok(postcard::from_bytes(&self.bytes(page)?)?)
    }

    /// Reads a page of [`SegmentWriter::add_block`], or several that a merge joined, oldest first.
    pub fn read_blocks<T: DeserializeOwned>(&self, page: &Page) -> Result<Vec<Vec<T>>> {
        let (bytes, mut blocks, mut plain) = (self.bytes(page)?, Vec::new(), Vec::new());
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let packed: &[u8];
            (packed, rest) = postcard::take_from_bytes(rest)?;
            plain.clear();
            DeflateDecoder::new(packed).read_to_end(&mut plain).map_err(unusable)?;
            blocks.push(postcard::from_bytes(&plain)?);
        }
        Ok(blocks)
    }
}

pub struct SegmentWriter {
    folder: PathBuf,
    runs: Range<u32>,
    file: BufWriter<File>,
    end: u64,
    pages: Vec<Page>,
    packer: DeflateEncoder<Vec<u8>>,
}

impl SegmentWriter {
    /// Writes a segment. It leaves no file unless `fill` and the disk both succeed.
    pub(crate) fn write(
        folder: &Path,
        runs: Range<u32>,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Segment> {
        let path = path_of(folder, &runs);
        let file = BufWriter::with_capacity(64 << 10, File::create(&path).map_err(unusable)?);
        let packer = DeflateEncoder::new(Vec::new(), Compression::fast());
        let mut writer =
            Self { folder: folder.into(), runs, file, end: 0, pages: Vec::new(), packer };
        let written = fill(&mut writer).and_then(|()| writer.finish());
        written.inspect_err(|_| _ = std::fs::remove_file(&path))
    }

    fn append(&mut self, bytes: &[u8]) -> Result<Extent> {
        let (offset, length) = (self.end, u32::try_from(bytes.len()).map_err(unusable)?);
        self.file.write_all(bytes).map_err(unusable)?;
        self.end += u64::from(length);
        Ok(Extent { offset, length, checksum: crc32fast::hash(bytes) })
    }

    pub fn add_bytes(&mut self, key: Key, bytes: &[u8]) -> Result<()> {
        let extent = self.append(bytes)?;
        self.pages.push(Page { key, extent });
        Ok(())
    }

    pub fn add(&mut self, key: Key, value: &impl Serialize) -> Result<()> {
        self.add_bytes(key, &postcard::to_stdvec(value)?)
    }

    /// Adds compressed rows, for tables that have a row for each call or job.
    pub fn add_block(&mut self, key: Key, rows: &[impl Serialize]) -> Result<()> {
        self.packer.write_all(&postcard::to_stdvec(rows)?).map_err(unusable)?;
        let packed = self.packer.reset(Vec::new()).map_err(unusable)?;
        self.add(key, &packed)
    }

    fn finish(mut self) -> Result<Segment> {
        self.pages.sort_by_key(|page| page.key);
        let directory = self.append(&postcard::to_stdvec(&self.pages)?)?;
        self.file.flush().and_then(|()| self.file.get_ref().sync_data()).map_err(unusable)?;
        Segment::open(&self.folder, SegmentId { runs: self.runs, directory })
    }
}
