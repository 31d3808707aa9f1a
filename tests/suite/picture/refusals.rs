// SPDX-License-Identifier: MPL-2.0

//! What cannot be done is refused with its reason, and never relabelled.

use gst_video::VideoCropMeta;

use super::case::Case;
use crate::support::{self, Chain, Frame, caps};

/// Pushes a frame that must not negotiate, and returns what the bus was told.
fn refusal(element: &str, case: &Case) -> String {
    let launch = format!("{element} {}", case.properties);
    let [input, output] = [&case.input, &case.output].map(caps::on_device);
    let mut chain = Chain::new(&launch, &input, &output);
    let buffer = Frame::zeroed(&case.source_info()).to_device_buffer();
    assert_eq!(chain.harness.push(buffer), Err(gst::FlowError::NotNegotiated), "{case}");
    assert_eq!(chain.harness.buffers_received(), 0);
    chain.complaints().to_lowercase()
}

#[test]
fn a_quarter_turn_of_interlaced_video() {
    support::init();
    for mode in ["interleaved", "mixed"] {
        let case = Case::unscaled("NV12", "NV12", (16, 16)).interlaced(mode);
        let reason = refusal("rscudaconvert", &case.set("video-direction=90r"));
        assert!(reason.contains("interlaced") && reason.contains("turn"), "{reason}");
    }
}

#[test]
fn separate_fields() {
    support::init();
    let case = Case::unscaled("NV12", "RGBA", (16, 16)).interlaced("fields");
    let reason = refusal("rscudaconvert", &case);
    assert!(reason.contains("field"), "{reason}");
}

#[test]
fn deinterlacing() {
    support::init();
    let case = Case::unscaled("NV12", "RGBA", (16, 16));
    let case = case.fields("interlace-mode=interleaved", "interlace-mode=progressive");
    refusal("rscudaconvert", &case);
}

#[test]
fn an_unlisted_format() {
    support::init();
    refusal("rscudaconvert", &Case::unscaled("YUV9", "RGBA", (16, 16)));
    refusal("rscudaconvert", &Case::unscaled("RGBA", "YUV9", (16, 16)));
}

#[test]
fn the_scaler_changes_neither_format_nor_colorimetry() {
    support::init();
    let to = |format| Case::new("NV12", (16, 16), format, (8, 8));
    refusal("rscudascale", &to("RGBA"));
    refusal("rscudascale", &to("NV12").colorimetry("bt601", "bt709"));
}

#[test]
fn a_crop_that_leaves_the_frame_reads_nothing_outside_it() {
    support::init();
    let case = Case::new("GRAY8", (16, 16), "GRAY8", (8, 8)).set("add-borders=false");
    for rect in [(8, 8, 16, 16), (40, 0, 4, 4), (0, 0, 0, 0), (u32::MAX, 0, 2, 2)] {
        let mut chain = case.chain_from(&caps::on_device(&case.input));
        let mut buffer = case.paint(|_, _, _| 77.0).to_device_buffer();
        VideoCropMeta::add(buffer.make_mut(), rect);
        if chain.harness.push(buffer).is_ok() {
            let buffer = chain.pull();
            let output = chain.read(&buffer);
            assert!((0..8).all(|y| output.row(0, y) == [77; 8]), "{rect:?}");
        } else {
            assert!(chain.complaints().contains("crop"), "{rect:?}");
        }
    }
}
