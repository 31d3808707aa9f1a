// SPDX-License-Identifier: MPL-2.0

//! The rectangles of overlay-composition metas.

use gst_video::{VideoCropMeta, VideoOverlayCompositionMeta};

use super::{assert_drawn, colour_of, drawing, overlay, pixel, refusal, shares};
use crate::picture::table;
use crate::reference::{self, Options, Rect, Samples};
use crate::support::overlays::{add_region, attach, bgra, rectangle};
use crate::support::{self, Frame, Layout, caps, stat};

/// Where chroma is subsampled, a rectangle has one colour, so that the result does not depend on its siting.
#[test]
fn every_format_is_drawn_on_in_place() {
    support::init();
    let (mut rng, colour) = (support::rng(), colour_of("box", None));
    for (format, unit) in table::formats().into_iter().flat_map(|format| [(format, 16), (format, 1)]) {
        let plain = caps::host(format, rng.u32(65..80), rng.u32(33..40));
        let caps = caps::with(&plain, &table::colour_fields(&mut rng, format));
        let (info, mut chain) = (caps::info(&caps), overlay("draw-labels=false line-width=3", &caps));
        let frame = Frame::noise(&info, &mut rng).with_layout(Layout::ragged(&info, unit, &mut rng), &mut rng);
        let (mut buffer, mut exact) = (frame.to_device_buffer(), drawing(&frame));
        let area = [rng.i32(0..10), 1, 55, 31];
        add_region(&mut buffer, area, "box", None, None);
        exact.outline(area, 3, colour);

        for premultiplied in [false, true] {
            let (size, flat) = ([rng.u32(1..50), rng.u32(1..30)], [(); 3].map(|()| if rng.bool() { 255 } else { 0 }));
            let pixels = bgra(size, |_, _| {
                let alpha = [1, 255, rng.u8(1..)][rng.usize(..3)];
                let [r, g, b] = if info.is_yuv() && info.format_info().w_sub()[1] > 0 {
                    flat
                } else {
                    [(); 3].map(|()| rng.u8(..))
                };
                let weigh =
                    |code: u8| if premultiplied { (u32::from(code) * u32::from(alpha) / 255) as u8 } else { code };
                [weigh(r), weigh(g), weigh(b), alpha]
            });
            let area = [rng.i32(-10..60), rng.i32(-10..30), size[0] as i32, size[1] as i32];
            let (mut rectangle, global) = (rectangle(&pixels, area, premultiplied), rng.choice([1.0, 0.375]).unwrap());
            rectangle.get_mut().unwrap().set_global_alpha(global);
            attach(&mut buffer, [&rectangle]);
            exact.over(area, |x, y| {
                let [b, g, r, alpha] = shares(pixel(&pixels, x, y));
                let gain = if premultiplied { alpha.recip() } else { 1.0 };
                [r * gain, g * gain, b * gain, alpha * f64::from(global)]
            });
        }
        let (before, address) = (Frame::from_buffer(&buffer, &info), buffer.as_ptr());
        let output = chain.process(buffer);
        assert_eq!(output.as_ptr(), address, "{format} was copied");
        assert!(output.meta::<VideoOverlayCompositionMeta>().is_none());
        let after = chain.read(&output);
        assert_drawn(&after, &exact, &format!("{caps}, in units of {unit}"));
        assert!(after.padding() == before.padding(), "{format}: bytes outside the picture have changed");
    }
}

