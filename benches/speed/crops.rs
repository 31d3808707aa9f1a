// SPDX-License-Identifier: MPL-2.0
//! Enlarging a crop that moves on each frame, beside one that stays put.

use gst::prelude::*;

use crate::fed::Fed;
use crate::floors::Floors;
use crate::reference::{self, Options, Rect};
use crate::report::Measured;
use crate::rows::{HD, Picture, Target, UHD};
use crate::support::caps;
use crate::timing::alone;

fn enlarging((from, [width, height]): Picture, (to, size): Picture, moves: bool) -> Fed {
    let (input, output) = (caps::host(from, width, height), caps::host(to, size[0], size[1]));
    let margins = move |frame: usize| if moves { [frame as u32 % 61, frame as u32 % 37] } else { [30, 18] };
    let [left, top] = margins(0);
    let (crop, options) = (Rect::new(left, top, width - left, height - top), Options::parse("add-borders=false"));
    Fed::new("rscudaconvert name=it add-borders=false", [&input; 2], &output, 1)
        .changing(move |chain, frame| {
            let [left, top] = margins(frame).map(|margin| margin as i32);
            chain.element("it").set_properties(&[("crop-left", &left), ("crop-top", &top)]);
        })
        .checked(1, |frames, got| reference::convert(&frames[0], crop, &input, &got.info, &options))
}

pub fn measure(wanted: &dyn Fn(&str) -> bool, floors: Option<&mut Floors>) -> Vec<Measured> {
    let floors = floors.as_deref();
    let row = |(name, from, to): (&str, Picture, Picture)| {
        let [from, to] =
            [from, to].map(|(format, size)| (format, size.map(|side| if floors.is_some() { side } else { side / 10 })));
        let [mut fixed, mut moving] = [false, true].map(|moves| enlarging(from, to, moves));
        let [still, gpu] = [&mut fixed, &mut moving].map(|fed| floors.map(|floors| fed.on_gpu(floors)));
        let targets: Vec<_> = still.map(|still| Target::GpuStill(1.25, still)).into_iter().collect();
        Measured {
            gpu,
            ..Measured::new("Z4", &format!("{name} with a crop that moves"), &targets, alone(moving.run()))
        }
    };
    let rows = [("S3", ("NV12", HD), ("RGBA", UHD)), ("S4", ("NV12", [1280, 720]), ("NV12", HD))];
    rows.into_iter().filter(|_| wanted("Z4")).map(row).collect()
}
