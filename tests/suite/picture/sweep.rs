// SPDX-License-Identifier: MPL-2.0

//! Formats, sizes, layouts and options drawn from one seeded table.

use super::case::Case;
use super::table::{self, DIRECTIONS, METHODS, colour_fields, length, pick};
use super::tally::Tally;
use crate::reference::{Rect, has_clean_padding_bits};
use crate::support::{self, Chain, Frame, Layout, caps, stat};

type Rng = fastrand::Rng;

fn sweep(what: &str, draw: impl Fn(&mut Rng, &str, &str) -> Case) {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for (from, to) in table::pairs(&mut rng) {
        let case = draw(&mut rng, from, to);
        let case = case.fields(&colour_fields(&mut rng, from), &colour_fields(&mut rng, to));
        check(&case, &mut rng, &mut tally);
    }
    tally.report(what);
}

/// Feeds noise in a random layout, and checks the samples, the padding bits and the guard bytes.
fn check(case: &Case, rng: &mut Rng, tally: &mut Tally) {
    let source = case.noise(rng);
    let (mut chain, input) = if case.crop.is_none() && rng.bool() {
        (case.chain(), source.to_buffer())
    } else {
        let mut layout = Layout::ragged(&source.info, pick(rng, &[1, 1, 4, 16, 512]), rng);
        layout.memory_per_plane = rng.u8(..3) == 0;
        let input = case.device_buffer(&source.with_layout(layout, rng));
        (case.chain_from(&caps::on_device(&case.input)), input)
    };

    let first = chain.process(input.clone());
    let output = chain.read(&first);
    tally.compare(case, &source, &output);
    if kernel_frames(&chain) == 0 {
        let converter: gst_base::BaseTransform = gst::prelude::Cast::downcast(chain.element("convert")).unwrap();
        let passes = gst_base::prelude::BaseTransformExt::is_passthrough(&converter);
        return tally.require(passes, case, "no kernel ran, and yet the frame is to change");
    }
    tally.require(has_clean_padding_bits(&output), case, "padding bits are wrong");

    let (before, after) = convert_over_junk(&mut chain, &input, first, rng);
    let guards_hold = before.padding() == after.padding();
    tally.require(guards_hold, case, "bytes outside the rows were written");
    after.assert_same_picture(&output, &format!("a second run of {case}"));
}

fn kernel_frames(chain: &Chain) -> u64 {
    let convert = chain.element("convert");
    let kernels = ["direct", "separable"];
    kernels.iter().map(|kernel| stat(&convert, kernel)).sum()
}

/// Fills output buffers with junk and returns them to their pool, until one comes round again.
fn convert_over_junk(chain: &mut Chain, input: &gst::Buffer, mut output: gst::Buffer, rng: &mut Rng) -> (Frame, Frame) {
    let mut filled = Vec::new();
    while filled.len() < 16 {
        let memory = output.peek_memory(0).as_ptr();
        if let Some(index) = filled.iter().position(|(known, _)| *known == memory) {
            return (filled.swap_remove(index).1, chain.read(&output));
        }
        rng.fill(&mut output.get_mut().unwrap().map_writable().unwrap());
        filled.push((memory, chain.read(&output)));
        drop(output);
        output = chain.process(input.clone());
    }
    panic!("the pool never reuses a buffer");
}

fn size(rng: &mut Rng) -> (u32, u32) {
    (length(rng, 140), length(rng, 36))
}

fn filter(rng: &mut Rng) -> String {
    format!("method={} antialias={}", pick(rng, &METHODS), rng.u8(..3) > 0)
}

fn crop(rng: &mut Rng, (width, height): (u32, u32)) -> Rect {
    let (x, y) = (rng.u32(..width.div_ceil(2)), rng.u32(..height.div_ceil(2)));
    Rect::new(x, y, rng.u32(1..=width - x), rng.u32(1..=height - y))
}

fn unscaled_case(rng: &mut Rng, from: &str, to: &str) -> Case {
    Case::unscaled(from, to, size(rng))
}

/// Wide cells are written through shared memory, but only by blocks that are full.
#[test]
fn wider_than_a_block() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for (from, to) in
        [("v210", "RGB"), ("v210", "YUY2"), ("v210", "BGRA"), ("v210", "ARGB64"), ("NV12", "v210"), ("I420", "AYUV64")]
    {
        for size in [(1536, 3), (1601, 11)] {
            tally.noise(&Case::new(from, size, to, size), &mut rng);
        }
    }
    tally.report("wide frames");
}

#[test]
fn unscaled() {
    sweep("formats", unscaled_case);
}

#[test]
fn unscaled_with_dither() {
    sweep("dither", |rng, from, to| unscaled_case(rng, from, to).set("dither=bayer"));
}

#[test]
fn scaled() {
    sweep("filters", |rng, from, to| {
        let (old, mut new) = (size(rng), size(rng));
        match rng.u8(..6) {
            0 => new.0 = old.0,
            1 => new.1 = old.1,
            _ => (),
        }
        let case = Case::new(from, old, to, new);
        case.set(&filter(rng)).set("add-borders=false")
    });
}

#[test]
fn shrunk_without_antialiasing() {
    sweep("point and two-tap filters", |rng, from, to| {
        let (width, height) = (4 * length(rng, 24), 4 * length(rng, 6));
        let quarters = pick(rng, &[5, 6, 8, 12, 16]);
        let old = (width * quarters / 4, height * quarters / 4);
        let filter = pick(rng, &["method=nearest-neighbour", "antialias=false"]);
        Case::new(from, old, to, (width, height)).set(filter)
    });
}

#[test]
fn cropped_and_turned() {
    sweep("crops and turns", |rng, from, to| {
        let (old, direction) = (size(rng), pick(rng, &DIRECTIONS));
        let crop = crop(rng, old);
        let new = if table::is_quarter_turn(direction) { (crop.height, crop.width) } else { (crop.width, crop.height) };
        let case = Case::new(from, old, to, new).cropped(crop);
        case.set(&format!("video-direction={direction}"))
    });
}

#[test]
fn cropped_turned_scaled_and_bordered() {
    sweep("all geometry", |rng, from, to| {
        let old = (length(rng, 70), length(rng, 70));
        let new = (length(rng, 70), length(rng, 70));
        let (direction, border) = (pick(rng, &DIRECTIONS), rng.u32(..));
        Case::new(from, old, to, new)
            .cropped(crop(rng, old))
            .set(&filter(rng))
            .set(&format!("video-direction={direction} border-color={border:#x}"))
    });
}

#[test]
fn interlaced() {
    sweep("fields", |rng, from, to| {
        let old = (length(rng, 70), rng.u32(4..50));
        let case = if rng.bool() {
            Case::unscaled(from, to, old)
        } else {
            let direction = pick(rng, &["identity", "horiz", "vert", "180"]);
            Case::new(from, old, to, (length(rng, 70), rng.u32(4..50)))
                .cropped(crop(rng, old))
                .set(&filter(rng))
                .set(&format!("video-direction={direction} add-borders={}", rng.bool()))
        };
        case.interlaced("interleaved")
    });
}
