// SPDX-License-Identifier: MPL-2.0

//! DMABuf frames, in memory that a descriptor backs.

use std::io::Write;

use gst::prelude::*;
use gst_allocators::prelude::*;
use gst_video::VideoFormat;

use crate::support::{self, Chain, caps, stat};
use crate::transfer::raw::{Arrangement, Picture};

fn dmabuf(fields: &gst::Caps) -> gst::Caps {
    let mut caps = fields.clone();
    caps.make_mut().set_features_simple(Some(gst::CapsFeatures::new(["memory:DMABuf"])));
    caps
}

/// The same memories and meta, each memory behind a descriptor.
fn exported(
    buffer: &gst::Buffer,
    info: &gst_video::VideoInfo,
    layout: &Arrangement,
    format: VideoFormat,
) -> gst::Buffer {
    let mut exported = gst::Buffer::new();
    for memory in buffer.iter_memories() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&memory.map_readable().unwrap()).unwrap();
        // SAFETY: the descriptor is ours to give, and the file has that size.
        let memory = unsafe { gst_allocators::DmaBufAllocator::new().alloc_dmabuf(file, memory.size()) };
        exported.make_mut().append_memory(memory.unwrap());
    }
    layout.describe(exported.make_mut(), format, [info.width(), info.height()], info.n_planes());
    exported
}

#[test]
fn linear_frames_are_uploaded_under_both_kinds_of_caps() {
    support::init();
    let mut rng = support::rng();
    for (fourcc, format) in [("NV12", "NV12"), ("YUYV", "YUY2"), ("YU12", "I420"), ("XR24", "BGRx"), ("R8  ", "GRAY8")]
    {
        let host = caps::with(&caps::host(format, 66, 10), "interlace-mode=progressive");
        let drm = caps::with(&host, &format!("format=DMA_DRM,drm-format=(string)\"{fourcc}\""));
        let (info, in_drm_metas) = (caps::info(&host), VideoFormat::from_string("DMA_DRM"));
        let mut cases = vec![(&host, info.format()), (&drm, info.format())];
        cases.extend((in_drm_metas != VideoFormat::Unknown).then_some((&drm, in_drm_metas)));
        for (fields, in_meta) in cases {
            let mut chain = Chain::new("rscudaupload name=upload", &dmabuf(fields), &gst::Caps::new_any());
            for layout in [Arrangement::standard(&info), Arrangement::ragged(&info, false, &mut rng)] {
                let picture = Picture::noise(&info, &mut rng);
                let output = chain.process(exported(&picture.arranged(&info, &layout), &info, &layout, in_meta));
                assert_eq!(Picture::read(&output, &info), picture, "{fields}");
            }
            assert_eq!(chain.output_caps(), caps::on_device(&host));
            assert_eq!(["staged", "through-host"].map(|counter| stat(&chain.element("upload"), counter)), [2, 0]);
        }
    }
}

#[test]
fn the_fourccs_are_gstreamers() {
    support::init_bare();
    // SAFETY: the library is loaded already, and the function has had this signature since 1.24.
    let (video, upload) = (unsafe { libloading::Library::new("libgstvideo-1.0.so.0") }.unwrap(), "rscudaupload");
    // SAFETY: as above.
    let Ok(to_format) = (unsafe { video.get::<extern "C" fn(u32) -> i32>("gst_video_dma_drm_fourcc_to_format") })
    else {
        return support::skip("GStreamer has no table of fourccs before 1.24");
    };
    let mut compared = 0;
    for format in VideoFormat::iter_raw() {
        let launch = format!("{upload} ! capsfilter caps=video/x-raw(memory:CUDAMemory),format={format}");
        let offered =
            gst::parse::bin_from_description(&launch, true).unwrap().static_pad("sink").unwrap().query_caps(None);
        let Some(name) = offered.iter().find_map(|fields| fields.get::<&str>("drm-format").ok()) else { continue };
        let code =
            u32::from_le_bytes(name.as_bytes()[..4].try_into().unwrap()) | u32::from(name.ends_with("_BE")) << 31;
        if to_format(code) != 0 {
            assert_eq!(to_format(code), gst::glib::translate::IntoGlib::into_glib(format), "{name}");
            compared += 1;
        }
    }
    assert!(compared >= 25, "{compared}");
}

#[test]
fn a_modifier_is_refused_in_negotiation() {
    support::init();
    for format in ["DMA_DRM", "NV12"] {
        let fields = format!("format={format},drm-format=NV12:0x0300000000606014");
        let tiled = dmabuf(&caps::with(&caps::host("NV12", 64, 48), &fields));
        let mut chain = Chain::new("rscudaupload", &tiled, &gst::Caps::new_any());
        assert!(!chain.harness.srcpad().unwrap().peer_query_accept_caps(&tiled));
        assert_eq!(chain.harness.push(gst::Buffer::with_size(4608).unwrap()), Err(gst::FlowError::NotNegotiated));
        assert_eq!(chain.harness.buffers_received(), 0);
    }
}

#[test]
fn a_producer_with_a_choice_is_offered_system_memory_first_and_no_modifier() {
    support::init();
    let offers: gst::Caps = "video/x-raw(memory:DMABuf),format=DMA_DRM,drm-format={NV12:0x0100000000000002,NV12};\
                             video/x-raw(memory:DMABuf),format=NV12;video/x-raw,format=NV12"
        .parse()
        .unwrap();
    let upload = gst::ElementFactory::make("rscudaupload").build().unwrap();
    let taken = upload.static_pad("sink").unwrap().query_caps(Some(&offers));
    assert!(taken.features(0).unwrap().contains("memory:SystemMemory"), "{taken}");
    let fourccs: Vec<_> = taken.iter().filter(|fields| fields.has_field("drm-format")).collect();
    assert!(fourccs.len() == 1 && fourccs[0].get("drm-format") == Ok("NV12"), "{taken}");
}