#[test]
fn rectangles_of_either_format_and_any_layout_are_scaled_to_their_render_size() {
    support::init();
    let (mut rng, caps) = (support::rng(), caps::host("RGBx", 90, 70));
    let mut chain = overlay("", &caps);
    // The last is large enough to go through pinned memory.
    for (format, [width, height], area) in [
        ("BGRA", [9, 7], [-11, 5, 61, 80]),
        ("BGRA", [101, 50], [40, -3, 33, 21]),
        ("AYUV", [20, 9], [7, 9, 20, 9]),
        ("BGRA", [600, 450], [3, 2, 60, 45]),
    ] {
        let own =
            caps::with(&caps::host(format, width, height), if format == "AYUV" { "colorimetry=bt709" } else { "" });
        let (info, frame) = (caps::info(&own), Frame::noise(&caps::info(&caps), &mut rng));
        let pixels = Frame::noise(&info, &mut rng).with_layout(Layout::ragged(&info, 1, &mut rng), &mut rng);
        let mut buffer = frame.to_device_buffer();
        attach(&mut buffer, [&rectangle(&pixels, area, false)]);

        let (to, options) = (caps::host("RGBA", area[2] as u32, area[3] as u32), Options::parse("add-borders=false"));
        let scaled = reference::convert(&Samples::read(&pixels), Rect::whole(&info), &own, &caps::info(&to), &options);
        let mut exact = drawing(&frame);
        exact.over(area, |x, y| std::array::from_fn(|c| scaled.planes[c].at(x, y) / 255.0));
        assert_drawn(&chain.process_and_read(buffer), &exact, &format!("{own} at {area:?}"));
    }
}

#[test]
fn a_yuv_rectangle_keeps_its_codes_on_sd_and_hd_video() {
    support::init();
    // GStreamer weights every byte by alpha: these are 100, 200 and 50 at a fifth.
    for (premultiplied, bytes) in [(false, [51, 100, 200, 50]), (true, [51, 20, 40, 10])] {
        for colorimetry in ["bt601", "bt709"] {
            let caps = caps::with(&caps::host("Y444", 4, 4), &format!("colorimetry={colorimetry}"));
            let mut pixels = Frame::zeroed(&caps::info(&caps::host("AYUV", 1, 1)));
            pixels.bytes = bytes.into();
            let mut buffer = Frame::zeroed(&caps::info(&caps)).to_device_buffer();
            attach(&mut buffer, [&rectangle(&pixels, [0, 0, 4, 4], premultiplied)]);
            let samples = Samples::read(&overlay("", &caps).process_and_read(buffer));
            assert_eq!([0, 1, 2].map(|c| samples.planes[c].at(2, 2)), [20.0, 40.0, 10.0], "{colorimetry}");
        }
    }
}

#[test]
fn white_is_203_nits_on_hdr() {
    support::init();
    // BT.2408: 58% of PQ's range, and 75% of HLG's.
    for (colorimetry, code) in [("bt2100-pq", 573.0), ("bt2100-hlg", 721.0)] {
        let caps = caps::with(&caps::host("P010_10LE", 16, 16), &format!("colorimetry={colorimetry}"));
        let mut chain = overlay("", &caps);
        let mut buffer = Frame::zeroed(&caps::info(&caps)).to_device_buffer();
        attach(&mut buffer, [&rectangle(&bgra([8, 8], |_, _| [255; 4]), [4, 4, 8, 8], true)]);
        let samples = Samples::read(&chain.process_and_read(buffer));
        assert_eq!([(0, 8), (1, 4), (2, 4)].map(|(c, at)| samples.planes[c].at(at, at)), [code, 512.0, 512.0]);
    }
}

#[test]
fn pixels_that_stay_the_same_are_uploaded_once() {
    support::init();
    const BYTES: u64 = 24 * 8 * 4;
    let caps = caps::host("RGBA", 32, 16);
    let (mut chain, black) = (overlay("", &caps), Frame::zeroed(&caps::info(&caps)));
    let [red, blue] = [[255, 0, 0, 255], [0, 0, 255, 255]].map(|colour| bgra([24, 8], |_, _| colour));
    let still = rectangle(&red, [0, 0, 24, 8], true);
    let mut faded = rectangle(&red, [1, 1, 24, 8], true);
    faded.get_mut().unwrap().set_global_alpha(0.2);
    let changed = rectangle(&blue, [0, 0, 24, 8], true);
    for (rectangle, uploads, shown) in [
        (&still, 1, [255, 0, 0, 255]),
        (&still, 0, [255, 0, 0, 255]),
        (&faded, 0, [255, 0, 0, 51]),
        (&changed, 1, [0, 0, 255, 255]),
        (&changed, 0, [0, 0, 255, 255]),
    ] {
        let (mut buffer, before) = (black.to_device_buffer(), stat(&chain.element("drawer"), "bytes"));
        attach(&mut buffer, [rectangle]);
        assert_eq!(pixel(&chain.process_and_read(buffer), 4, 4), shown);
        // The kernel reads them too.
        assert_eq!(stat(&chain.element("drawer"), "bytes") - before, (uploads + 1) * BYTES);
    }
}

