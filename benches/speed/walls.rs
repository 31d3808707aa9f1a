// SPDX-License-Identifier: MPL-2.0
//! `cudacompositor`: walls of many streams. Each input is one frame of noise, which `imagefreeze` repeats on the device.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use gst::prelude::*;
use gst_controller::prelude::*;
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::chain::{HELD, caps_of};
use crate::floors::Floors;
use crate::gpu_time::gpu_time;
use crate::measure::{Cost, bytes, cpu_time};
use crate::reference::compose::{Layer, compose};
use crate::reference::{Options, Rect, Samples};
use crate::report::verdict;
use crate::rows::{HD, Picture, UHD};
use crate::support::driver::{MAP_CUDA, mapped};
use crate::support::{self, Frame, caps};

const RUN: Duration = Duration::from_millis(150);
const GEOMETRY: [&str; 4] = ["xpos", "ypos", "width", "height"];
/// An animation has one for each second, which lasts for more frames than any run takes.
const KEYS: u32 = 2000;

struct Tile {
    picture: Picture,
    position: [i32; 2],
    size: [u32; 2],
}

struct Wall {
    name: &'static str,
    work: &'static str,
    output: Picture,
    tiles: Vec<Tile>,
    /// The most time on the device, in floors.
    gpu_target: f64,
}

/// Every length is divided by `shrink`.
fn walls(shrink: u32) -> [Wall; 3] {
    let small = |size: [u32; 2]| size.map(|side| (side / shrink).next_multiple_of(2));
    let tile = |format, own, position: [u32; 2], size| Tile {
        picture: (format, small(own)),
        position: small(position).map(|edge| edge as i32),
        size: small(size),
    };
    let grid = |columns: u32, own| {
        let size = UHD.map(|side| side / columns);
        (0..columns * columns)
            .map(|i| tile("NV12", own, [i % columns * size[0], i / columns * size[1]], size))
            .collect()
    };
    let inset = vec![
        tile("NV12", UHD, [0, 0], UHD),
        tile("NV12", HD, [2800, 1540], [960, 540]),
        tile("BGRA", [512, 256], [80, 80], [512, 256]),
    ];
    let wall = |name, work, tiles, gpu_target| Wall { name, work, output: ("NV12", small(UHD)), tiles, gpu_target };
    [
        wall("W1", "16 x 1080p NV12 to a 4K NV12 wall", grid(4, HD), 2.0),
        wall("W2", "4K NV12, a 1080p inset at 960x540 and a 512x256 BGRA logo", inset, 1.5),
        wall("W3", "64 x 720p NV12 to a 4K NV12 wall", grid(8, [1280, 720]), 2.5),
    ]
}

impl Wall {
    /// Each input has memory of its own, but there are only three pictures.
    fn noise(&self) -> Vec<Frame> {
        let frame = |(seed, tile): (u64, &Tile)| {
            Frame::noise(&caps::info(&caps_of(tile.picture, false)), &mut fastrand::Rng::with_seed(seed))
        };
        (0..3).zip(&self.tiles).map(frame).collect()
    }

    /// The worst distance of an output from the float64 reference, in steps. Threads take a part each.
    fn error(&self, buffer: &gst::Buffer, output: &gst::Caps) -> f64 {
        let got = Samples::read(&Frame::from_buffer(buffer, &caps::info(output)));
        let noise: Vec<_> = self.noise().par_iter().map(Samples::read).collect();
        let inputs: Vec<_> = self.tiles.iter().map(|tile| caps_of(tile.picture, false)).collect();
        let [width, height] = self.output.1.map(|side| side as usize / 4);
        let site = caps::info(output).chroma_site();
        let part = caps::with(output, &format!("width={width},height={height},chroma-site={site}"));
        let part = caps::info(&caps::with(&part, &format!("colorimetry=(string){}", caps::info(output).colorimetry())));
        let error = |[left, top]: [usize; 2]| {
            let layer = |(index, tile): (usize, &Tile)| Layer {
                samples: &noise[index % 3],
                caps: &inputs[index],
                crop: Rect::new(0, 0, tile.picture.1[0], tile.picture.1[1]),
                position: [tile.position[0] - left as i32, tile.position[1] - top as i32],
                size: tile.size,
                alpha: 1.0,
                replaces: false,
                field: None,
            };
            let layers: Vec<_> = self.tiles.iter().enumerate().map(layer).collect();
            let (exact, mut worst) = (compose(&layers, "black", &part, &Options::parse("")), 0.0f64);
            for (got, exact) in got.planes.iter().zip(&exact.planes) {
                let [left, top] = [left * exact.width / width, top * exact.height / height];
                let errors = exact
                    .values
                    .iter()
                    .enumerate()
                    .map(|(i, code)| got.at(left + i % exact.width, top + i / exact.width) - code);
                worst = errors.fold(worst, |worst, error| worst.max(error.abs()));
            }
            worst
        };
        (0..16).into_par_iter().map(|i| error([i % 4 * width, i / 4 * height])).reduce(|| 0.0, f64::max)
    }
}

