// SPDX-License-Identifier: MPL-2.0
//! Checks on the lists of numbers that users give. Each refusal starts with the list's name.

use std::ops::RangeInclusive;

use super::media::colour::Affine;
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

/// Nine finite numbers, by rows, that have an inverse.
pub fn matrix(name: &str, numbers: &[f64]) -> Result<Affine, Refusal> {
    let numbers: [f64; 9] = padded(name, numbers, 9..=9)?;
    let [a, b, c, d, e, f, g, h, i] = numbers;
    let terms = [a * e * i, b * f * g, c * d * h, -c * e * g, -b * d * i, -a * f * h];
    if terms.iter().sum::<f64>().abs() <= 1e-12 * terms.iter().map(|term| term.abs()).sum::<f64>() {
        refuse!("{name} is singular: {numbers:?}");
    }
    Ok(Affine::linear([[a, b, c], [d, e, f], [g, h, i]]))
}

/// As [`matrix`], for a list that may be empty.
pub fn optional_matrix(name: &str, numbers: &[f64]) -> Result<Option<Affine>, Refusal> {
    (!numbers.is_empty()).then(|| matrix(name, numbers)).transpose()
}
