// SPDX-License-Identifier: MPL-2.0
//! O1: boxes with labels, new on each frame.

use crate::floors::Floors;
use crate::gpu_time::gpu_time;
use crate::reference::{Drawing, Samples};
use crate::report::verdict;
use crate::rows::HD;
use crate::support::overlays::add_region;
use crate::support::{self, Chain, Frame, caps};
use crate::timing::cpu_time;

const LABELS: [&str; 8] = ["person", "car", "bicycle", "truck", "bus", "traffic light", "dog", "backpack"];
/// In each run, and so in the ring, which outgrows the L2 cache.
const FRAMES: usize = 48;

/// Each box has a random place, size, label, confidence and track.
fn detect(buffer: &mut gst::Buffer, [width, height]: [u32; 2], boxes: usize, rng: &mut fastrand::Rng) {
    while let Some(old) = buffer.make_mut().meta_mut::<gst_video::VideoRegionOfInterestMeta>() {
        old.remove().unwrap();
    }
    for _ in 0..boxes {
        let size = [(); 2].map(|()| rng.u32(height / 32..height / 4));
        let area = [rng.u32(..width - size[0]), rng.u32(..height - size[1]), size[0], size[1]].map(|n| n as i32);
        add_region(buffer, area, LABELS[rng.usize(..LABELS.len())], Some(rng.f64()), Some(rng.u64(..1000)));
    }
}

struct Stream {
    chain: Chain,
    ring: Vec<gst::Buffer>,
    size: [u32; 2],
    rng: fastrand::Rng,
}

impl Stream {
    fn new(frame: &Frame, frames: usize, properties: &str) -> Stream {
        let (host, size) = (frame.info.to_caps().unwrap(), [frame.info.width(), frame.info.height()]);
        let device = caps::on_device(&host);
        let mut upload = Chain::new("rscudaupload", &host, &device);
        let ring = (0..frames).map(|_| upload.process(frame.to_buffer())).collect();
        let chain = Chain::new(&format!("rscudaoverlay {properties}"), &device, &device);
        Stream { chain, ring, size, rng: fastrand::Rng::with_seed(1) }
    }

    /// Draws on the first frames of the ring. Returns the CPU's microseconds for each, without those of attaching boxes.
    fn run(&mut self, frames: usize, boxes: usize) -> f64 {
        self.ring[..frames].iter_mut().for_each(|buffer| detect(buffer, self.size, boxes, &mut self.rng));
        let start = cpu_time();
        let drawn: Vec<_> = self.ring.drain(..frames).map(|buffer| self.chain.process(buffer)).collect();
        let time = cpu_time() - start;
        self.ring.extend(drawn);
        time / frames as f64
    }

    /// Once it is drawn.
    fn last(&self) -> Samples {
        Samples::read(&self.chain.read(&self.ring[self.ring.len() - 1]))
    }
}

/// The same boxes are drawn on nothing in 16-bit RGBA, and the reference lays that over the frame.
fn check(frame: &Frame, boxes: usize) {
    let [width, height] = [frame.info.width(), frame.info.height()];
    let [got, graphics] = [frame, &Frame::zeroed(&caps::info(&caps::host("ARGB64", width, height)))].map(|frame| {
        let mut stream = Stream::new(frame, 1, "");
        stream.run(1, boxes);
        stream.last()
    });
    assert!(graphics.planes[3].values.contains(&65535.0), "O1 drew nothing");
    let mut exact = Drawing::new(&Samples::read(frame), &frame.info);
    exact.over([0, 0, width as i32, height as i32], |x, y| [0, 1, 2, 3].map(|c| graphics.planes[c].at(x, y) / 65535.0));
    let (error, _) = exact.error(&got);
    assert!(error <= 0.6, "O1 is {error} steps from the reference");
}

pub fn measure(floors: &Floors) -> String {
    let host = caps::host("NV12", HD[0], HD[1]);
    let frame = Frame::noise(&caps::info(&host), &mut fastrand::Rng::with_seed(1));
    check(&frame, 100);
    let line = |(name, boxes, properties, work): (&str, usize, &str, &str)| {
        let mut stream = Stream::new(&frame, FRAMES, properties);
        for _ in 0..2 {
            stream.run(FRAMES, boxes);
            support::wait_for_compiles();
        }
        let finish = |stream: &Stream| drop(stream.ring[FRAMES - 1].map_readable().unwrap());
        let cpu = crate::median((0..5).map(|_| (finish(&stream), stream.run(FRAMES, boxes)).1).collect());
        let gpu = gpu_time(floors, &caps::on_device(&host), |frames| {
            stream.run(frames, boxes);
            stream.ring[FRAMES - 1].clone()
        });
        let verdicts = [verdict(gpu, "us of GPU", ..=20.0), verdict(cpu, "us of CPU", ..=200.0)];
        let verdicts = if name == "O1" { verdicts.join("; ") } else { String::new() };
        format!("| {name} | {boxes} {work} | {gpu:.1} | {cpu:.0} | {verdicts} |\n")
    };
    let rows = [
        ("O1", 100, "", "boxes with labels"),
        ("", 10, "", "boxes with labels"),
        ("", 100, "draw-labels=false", "boxes with no labels"),
    ];
    format!(
        "| Row | On 1080p NV12, new on each frame | GPU | CPU | Against the targets |\n|---|---|--:|--:|---|\n{}",
        rows.map(line).concat()
    )
}
