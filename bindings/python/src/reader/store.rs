// SPDX-License-Identifier: MPL-2.0
//! Where a video's packets are read from again: the file itself, or a temporary file of those that it has in pieces.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub struct Location {
    pub offset: u64,
    pub size: u32,
    pub is_copied: bool,
}

type Version = (u64, u64, i64, i64);

fn version(file: &File) -> io::Result<Version> {
    file.metadata().map(|about| (about.ino(), about.size(), about.mtime(), about.mtime_nsec()))
}

/// Opening a pipe would wait for its writer.
fn open(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() { File::open(path) } else { Err(io::Error::other("it is not a regular file")) }
}

/// It keeps no descriptor of the video's own file, so that any number of videos can be open.
#[derive(Default)]
pub struct Store {
    original: Option<(PathBuf, Version)>,
    copies: Option<File>,
    copied: u64,
}

impl Store {
    pub fn of_file(path: &Path) -> io::Result<(Store, File)> {
        let file = open(path)?;
        Ok((Store { original: Some((std::path::absolute(path)?, version(&file)?)), ..Store::default() }, file))
    }

    pub fn copy(&mut self, packet: &[u8]) -> io::Result<Location> {
        let copies = match &mut self.copies {
            Some(copies) => copies,
            none => none.insert(tempfile::tempfile()?),
        };
        let location = Location { offset: self.copied, size: packet.len() as u32, is_copied: true };
        copies.write_all(packet)?;
        self.copied += packet.len() as u64;
        Ok(location)
    }

    pub fn has_copies(&self) -> bool {
        self.copies.is_some()
    }

    pub fn open(&self) -> io::Result<OpenStore<'_>> {
        let reopen = |(path, known): &(PathBuf, Version)| {
            let file = open(path)?;
            if version(&file)? == *known {
                Ok(file)
            } else {
                Err(io::Error::other("it has changed since it was opened"))
            }
        };
        Ok(OpenStore { original: self.original.as_ref().map(reopen).transpose()?, copies: self.copies.as_ref() })
    }
}

pub struct OpenStore<'a> {
    original: Option<File>,
    copies: Option<&'a File>,
}

impl OpenStore<'_> {
    pub fn read(&self, Location { offset, size, is_copied }: Location) -> io::Result<Vec<u8>> {
        let file = if is_copied { self.copies } else { self.original.as_ref() };
        let mut bytes = vec![0; size as usize];
        file.ok_or(io::ErrorKind::NotFound)?.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }
}
