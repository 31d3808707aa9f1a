// SPDX-License-Identifier: MPL-2.0

//! Which kernel runs, what is compiled for it, and that it makes no difference to the pixels.

use gst::prelude::*;

use super::case::Case;
use super::table::{self, DIRECTIONS, METHODS, colour_fields, length, pick};
use super::tally::Tally;
use crate::reference::{Rect, Samples};
use crate::support::{self, Chain, caps, isolated, sim, stat};

/// A conversion that has a kernel of its own when it stays put.
fn static_case(rng: &mut fastrand::Rng, from: &str, to: &str, scales: bool) -> Case {
    let old = (length(rng, 70).max(8), length(rng, 40).max(8));
    let case = if scales {
        let [width, height] = [old.0, old.1].map(|side| rng.u32(side / 2 + 1..side * 2));
        let direction = if rng.bool() { "identity" } else { pick(rng, &DIRECTIONS) };
        let new = if table::is_quarter_turn(direction) { (height, width) } else { (width, height) };
        // Sixteen taps are the most that are unrolled, and the chroma grid can have four times the pixels'.
        let methods = if table::format_info(to).w_sub().iter().all(|&shift| shift == 0) { 6 } else { 3 };
        let method = pick(rng, &METHODS[..methods]);
        Case::new(from, old, to, new).set(&format!("method={method} video-direction={direction}"))
    } else {
        Case::unscaled(from, to, old)
    };
    case.set("add-borders=false").fields(&colour_fields(rng, from), &colour_fields(rng, to))
}

/// Runs a case on the general kernel and then on its own. The process must not have compiled that yet.
fn on_both_kernels(case: &Case, rng: &mut fastrand::Rng, tally: &mut Tally) {
    let (source, mut chain) = (case.noise(rng), case.chain_from(&caps::on_device(&case.input)));
    let (convert, input) = (chain.element("convert"), source.to_pitched_device_buffer());
    convert.set_property("crop-left", 1);
    chain.process(input.clone());
    convert.set_property("crop-left", 0);
    let general = chain.process_and_read(input.clone());
    tally.compare(case, &source, &general);
    // Where nothing changes, the uncropped frame passes through.
    if stat(&convert, "direct") + stat(&convert, "separable") < 2 {
        return tally.require(Samples::read(&general) == Samples::read(&source), case, "no kernel ran");
    }
    // Nothing but `direct` writes three samples to a word.
    let general_ran = stat(&convert, "separable") == 2 && stat(&convert, "specialised") == 0;
    tally.require(
        general_ran || ["v210", "GRAY10_LE32"].contains(&general.info.name()),
        case,
        "the general kernel did not run",
    );

    let mut output = None;
    support::repeat_until(&format!("a kernel for {case}"), || {
        output = Some(chain.process(input.clone()));
        stat(&convert, "specialised") > 0
    });
    let same = Samples::read(&chain.read(&output.unwrap())) == Samples::read(&general);
    tally.require(same, case, "the two kernels differ");
    let still = !case.geometry().scales() && case.options().direction == "identity";
    tally.require((stat(&convert, "direct") > 0) == still, case, "the wrong kernel ran");
}

fn sweep(scales: bool) {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for (from, to) in table::pairs(&mut rng) {
        on_both_kernels(&static_case(&mut rng, from, to, scales), &mut rng, &mut tally);
    }
    tally.report(if scales { "both kernels, scaled" } else { "both kernels, unscaled" });
}

#[test]
fn general_and_direct_give_the_same_bytes() {
    isolated(|| sweep(false));
}

#[test]
fn general_and_unrolled_give_the_same_bytes() {
    isolated(|| sweep(true));
}

/// With this many tiles, a thread makes several cells, whose samples share their taps. The larger frame has the longest
/// tiles, and ends in the first half of one.
#[test]
fn a_large_enlargement_gives_the_same_bytes() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for (to, size) in [("NV21", (2050, 1030)), ("NV61", (2100, 2050))] {
        on_both_kernels(&Case::new("YV12", (900, 420), to, size).set("add-borders=false"), &mut rng, &mut tally);
        on_both_kernels(
            &Case::new("YV12", (900, 420), to, size).set("add-borders=false method=area"),
            &mut rng,
            &mut tally,
        );
    }
    tally.finish();
}

/// The other sweeps' frames are too small for the larger tiles.
#[test]
fn large_frames_of_any_size_give_the_same_bytes() {
    isolated(|| {
        support::init();
        let (mut rng, mut tally) = (support::rng(), Tally::default());
        for _ in 0..support::effort() {
            let pairs = table::pairs(&mut rng);
            let (from, to) = pick(&mut rng, &pairs);
            let (new, eighths) = ((rng.u32(1000..4200), rng.u32(400..2400)), pick(&mut rng, &[2, 3, 4, 7, 12, 16]));
            let case = Case::new(from, (new.0 * eighths / 8, new.1 * eighths / 8), to, new);
            on_both_kernels(&case.set(&format!("antialias={} add-borders=false", rng.bool())), &mut rng, &mut tally);
        }
        tally.report("both kernels, large frames");
    });
}

