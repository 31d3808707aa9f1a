// SPDX-License-Identifier: MPL-2.0
//! `cudatensor`: a batch of 16 streams. `benches/tensor.py` compares it with PyTorch.

use rayon::prelude::*;

use crate::chain::caps_of;
use crate::floors::Floors;
use crate::frozen::Frozen;
use crate::measure::bytes;
use crate::reference::{self, Options, Rect, Samples};
use crate::report::Measured;
use crate::rows::{HD, Target};
use crate::support::{Frame, caps};
use crate::timing::alone;

const STREAMS: usize = 16;
/// Each input has memory of its own, but there are only so many pictures.
const PICTURES: usize = 3;

/// The worst distance of any slot from the float64 reference, in 8-bit steps.
fn error(batch: &gst::Buffer, noise: &[Frame], input: &gst::Caps, side: u32) -> f64 {
    let slot = caps::info(&caps::host("RGB", side, side));
    let convert = |frame: &Frame| {
        reference::convert(&Samples::read(frame), Rect::whole(&frame.info), input, &slot, &Options::parse(""))
    };
    let (exact, map): (Vec<_>, _) = (noise.par_iter().map(convert).collect(), batch.map_readable().unwrap());
    let worst = |(index, got): (usize, &[u8])| {
        let got = got.as_chunks().0.iter().map(|&bytes| f64::from(half::f16::from_ne_bytes(bytes)) * 255.0);
        let exact = exact[index % PICTURES].planes.iter().flat_map(|plane| &plane.values);
        got.zip(exact).map(|(got, exact)| (got - exact).abs()).max_by(f64::total_cmp).unwrap()
    };
    map.par_chunks(map.len() / STREAMS).enumerate().map(worst).max_by(f64::total_cmp).unwrap()
}

/// With no floors it is so small that only the CPU's work counts, and the simulator runs it.
pub fn measure(wanted: &dyn Fn(&str) -> bool, mut floors: Option<&mut Floors>) -> Vec<Measured> {
    if !wanted("T1") {
        return Vec::new();
    }
    let (from, side) = if floors.is_some() { (("NV12", HD), 640) } else { (("NV12", [16, 8]), 4) };
    let input = caps_of(from, false);
    let noise: Vec<_> = (0..PICTURES as u64)
        .map(|seed| Frame::noise(&caps::info(&input), &mut fastrand::Rng::with_seed(seed)))
        .collect();
    let inputs: Vec<_> = (0..STREAMS).map(|index| (input.clone(), &noise[index % PICTURES])).collect();
    let written = STREAMS * 3 * 2 * (side * side) as usize;
    let floor = floors.as_mut().map(|floors| floors.kernel(STREAMS * bytes(from), written));
    let row = |name, work, properties, targets: &[Target]| {
        let launch = format!("rscudatensor name=many width={side} height={side} data-type=float16 {properties}");
        let frozen = Frozen::new(&launch, "rs", &inputs, |_| ());
        let measured = Measured::new(name, work, targets, alone(frozen.run()));
        let gpu = floors.as_ref().map(|floors| frozen.on_gpu(floors));
        // The converter's bound, and float16's rounding.
        let error = error(&frozen.pull(1), &noise, &input, side);
        assert!(error <= 0.1 + 255.0 / 4096.0, "T1 is {error} steps from the reference");
        Measured { gpu, floor, ..measured }
    };
    vec![
        row("T1", "16 x 1080p NV12 to a 16x3x640x640 float16 batch", "", &[Target::Floor(3.0), Target::GpuFloor(2.0)]),
        row("", "With `latency` at half a second, so that each pad queues frames", "latency=500000000", &[]),
    ]
}
