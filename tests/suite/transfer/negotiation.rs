// SPDX-License-Identifier: MPL-2.0

//! What the elements accept, when they pass buffers through, and what they say of themselves.

use gst::prelude::*;

use super::raw::Picture;
use super::{round_trip, uploader};
use crate::support::{self, Chain, caps, stat};

#[test]
fn buffers_pass_through_when_both_sides_agree() {
    support::init();
    let host = caps::host("NV12", 64, 48);
    let (device, info) = (caps::on_device(&host), caps::info(&host));
    let in_host = Picture::noise(&info, &mut support::rng()).plain(&info);
    let on_device = uploader(&host).process(in_host.clone());
    let cases = [("rscudaupload", &host, &in_host), ("rscudadownload", &host, &in_host)].into_iter().chain(
        ["rscudaupload", "rscudadownload", "rscudaconvert", "rscudascale"].map(|name| (name, &device, &on_device)),
    );
    for (name, caps, input) in cases {
        let mut chain = Chain::new(&format!("{name} name=it"), caps, caps);
        assert_eq!(chain.process(input.clone()).peek_memory(0).as_ptr(), input.peek_memory(0).as_ptr(), "{name}");
        assert_eq!(["frames", "bytes"].map(|counter| stat(&chain.element("it"), counter)), [1, 0], "{name}");
    }
}

#[test]
fn offered_caps_lie_within_the_filter_and_lose_the_texture_target() {
    support::init();
    let filter: gst::Caps = "video/x-raw(memory:CUDAMemory),format={RGBA,NV12},width=[16,64];\
                             video/x-raw,format=I420,height=32"
        .parse()
        .unwrap();
    for name in ["rscudaupload", "rscudadownload", "rscudaconvert", "rscudascale"] {
        for pad in gst::ElementFactory::make(name).build().unwrap().pads() {
            let offered = pad.query_caps(Some(&filter));
            assert!(!offered.is_empty() && offered.is_subset(&filter), "{name}: {offered}");
        }
    }
    let gl = "capsfilter caps=video/x-raw(memory:GLMemory),format=RGBA,texture-target=2D ! rscudaupload";
    let bin = gst::parse::bin_from_description(gl, true).unwrap();
    let offered = bin.static_pad("src").unwrap().query_caps(None);
    assert!(!offered.is_empty() && offered.iter().all(|fields| !fields.has_field("texture-target")), "{offered}");
}

#[test]
fn the_common_properties_have_their_defaults_and_keep_their_values() {
    support::init();
    for name in ["rscudaupload", "rscudadownload", "rscudaconvert", "rscudaconvertscale", "rscudascale"] {
        let element = gst::ElementFactory::make(name).build().unwrap();
        let numbers = || ["cuda-device-id", "stream-priority"].map(|name| element.property::<i32>(name));
        assert_eq!((numbers(), element.property("profiling"), stat(&element, "frames")), ([-1, 0], false, 0));
        element.set_properties(&[("cuda-device-id", &3), ("stream-priority", &-2), ("profiling", &true)]);
        assert_eq!((numbers(), element.property("profiling")), ([3, -2], true));
    }
}

#[test]
fn stats_count_frames_and_bytes_and_time_only_when_profiling() {
    support::init();
    let caps = caps::host("RGBA", 640, 360);
    let info = caps::info(&caps);
    let (mut chain, picture) = (round_trip(&caps), Picture::noise(&info, &mut support::rng()));
    let elements = ["upload", "download"].map(|name| chain.element(name));
    for (profiling, frames) in [(false, 3), (true, 6)] {
        elements.iter().for_each(|element| element.set_property("profiling", profiling));
        (0..3).for_each(|_| assert_eq!(Picture::read(&chain.process(picture.plain(&info)), &info), picture));
        for element in &elements {
            assert_eq!([stat(element, "frames"), stat(element, "bytes")], [frames, frames * info.size() as u64]);
            assert_eq!(stat(element, "gpu-time") > 0, profiling);
        }
    }
}

#[test]
fn any_stream_priority_works() {
    support::init();
    let caps = caps::host("RGBA", 8, 8);
    let info = caps::info(&caps);
    let picture = Picture::noise(&info, &mut support::rng());
    for priority in [i32::MIN, -1, i32::MAX] {
        let mut chain = Chain::new(&format!("rscudaupload stream-priority={priority}"), &caps, &caps::on_device(&caps));
        assert_eq!(Picture::read(&chain.process(picture.plain(&info)), &info), picture);
    }
}
