// SPDX-License-Identifier: MPL-2.0

//! Bayer frames through the uploader and the downloader.

use gst::prelude::*;
use gst_video::VideoFormat;

use crate::support::{self, Chain, caps, stat};
use crate::transfer::raw::{Arrangement, Picture};

const THROUGH: &str = "rscudaupload name=upload ! video/x-bayer(memory:CUDAMemory) ! rscudadownload";

fn round_trip(caps: &gst::Caps) -> Chain {
    Chain::new(THROUGH, caps, caps)
}

/// The running GStreamer need not know them: they are only names.
pub fn formats() -> Vec<String> {
    let depths = ["", "10le", "10be", "12le", "12be", "14le", "14be", "16le", "16be"];
    depths.iter().flat_map(|depth| ["bggr", "gbrg", "grbg", "rggb"].map(|order| format!("{order}{depth}"))).collect()
}

pub fn bayer(format: &str, width: u32, height: u32) -> gst::Caps {
    let mut caps = caps::host(format, width, height);
    caps.make_mut().structure_mut(0).unwrap().set_name("video/x-bayer");
    caps
}

/// The grey frame with the same samples, and the stride that `bayer2rgb` takes it to have.
pub fn as_grey(format: &str, width: u32, height: u32) -> (gst_video::VideoInfo, usize) {
    let (name, bytes) = match &format[format.len() - 2..] {
        "le" => ("GRAY16_LE", 2),
        "be" => ("GRAY16_BE", 2),
        _ => ("GRAY8", 1),
    };
    (caps::info(&caps::host(name, width, height)), width.next_multiple_of(4) as usize * bytes)
}

fn rows(stride: usize, height: u32) -> Arrangement {
    Arrangement { offsets: [0; 4], strides: [stride as i32, 0, 0, 0], size: stride * height as usize, cuts: Vec::new() }
}

/// With no meta.
pub fn with_stride(picture: &Picture, info: &gst_video::VideoInfo, stride: usize) -> gst::Buffer {
    let mut buffer = picture.arranged(info, &rows(stride, info.height()));
    buffer.make_mut().meta_mut::<gst_video::VideoMeta>().unwrap().remove().unwrap();
    buffer
}

#[test]
fn every_format_comes_back_from_every_layout() {
    support::init();
    let mut rng = support::rng();
    for format in formats() {
        let (width, height) = (rng.u32(1..70), rng.u32(1..9));
        let ((info, standard), mut chain) =
            (as_grey(&format, width, height), round_trip(&bayer(&format, width, height)));
        let picture = Picture::noise(&info, &mut rng);
        let tight = support::row_bytes(&info, 0);
        let mut inputs = [standard, tight, tight.next_multiple_of(4), tight.next_multiple_of(64)]
            .map(|stride| with_stride(&picture, &info, stride))
            .to_vec();
        inputs.push(picture.arranged(&info, &Arrangement::ragged(&info, rng.bool(), &mut rng)));
        // As `v4l2src` and `libcamerasrc` describe them.
        for (stride, planes) in [(tight, 0), (tight + 3, 1)] {
            inputs.push(with_stride(&picture, &info, stride));
            rows(stride, height).describe(
                inputs.last_mut().unwrap().make_mut(),
                VideoFormat::Encoded,
                [width, height],
                planes,
            );
        }
        for (index, input) in inputs.into_iter().enumerate() {
            let output = chain.process(input);
            assert!(output.size() == standard * height as usize && output.meta::<gst_video::VideoMeta>().is_none());
            let got = Picture::gather(&output.map_readable().unwrap(), &info, &rows(standard, height));
            assert_eq!(got, picture, "{format} {width}x{height}, layout {index}");
        }
    }
}

/// A mosaic of 200x150 in a buffer of `size` bytes with no meta, or the error, against the same with no padding.
fn demosaic_padded(ahead: &str, property: u32, stride: usize, size: usize) -> Result<(), String> {
    let ((info, standard), mosaic) = (as_grey("rggb", 200, 150), bayer("rggb", 200, 150));
    let input = if ahead.is_empty() { caps::on_device(&mosaic) } else { mosaic };
    let mut chain = Chain::new(&format!("{ahead} rscudadebayer name=it ! rscudadownload"), &input, &caps::open(""));
    let picture = Picture::noise(&info, &mut support::rng());
    let expected = chain.process_and_read(with_stride(&picture, &info, standard));
    let mut bytes = with_stride(&picture, &info, stride).map_readable().unwrap().to_vec();
    bytes.resize(size, 0x55);
    chain.element("it").set_property("stride", property);
    chain.harness.push(gst::Buffer::from_slice(bytes)).map_err(|_| chain.complaints())?;
    let output = chain.pull();
    chain.read(&output).assert_same_picture(&expected, &format!("a stride of {stride} in {size} bytes"));
    Ok(())
}

#[test]
fn padding_after_the_rows_gives_the_right_picture_or_asks_for_the_stride() {
    support::init();
    // With whether the size leaves only one stride.
    for (stride, size, is_plain) in [
        (256, 256 * 150, true),
        (200, 200 * 152, true),
        (256, 256 * 151, true),
        (230, 230 * 150, true),
        (256, 40960, false),
        (256, 256 * 175, false),
        (200, 32768, false),
    ] {
        for ahead in ["rscudaupload !", ""] {
            match demosaic_padded(ahead, 0, stride, size) {
                Ok(()) => assert!(is_plain, "{size}"),
                Err(said) => assert!(!is_plain && said.contains("set cudadebayer's stride"), "{size}: {said}"),
            }
            assert_eq!(demosaic_padded(ahead, stride as u32, stride, size), Ok(()));
        }
    }
    assert_eq!(demosaic_padded("rscudaupload ! queue ! tee !", 200, 200, 256 * 150), Ok(()));
    let said = demosaic_padded("rscudaupload !", 100, 200, 200 * 150).unwrap_err();
    assert!(said.contains("by cudadebayer's stride, plane 0 has a stride of 100 bytes, but a row takes 200"), "{said}");
}

#[test]
fn a_short_buffer_is_refused_with_its_numbers() {
    support::init();
    let mut chain = round_trip(&bayer("rggb12le", 64, 48));
    assert!(chain.harness.push(gst::Buffer::with_size(64 * 48).unwrap()).is_err());
    assert!(chain.complaints().contains("3072 bytes, but by the caps plane 0 has 48 rows of 128 bytes"));
}

#[test]
fn gstreamers_own_elements_take_the_pinned_pool_and_the_download() {
    support::init();
    if !support::require("bayer2rgb") {
        return;
    }
    let (input, output) = (caps::host("ARGB", 70, 10), caps::host("RGBx", 70, 10));
    let source = support::Frame::noise(&caps::info(&input), &mut support::rng());
    let [(plain, _), (moved, chain)] = ["identity", THROUGH].map(|middle| {
        let launch = format!("rgb2bayer ! video/x-bayer,format=grbg ! {middle} ! bayer2rgb");
        let mut chain = Chain::new(&launch, &input, &output);
        (chain.process_frame(&source), chain)
    });
    moved.assert_same_picture(&plain, "through the device");
    assert_eq!(["bytes", "staged"].map(|counter| stat(&chain.element("upload"), counter)), [700, 0]);
}
