// SPDX-License-Identifier: MPL-2.0
//! Checks on the lists of numbers that users give. Each refusal starts with the list's name.

use std::ops::RangeInclusive;

use super::{Refusal, refuse};

/// Finite numbers, with zeros after them. `counts` ends at `N` or before.
pub fn padded<const N: usize>(name: &str, numbers: &[f64], counts: RangeInclusive<usize>) -> Result<[f64; N], Refusal> {
    match (counts.start(), counts.end(), numbers.len()) {
        (.., count) if counts.contains(&count) => (),
        (fewest, most, count) if fewest == most => refuse!("{name} takes {most} numbers, but it has {count}"),
        (fewest, most, count) => refuse!("{name} takes {fewest} to {most} numbers, but it has {count}"),
    }
    if let Some(place) = numbers.iter().position(|&number| !(number as f32).is_finite()) {
        refuse!("value {} of {name} is not a finite number", place + 1);
    }
    Ok(std::array::from_fn(|index| numbers.get(index).copied().unwrap_or(0.0)))
}
