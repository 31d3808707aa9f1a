// SPDX-License-Identifier: MPL-2.0

//! What travels with the frame: regions of interest, the placement and navigation events.

use gst::glib::translate::IntoGlib;
use gst::meta::CustomMeta;
use gst_video::{NavigationEvent, VideoMeta, VideoOrientationMethod, VideoRegionOfInterestMeta};

use super::case::Case;
use super::table::{DIRECTIONS, is_quarter_turn};
use crate::reference::{Rect, Samples};
use crate::support::{self, Chain, Frame, caps};

/// The picture, the crop and the direction that a buffer's placement meta states.
pub fn placement(buffer: &gst::Buffer) -> Option<(Rect, Rect, i32)> {
    let meta = CustomMeta::from_buffer(buffer, "GstRsCudaPlacementMeta").ok()?;
    let field = |name: &str| meta.structure().get::<i32>(name).unwrap();
    let rect = |prefix: &str| {
        let [x, y, width, height] = ["x", "y", "width", "height"].map(|name| field(&format!("{prefix}{name}")) as u32);
        Rect::new(x, y, width, height)
    };
    let direction = meta.structure().get::<VideoOrientationMethod>("video-direction").unwrap();
    Some((rect(""), rect("source-"), direction.into_glib()))
}

const CROP: Rect = Rect { x: 8, y: 4, width: 48, height: 24 };
pub const MARK: Rect = Rect { x: 12, y: 8, width: 16, height: 6 };

/// Crops, turns, halves and adds borders.
pub fn halving(direction: &str) -> Case {
    Case::new("GRAY8", (64, 32), "GRAY8", (24, 24))
        .cropped(CROP)
        .set(&format!("method=area video-direction={direction}"))
}

pub fn marked(case: &Case) -> Frame {
    case.paint(|_, x, y| if MARK.contains(x as u32, y as u32) { 255.0 } else { 0.0 })
}

/// The rectangle round the pixels that are not black.
pub fn find_mark(frame: &Frame) -> Rect {
    let luma = &Samples::read(frame).planes[0];
    let mut lit = (0..luma.values.len()).filter(|&i| luma.values[i] > 0.0);
    let corner = |i: usize| ((i % luma.width) as u32, (i / luma.width) as u32);
    let (first, last) = (corner(lit.next().unwrap()), corner(lit.next_back().unwrap()));
    Rect::new(first.0, first.1, last.0 + 1 - first.0, last.1 + 1 - first.1)
}

fn add_region(buffer: &mut gst::Buffer, name: &str, Rect { x, y, width, height }: Rect) {
    let mut meta = VideoRegionOfInterestMeta::add(buffer.make_mut(), name, (x, y, width, height));
    meta.set_id(7);
    meta.add_param(gst::Structure::new_empty("detection"));
}

fn regions(buffer: &gst::Buffer) -> Vec<(String, Rect)> {
    let metas = buffer.iter_meta::<VideoRegionOfInterestMeta>();
    let mut regions: Vec<_> = metas
        .map(|meta| {
            assert!(meta.id() == 7 && meta.param("detection").is_some());
            let (x, y, width, height) = meta.rect();
            (meta.roi_type().to_owned(), Rect::new(x, y, width, height))
        })
        .collect();
    regions.sort_by(|a, b| a.0.cmp(&b.0));
    regions
}

#[test]
fn regions_follow_the_pixels() {
    support::init();
    for (number, direction) in (0..).zip(DIRECTIONS) {
        let case = halving(direction);
        let mut input = case.buffer(&marked(&case));
        add_region(&mut input, "mark", MARK);
        add_region(&mut input, "frame", Rect::new(0, 0, 64, 32));
        add_region(&mut input, "outside", Rect::new(0, 0, 8, 32));
        let mut chain = case.start();
        let output = chain.process(input);

        let picture = if is_quarter_turn(direction) { Rect::new(6, 0, 12, 24) } else { Rect::new(0, 6, 24, 12) };
        let mark = find_mark(&chain.read(&output));
        let expected = [("frame".into(), picture), ("mark".into(), mark)];
        assert_eq!(regions(&output), expected, "{direction}");
        assert_eq!(placement(&output), Some((picture, CROP, number)));
    }
}

