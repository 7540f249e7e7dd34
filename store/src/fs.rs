//! File operations that stay safe when the machine crashes halfway.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::{At, Result};

/// Makes a new or renamed entry of a folder durable.
pub fn sync_folder(path: &Path) -> std::io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// Replaces a small file. A crash leaves the old text or the new.
pub fn replace_file(folder: &Path, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
    replace_file_with(folder, name, |file| file.write_all(text.as_ref()))
}

pub(crate) fn replace_file_with(
    folder: &Path,
    name: &str,
    write: impl FnOnce(&mut File) -> std::io::Result<()>,
) -> Result<()> {
    let draft = folder.join(format!("{name}.new"));
    let mut file = File::create(&draft).at(&draft)?;
    write(&mut file).and_then(|()| file.sync_all()).at(&draft)?;
    fs::rename(&draft, folder.join(name)).and_then(|()| sync_folder(folder)).at(folder)
}

/// Makes an empty folder in place of whatever is at `path`.
pub fn fresh_folder(path: &Path) -> Result<()> {
    delete(path);
    fs::create_dir_all(path).at(path)
}

fn delete(path: &Path) {
    _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// Empties `folder` of all but the `wanted` paths. What cannot be deleted now is tried again the
/// next time.
pub fn delete_all_but(folder: &Path, wanted: &[PathBuf]) {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| !wanted.contains(path)).for_each(|path| delete(&path));
}

/// Returns `None` where there is no such file.
pub fn read_file(folder: &Path, name: &str) -> Result<Option<String>> {
    let path = folder.join(name);
    match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).at(&path),
    }
}
