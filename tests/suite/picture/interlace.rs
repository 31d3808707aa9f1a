// SPDX-License-Identifier: MPL-2.0

//! Fields.

use gst_video::VideoBufferFlags;
use gst_video::prelude::*;

use super::case::Case;
use super::tally::{Tally, assert_right};
use crate::reference::Rect;
use crate::support;

#[test]
fn fields_never_mix_and_keep_their_order() {
    support::init();
    let field = |c: usize, y: usize| [[50.0, 90.0, 200.0], [210.0, 170.0, 60.0]][y % 2][c];
    let whole = Rect::new(0, 0, 16, 32);
    for (to, height, crop, properties) in [
        ("Y444", 32, whole, ""),
        ("NV12", 12, whole, "method=lanczos"),
        ("YUY2", 76, whole, "method=catrom"),
        ("NV12", 16, whole, "method=nearest-neighbour"),
        ("NV12", 16, whole, "antialias=false"),
        ("NV12", 32, whole, "video-direction=vert"),
        ("Y444", 20, Rect::new(0, 3, 16, 20), ""),
    ] {
        let case = Case::new("I420", (16, 32), to, (16, height))
            .interlaced("interleaved")
            .cropped(crop)
            .set(properties)
            .set("add-borders=false");
        for (c, plane) in case.run_on(|c, _, y| field(c, y)).planes.iter().enumerate() {
            assert!((0..plane.height).all(|y| plane.at(1, y) == field(c, y)), "{case}");
        }
    }
}

#[test]
fn mixed_streams_follow_each_buffers_flag() {
    support::init();
    let mut rng = support::rng();
    for size in [(32, 24), (24, 18)] {
        let progressive = Case::new("NV12", (32, 24), "RGBA", size);
        let interlaced = progressive.clone().interlaced("interleaved");
        let mut chain = progressive.clone().interlaced("mixed").chain();
        let fields = VideoBufferFlags::INTERLACED | VideoBufferFlags::TFF;
        for flags in [fields, VideoBufferFlags::empty(), fields] {
            let case = if flags.is_empty() { &progressive } else { &interlaced };
            let source = case.noise(&mut rng);
            let mut buffer = source.to_buffer();
            buffer.make_mut().set_video_flags(flags);
            let output = chain.process(buffer);
            assert_eq!(output.video_flags() & fields, flags);
            assert_right(case, &source, &chain.read(&output));
        }
    }
}

#[test]
fn short_frames_borders_and_dither() {
    support::init();
    let (mut rng, mut tally) = (support::rng(), Tally::default());
    for case in [
        Case::unscaled("NV12", "RGBA", (8, 2)),
        Case::unscaled("NV12", "RGBA", (8, 3)),
        Case::unscaled("NV12", "RGBA", (8, 4)),
        Case::unscaled("NV12", "RGBA", (8, 6)),
        Case::new("NV12", (32, 18), "NV12", (40, 40)),
        Case::unscaled("P010_10LE", "NV12", (24, 36)).set("dither=bayer"),
    ] {
        tally.noise(&case.interlaced("interleaved"), &mut rng);
    }
    tally.finish();
}
