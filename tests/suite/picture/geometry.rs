// SPDX-License-Identifier: MPL-2.0

//! Crops, borders and orientations.

use gst_video::{VideoCropMeta, VideoMeta};

use super::case::Case;
use super::metas::placement;
use super::table::{DIRECTIONS, is_quarter_turn};
use super::tally::{Tally, assert_right};
use crate::reference::{Rect, Samples};
use crate::support::{self, Chain, Frame, caps};

const ORIENTATION_TAGS: [&str; 8] = [
    "rotate-0",
    "rotate-90",
    "rotate-180",
    "rotate-270",
    "flip-rotate-0",
    "flip-rotate-180",
    "flip-rotate-270",
    "flip-rotate-90",
];

fn rgba_chain(launch: &str) -> Chain {
    Chain::new(launch, &caps::host("RGBA", 13, 7), &caps::open("format=RGBA"))
}

fn rgba_noise(rng: &mut fastrand::Rng) -> Frame {
    Frame::noise(&caps::info(&caps::host("RGBA", 13, 7)), rng)
}

fn turner(direction: &str) -> Chain {
    rgba_chain(&format!("rscudaupload ! rscudaconvert video-direction={direction} ! rscudadownload"))
}

fn tag_event(orientation: &str) -> gst::Event {
    let mut tags = gst::TagList::new();
    let mode = gst::TagMergeMode::Replace;
    tags.make_mut().add::<gst::tags::ImageOrientation>(&orientation, mode);
    gst::event::Tag::new(tags)
}

fn last_orientation_tag(chain: &mut Chain) -> Option<String> {
    let events = std::iter::from_fn(|| chain.harness.try_pull_event());
    let orientations = events.filter_map(|event| match event.view() {
        gst::EventView::Tag(tag) => {
            let orientation = tag.tag().get::<gst::tags::ImageOrientation>()?;
            Some(orientation.get().to_owned())
        }
        _ => None,
    });
    orientations.last()
}

#[test]
fn orientations_are_videoflips() {
    support::init();
    if !support::require("videoflip") {
        return;
    }
    let source = rgba_noise(&mut support::rng());
    for direction in DIRECTIONS {
        let mut flip = rgba_chain(&format!("videoflip video-direction={direction}"));
        let output = turner(direction).process_frame(&source);
        output.assert_same_picture(&flip.process_frame(&source), direction);
    }
}

#[test]
fn the_orientation_tag_is_applied_as_videoflip_applies_it() {
    support::init();
    if !support::require("videoflip") {
        return;
    }
    let source = rgba_noise(&mut support::rng());
    let mut chain = turner("auto");
    chain.process_frame(&source).assert_same_picture(&source, "no tag");
    for (tag, direction) in ORIENTATION_TAGS.into_iter().zip(DIRECTIONS).rev() {
        let mut flip = rgba_chain(&format!("videoflip video-direction={direction}"));
        assert!(chain.harness.push_event(tag_event(tag)));
        let output = chain.process_frame(&source);
        output.assert_same_picture(&flip.process_frame(&source), tag);
        assert_eq!(last_orientation_tag(&mut chain).as_deref(), Some("rotate-0"));
    }
}

#[test]
fn the_orientation_tag_passes_unless_it_is_applied() {
    support::init();
    let (source, mut chain) = (rgba_noise(&mut support::rng()), turner("identity"));
    assert!(chain.harness.push_event(tag_event("rotate-90")));
    chain.process_frame(&source).assert_same_picture(&source, "identity");
    assert_eq!(last_orientation_tag(&mut chain).as_deref(), Some("rotate-90"));
}

#[test]
fn chroma_keeps_its_siting_through_every_orientation() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for direction in DIRECTIONS {
        for (width, height) in [(70, 38), (35, 17)] {
            let size = if is_quarter_turn(direction) { (height, width) } else { (width, height) };
            let case =
                Case::new("NV12", (width, height), "NV12", size).fields("chroma-site=mpeg2", "chroma-site=mpeg2");
            tally.noise(&case.set(&format!("video-direction={direction}")), &mut rng);
        }
    }
    tally.finish();
}

