// SPDX-License-Identifier: MPL-2.0

//! Which frames are written in place, which are copied, and which pass through.

use gst::prelude::*;
use gstrscuda::api::Context;

use super::{assert_drawn, drawing, overlay};
use crate::support::driver::{MAP_CUDA, mapped};
use crate::support::overlays::add_region;
use crate::support::{self, Frame, caps, stat};

#[test]
fn a_frame_that_others_can_see_is_copied() {
    support::init();
    let (mut rng, host) = (support::rng(), caps::host("RGBA", 128, 8));
    let (mut chain, frame) =
        (overlay("conceal=fill draw-regions=false", &host), Frame::noise(&caps::info(&host), &mut rng));
    let mut exact = drawing(&frame);
    exact.over([2, 1, 50, 5], |_, _| [0.0, 0.0, 0.0, 1.0]);
    for way in ["the buffer is shared", "its memory is shared", "read-only", "foreign", "on the host"] {
        let own = if way == "on the host" { frame.to_buffer() } else { frame.to_device_buffer() };
        let address = mapped(own.peek_memory(0), gst::ffi::GST_MAP_READ | MAP_CUDA, |address| address).unwrap();
        if way == "read-only" {
            // SAFETY: nobody else has the memory, and its flags are plain data.
            unsafe { (*own.peek_memory(0).as_mut_ptr()).mini_object.flags |= gst::ffi::GST_MEMORY_FLAG_READONLY };
        }
        // A reference to a memory, unlike a buffer that holds it, does not make it shared.
        let memory = own.memory(0).unwrap();
        let (mut buffer, kept) = match way {
            "its memory is shared" => (own.copy(), Some(own)),
            "foreign" => {
                let (context, planes) = (Context::primary(0).unwrap(), [(address, 512)]);
                // SAFETY: `memory` keeps the frame, and nothing writes it unless the test fails.
                let foreign =
                    unsafe { context.wrap(&caps::on_device(&host), &planes, std::ptr::null_mut(), memory.clone()) };
                (foreign.unwrap(), Some(own))
            }
            _ => (own, None),
        };
        add_region(&mut buffer, [2, 1, 50, 5], "face", None, None);
        buffer.make_mut().set_pts(gst::ClockTime::SECOND);
        let kept = if way == "the buffer is shared" { Some(buffer.clone()) } else { kept };

        let output = chain.process(buffer);
        assert_drawn(&chain.read(&output), &exact, way);
        assert_eq!(output.pts(), Some(gst::ClockTime::SECOND));
        assert_eq!(output.iter_meta::<gst_video::VideoRegionOfInterestMeta>().count(), 1);
        assert!(memory.map_readable().unwrap()[..frame.bytes.len()] == frame.bytes, "{way}, and yet it has changed");
        drop(kept);
    }
}

#[test]
fn a_frame_with_nothing_to_draw_passes_through() {
    support::init();
    let host = caps::host("NV12", 32, 16);
    let mut chain = overlay("", &host);
    let [plain, mut outside, mut unwanted] = [(); 3].map(|()| Frame::zeroed(&caps::info(&host)).to_device_buffer());
    for area in [[32, 0, 5, 5], [4, 4, 0, 9], [-9, -9, 9, 9], [i32::MAX, i32::MAX, -1, -1]] {
        add_region(&mut outside, area, "gone", Some(0.5), Some(1));
    }
    add_region(&mut unwanted, [1, 1, 9, 9], "car", None, None);
    for (n, buffer) in [plain, outside, gst::Buffer::new(), unwanted].into_iter().enumerate() {
        chain.element("drawer").set_property("draw-regions", n < 3);
        assert_eq!(chain.process(buffer.clone()).as_ptr(), buffer.as_ptr());
    }
    assert_eq!(["compose", "bytes"].map(|name| stat(&chain.element("drawer"), name)), [0, 0]);
}
