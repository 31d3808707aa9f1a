// SPDX-License-Identifier: MPL-2.0
//! Reads `.cube` files, in Adobe's dialect and in DaVinci Resolve's.

use std::path::Path;

use super::lut::{Lut, Table};
use crate::video::file;

/// Of a 1D table, and along each axis of a cube.
const MOST_POINTS: [u32; 2] = [65536, 144];
const MOST_BYTES: u64 = 256 << 20;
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
            _ => return Err(format!("{} is not a keyword of .cube files", quoted(format!("{keyword} {rest}").trim()))),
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
        if !word.starts_with(char::is_alphabetic) || word.parse::<f64>().is_ok() {
            return self.row(line).map(|()| false);
        }
        match word.to_ascii_uppercase() {
            title if title.starts_with("TITLE") => Ok(false),
            keyword => self.keyword(&keyword, rest.trim()).map(|()| !keyword.ends_with("SIZE")),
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

/// An error has the number of its line.
fn parse(text: &str) -> Result<Option<Lut>, (usize, String)> {
    let (mut reader, mut last, mut domain_line) = (Reader::default(), 1, 1);
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    for (number, line) in (1..).zip(lines) {
        if line.contains('\0') {
            return Err((number, "it has zero bytes, so it is not text in ASCII or UTF-8".into()));
        }
        let line = line.split_once('#').map_or(line, |(before, _)| before).trim();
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
    let bytes = file::read(path, MOST_BYTES).map_err(|error| format!("{}: {error}", path.display()))?;
    parse(&String::from_utf8_lossy(&bytes)).map_err(|(line, cause)| format!("{}, line {line}: {cause}", path.display()))
}
