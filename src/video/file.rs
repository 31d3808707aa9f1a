// SPDX-License-Identifier: MPL-2.0
//! The files that properties name.

use std::io::{Error, Read, Result};
use std::path::Path;

/// All of a regular file that has at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    // Opening a pipe could wait for ever.
    let (about, mut bytes) = (path.metadata()?, Vec::new());
    if !about.is_file() {
        return Err(Error::other("it is not a regular file"));
    }
    if about.len() > limit {
        return Err(Error::other(format!("it has {} bytes, and the limit is {limit}", about.len())));
    }
    std::fs::File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
