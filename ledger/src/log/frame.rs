//! One record: a 3-byte length, a byte of flags, a CRC-32, a version byte and the event.

use crate::error::Result;
use crate::{Event, LedgerError};

pub(crate) const HEADER: usize = 8;
const MAX_PAYLOAD: usize = 1 << 20;
const VERSION: u8 = 1;

/// The flags' fixed bits, which rule out zeroed pages and most noise before any checksum.
const MARK: u8 = 0xa4;
/// The next record belongs to the same all-or-nothing group.
const CONTINUES: u8 = 1;
/// Everything before this record was on disk when it was written.
const FOLLOWS_SYNC: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) length: usize,
    flags: u8,
    checksum: u32,
}

/// Covers the position too, so that a record in the wrong place does not pass.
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
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let &[low, middle, high, flags, a, b, c, d] = bytes.first_chunk()?;
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        (flags & !(CONTINUES | FOLLOWS_SYNC) == MARK && (1..=MAX_PAYLOAD).contains(&length))
            .then_some(Self { length, flags, checksum: u32::from_le_bytes([a, b, c, d]) })
    }

    pub(crate) fn matches(self, position: u64, payload: &[u8]) -> bool {
        self.checksum == checksum(position, self.length, self.flags, payload)
    }

    /// With no checksum, for [`seal`] to fill in.
    pub(crate) fn unsealed(self) -> [u8; HEADER] {
        let [low, middle, high, _] = (self.length as u32).to_le_bytes();
        [low, middle, high, self.flags, 0, 0, 0, 0]
    }

    pub(crate) fn continues(self) -> bool {
        self.flags & CONTINUES != 0
    }

    pub(crate) fn follows_sync(self) -> bool {
        self.flags & FOLLOWS_SYNC != 0
    }
}

/// Appends a record whose checksum [`seal`] fills in once its position is known.
pub(crate) fn encode(buffer: &mut Vec<u8>, event: &Event, continues: bool) -> Result<()> {
    let start = buffer.len();
    buffer.extend_from_slice(&[0, 0, 0, MARK | u8::from(continues), 0, 0, 0, 0, VERSION]);
    let is_encoded = postcard::to_io(event, &mut *buffer).is_ok();
    let length = buffer.len() - start - HEADER;
    if !is_encoded || length > MAX_PAYLOAD {
        buffer.truncate(start);
        return Err(LedgerError::TooLarge);
    }
    buffer[start..start + 3].copy_from_slice(&length.to_le_bytes()[..3]);
    Ok(())
}

/// Records that are stored all together or not at all.
pub(crate) fn encode_group(events: &[Event]) -> Result<Vec<u8>> {
    let mut records = Vec::new();
    for (index, event) in events.iter().enumerate() {
        encode(&mut records, event, index + 1 < events.len())?;
    }
    Ok(records)
}

/// Whether `batch` is whole records, as [`seal`] left them for `position`.
pub(crate) fn is_sealed(batch: &[u8], position: u64) -> bool {
    let mut end = 0;
    let all_match = payloads(batch).all(|(offset, payload)| {
        end = offset as usize + HEADER + payload.len();
        Header::parse(&batch[offset as usize..])
            .is_some_and(|header| header.matches(position + offset, payload))
    });
    all_match && end == batch.len()
}

/// Readies encoded records to be written at `position`.
pub(crate) fn seal(batch: &mut [u8], position: u64) {
    let mut offset = 0;
    while let Some(Header { length, flags, .. }) = Header::parse(&batch[offset..]) {
        let flags = flags & !FOLLOWS_SYNC | if offset == 0 { FOLLOWS_SYNC } else { 0 };
        let (header, payload) = batch[offset..offset + HEADER + length].split_at_mut(HEADER);
        let checksum = checksum(position + offset as u64, length, flags, payload);
        header[3] = flags;
        header[4..].copy_from_slice(&checksum.to_le_bytes());
        offset += HEADER + length;
    }
}

/// Each record's offset and payload, in a batch that this process encoded.
pub(crate) fn payloads(batch: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let start = offset;
        offset += HEADER + Header::parse(batch.get(start..)?)?.length;
        Some((start as u64, batch.get(start + HEADER..offset)?))
    })
}

pub(crate) fn decode(payload: &[u8]) -> Option<Event> {
    match payload {
        [VERSION, event @ ..] => postcard::from_bytes(event).ok(),
        _ => None,
    }
}
