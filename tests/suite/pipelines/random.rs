// SPDX-License-Identifier: MPL-2.0

//! Random pipelines, each beside a twin of GStreamer's CPU elements.
//!
//! The twin does not negotiate. Each of its steps decides alone, and what a caps filter asks for is done by the last
//! element that can do it, which is the rule that our elements must arrive at by themselves.

use std::path::Path;

use fastrand::Rng;

use super::compare::compare;
use super::run::{ALONE, CUDA, SOURCE, picture, run};
use crate::picture::table::pick;
use crate::support::{self, caps};

const FORMATS: [&str; 4] = ["I420", "NV12", "RGBA", "RGB"];
const SIZES: [[u32; 2]; 4] = [[64, 48], [96, 48], [48, 64], [80, 60]];
const TEXT: &str = "textoverlay text=HH font-desc=\"Sans Bold 12px\" auto-resize=false draw-outline=false \
                    draw-shadow=false valignment=top halignment=left xpad=0 ypad=0";

#[derive(Clone, Copy, PartialEq)]
enum Memory {
    Host,
    /// After an uploader that may be passing host memory through.
    Either,
    Device,
}

/// What is known of the stream at the end of a branch.
#[derive(Clone, Copy)]
struct Branch {
    memory: Memory,
    /// Whether an element since the last that depends on them could change the size, and the format.
    open: [bool; 2],
    square_pixels: bool,
    crops: u32,
    has_text: bool,
    /// False once a `videocrop` may have run on the host, where it does not move regions.
    regions: bool,
}

struct Writer<'a> {
    rng: &'a mut Rng,
    folder: &'a Path,
    ours: String,
    twin: String,
    /// For each sink, whether its regions are known.
    sinks: Vec<bool>,
    tees: u32,
}

impl Writer<'_> {
    fn add(&mut self, ours: &str, twin: &str) {
        self.ours += &format!(" ! {ours}");
        if !twin.is_empty() {
            self.twin += &format!(" ! {twin} ! {ALONE}");
        }
    }

    fn margins(&mut self, prefix: &str) -> [String; 2] {
        let sides = ["left", "right", "top", "bottom"].map(|side| (side, 2 * self.rng.u32(..3)));
        [prefix, ""].map(|prefix| sides.map(|(side, pixels)| format!("{prefix}{side}={pixels}")).join(" "))
    }

    /// A caps filter for what the converters before it can change.
    fn request(&mut self, branch: &mut Branch) {
        let mut fields = String::new();
        if branch.open[0] && self.rng.u8(..4) > 0 {
            let [width, height] = pick(self.rng, &SIZES);
            let follows = self.rng.bool() && branch.square_pixels;
            branch.square_pixels = follows;
            fields += &match follows {
                true => format!(",width={width},pixel-aspect-ratio=1/1"),
                false => format!(",width={width},height={height}"),
            };
        }
        if branch.open[1] && self.rng.bool() {
            fields += &format!(",format={}", pick(self.rng, &FORMATS));
        }
        let kind = match branch.memory {
            Memory::Device if self.rng.bool() => CUDA,
            Memory::Host if self.rng.bool() => "video/x-raw",
            _ => "video/x-raw(ANY)",
        };
        self.add(
            &format!("capsfilter caps=\"{kind}{fields}\""),
            &format!("videoconvertscale add-borders=false ! video/x-raw{fields}"),
        );
        branch.open = [false; 2];
    }

    fn common_step(&mut self, branch: &mut Branch) {
        match self.rng.u8(..6) {
            0 | 1 => self.add("queue", ""),
            2 => {
                let rate =
                    format!("videorate ! video/x-raw(ANY),framerate={}", pick(self.rng, &["25/2", "25/1", "50/1"]));
                self.add(&format!("{rate} ! identity"), &rate);
            }
            3 | 4 if branch.crops < 2 => {
                let crop = format!("videocrop {}", self.margins("")[0]);
                // GStreamer's own `textoverlay ! videocrop ! filesink` fails without this.
                if branch.has_text && branch.memory == Memory::Host {
                    self.add("capsfilter caps=video/x-raw", "");
                }
                self.add(&crop, &crop);
                (branch.open, branch.crops) = ([false; 2], branch.crops + 1);
                branch.regions &= branch.memory == Memory::Device;
            }
            _ => {
                self.add(TEXT, TEXT);
                (branch.open, branch.has_text) = ([false; 2], true);
            }
        }
    }

    fn device_step(&mut self, branch: &mut Branch) {
        branch.memory = Memory::Device;
        match self.rng.u8(..12) {
            0..3 => {
                self.add("rscudaconvert", "");
                branch.open = [true; 2];
            }
            3 | 4 => {
                let method = pick(self.rng, &["bilinear", "catrom"]);
                self.add(&format!("rscudascale method={method}"), "");
                branch.open[0] = true;
            }
            5 => {
                let direction = format!("video-direction={}", pick(self.rng, &["90r", "180", "horiz"]));
                self.add(&format!("rscudaconvert {direction}"), &format!("videoflip {direction}"));
                branch.open = [true; 2];
            }
            6 if branch.crops < 2 => {
                let [ours, twin] = self.margins("crop-");
                self.add(&format!("rscudaconvert {ours}"), &format!("videocrop {twin}"));
                (branch.open, branch.crops) = ([true; 2], branch.crops + 1);
            }
            7 | 8 if branch.square_pixels => {
                self.add("rscudacompositor", "");
                branch.open = [false, true];
            }
            9 => {
                self.add("rscudawarp", "");
                branch.open = [false, true];
            }
            10 => {
                let properties = pick(self.rng, &["", "mode=interlaced fields=top"]);
                self.add(&format!("rscudadeinterlace {properties}"), "");
                branch.open[1] = true;
            }
            _ => self.add("rscudaoverlay draw-regions=false", ""),
        }
    }

    fn upload(&mut self, branch: &mut Branch) {
        let insists = self.rng.bool();
        self.add(&if insists { format!("rscudaupload ! {CUDA} ! identity") } else { "rscudaupload".into() }, "");
        branch.memory = if insists { Memory::Device } else { Memory::Either };
    }

    fn step(&mut self, branch: &mut Branch) {
        match (self.rng.u8(..10), branch.memory) {
            (0..3, _) => self.common_step(branch),
            (3..7, _) if branch.open != [false; 2] => self.request(branch),
            (3, Memory::Host) => {
                self.add("videoconvert", "");
                branch.open = [false; 2];
            }
            (_, Memory::Host) => self.upload(branch),
            (9, _) => {
                self.add("rscudadownload", "");
                branch.memory = Memory::Host;
            }
            _ => self.device_step(branch),
        }
    }

    fn branch(&mut self, mut branch: Branch) {
        (0..self.rng.u8(1..6)).for_each(|_| self.step(&mut branch));
        if self.tees < 2 && self.rng.u8(..3) == 0 {
            let tee = format!("tee{}", self.tees);
            self.tees += 1;
            [&mut self.ours, &mut self.twin].into_iter().for_each(|line| *line += &format!(" ! tee name={tee}"));
            for _ in 0..2 {
                [&mut self.ours, &mut self.twin].into_iter().for_each(|line| *line += &format!("  {tee}. ! queue"));
                self.branch(Branch { open: [false; 2], ..branch });
            }
            return;
        }
        if branch.memory != Memory::Host {
            self.add("rscudadownload", "");
            branch.memory = Memory::Host;
        }
        match self.rng.u8(..3) {
            0 => self.common_step(&mut branch),
            1 if branch.open != [false; 2] => self.request(&mut branch),
            _ => (),
        }
        let name = format!("sink{}", self.sinks.len());
        let file = format!("filesink location=\"{}\"", self.folder.join(&name).display());
        self.ours += &format!(" ! {} name={name}", if self.rng.bool() { &file } else { "appsink" });
        self.twin += &format!(" ! fakesink name={name}");
        self.sinks.push(branch.regions);
    }
}

