// SPDX-License-Identifier: MPL-2.0
//! Picks an open size as videoconvertscale does: keep the display aspect ratio, by the pixel aspect
//! ratio where that is free, and prefer the input's height to its width.

use gst::Fraction;

use crate::video::job::Options;
use crate::video::media::Rect;

const SIDES: [&str; 2] = ["width", "height"];
const PAR: &str = "pixel-aspect-ratio";

/// Width over height, not reduced.
type Ratio = [i128; 2];

fn ratio(fraction: Fraction) -> Ratio {
    [fraction.numer().into(), fraction.denom().into()]
}

struct Choice<'a> {
    allowed: &'a gst::StructureRef,
    display: Ratio,
}

impl Choice<'_> {
    fn nearest_side(&self, axis: usize, wanted: i32) -> i32 {
        let mut allowed = self.allowed.to_owned();
        allowed.fixate_field_nearest_int(SIDES[axis], wanted);
        allowed.get(SIDES[axis]).unwrap_or(wanted)
    }

    /// The allowed pixel shape nearest to the one that `size` needs, and whether it is that one.
    fn nearest_par(&self, size: [i32; 2]) -> (Fraction, bool) {
        let mut needed = [0, 1].map(|axis| self.display[axis] * i128::from(size[1 - axis]));
        let (mut divisor, mut rest) = (needed[0], needed[1]);
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        needed = needed.map(|part| part / divisor.max(1));
        let excess = needed[0].max(needed[1]) / i128::from(i32::MAX) + 1;
        let wanted = Fraction::new((needed[0] / excess).max(1) as i32, (needed[1] / excess).max(1) as i32);

        let mut allowed = self.allowed.to_owned();
        if allowed.has_field(PAR) {
            allowed.fixate_field_nearest_fraction(PAR, wanted);
        }
        let par = allowed.get(PAR).unwrap_or(wanted);
        (par, par == wanted)
    }

    /// `size` with one side following from the other, and the area by which the allowed length misses.
    fn follow(&self, mut size: [i32; 2], axis: usize, par: Fraction) -> ([i32; 2], i128) {
        let (par, other) = (ratio(par), 1 - axis);
        let (above, below) =
            (i128::from(size[other]) * self.display[axis] * par[other], (self.display[other] * par[axis]).max(1));
        let wanted = ((2 * above + below) / (2 * below)).clamp(1, i32::MAX.into()) as i32;
        size[axis] = self.nearest_side(axis, wanted);
        (size, i128::from(size[axis].abs_diff(wanted)) * i128::from(size[other]))
    }
}

/// Says whether the size and the pixel aspect ratio had to change, beyond what the crop and the turn do to them.
pub fn fixate(from: &gst::StructureRef, to: &mut gst::StructureRef, options: &Options) -> Option<[bool; 2]> {
    let [Ok(width), Ok(height)] = SIDES.map(|side| from.get::<i32>(side)) else { return None };
    // A crop that leaves nothing is refused once the caps are set.
    let whole = Rect::whole([width, height].map(|side| side as u32));
    let size = options.margins.cut(whole).unwrap_or(whole).size.map(|side| side as i32);
    let (mut size, mut par) = (size, ratio(from.get(PAR).unwrap_or(Fraction::from(1))));
    if options.orientation.transposes {
        size.reverse();
        par.reverse();
    }
    let (own_size, own_par) = (size, par);
    let choice = Choice { allowed: to, display: [0, 1].map(|axis| i128::from(size[axis]) * par[axis].max(1)) };
    let mut size = [0, 1].map(|axis| choice.nearest_side(axis, size[axis]));
    let (par, exact) = choice.nearest_par(size);
    if !exact {
        size = match SIDES.map(|side| to.get::<i32>(side).is_ok()) {
            [true, true] => size,
            [false, true] => choice.follow(size, 0, par).0,
            [true, false] => choice.follow(size, 1, par).0,
            [false, false] => match [0, 1].map(|axis| choice.follow(size, axis, par)) {
                [(kept, 0), _] | [_, (kept, 0)] => kept,
                _ if to.get::<Fraction>(PAR).is_err() => size,
                [(_, first_miss), (second, miss)] if miss < first_miss => second,
                [(first, _), _] => first,
            },
        };
    }
    to.set(SIDES[0], size[0]);
    to.set(SIDES[1], size[1]);
    if to.has_field(PAR) || par != Fraction::from(1) {
        to.set(PAR, par);
    }
    Some([size != own_size, ratio(par) != own_par])
}
