// SPDX-License-Identifier: MPL-2.0
//! Reads `.cube` files, in Adobe's dialect and in DaVinci Resolve's.

use std::io::{BufRead, BufReader};
use std::path::Path;

use super::lut::{Lut, Table};
use crate::video::file;

/// Of a 1D table, and along each axis of a cube.
const MOST_POINTS: [u32; 2] = [65536, 144];
const MOST_BYTES: u64 = 256 << 20;
/// The bytes that a file may have taken so far: some for its keywords and comments, and some more for each row.
const HEADER_BYTES: usize = 1 << 20;
const ROW_BYTES: usize = 160;
/// A shorter line counts as this long, since it takes as long to read.
const SHORTEST_LINE: usize = 32;
/// Lines that are neither rows nor comments.
const MOST_KEYWORDS: usize = 4096;
const KEYWORDS: [&str; 8] = [
    "LUT_3D_SIZE",
    "LUT_1D_SIZE",
    "LUT_3D_INPUT_RANGE",
    "LUT_1D_INPUT_RANGE",
    "DOMAIN_MIN",
    "DOMAIN_MAX",
    "LUT_IN_VIDEO_RANGE",
    "LUT_OUT_VIDEO_RANGE",
];
/// Black and white of a table that is made for video levels.
const VIDEO_RANGE: [f64; 2] = [64.0 / 1023.0, 940.0 / 1023.0];

/// Pairs are the 1D table's, then the cube's.
#[derive(Default)]
struct Reader {
    points: [Option<u32>; 2],
    ranges: [Option<[f64; 2]>; 2],
    /// `DOMAIN_MIN` and `DOMAIN_MAX`, which are those of the first table.
    domain: [Option<[f64; 3]>; 2],
    /// Of the input, and of the output.
    video_range: [bool; 2],
    rows: Vec<[f32; 4]>,
    keywords: usize,
}

/// A part of the file, short and printable.
fn quoted(text: &str) -> String {
    format!("`{}`", text.chars().take(40).flat_map(char::escape_debug).collect::<String>())
}

fn numbers<const N: usize>(text: &str) -> Result<[f64; N], String> {
    if text.contains(',') {
        return Err(format!("{} has a comma: numbers need decimal points, and spaces between them", quoted(text)));
    }
    let (mut values, mut count) = ([0.0; N], 0);
    for word in text.split_whitespace() {
        let number = word.parse().ok().filter(|&number: &f64| (number as f32).is_finite());
        values[count % N] = number.ok_or_else(|| format!("{} is not a finite number", quoted(word)))?;
        count += 1;
    }
    if count == N { Ok(values) } else { Err(format!("{} has {count} numbers, and not {N}", quoted(text))) }
}

impl Reader {
    fn counts(&self) -> [usize; 2] {
        let [shaper, cube] = self.points.map(|points| points.unwrap_or(0) as usize);
        [shaper, cube.pow(3)]
    }

    fn keyword(&mut self, keyword: &str, rest: &str) -> Result<(), String> {
        let table = usize::from(keyword.starts_with("LUT_3D"));
        let repeated = match keyword {
            "LUT_1D_SIZE" | "LUT_3D_SIZE" => {
                let ([points], most) = (numbers(rest)?, MOST_POINTS[table]);
                if points.fract() != 0.0 || !(2.0..=most.into()).contains(&points) {
                    return Err(format!("{keyword} is {}, but it must be 2 to {most}", quoted(rest)));
                }
                if table == 0 && !self.rows.is_empty() {
                    return Err(format!("{keyword} comes after the first row"));
                }
                self.points[table].replace(points as u32).is_some()
            }
            "LUT_1D_INPUT_RANGE" | "LUT_3D_INPUT_RANGE" => self.ranges[table].replace(numbers(rest)?).is_some(),
            "DOMAIN_MIN" | "DOMAIN_MAX" => {
                self.domain[usize::from(keyword == "DOMAIN_MAX")].replace(numbers(rest)?).is_some()
            }
            "LUT_IN_VIDEO_RANGE" | "LUT_OUT_VIDEO_RANGE" if rest.is_empty() => {
                std::mem::replace(&mut self.video_range[usize::from(keyword.contains("OUT"))], true)
            }
            _ => return Err(format!("{keyword} takes no value, but it has {}", quoted(rest))),
        };
        if repeated { Err(format!("{keyword} comes twice")) } else { Ok(()) }
    }

    fn row(&mut self, line: &str) -> Result<(), String> {
        let [red, green, blue] = numbers(line)?;
        match self.counts().iter().sum() {
            0 => Err("a row comes before LUT_1D_SIZE or LUT_3D_SIZE".into()),
            wanted if self.rows.len() == wanted => {
                Err(format!("there are more than the {wanted} rows that its size needs"))
            }
            _ => {
                self.rows.push([red as f32, green as f32, blue as f32, 0.0]);
                Ok(())
            }
        }
    }

