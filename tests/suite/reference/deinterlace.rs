// SPDX-License-Identifier: MPL-2.0

//! `docs/deinterlace.md` in float64.

use super::{Plane, Samples};

/// The rows of one parity in a plane, at any position.
#[derive(Clone, Copy)]
struct Field<'a>(&'a Plane, usize);

impl Field<'_> {
    fn at(self, x: isize, y: isize) -> f64 {
        let Field(plane, parity) = self;
        let last = (0..plane.height).rfind(|row| row % 2 == parity).unwrap();
        plane.at(x as usize, y.clamp(parity as isize, last as isize) as usize)
    }
}

fn along_edge(current: Field, x: isize, y: isize) -> f64 {
    let pair =
        |slope: isize, offset: isize| [current.at(x + offset + slope, y - 1), current.at(x + offset - slope, y + 1)];
    let cost = |slope| (-1..=1).map(|offset| pair(slope, offset)).map(|[a, b]| (a - b).abs()).sum::<f64>();
    let mut chosen = 0;
    if (3..current.0.width as isize - 3).contains(&x) {
        let mut least = cost(0) - 1.0;
        for slopes in [[-1, -2], [1, 2]] {
            for slope in slopes {
                if cost(slope) >= least {
                    break;
                }
                (chosen, least) = (slope, cost(slope));
            }
        }
    }
    pair(chosen, 0).iter().sum::<f64>() / 2.0
}

fn missing(method: &str, fields: [Option<Field>; 5], x: isize, y: isize) -> f64 {
    let current = fields[2].unwrap();
    let own = |rows| current.at(x, y + rows);
    let cubic = (5077.0 * (own(-1) + own(1)) - 981.0 * (own(-3) + own(3))) / 8192.0;
    let spatial = match method {
        "linear" => return (own(-1) + own(1)) / 2.0,
        "yadif" => along_edge(current, x, y),
        _ => cubic,
    };
    let [Some(earlier), Some(previous), Some(next), Some(later)] = [0, 1, 3, 4].map(|n| fields[n].or(fields[4 - n]))
    else {
        return spatial;
    };

    let mean = |rows| (previous.at(x, y + rows) + next.at(x, y + rows)) / 2.0;
    let across = (previous.at(x, y) - next.at(x, y)).abs();
    let since = |field: Field| [-1, 1].map(|rows| (field.at(x, y + rows) - own(rows)).abs()).iter().sum::<f64>();
    let change = across.max(since(earlier)).max(since(later)) / 2.0;
    let comb = |sign: f64| {
        let over = |mean_row, own_row| sign * (mean(mean_row) - own(own_row));
        let is_inner = y >= 2 && y + 2 < current.0.height as isize;
        if is_inner { over(0, -1).min(over(0, 1)).min(over(-2, -1).max(over(2, 1))) } else { 0.0 }
    };
    let limit = if method == "bwdif" && change < 1.0 { 0.0 } else { change.max(comb(1.0)).max(comb(-1.0)) };
    let guess = if method == "bwdif" && (own(-1) - own(1)).abs() > across {
        let detail = 5570.0 * mean(0) - 3801.0 * (mean(-2) + mean(2)) + 1016.0 * (mean(-4) + mean(4));
        (detail / 2.0 + 4309.0 * (own(-1) + own(1)) - 213.0 * (own(-3) + own(3))) / 8192.0
    } else {
        spatial
    };
    guess.clamp(mean(0) - limit, mean(0) + limit)
}

/// The frame of the middle one of five fields in a row, each given as the frame that holds it. Its codes are clamped but
/// not rounded.
pub fn deinterlace(method: &str, frames: [Option<&Samples>; 5], parity: usize, info: &gst_video::VideoInfo) -> Samples {
    Samples::from_fn(info, |c, x, y| {
        let fields = std::array::from_fn(|n| frames[n].map(|frame| Field(&frame.planes[c], (parity + n) % 2)));
        let largest = f64::from((1 << info.comp_depth(c as u8)) - 1);
        match y % 2 == parity {
            true => frames[2].unwrap().planes[c].at(x, y),
            false => missing(method, fields, x as isize, y as isize).clamp(0.0, largest),
        }
    })
}

/// The frames of all the fields of a stream, whose frames start with the field of `first` parity.
pub fn deinterlace_stream(method: &str, frames: &[Samples], first: usize, info: &gst_video::VideoInfo) -> Vec<Samples> {
    let round = |field: usize| std::array::from_fn(|n| frames.get((field + n).checked_sub(2)? / 2));
    (0..frames.len() * 2).map(|field| deinterlace(method, round(field), (first + field) % 2, info)).collect()
}