/// Four frames. One stream in three changes its size half way.
fn input(rng: &mut Rng) -> Vec<gst::Sample> {
    let (format, first) = (pick(rng, &FORMATS), pick(rng, &SIZES));
    let sizes = [first, if rng.u8(..3) == 0 { pick(rng, &SIZES) } else { first }];
    let frame = |number: u64| {
        let [width, height] = sizes[number as usize / 2];
        picture(&caps::host(format, width, height), number)
    };
    (0..4).map(frame).collect()
}

fn check(rng: &mut Rng) -> Result<(), String> {
    let (folder, input) = (tempfile::tempdir().unwrap(), input(rng));
    let (ours, twin) = (SOURCE.to_owned(), format!("{SOURCE} ! {ALONE}"));
    let mut writer = Writer { rng, folder: folder.path(), ours, twin, sinks: Vec::new(), tees: 0 };
    let mut branch = Branch {
        memory: Memory::Host,
        open: [false; 2],
        square_pixels: true,
        crops: 0,
        has_text: false,
        regions: true,
    };
    if writer.rng.u8(..4) == 0 {
        writer.common_step(&mut branch);
    }
    writer.upload(&mut branch);
    writer.branch(branch);

    let Writer { ours, twin, sinks, .. } = writer;
    let compared = || {
        let (got, wanted) = (run(&ours, &input)?, run(&twin, &input).map_err(|cause| format!("the twin: {cause}"))?);
        sinks.iter().enumerate().try_for_each(|(index, &regions)| {
            let name = format!("sink{index}");
            compare(&got[&name], &wanted[&name], regions).map_err(|difference| format!("at {name}, {difference}"))?;
            let frames = got[&name].iter().flat_map(|received| &received.frame.bytes);
            match std::fs::read(folder.path().join(&name)) {
                Ok(written) if !written.iter().eq(frames) => Err(format!("{name} wrote other bytes than it was given")),
                _ => Ok(()),
            }
        })
    };
    let shapes = [&input[0], &input[3]].map(|sample| caps::info(&sample.caps_owned().unwrap()));
    let shapes = shapes.map(|info| format!("{} {}x{}", info.name(), info.width(), info.height()));
    compared().map_err(|cause: String| format!("{shapes:?} {}\n  {cause}", ours.replace(TEXT, "textoverlay")))
}

#[test]
fn random_pipelines_match_their_cpu_twins() {
    support::init();
    let needed = ["videoconvertscale", "videocrop", "videoflip", "videorate", "textoverlay"];
    if !needed.into_iter().all(support::require) {
        return;
    }
    let (mut rng, count) = (support::rng(), 25 * support::effort());
    let failures = (0..count).filter_map(|number| Some(format!("{number}: {}", check(&mut rng.fork()).err()?)));
    assert_eq!(failures.inspect(|failure| support::report(failure)).count(), 0, "of {count} pipelines failed");
}
