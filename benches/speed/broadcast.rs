// SPDX-License-Identifier: MPL-2.0
//! Deinterlacing, and a conversion through a LUT.

use std::collections::VecDeque;
use std::time::Instant;

use crate::chain::{HELD, RING};
use crate::floors::Floors;
use crate::gpu_time::gpu_time;
use crate::reference::{self, Lut, Samples};
use crate::report::verdict;
use crate::rows::{self, HD, Row, UHD};
use crate::support::{self, Chain, Frame, caps};
use crate::{measure, median};

struct Deinterlacer {
    chain: Chain,
    ring: Vec<gst::Buffer>,
    held: VecDeque<gst::Buffer>,
    pushed: usize,
}

impl Deinterlacer {
    /// Warm, and checked against the reference.
    fn new(method: &str, [width, height]: [u32; 2]) -> Self {
        let input =
            caps::with(&caps::host("NV12", width, height), "interlace-mode=interleaved,field-order=top-field-first");
        let (info, mut rng) = (caps::info(&input), fastrand::Rng::with_seed(1));
        let frames: Vec<_> = (0..RING).map(|_| Frame::noise(&info, &mut rng)).collect();
        let [input, output] = [input, caps::open("")].map(|caps| caps::on_device(&caps));
        let chain = Chain::new(&format!("rscudadeinterlace method={method}"), &input, &output);
        let ring = frames.iter().map(Frame::to_pitched_device_buffer).collect();
        let mut it = Deinterlacer { chain, ring, held: VecDeque::new(), pushed: 0 };

        // Unless it holds none back, the last output is the second frame's bottom field.
        let last = it.run(if method == "linear" { 2 } else { 3 });
        let [a, b, c] = [0, 1, 2].map(|n| Samples::read(&frames[n]));
        let exact = reference::deinterlace(method, [&a, &b, &b, &c, &c].map(Some), 1, &info);
        let got = Samples::read(&it.chain.read(&last));
        let mut pairs =
            got.planes.iter().zip(&exact.planes).flat_map(|(got, exact)| got.values.iter().zip(&exact.values));
        assert!(pairs.all(|(got, exact)| (got - exact).abs() <= 0.6), "{method} is not the reference's");
        it.run(2 * RING);
        support::repeat_until("the end of compiling", || !support::is_compiling());
        it
    }

    /// Returns the last output, which may not be complete yet.
    fn run(&mut self, frames: usize) -> gst::Buffer {
        for _ in 0..frames {
            self.chain.push(self.ring[self.pushed % RING].clone());
            self.pushed += 1;
            self.held.extend(std::iter::from_fn(|| self.chain.harness.try_pull()));
            self.held.drain(..self.held.len().saturating_sub(2 * HELD));
        }
        self.held.back().unwrap().clone()
    }

    fn frame_time(&mut self, frames: usize) -> f64 {
        let start = Instant::now();
        drop(self.run(frames).map_readable().unwrap());
        start.elapsed().as_secs_f64() * 1e6 / frames as f64
    }
}

fn through_a_lut(points: usize, size: [u32; 2]) -> (Row, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Lut::look(points).text()).unwrap();
    let properties = format!("lut={}", file.path().display()).leak();
    let row = Row { properties, ..rows::device("", ("NV12", size), ("RGBA", size), &[]) };
    let error = measure::error(&row);
    assert!(error <= 0.6, "a cube of {points} points is {error} steps from the reference");
    (row, file)
}

/// No other element does either in CUDA memory, so there is no peer.
pub fn measure(floors: &mut Floors, wanted: impl Fn(&str) -> bool) -> String {
    let mut lines = String::new();
    for (name, method) in
        [("I1", "bwdif"), ("I1-yadif", "yadif"), ("I1-linear", "linear")].into_iter().filter(|row| wanted(row.0))
    {
        let (mut it, bytes) = (Deinterlacer::new(method, HD), measure::bytes(("NV12", HD)));
        let time = median([(); 3].map(|()| it.frame_time(4000)).to_vec());
        let gpu = 2.0 * gpu_time(floors, &it.chain.output_caps(), |fields| it.run(fields / 2));
        let floor = floors.kernel(bytes, 2 * bytes);
        let judged =
            if name == "I1" { format!("GPU {}", verdict(gpu / floor, "x floor", ..=3.0)) } else { String::new() };
        lines += &format!(
            "| {name} | 1080i NV12 to two frames, `{method}` | {time:.1} | {gpu:.1} | {floor:.1} | {judged} |\n"
        );
    }
    for (name, points) in [("G1", 33), ("G1-65", 65)].into_iter().filter(|row| wanted(row.0)) {
        let (row, _file) = through_a_lut(points, UHD);
        let (time, gpu) = (measure::cost(&row, crate::chain::Contender::Ours).time, measure::on_gpu(&row, floors));
        let floor = floors.kernel(measure::bytes(row.from), measure::bytes(row.to));
        let judged = if name == "G1" { verdict(time / floor, "x floor", ..=2.5) } else { String::new() };
        lines +=
            &format!("| {name} | C1 through a {points}-point cube | {time:.1} | {gpu:.1} | {floor:.1} | {judged} |\n");
    }
    match lines.is_empty() {
        true => lines,
        false => {
            format!("| Row | Work | Ours | GPU | Floor | Against the targets |\n|---|---|--:|--:|--:|---|\n{lines}")
        }
    }
}