/// A wall that plays only when it is asked for frames.
struct Playing {
    pipeline: gst::Pipeline,
    pads: Vec<gst::Pad>,
    sink: gst::Pad,
    orders: mpsc::Sender<usize>,
    last: mpsc::Receiver<gst::Buffer>,
}

impl Playing {
    /// `prefix` is `rs` for this plugin's elements, and empty for nvcodec's.
    fn new(wall: &Wall, prefix: &str) -> Playing {
        let mut launch = format!(
            "{prefix}cudacompositor name=wall ! capsfilter name=output ! fakesink name=sink async=false enable-last-sample=false"
        );
        for index in 0..wall.tiles.len() {
            launch += &format!(
                " appsrc name=source{index} format=time ! {prefix}cudaupload ! video/x-raw(memory:CUDAMemory) ! \
                 imagefreeze ! video/x-raw(memory:CUDAMemory),framerate=30/1 ! wall.sink_{index}"
            );
        }
        let pipeline: gst::Pipeline = gst::parse::launch(&launch).unwrap().downcast().unwrap();
        let element = |name: &str| pipeline.by_name(name).unwrap();
        element("output").set_property("caps", caps_of(wall.output, true));

        let sink = element("sink").static_pad("sink").unwrap();
        let ((orders, inbox), (outbox, last)) = (mpsc::channel::<usize>(), mpsc::channel());
        let state = Mutex::new((inbox, 1, VecDeque::new()));
        sink.add_probe(gst::PadProbeType::BUFFER, move |_, info| {
            let ((inbox, awaited, held), buffer) = (&mut *state.lock(), info.buffer().unwrap());
            held.truncate(HELD - 1);
            held.push_front(buffer.clone());
            *awaited -= 1;
            if *awaited == 0 {
                let _ = outbox.send(buffer.clone());
                *awaited = inbox.recv().unwrap_or(usize::MAX);
            }
            gst::PadProbeReturn::Ok
        });

        let (noise, mut pads) = (wall.noise(), Vec::new());
        for (index, tile) in wall.tiles.iter().enumerate() {
            let pad = element("wall").static_pad(&format!("sink_{index}")).unwrap();
            let values = tile.position.into_iter().chain(tile.size.map(|side| side as i32));
            GEOMETRY.into_iter().zip(values).for_each(|(name, value)| pad.set_property(name, value));
            pads.push(pad);
            let source: gst_app::AppSrc = element(&format!("source{index}")).downcast().unwrap();
            source.set_caps(Some(&caps_of(tile.picture, false)));
            source.push_buffer(noise[index % 3].to_buffer()).unwrap();
        }
        pipeline.set_state(gst::State::Playing).unwrap();
        let playing = Playing { pipeline, pads, sink, orders, last };
        playing.wait();
        playing
    }

    fn wait(&self) -> gst::Buffer {
        let error = || self.pipeline.bus().unwrap().pop_filtered(&[gst::MessageType::Error]);
        self.last.recv_timeout(Duration::from_secs(60)).unwrap_or_else(|_| panic!("no frame: {:?}", error()))
    }

    /// The last of so many more frames, as soon as it is pushed.
    fn run(&self, frames: usize) -> gst::Buffer {
        self.orders.send(frames).unwrap();
        self.wait()
    }

    fn time(&self, frames: usize) -> Cost {
        let (start, cpu) = (Instant::now(), cpu_time());
        mapped(self.run(frames).peek_memory(0), gst::ffi::GST_MAP_READ | MAP_CUDA, drop).unwrap();
        Cost { time: start.elapsed().as_secs_f64() * 1e6 / frames as f64, cpu: (cpu_time() - cpu) / frames as f64 }
    }

    /// The median of three runs, once its kernels are compiled.
    fn cost(&self) -> Cost {
        for _ in 0..4 {
            self.time(12);
            support::repeat_until("the end of compiling", || !support::is_compiling());
        }
        let frames = ((RUN.as_secs_f64() * 1e6 / self.time(24).time) as usize).max(24);
        let mut runs = [(); 3].map(|()| self.time(frames));
        runs.sort_by(|a, b| a.time.total_cmp(&b.time));
        runs[1]
    }