#[test]
fn a_letterbox_for_a_detector() {
    support::init();
    let case = Case::new("RGB", (1920, 1080), "RGB", (640, 640)).set("border-color=0xff727272");
    let mut source = Frame::zeroed(&case.source_info());
    source.bytes.fill(200);
    let mut chain = case.chain();
    let buffer = chain.process(source.to_buffer());
    let (picture, crop) = (Rect::new(0, 140, 640, 360), Rect::new(0, 0, 1920, 1080));
    assert_eq!(placement(&buffer), Some((picture, crop, 0)));
    let output = chain.read(&buffer);
    for y in 0..640 {
        let code = if (140..500).contains(&y) { 200 } else { 114 };
        assert!(output.row(0, y) == [code; 1920], "row {y}");
    }
}

#[test]
fn borders_are_whole_chroma_samples() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    let anamorphic = "pixel-aspect-ratio=2/1";
    for (old, to, new, fields, picture) in [
        ((32, 18), "RGBA", (40, 40), ("", ""), Rect::new(0, 8, 40, 23)),
        ((32, 18), "NV12", (40, 40), ("", ""), Rect::new(0, 8, 40, 22)),
        ((18, 32), "Y41B", (41, 40), ("", ""), Rect::new(8, 0, 24, 40)),
        ((64, 1), "NV12", (16, 16), ("", ""), Rect::new(0, 6, 16, 2)),
        ((41, 40), "RGBA", (20, 20), ("", ""), Rect::new(0, 0, 20, 20)),
        ((20, 19), "RGBA", (20, 20), ("", ""), Rect::new(0, 0, 20, 19)),
        ((20, 20), "RGBA", (20, 20), (anamorphic, ""), Rect::new(0, 5, 20, 10)),
        ((20, 20), "RGBA", (20, 20), ("", anamorphic), Rect::new(5, 0, 10, 20)),
    ] {
        let case = Case::new("RGBA", old, to, new).fields(fields.0, fields.1).set("border-color=0x80c04020");
        assert_eq!(case.geometry().picture, picture, "{case}");
        let source = case.noise(&mut rng);
        let mut chain = case.chain();
        let buffer = chain.process(source.to_buffer());
        assert_eq!(placement(&buffer).map(|meta| meta.0), Some(picture), "{case}");
        tally.compare(&case, &source, &chain.read(&buffer));
    }
    tally.finish();
}

#[test]
fn cropped_pixels_never_reach_the_output() {
    support::init();
    let crop = Rect::new(6, 4, 20, 12);
    for (size, filter) in
        [((20, 12), ""), ((50, 30), "method=lanczos"), ((5, 3), "method=lanczos"), ((10, 6), "antialias=false")]
    {
        let case = Case::new("NV12", (32, 20), "Y444", size).cropped(crop);
        let Samples { planes } = case.clone().set(filter).run_on(|c, x, y| {
            let pixels = if c == 0 { 1 } else { 2 };
            let inside = crop.contains(x as u32 * pixels, y as u32 * pixels);
            if inside { 100.0 } else { 255.0 }
        });
        let mut codes = planes.iter().flat_map(|plane| &plane.values);
        assert!(codes.all(|&code| code == 100.0), "{case} {filter}");
    }
}

#[test]
fn a_crop_is_applied_between_equal_caps_and_may_move() {
    support::init();
    let mut rng = support::rng();
    let source = Frame::noise(&caps::info(&caps::host("NV12", 48, 32)), &mut rng);
    let case = Case::unscaled("NV12", "NV12", (24, 16));
    let mut chain = case.chain_from(&caps::on_device(&case.input));
    for (x, y) in [(0, 0), (24, 16), (7, 3), (8, 2)] {
        let case = case.clone().cropped(Rect::new(x, y, 24, 16));
        let buffer = chain.process(case.buffer(&source));
        assert!(buffer.meta::<VideoCropMeta>().is_none());
        assert_right(&case, &source, &chain.read(&buffer));
    }
}

#[test]
fn videocrop_works_on_either_side_of_the_upload() {
    support::init();
    if !support::require("videocrop") {
        return;
    }
    let crop = Rect::new(8, 4, 40, 24);
    let videocrop = "videocrop left=8 right=16 top=4 bottom=12";
    for launch in
        [format!("{videocrop} ! rscudaupload ! rscudaconvert"), format!("rscudaupload ! {videocrop} ! rscudaconvert")]
    {
        for (format, size) in [("NV12", (40, 24)), ("RGBA", (40, 24)), ("RGBA", (25, 15))] {
            let case = Case::new("NV12", (64, 40), format, size).cropped(crop);
            let source = case.noise(&mut support::rng());
            let mut chain = Chain::new(&launch, &case.input, &caps::on_device(&case.output));
            chain.accept_meta::<VideoMeta>();
            assert_right(&case, &source, &chain.process_frame(&source));
        }
    }
}