/// Only NVIDIA's assembler can say that a GPU takes the PTX. Each format is
/// a source and a target of each kernel, and the simulator also checks Hopper's overlapping launches.
#[test]
fn ptxas_assembles_every_format_for_maxwell_and_hopper() {
    support::on_maxwell_and_hopper(|| {
        support::init();
        let (mut rng, mut tally) = (support::rng(), Tally::default());
        for (index, (from, to)) in table::pairs(&mut rng).into_iter().enumerate() {
            // An unscaled stream starts with `direct`, and has the general kernel compiled behind it.
            let case = static_case(&mut rng, from, to, false).set(pick(&mut rng, &["", "dither=bayer"]));
            let (yuv, hdr) = (|name| u8::from(!table::format_info(name).is_rgb()) * 5 + 1, 14 + index % 2);
            let light = [format!("0:{}:{hdr}:7", yuv(from)), format!("0:{}:5:1", yuv(to))];
            let case = if index % 5 < 2 { case.colorimetry(&light[index % 5], &light[1 - index % 5]) } else { case };
            case.set(&format!("method={}", pick(&mut rng, &METHODS))).run_on(|_, _, _| 1.0);
            if index % 8 == 0 {
                on_both_kernels(&static_case(&mut rng, to, from, true), &mut rng, &mut tally);
            }
        }
        tally.finish();
        let overlapping = std::env::var("CUDA_SIM_COMPUTE_CAPABILITY").unwrap() == "90";
        assert_eq!(sim::calls("cuLaunchKernelEx") > 0, overlapping);
        assert!(sim::calls("cuLinkComplete") > 100);
    });
}

#[test]
fn a_thousand_geometries_load_a_handful_of_modules() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        support::init();
        let (mut rng, size) = (support::rng(), (200, 120));
        let case = Case::new("NV12", size, "RGBA", size).fields("colorimetry=bt709", "");
        let mut chain = Chain::new(
            "rscudaconvert name=convert ! capsfilter name=size",
            &caps::on_device(&case.input),
            &caps::on_device(&caps::open("format=RGBA,pixel-aspect-ratio=1/1")),
        );
        let (convert, source) = (chain.element("convert"), case.noise(&mut rng).to_pitched_device_buffer());
        let mut footprints = Vec::new();
        for frame in 0..1000 {
            if frame % 10 == 0 {
                let [width, height] = [size.0, size.1].map(|side| if frame == 0 { side } else { length(&mut rng, 70) });
                let wanted = caps::on_device(&caps::open(&format!("width={width},height={height}")));
                chain.element("size").set_property("caps", wanted);
            }
            drop(chain.process(source.clone()));
            for (side, length) in [("left", size.0), ("right", size.0), ("top", size.1), ("bottom", size.1)] {
                convert.set_property(&format!("crop-{side}"), rng.i32(0..length as i32 / 2));
            }
            footprints.push(
                sim::census()
                    .iter()
                    .filter(|(kind, _)| !["event", "module"].contains(kind))
                    .map(|(_, count)| count)
                    .sum::<i64>(),
            );
        }
        // `direct` for the first frame, and behind it the general kernel, the gather and its check, and the one for large ratios.
        support::wait_for_compiles();
        // An enlargement adds one for each class of ratios.
        assert!((5..=9).contains(&sim::calls("cuModuleLoadData")));
        assert!(footprints[500..].iter().max() <= footprints[..500].iter().max(), "{footprints:?}");
        assert!(stat(&convert, "scratch-used") < 1 << 20);
    });
}

#[test]
fn passthrough_has_the_kernel_for_a_crop_compiled_on_another_thread() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        support::init();
        let case = Case::unscaled("NV12", "NV12", (64, 48));
        let (mut chain, source) = (case.chain(), case.noise(&mut support::rng()));
        chain.process_frame(&source);
        support::repeat_until("the general kernels", || sim::calls("cuModuleGetFunction") == 3);
        chain.element("convert").set_property("crop-top", 10);
        let output = chain.process_frame(&source);
        super::tally::assert_right(&case.cropped(Rect::new(0, 10, 64, 38)), &source, &output);
        assert_eq!(sim::calls("cuLinkComplete"), 3);
    });
}

/// Past a ratio of 24 a layer is reduced one axis at a time, whichever shrinks more going first.
#[test]
fn large_ratios_are_reduced_first() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for (index, (from, to)) in table::pairs(&mut rng).into_iter().enumerate() {
        let [long, short, few] = [rng.u32(200..400), rng.u32(4..24), rng.u32(1..8)];
        let (old, new) = match index % 4 {
            0 => ((long, short), (few, rng.u32(1..40))),
            1 => ((short, long), (rng.u32(1..40), few)),
            _ => ((long, long / 2), (few, few.div_ceil(2))),
        };
        let (direction, method) = (pick(&mut rng, &DIRECTIONS), pick(&mut rng, &METHODS));
        let case = Case::new(from, old, to, new)
            .cropped(Rect::new(index as u32 % 3, 0, old.0 - 3, old.1))
            .set(&format!("method={method} antialias={} add-borders={}", index % 5 > 0, index % 7 == 0));
        let case = match index % 3 {
            0 if new.1 >= 4 => case.interlaced("interleaved"),
            _ => case.set(&format!("video-direction={direction}")),
        };
        tally.noise(&case, &mut rng);
    }
    tally.report("large ratios");
}

/// At ratios up to 24 a tile's lines do not fit in shared memory together.
#[test]
fn tiles_are_taken_in_strips() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for (from, to, ratio, method) in
        [("RGBA", "AYUV64", 3, "bilinear"), ("P010_10LE", "GBR", 7, "area"), ("BGRx", "I420", 5, "lanczos")]
    {
        let case = Case::new(from, (70 * ratio, 9), to, (70, 37));
        tally.noise(&case.set(&format!("method={method} add-borders=false")), &mut rng);
    }
    tally.report("strips");
}