    /// From now on every pad's position and size follow control sources, and the wall is another on every frame.
    fn animate(&self) {
        let (mut rng, now) = (fastrand::Rng::with_seed(1), self.run(1).pts().unwrap());
        for pad in &self.pads {
            let swing = f64::from(pad.property::<i32>("height")) / 8.0;
            for name in GEOMETRY {
                let (curve, rest) = (gst_controller::InterpolationControlSource::new(), pad.property::<i32>(name));
                curve.set_mode(gst_controller::InterpolationMode::Linear);
                for key in 0..KEYS {
                    let value = f64::from(rest) + swing * (f64::from(key % 2) - 0.5) * (1.0 - rng.f64() / 4.0);
                    curve.set(now + gst::ClockTime::from_seconds(key.into()), value);
                }
                pad.add_control_binding(&gst_controller::DirectControlBinding::new_absolute(pad, name, &curve))
                    .unwrap();
            }
        }
    }
}

impl Drop for Playing {
    fn drop(&mut self) {
        let _ = self.orders.send(usize::MAX);
        self.pipeline.set_state(gst::State::Null).unwrap();
    }
}

fn rows(wall: &Wall, mut floors: Option<&mut Floors>) -> String {
    let read = wall.tiles.iter().map(|tile| bytes(tile.picture)).sum();
    let floor = floors.as_mut().map_or(f64::NAN, |floors| floors.kernel(read, bytes(wall.output)));
    let measure = |playing: &Playing| {
        let (cost, caps) = (playing.cost(), playing.sink.current_caps().unwrap());
        (cost, floors.as_ref().map_or(f64::NAN, |floors| gpu_time(floors, &caps, |frames| playing.run(frames))))
    };
    let line = |name: &str, work: &str, (ours, gpu): (Cost, f64), nvcodec: Option<Cost>, verdicts: &[String]| {
        let [time, cpu] = nvcodec.map_or(Default::default(), |cost| [cost.time, cost.cpu].map(|us| format!("{us:.0}")));
        let cells = format!("{:.1} | {gpu:.1} | {floor:.1} | {time} | {:.0}, {cpu}", ours.time, ours.cpu);
        format!("| {name} | {work} | {cells} | {} |\n", verdicts.join("; "))
    };

    let nvcodec = gst::ElementFactory::find("cudacompositor").map(|_| Playing::new(wall, "").cost());
    let playing = Playing::new(wall, "rs");
    let still = measure(&playing);
    let error = wall.error(&playing.run(1), &playing.sink.current_caps().unwrap());
    assert!(error <= 0.6, "{} is {error} steps from the reference", wall.name);
    let beside = nvcodec
        .map_or("the peer is not installed".into(), |cost| verdict(cost.time / still.0.time, "x nvcodec", 4.0..));
    let verdicts = [beside, verdict(still.1 / floor, "x floor on the GPU", ..=wall.gpu_target)];
    let mut lines = line(wall.name, wall.work, still, nvcodec, &verdicts);

    playing.pads.iter().for_each(|pad| pad.set_property("alpha", 0.0));
    lines += &line("", "With every pad off: GStreamer's own share", measure(&playing), None, &[]);
    playing.pads.iter().for_each(|pad| pad.set_property("alpha", 1.0));
    playing.animate();
    let animated = measure(&playing);
    let verdicts = [verdict(animated.0.time / still.0.time, "x the still wall", ..=1.5)];
    lines + &line("", "With every pad's position and size animated", animated, None, &verdicts)
}

const HEADER: &str = "| Row | Work | Ours | GPU | Floor | nvcodec | CPU: ours, nvcodec | Against the targets |\n\
                      |---|---|--:|--:|--:|--:|--:|---|\n";

pub fn measure(wanted: impl Fn(&str) -> bool, floors: &mut Floors) -> Option<String> {
    let chosen = walls(1).into_iter().filter(|wall| wanted("walls") || wanted(wall.name));
    let lines: String = chosen.map(|wall| rows(&wall, Some(floors))).collect();
    (!lines.is_empty()).then(|| HEADER.to_owned() + &lines)
}

/// The same walls so small that only the CPU's work counts, and with no floors, so that the simulator runs them.
pub fn tiny(name: &str) {
    walls(30).iter().filter(|wall| wall.name == name).for_each(|wall| print!("{HEADER}{}", rows(wall, None)));
}
