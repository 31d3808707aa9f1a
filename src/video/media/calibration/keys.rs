// SPDX-License-Identifier: MPL-2.0
//! The values of one mapping in a calibration file, by any of the names that tools give them.

use super::document::{Entry, Node, Value};
use crate::video::{Refusal, file, refuse};

/// No list that is read has nearly as many numbers.
const MAX_NUMBERS: usize = 1024;
/// The keys of one mapping whose spelling is checked, which is slow.
const MAX_SPELLINGS: usize = 1024;

/// The usual name comes first.
pub type Names = &'static [&'static str];

/// `camera_matrix`, `cameraMatrix` and `Camera Matrix` are one key.
pub fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
}

#[derive(Clone, Copy)]
pub struct Keys<'a>(pub &'a [Entry]);

impl<'a> Keys<'a> {
    pub fn of(node: &'a Node) -> Option<Self> {
        if let Value::Map(entries) = &node.value { Some(Keys(entries)) } else { None }
    }

    fn named(self, name: &str) -> impl Iterator<Item = &'a Entry> {
        self.0.iter().filter(move |entry| folded(&entry.key).eq(folded(name)))
    }

    pub fn has(self, names: &[&str]) -> bool {
        names.iter().any(|name| self.named(name).next().is_some())
    }

    /// The entry with the first of `names` that there is. A misspelt one is refused, since it would count as absent.
    pub fn get(self, names: Names) -> Result<Option<&'a Entry>, Refusal> {
        for name in names {
            let mut found = self.named(name);
            match (found.next(), found.next()) {
                (_, Some(Entry { key, line, .. })) => refuse!("line {line}: {key:.40} is there twice"),
                (None, _) => (),
                (entry, _) => return Ok(entry),
            }
        }
        let known: Vec<String> = names.iter().map(|name| folded(name).collect()).collect();
        for Entry { key, line, .. } in self.0.iter().take(MAX_SPELLINGS) {
            let own: String = folded(key).take(64).collect();
            let is_another = || super::KNOWN.iter().copied().flatten().any(|name| folded(name).eq(own.chars()));
            if let Some(index) = known.iter().position(|name| file::is_near_miss(&own, name) && !is_another()) {
                refuse!("line {line}: `{key:.40}` is not a known key. Is it `{}`?", names[index]);
            }
        }
        Ok(None)
    }

    /// Empty if there is no such key.
    pub fn numbers(self, names: Names) -> Result<Vec<f64>, Refusal> {
        self.get(names)?.map_or(Ok(Vec::new()), Entry::numbers)
    }

    /// A whole number that is not negative.
    pub fn pixels(self, names: Names) -> Result<Option<u32>, Refusal> {
        self.get(names)?.map(|entry| entry.pixels().map(|[count]| count)).transpose()
    }
}

impl Entry {
    /// In lower case. Empty for anything but a scalar.
    pub fn word(&self) -> String {
        match &self.node.value {
            Value::Scalar(text) | Value::Words(text) => text.trim().trim_matches('"').to_lowercase(),
            _ => String::new(),
        }
    }

    /// By rows: of a matrix as ROS and OpenCV write one, of a list, or of a list of rows.
    pub fn numbers(&self) -> Result<Vec<f64>, Refusal> {
        let (Entry { key, line, node }, mut list) = (self, Vec::new());
        let Some(matrix) = Keys::of(node) else { return collect(node, key, &mut list).map(|()| list) };
        let Some(data) = matrix.get(&["data"])? else {
            refuse!("line {line}: {key} is not a list of numbers, and has no `data`. Save an array with `tolist()`");
        };
        collect(&data.node, &format!("{key}.data"), &mut list)?;
        if let ([rows], [columns]) = (&matrix.numbers(&["rows"])?[..], &matrix.numbers(&["cols"])?[..])
            && rows * columns != list.len() as f64
        {
            let count = list.len();
            refuse!("{key} has {count} numbers for {rows}x{columns}. Is one missing, or are there decimal commas?");
        }
        Ok(list)
    }

    pub fn pixels<const N: usize>(&self) -> Result<[u32; N], Refusal> {
        match <[f64; N]>::try_from(self.numbers()?) {
            Ok(numbers) if numbers.iter().all(|&n| n == f64::from(n as u32)) => Ok(numbers.map(|n| n as u32)),
            _ if N == 1 => refuse!("line {}: {} must be a number of pixels", self.line, self.key),
            _ => refuse!("line {}: {} must be {N} numbers of pixels", self.line, self.key),
        }
    }
}

fn collect(Node { line, value }: &Node, name: &str, list: &mut Vec<f64>) -> Result<(), Refusal> {
    let mut add = |text: &str| {
        match text.trim().parse::<f64>() {
            _ if list.len() == MAX_NUMBERS => refuse!("line {line}: {name} has more than {MAX_NUMBERS} numbers"),
            Ok(number) if number.is_finite() => list.push(number),
            _ => refuse!("line {line}: {name} has `{text:.40}`, which is not a finite number"),
        }
        Ok(())
    };
    match value {
        Value::Scalar(text) => add(text),
        Value::Words(text) => text.split_whitespace().try_for_each(add),
        Value::List(items) => items.iter().try_for_each(|item| collect(item, name, list)),
        Value::Map(_) => refuse!("line {line}: {name} has keys, where numbers should be"),
        Value::Alias => refuse!("line {line}: write the numbers of {name} out, in place of the alias"),
    }
}
