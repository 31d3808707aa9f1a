// SPDX-License-Identifier: MPL-2.0
//! The files that properties name.

use std::fs::File;
use std::io::{Error, Read, Result, Take};
use std::path::Path;

/// A regular file that has at most `limit` bytes.
pub fn open(path: &Path, limit: u64) -> Result<Take<File>> {
    // Opening a pipe could wait for ever.
    let about = path.metadata()?;
    if !about.is_file() {
        return Err(Error::other("it is not a regular file"));
    }
    if about.len() > limit {
        return Err(Error::other(format!("it has {} bytes, and the limit is {limit}", about.len())));
    }
    Ok(File::open(path)?.take(limit))
}

/// All of such a file.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path, limit)?.read_to_end(&mut bytes).map(|_| bytes)
}

/// Whether `word` is most likely a misspelling of `known`. A short word is too near too many others to tell.
pub fn is_near_miss(word: &str, known: &str) -> bool {
    known.len() >= 8 && word.len() <= known.len() + 2 && (1..=2).contains(&strsim::osa_distance(word, known))
}
