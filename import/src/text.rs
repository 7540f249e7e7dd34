//! A file's text: UTF-8, or UTF-16 with a byte order mark.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

const MOST_MIB: u64 = 512;

/// The file without its byte order mark. Bytes that are not UTF-8 stay as they are, so that a cell
/// nobody reads cannot fail a file and two ids never merge into one.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    within_limit(path.metadata()?.len())?;
    let decoded = stream(path)?;
    let mut text = Vec::new();
    // A pipe has no length to ask for.
    decoded.take((MOST_MIB << 20) + 1).read_to_end(&mut text)?;
    within_limit(text.len() as u64)?;
    Ok(text)
}

/// Like [`read`], but streams the text, so the file may have any length.
pub fn stream(path: &Path) -> io::Result<impl Read + use<>> {
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(path)?))
}

fn within_limit(bytes: u64) -> io::Result<()> {
    if bytes > MOST_MIB << 20 {
        let problem = format!("the file is larger than the limit of {MOST_MIB} MiB");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    Ok(())
}
