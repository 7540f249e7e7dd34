//! One record: a 3-byte length, a byte of flags, a CRC-32 and the payload.

use crate::StoreError;
use crate::error::Result;

pub const HEADER: usize = 8;
const MAX_PAYLOAD: usize = 1 << 20;

/// The flags' fixed bits, which rule out zeroed pages and most noise before any checksum.
const MARK: u8 = 0xa4;
/// The next record belongs to the same all-or-nothing group.
const CONTINUES: u8 = 1;
/// Everything before this record was on disk when it was written.
const FOLLOWS_SYNC: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub(super) length: usize,
    flags: u8,
    checksum: u32,
}

/// The checksum covers the position too, so that a record in the wrong place does not pass.
fn checksum(position: u64, length: usize, flags: u8, payload: &[u8]) -> u32 {
    let mut start = [0; 12];
    start[..8].copy_from_slice(&position.to_le_bytes());
    start[8..].copy_from_slice(&(length as u32 | u32::from(flags) << 24).to_le_bytes());
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&start);
    hasher.update(payload);
    hasher.finalize()
}

impl Header {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let &[low, middle, high, flags, a, b, c, d] = bytes.first_chunk()?;
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        (flags & !(CONTINUES | FOLLOWS_SYNC) == MARK && (1..=MAX_PAYLOAD).contains(&length))
            .then_some(Self { length, flags, checksum: u32::from_le_bytes([a, b, c, d]) })
    }

    pub(super) fn matches(self, position: u64, payload: &[u8]) -> bool {
        self.checksum == checksum(position, self.length, self.flags, payload)
    }

    /// The header's bytes with no checksum, which is for [`seal`] to fill in.
    pub(super) fn unsealed(self) -> [u8; HEADER] {
        let [low, middle, high, _] = (self.length as u32).to_le_bytes();
        [low, middle, high, self.flags, 0, 0, 0, 0]
    }

    pub(super) fn continues(self) -> bool {
        self.flags & CONTINUES != 0
    }

    pub(super) fn follows_sync(self) -> bool {
        self.flags & FOLLOWS_SYNC != 0
    }
}

/// Appends a record with the payload that `write` adds to the buffer, unless it returns false.
/// [`seal`] fills in the checksum once the record's position is known.
pub fn push(
    buffer: &mut Vec<u8>,
    continues: bool,
    write: impl FnOnce(&mut Vec<u8>) -> bool,
) -> Result<()> {
    let start = buffer.len();
    buffer.extend_from_slice(&[0, 0, 0, MARK | u8::from(continues), 0, 0, 0, 0]);
    let is_written = write(buffer);
    let length = buffer.len().saturating_sub(start + HEADER);
    if !is_written || !(1..=MAX_PAYLOAD).contains(&length) {
        buffer.truncate(start);
        return Err(StoreError::TooLarge);
    }
    buffer[start..start + 3].copy_from_slice(&length.to_le_bytes()[..3]);
    Ok(())
}

/// Like [`push`], for a payload that is already encoded.
pub fn push_payload(buffer: &mut Vec<u8>, continues: bool, payload: &[u8]) -> Result<()> {
    push(buffer, continues, |buffer| {
        buffer.extend_from_slice(payload);
        true
    })
}

/// Whether the record at the start of `records` is stored together with the next one or not at all.
pub fn continues(records: &[u8]) -> bool {
    Header::parse(records).is_some_and(Header::continues)
}

/// Whether `batch` is whole records, as [`seal`] left them for `position`.
pub fn is_sealed(batch: &[u8], position: u64) -> bool {
    let mut end = 0;
    let all_match = payloads(batch).all(|(offset, payload)| {
        end = offset as usize + HEADER + payload.len();
        Header::parse(&batch[offset as usize..])
            .is_some_and(|header| header.matches(position + offset, payload))
    });
    all_match && end == batch.len()
}

/// Readies encoded records to be written at `position`.
pub fn seal(batch: &mut [u8], position: u64) {
    let mut offset = 0;
    while let Some(Header { length, flags, .. }) = Header::parse(&batch[offset..])
        && let Some(record) = batch.get_mut(offset..offset + HEADER + length)
    {
        let flags = flags & !FOLLOWS_SYNC | if offset == 0 { FOLLOWS_SYNC } else { 0 };
        let (header, payload) = record.split_at_mut(HEADER);
        let checksum = checksum(position + offset as u64, length, flags, payload);
        header[3] = flags;
        header[4..].copy_from_slice(&checksum.to_le_bytes());
        offset += HEADER + length;
    }
}

/// Each record's offset and payload, up to the first that is not whole. It checks no checksum.
pub fn payloads(batch: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let start = offset;
        offset += HEADER + Header::parse(batch.get(start..)?)?.length;
        Some((start as u64, batch.get(start + HEADER..offset)?))
    })
}