    /// Returns whether the line bears on a domain.
    fn line(&mut self, line: &str) -> Result<bool, String> {
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) || word.parse::<f64>().is_ok() {
            return self.row(line).map(|()| false);
        }
        self.keywords += 1;
        if self.keywords > MOST_KEYWORDS {
            return Err(format!("too much of it is not rows: the limit is {MOST_KEYWORDS} keywords"));
        }
        let keyword = word.to_ascii_uppercase();
        if KEYWORDS.contains(&keyword.as_str()) {
            return self.keyword(&keyword, rest.trim()).map(|()| !keyword.ends_with("SIZE"));
        }
        // Anything else is a title or a maker's own, unless it is a keyword gone wrong or stands in a row's place.
        let is_meant = |known: &&&str| file::is_near_miss(&keyword, known) || keyword.contains(**known);
        match KEYWORDS.iter().filter(is_meant).min_by_key(|known| strsim::osa_distance(&keyword, known)) {
            Some(known) => Err(format!("{} is not a keyword of .cube files. Is it {known}?", quoted(word))),
            None if keyword.starts_with("TITLE") => Ok(false),
            None if [0, self.counts()[0], self.counts().iter().sum()].contains(&self.rows.len()) => Ok(false),
            None => self.row(line).map(|()| false),
        }
    }

    fn domain(&self, table: usize) -> Result<[[f64; 2]; 3], String> {
        let first = table == 0 || self.points[0].is_none();
        // Some tools give a lone cube's range under the 1D keyword.
        let range = self.ranges[table].or(self.ranges[0].filter(|_| first));
        let ends = self.domain.map(|end| end.filter(|_| first));
        let domain =
            [0, 1, 2].map(|c| [0, 1].map(|end| ends[end].map_or(range.unwrap_or([0.0, 1.0])[end], |ends| ends[c])));
        if let Some([low, high]) = domain.iter().find(|[low, high]| *low as f32 >= *high as f32) {
            return Err(format!("the input runs from {low} to {high}, but it must rise"));
        }
        if range.is_some_and(|range| domain != [range; 3]) {
            return Err("DOMAIN_MIN and DOMAIN_MAX disagree with the input range".into());
        }
        Ok(if first && self.video_range[0] { domain.map(|ends| ends.map(from_video_range)) } else { domain })
    }
}

fn from_video_range(value: f64) -> f64 {
    (value - VIDEO_RANGE[0]) / (VIDEO_RANGE[1] - VIDEO_RANGE[0])
}

/// Reads a line with any kind of end, or a little more than `most` bytes of it. False at the end of the file.
fn read_line(file: &mut impl BufRead, line: &mut Vec<u8>, most: usize) -> std::io::Result<bool> {
    line.clear();
    loop {
        let bytes = file.fill_buf()?;
        let (available, end) = (bytes.len(), bytes.iter().position(|&byte| byte == b'\n' || byte == b'\r'));
        let is_return = end.is_some_and(|end| bytes[end] == b'\r');
        line.extend(&bytes[..end.unwrap_or(available)]);
        file.consume(end.map_or(available, |end| end + 1));
        if is_return && file.fill_buf()?.starts_with(b"\n") {
            file.consume(1);
        }
        if end.is_some() || available == 0 || line.len() > most {
            return Ok(available > 0 || !line.is_empty());
        }
    }
}

/// An error has the number of its line.
fn parse(mut file: impl BufRead) -> Result<Option<Lut>, (usize, String)> {
    let (mut reader, mut last, mut domain_line) = (Reader::default(), 1, 1);
    let (mut bytes, mut taken) = (Vec::new(), 0);
    for number in 1.. {
        if !read_line(&mut file, &mut bytes, HEADER_BYTES).map_err(|error| (number, error.to_string()))? {
            break;
        }
        if bytes.contains(&0) {
            return Err((number, "it has zero bytes, so it is not text in ASCII or UTF-8".into()));
        }
        taken += bytes.len().max(SHORTEST_LINE);
        if bytes.len() > HEADER_BYTES || taken > HEADER_BYTES + ROW_BYTES * reader.rows.len() {
            let cause = format!("too much of it is not rows: the limit is {HEADER_BYTES} bytes, and {ROW_BYTES} a row");
            return Err((number, cause));
        }
        let line = bytes.split(|&byte| byte == b'#').next().unwrap_or_default();
        let line = String::from_utf8_lossy(line);
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            last = number;
            domain_line = if reader.line(line).map_err(|cause| (number, cause))? { number } else { domain_line };
        }
    }
    let (counts, found) = (reader.counts(), reader.rows.len());
    match counts[0] + counts[1] {
        0 => return Err((last, "the file ends with no LUT_1D_SIZE or LUT_3D_SIZE".into())),
        wanted if found < wanted => return Err((last, format!("the file ends after {found} of its {wanted} rows"))),
        _ => (),
    }

    let mut rows = std::mem::take(&mut reader.rows);
    if reader.video_range[1] {
        let outputs = &mut rows[if counts[1] > 0 { counts[0] } else { 0 }..];
        outputs
            .iter_mut()
            .flat_map(|row| &mut row[..3])
            .for_each(|value| *value = from_video_range((*value).into()) as f32);
    }
    let table = |table: usize, rows| {
        let made = reader.points[table].map(|points| Ok(Table { points, domain: reader.domain(table)?, rows }));
        made.transpose().map_err(|cause| (domain_line, cause))
    };
    let shaper = table(0, rows.drain(..counts[0]).collect())?;
    Ok(Lut::new(shaper, table(1, rows)?))
}

/// `None` for a LUT that changes nothing. An error has the file's name, the line and the cause.
pub fn read(path: &Path) -> Result<Option<Lut>, String> {
    let file = file::open(path, MOST_BYTES).map_err(|error| format!("{}: {error}", path.display()))?;
    parse(BufReader::new(file)).map_err(|(line, cause)| format!("{}, line {line}: {cause}", path.display()))
}
