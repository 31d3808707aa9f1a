// SPDX-License-Identifier: MPL-2.0
//! The kinds of file that hold a module.

/// The driver takes a binary with no length, and believes its header.
pub enum Image<'a> {
    Ptx(String),
    /// A cubin or a fatbin, as long as its header says.
    Binary(&'a [u8]),
}

impl<'a> Image<'a> {
    /// `None` for a binary that has been cut short.
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        let field = |at: usize, length: usize| {
            Some(bytes.get(at..at + length)?.iter().rfold(0, |number, &byte| number << 8 | u128::from(byte)))
        };
        let end = match bytes {
            // ELF ends with its table of segments or of sections.
            [0x7f, b'E', b'L', b'F', ..] => {
                (field(32, 8)? + field(54, 2)? * field(56, 2)?).max(field(40, 8)? + field(58, 2)? * field(60, 2)?)
            }
            [0x50, 0xed, 0x55, 0xba, ..] => field(6, 2)? + field(8, 8)?,
            _ => return Some(Image::Ptx(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').into())),
        };
        (end <= bytes.len() as u128).then_some(Image::Binary(bytes))
    }
}
