// SPDX-License-Identifier: MPL-2.0
//! Demosaicing and undistortion, beside NPP.

use std::collections::VecDeque;
use std::time::Instant;

use crate::chain::{HELD, RING};
use crate::floors::Floors;
use crate::gpu_time::gpu_time;
use crate::reference::lens::Lens;
use crate::reference::mosaic::Development;
use crate::reference::{Rect, Samples};
use crate::report::verdict;
use crate::rows::UHD;
use crate::support::{self, Chain, Frame, caps};
use crate::{median, npp};

const HEADER: &str =
    "| Row | Work | Ours | On the GPU | Floor | NPP | Against the targets |\n|---|---|--:|--:|--:|--:|---|\n";

/// One element, fed from a ring of noise on the device.
struct Stream {
    chain: Chain,
    inputs: Vec<gst::Buffer>,
    held: VecDeque<gst::Buffer>,
    pushed: usize,
}

impl Stream {
    /// Warmed up, with its first frame held to `reference`. `from` is the input's caps, and those of its bytes.
    fn new(
        launch: &str,
        from: [&gst::Caps; 2],
        to: &gst::Caps,
        reference: impl Fn(&Samples, &Frame) -> Samples,
    ) -> Stream {
        let noise = |seed| Frame::noise(&caps::info(from[1]), &mut fastrand::Rng::with_seed(seed as u64));
        let inputs = (0..RING).map(|seed| noise(seed).to_pitched_device_buffer()).collect();
        let chain = Chain::new(launch, &caps::on_device(from[0]), &caps::on_device(to));
        let mut stream = Stream { chain, inputs, held: VecDeque::new(), pushed: 0 };
        let first = stream.run(1);
        let got = stream.chain.read(&first);
        let (error, place) = Samples::read(&got).worst_error(&reference(&Samples::read(&noise(0)), &got));
        assert!(error <= 0.6, "{launch}: {place}");
        for _ in 0..2 {
            stream.time(2 * RING);
            support::repeat_until("the end of compiling", || !support::is_compiling());
        }
        stream
    }

    /// Returns the last output, which may not be complete yet.
    fn run(&mut self, frames: usize) -> gst::Buffer {
        for _ in 0..frames {
            self.held.push_front(self.chain.process(self.inputs[self.pushed % RING].clone()));
            self.held.truncate(HELD);
            self.pushed += 1;
        }
        self.held[0].clone()
    }

    /// Microseconds for each frame, until the last is complete on the device.
    fn time(&mut self, frames: usize) -> f64 {
        let start = Instant::now();
        let last = self.run(frames);
        support::driver::mapped(last.peek_memory(0), gst::ffi::GST_MAP_READ | support::driver::MAP_CUDA, drop).unwrap();
        start.elapsed().as_secs_f64() * 1e6 / frames as f64
    }

    /// The cells after a row's name and work. The target is `most` times the floor, and to lead NPP if it `races`.
    fn cells(mut self, floors: &Floors, floor: f64, most: f64, npp: Option<f64>, races: bool) -> String {
        let ours = median([(); 3].map(|()| self.time(2000)).to_vec());
        let on_gpu = gpu_time(floors, &self.chain.output_caps(), |frames| self.run(frames));
        let lead = npp.map_or("NPP not measured".into(), |npp| verdict(npp / ours, "x NPP", 1.0..));
        let verdicts =
            verdict(ours / floor, "x floor", ..=most) + &if races { format!("; {lead}") } else { String::new() };
        let npp = npp.map_or(String::new(), |npp| format!("{npp:.1}"));
        format!("{ours:.1} | {on_gpu:.1} | {floor:.1} | {npp} | {verdicts} |\n")
    }
}

fn debayer(method: &'static str, [width, height]: [u32; 2]) -> Stream {
    let (development, grey) = (Development::plain("rggb", method), caps::host("GRAY8", width, height));
    let mut bayer = caps::with(&grey, "format=rggb");
    bayer.make_mut().structure_mut(0).unwrap().set_name("video/x-bayer");
    let launch = format!("rscudadebayer {}", development.properties());
    let reference = |source: &Samples, got: &Frame| development.apply(&source.planes[0], &got.info);
    Stream::new(&launch, [&bayer, &grey], &caps::host("RGBA", width, height), reference)
}

/// A wide lens: 71 degrees across, and its corners move by a twelfth of the width.
fn lens(size: [u32; 2]) -> Lens {
    Lens::new(size, 0.7, &[-0.28, 0.09, 8e-4, -5e-4, -0.012])
}

fn warp(size: [u32; 2]) -> Stream {
    let (lens, nv12) = (lens(size), caps::host("NV12", size[0], size[1]));
    let reference = |source: &Samples, got: &Frame| lens.apply(source, Rect::whole(&got.info), &got.info);
    Stream::new(&format!("rscudawarp {}", lens.properties()), [&nv12; 2], &nv12, reference)
}

/// Checks the rows' pixels and runs them, at a size that suits the simulator.
pub fn tiny() {
    let streams = [debayer("malvar", [64, 36]), debayer("directional", [64, 36]), warp([64, 36])];
    println!("{:.0?}", streams.map(|mut stream| stream.time(8)));
}

pub fn measure(wanted: &impl Fn(&str) -> bool, floors: &mut Floors) -> Option<String> {
    let (mut table, pixels) = (String::new(), (UHD[0] * UHD[1]) as usize);
    if wanted("cameras") || wanted("B1") {
        let (floor, npp) = (floors.kernel(pixels, 4 * pixels), npp::demosaic(floors));
        for (method, most) in [("malvar", 1.5), ("directional", 3.0)] {
            let cells = debayer(method, UHD).cells(floors, floor, most, npp, method == "malvar");
            table += &format!("| B1 | 4K 8-bit Bayer to RGBA, `{method}` | {cells}");
        }
    }
    if wanted("cameras") || wanted("L1") {
        let (floor, lens) = (floors.kernel(pixels * 3 / 2, pixels * 3 / 2), lens(UHD));
        let npp = npp::remap(floors, |x, y| lens.source(x, y).unwrap());
        table += &format!("| L1 | 4K NV12, undistorted | {}", warp(UHD).cells(floors, floor, 2.5, npp, true));
    }
    (!table.is_empty()).then(|| format!("{HEADER}{table}"))
}