#[test]
fn an_overlay_counts_from_a_crop_that_was_there_before_it() {
    support::init();
    let (whole, white) = (caps::info(&caps::host("RGBA", 32, 32)), bgra([2, 2], |_, _| [255; 4]));
    let mut chain = overlay("", &caps::host("RGBA", 16, 16));
    let (mut buffer, mut exact) = (Frame::zeroed(&whole).to_device_buffer(), drawing(&Frame::zeroed(&whole)));
    attach(&mut buffer, [&rectangle(&white, [11, 12, 2, 2], false)]);
    VideoCropMeta::add(buffer.make_mut(), (10, 8, 16, 16));
    attach(&mut buffer, [&rectangle(&white, [11, 12, 2, 2], false)]);
    [[11, 12, 2, 2], [21, 20, 2, 2]].into_iter().for_each(|area| exact.over(area, |_, _| [1.0; 4]));
    // Once in place, and once in a copy, which must keep the crop.
    for buffer in [buffer.copy_deep().unwrap(), buffer.clone()] {
        let output = chain.process(buffer);
        assert_eq!(output.meta::<VideoCropMeta>().unwrap().rect(), (10, 8, 16, 16));
        assert_drawn(&Frame::from_buffer(&output, &whole), &exact, "a cropped frame");
    }
}

#[test]
fn absurd_rectangles_are_clipped_or_skipped() {
    support::init();
    let (mut rng, caps) = (support::rng(), caps::host("NV12", 34, 18));
    let (mut chain, green) = (overlay("", &caps), bgra([3, 2], |_, _| [0, 255, 0, 255]));
    let frame = Frame::noise(&caps::info(&caps), &mut rng);
    // A size of -1 is the largest there is.
    for (area, covered) in [
        ([i32::MAX, i32::MAX, -1, -1], [0; 4]),
        ([i32::MIN, 0, i32::MAX, 9], [0; 4]),
        ([34, 0, 5, 5], [0; 4]),
        ([-5, -5, 5, 5], [0; 4]),
        ([i32::MIN, i32::MIN, -1, -1], [0, 0, 34, 18]),
        ([6, i32::MIN, i32::MAX, i32::MIN + 4], [6, 0, 28, 4]),
    ] {
        let (mut buffer, mut exact) = (frame.to_device_buffer(), drawing(&frame));
        attach(&mut buffer, [&rectangle(&green, area, false)]);
        exact.over(covered, |_, _| [0.0, 1.0, 0.0, 1.0]);
        assert_drawn(&chain.process_and_read(buffer), &exact, &format!("{area:?}"));
    }
}

#[test]
fn rectangles_past_the_limits_are_refused() {
    support::init();
    let caps = caps::host("RGBA", 64, 64);
    let (mut chain, black) = (overlay("", &caps), Frame::zeroed(&caps::info(&caps)));
    let (white, mut buffer) = (bgra([1, 1], |_, _| [255; 4]), black.to_device_buffer());
    let dots: Vec<_> = (0..4097).map(|n| rectangle(&white, [n % 64, n / 64, 1, 1], false)).collect();
    attach(&mut buffer, &dots);
    assert!(refusal(&mut chain, buffer).contains("4097 rectangles, but the limit is 4096"));

    let mut buffer = black.to_device_buffer();
    attach(&mut buffer, [&rectangle(&bgra([16385, 1], |_, _| [255; 4]), [0, 0, 9, 9], false)]);
    assert!(refusal(&mut chain, buffer).contains("in an overlay's rectangle, the frame is 16385x1"));

    let (mut buffer, mut short) = (black.to_device_buffer(), bgra([4, 4], |_, _| [255; 4]));
    short.layout.strides[0] = 64;
    attach(&mut buffer, [&rectangle(&short, [0, 0, 4, 4], false)]);
    assert!(refusal(&mut chain, buffer).contains("in an overlay's rectangle, the buffer has 64 bytes"));
}
