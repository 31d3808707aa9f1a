// SPDX-License-Identifier: MPL-2.0
//! Checks a row's pixels, then times it for each contender.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use crate::chain::{Chain, Contender, Ring, caps_of};
use crate::floors::Floors;
use crate::gpu_time::gpu_time;
use crate::reference::{self, Options, Rect, Samples};
use crate::rows::{Npp, Picture, Row, Source};
use crate::support::{self, Frame, caps};
use crate::{median, npp};

const RUN: Duration = Duration::from_millis(120);

/// Microseconds a frame.
#[derive(Clone, Copy)]
pub struct Cost {
    pub time: f64,
    pub cpu: f64,
}

pub struct Measured {
    pub row: Row,
    pub floor: f64,
    pub ours: Cost,
    /// For one stream that stays on the device.
    pub gpu: Option<f64>,
    pub nvcodec: Option<Cost>,
    pub software: Option<Cost>,
    pub npp: Option<f64>,
}

pub fn bytes(picture: Picture) -> usize {
    let info = caps::info(&caps_of(picture, false));
    (0..info.n_planes() as usize).map(|plane| support::row_bytes(&info, plane) * support::rows(&info, plane)).sum()
}

/// The worst error of the row's first frame, in steps from the float64 reference.
pub fn error(row: &Row) -> f64 {
    let ring = Ring::new(row, Contender::Ours);
    let mut chain = Chain::new(row, Contender::Ours, &ring);
    let (buffer, output) = (chain.run(1), chain.output_caps());
    let got = Samples::read(&Frame::from_buffer(&buffer, &caps::info(&output)));
    let [width, height] = row.from.1;
    let whole = Rect { x: 0, y: 0, width, height };
    let exact = reference::convert(
        &Samples::read(&ring.first),
        whole,
        &caps_of(row.from, false),
        &caps::info(&output),
        &Options::parse(row.properties),
    );
    let pairs = got.planes.iter().zip(&exact.planes).flat_map(|(got, exact)| got.values.iter().zip(&exact.values));
    pairs.map(|(got, exact)| (got - exact).abs()).fold(0.0, f64::max)
}

pub fn cpu_time() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) };
    now.tv_sec as f64 * 1e6 + now.tv_nsec as f64 / 1e3
}

fn run(chains: &mut [Chain], frames: usize) -> Cost {
    let (count, ready) = ((frames * chains.len()) as f64, Barrier::new(chains.len() + 1));
    let (start, cpu) = std::thread::scope(|scope| {
        for chain in chains {
            scope.spawn(|| {
                ready.wait();
                drop(chain.run(frames));
            });
        }
        ready.wait();
        (Instant::now(), cpu_time())
    });
    Cost { time: start.elapsed().as_secs_f64() * 1e6 / count, cpu: (cpu_time() - cpu) / count }
}

/// The median of three runs.
pub fn cost(row: &Row, contender: Contender) -> Cost {
    let ring = Ring::new(row, contender);
    let mut chains: Vec<_> = (0..row.streams).map(|_| Chain::new(row, contender, &ring)).collect();
    chains.iter_mut().for_each(Chain::warm_up);
    let mut frames = 8;
    for _ in 0..2 {
        frames = ((RUN.as_secs_f64() * 1e6 / run(&mut chains, frames).time) as usize / row.streams).max(8);
    }
    let runs = [(); 3].map(|()| run(&mut chains, frames));
    Cost { time: median(runs.map(|cost| cost.time).to_vec()), cpu: median(runs.map(|cost| cost.cpu).to_vec()) }
}

fn floor(row: &Row, floors: &mut Floors) -> f64 {
    let (input, output) = (bytes(row.from), bytes(row.to));
    let (up, down) = (if row.source == Source::Device { 0 } else { input }, if row.to_host { output } else { 0 });
    if row.to_host && (row.queue || row.streams > 1) {
        return floors.copies(up, down);
    }
    // A sink that maps each frame in the pushing thread leaves nothing to overlap.
    let copy = |up, down| if up + down > 0 { floors.copies(up, down) } else { 0.0 };
    copy(up, 0) + copy(0, down) + if row.converts() { floors.kernel(input, output) } else { 0.0 }
}

pub fn on_gpu(row: &Row, floors: &Floors) -> f64 {
    let mut chain = Chain::new(row, Contender::Ours, &Ring::new(row, Contender::Ours));
    chain.warm_up();
    gpu_time(floors, &chain.output_caps(), |frames| chain.push_all(frames))
}

pub fn has_nvcodec() -> bool {
    gst::ElementFactory::find("cudaconvertscale").is_some()
}

pub fn measure(row: &Row, floors: &mut Floors) -> Measured {
    Measured {
        row: *row,
        floor: floor(row, floors),
        ours: cost(row, Contender::Ours),
        gpu: (row.source == Source::Device && !row.to_host && row.streams == 1).then(|| on_gpu(row, floors)),
        nvcodec: has_nvcodec().then(|| cost(row, Contender::Nvcodec)),
        software: (row.to_host && row.source != Source::Device).then(|| cost(row, Contender::Cpu)),
        npp: row.npp.and_then(|job| match job {
            Npp::Resize(mode) => npp::resize(floors, mode),
            Npp::ToRgb => npp::to_rgb(floors),
        }),
    }
}