#[test]
fn a_change_of_format_keeps_the_regions_and_the_placement() {
    support::init();
    let launch = "rscudaupload ! rscudascale \
        ! video/x-raw(memory:CUDAMemory),width=32,height=32,pixel-aspect-ratio=1/1 \
        ! rscudaconvert ! rscudadownload";
    let input = caps::host("RGBA", 64, 32);
    let mut chain = Chain::new(launch, &input, &caps::host("NV12", 32, 32));
    let mut buffer = Frame::zeroed(&caps::info(&input)).to_buffer();
    add_region(&mut buffer, "mark", MARK);
    let output = chain.process(buffer);
    let (picture, crop) = (Rect::new(0, 8, 32, 16), Rect::new(0, 0, 64, 32));
    assert_eq!(placement(&output), Some((picture, crop, 0)));
    assert_eq!(regions(&output), [("mark".into(), Rect::new(6, 12, 8, 3))]);
}

#[test]
fn a_second_scaler_replaces_the_placement() {
    support::init();
    let launch = "rscudaupload ! rscudascale \
        ! video/x-raw(memory:CUDAMemory),width=32,height=32,pixel-aspect-ratio=1/1 ! rscudascale";
    let input = caps::host("RGBA", 64, 32);
    let mut chain = Chain::new(launch, &input, &caps::device("RGBA", 16, 16));
    let output = chain.process(Frame::zeroed(&caps::info(&input)).to_buffer());
    let (picture, crop) = (Rect::new(0, 0, 16, 16), Rect::new(0, 0, 32, 32));
    assert_eq!(placement(&output), Some((picture, crop, 0)));
    assert_eq!(output.iter_meta::<VideoMeta>().count(), 1);
}

#[test]
fn a_recycled_buffer_has_its_own_frames_placement() {
    support::init();
    let input = caps::host("RGBA", 64, 32);
    let output = caps::with(&caps::device("RGBA", 32, 32), "pixel-aspect-ratio=1/1");
    let mut chain = Chain::new("rscudaupload ! rscudascale name=scale", &input, &output);
    for number in 0..24 {
        let bordered = number / 5 % 2 == 0;
        gst::prelude::ObjectExt::set_property(&chain.element("scale"), "add-borders", bordered);
        let mut output = chain.process(Frame::zeroed(&caps::info(&input)).to_buffer());
        let picture = if bordered { Rect::new(0, 8, 32, 16) } else { Rect::new(0, 0, 32, 32) };
        assert_eq!(placement(&output), Some((picture, Rect::new(0, 0, 64, 32), 0)), "frame {number}");
        assert_eq!(output.iter_meta::<gst::Meta>().count(), 2);
        if number % 7 == 0 {
            CustomMeta::from_mut_buffer(output.make_mut(), "GstRsCudaPlacementMeta")
                .unwrap()
                .mut_structure()
                .set("x", 5);
        }
    }
}

#[test]
fn timing_and_plain_metas_are_copied() {
    support::init();
    let case = halving("90r");
    let mut input = case.buffer(&marked(&case));
    let (time, clock) = (gst::ClockTime::SECOND, gst::Caps::new_empty_simple("timestamp/x-ntp"));
    let buffer = input.make_mut();
    buffer.set_pts(time);
    buffer.set_duration(time / 30);
    buffer.set_flags(gst::BufferFlags::MARKER);
    gst::ReferenceTimestampMeta::add(buffer, &clock, time * 5, None);

    let mut chain = case.start();
    let output = chain.process(input);
    assert_eq!((output.pts(), output.duration()), (Some(time), Some(time / 30)));
    assert!(output.flags().contains(gst::BufferFlags::MARKER));
    let reference = output.meta::<gst::ReferenceTimestampMeta>();
    assert_eq!(reference.map(|meta| meta.timestamp()), Some(time * 5));
}

#[test]
fn a_pointer_on_the_output_maps_back_to_the_source() {
    support::init();
    let centre = |rect: Rect| {
        let middle = |start, length| f64::from(start) + f64::from(length) / 2.0;
        (middle(rect.x, rect.width), middle(rect.y, rect.height))
    };
    for direction in DIRECTIONS {
        let case = halving(direction);
        let mut chain = case.start();
        let output = chain.process(case.buffer(&marked(&case)));
        let (x, y) = centre(find_mark(&chain.read(&output)));
        let pointer = NavigationEvent::new_mouse_move(x, y).build();
        chain.harness.push_upstream_event(pointer);

        let events = std::iter::from_fn(|| chain.harness.try_pull_upstream_event());
        let mut moves = events.filter(|event| event.type_() == gst::EventType::Navigation);
        let event = NavigationEvent::parse(&moves.next().unwrap()).unwrap();
        let NavigationEvent::MouseMove { x, y, .. } = event else {
            panic!("{event:?} is no move");
        };
        assert_eq!((x, y), centre(MARK), "{direction}");
    }
}
