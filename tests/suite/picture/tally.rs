// SPDX-License-Identifier: MPL-2.0

//! Errors against the reference, and the bound that each class of conversion must keep.

use std::collections::BTreeMap;

use gst_video::VideoInfo;

use super::case::Case;
use crate::reference::{self, Samples};
use crate::support::{self, Frame};

/// The class's name and its bound, in steps of the output. Rounding alone accounts for 0.5.
fn class(case: &Case, output: &VideoInfo) -> (String, f64) {
    let depth = output.comp_depth(0).max(8);
    let light = reference::uses_light(&case.input, output, &case.options());
    let hdr = [&case.source_info(), output].iter().any(|info| reference::is_hdr(info.colorimetry().transfer()));
    let (kind, deep) = match (light, hdr, case.geometry().scales()) {
        (false, _, false) => ("unscaled", 0.52),
        (false, _, true) => ("scaled", 0.6),
        (true, false, _) => ("SDR through linear light", 0.55),
        // PQ magnifies float32's errors, and so does encoding a channel that a gamut change left near zero.
        (true, true, _) => ("HDR", 0.65),
    };
    // For 8 bits a cube is packed into one word for each point.
    let (kind, shallow, deep) = match case.options().lut {
        Some(_) => ("through a LUT", if depth == 8 { 0.6 } else { 0.52 }, 0.6),
        None => (kind, 0.52, deep),
    };
    let bound = if depth <= 12 { shallow } else { deep };
    (format!("{kind}, to {depth} bits"), bound)
}

/// Gathers the results of a test's cases, so that one run shows every failure.
#[derive(Default)]
pub struct Tally {
    worst: BTreeMap<String, f64>,
    failures: Vec<String>,
}

impl Tally {
    /// Converts a frame of noise.
    pub fn noise(&mut self, case: &Case, rng: &mut fastrand::Rng) {
        self.run(case, &case.noise(rng));
    }

    pub fn run(&mut self, case: &Case, source: &Frame) {
        self.compare(case, source, &case.run(source));
    }

    pub fn compare(&mut self, case: &Case, source: &Frame, output: &Frame) {
        let (name, bound) = class(case, &output.info);
        let (error, place) = Samples::read(output).worst_error(&case.expected(source, &output.info));
        self.require(error <= bound, case, &place);
        let worst = self.worst.entry(name).or_default();
        *worst = worst.max(error);
    }

    pub fn require(&mut self, holds: bool, case: &Case, otherwise: &str) {
        if !holds {
            self.failures.push(format!("{otherwise}: {case}"));
        }
    }

    /// Prints the worst error of each class, and fails if any case did.
    #[track_caller]
    pub fn report(self, what: &str) {
        for (class, error) in &self.worst {
            support::report(&format!("MEASURED: {what}, {class}: {error:.3} steps"));
        }
        self.finish();
    }

    #[track_caller]
    pub fn finish(self) {
        let (count, failures) = (self.failures.len(), self.failures.join("\n"));
        assert!(count == 0, "{count} failures:\n{failures}");
    }
}

/// Checks one conversion against the reference.
#[track_caller]
pub fn assert_right(case: &Case, source: &Frame, output: &Frame) {
    let mut tally = Tally::default();
    tally.compare(case, source, output);
    tally.finish();
}
