// SPDX-License-Identifier: MPL-2.0

//! `cudakernel`, with the example's kernel and one that reports its argument.

use gst::prelude::*;

use super::assert_fails;
use crate::support::{self, Chain, caps, isolated, sim};
use crate::transfer::raw::Picture;
use crate::transfer::uploader;

const INVERT: &str = "tests/data/invert.ptx";

fn chain(properties: &str, host: &gst::Caps) -> Chain {
    let device = caps::on_device(host);
    Chain::new(&format!("rscudakernel name=it {properties}"), &device, &device)
}

fn inverted(picture: &Picture) -> Picture {
    Picture(picture.0.iter().map(|byte| !byte).collect())
}

fn assert_inverts(properties: &str, format: &str) {
    let host = caps::host(format, 67, 19);
    let info = caps::info(&host);
    let picture = Picture::noise(&info, &mut support::rng());
    let mut chain = Chain::new(&format!("rscudaupload ! rscudakernel {properties} ! rscudadownload"), &host, &host);
    for _ in 0..5 {
        assert_eq!(
            Picture::read(&chain.process(picture.plain(&info)), &info),
            inverted(&picture),
            "{properties} {format}"
        );
    }
}

#[test]
fn the_example_inverts_every_plane() {
    support::init();
    for (format, in_place) in [("NV12", true), ("NV12", false), ("A420", true), ("RGB", false), ("v210", true)] {
        assert_inverts(&format!("location={INVERT} in-place={in_place}"), format);
    }
}

#[test]
fn a_frame_is_changed_in_place_only_if_nobody_else_has_it() {
    support::init();
    let host = caps::host("NV12", 64, 48);
    let info = caps::info(&host);
    let picture = Picture::noise(&info, &mut support::rng());
    let (mut chain, mut upload) = (chain(&format!("location={INVERT}"), &host), uploader(&host));

    let own = upload.process(picture.plain(&info));
    let memory = own.peek_memory(0).as_ptr();
    let output = chain.process(own);
    assert_eq!((output.peek_memory(0).as_ptr(), Picture::read(&output, &info)), (memory, inverted(&picture)));

    for kept in [upload.process(picture.plain(&info)), picture.plain(&info)] {
        for shared in [kept.clone(), kept.copy()] {
            assert_eq!(Picture::read(&chain.process(shared), &info), inverted(&picture));
            assert_eq!(Picture::read(&kept, &info), picture);
        }
    }
}

#[test]
fn the_argument_has_the_frame_and_follows_the_properties() {
    support::init();
    let host = caps::host("I420", 66, 10);
    let (info, mut upload) = (caps::info(&host), uploader(&host));
    let mut chain = chain(&format!("location={INVERT}"), &host);
    let element = chain.element("it");
    let mut stamp = |pts: Option<u64>| {
        let mut input = gst::Buffer::with_size(info.size()).unwrap();
        input.make_mut().set_pts(pts.map(gst::ClockTime::from_nseconds));
        let output = chain.process(upload.process(input));
        assert_eq!(output.pts().map(gst::ClockTime::nseconds), pts);
        bytemuck::pod_read_unaligned::<[f32; 12]>(&Picture::read(&output, &info).0[..48])
    };
    stamp(None);
    element.set_property("location", "tests/data/stamp.ptx");
    assert_eq!(stamp(Some(1 << 40)), [1.0, 66.0, 10.0, 3.0, 2f32.powi(40), 33.0, 5.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
    element.set_property_from_str("parameters", "<3, -2.5e-1>");
    element.set_property("in-place", false);
    assert_eq!(stamp(None)[4..], [u64::MAX as f32, 33.0, 5.0, 0.0, 2.0, 3.0, -0.25, 0.0]);
    element.set_property("parameters", gst::Array::new(1..=63));
    assert_eq!(stamp(None)[8..], [63.0, 1.0, 2.0, 63.0]);
}

#[test]
fn a_frame_costs_one_launch_and_no_wait() {
    if !sim::require() {
        return;
    }
    isolated(|| {
        support::init();
        let host = caps::host("GRAY8", 32, 8);
        let (mut chain, input) = (chain(&format!("location={INVERT}"), &host), gst::Buffer::with_size(256).unwrap());
        let mut frame = chain.process(uploader(&host).process(input));
        let counts = || ["cuLaunchKernel", "cuLinkComplete", "cuMemAlloc", "cuMemcpy2DAsync"].map(sim::calls);
        let before = counts();
        sim::hold(true);
        for _ in 0..10 {
            frame = chain.process(frame);
        }
        sim::hold(false);
        assert_eq!(counts(), [before[0] + 10, before[1], before[2], before[3]]);
    });
}

#[test]
fn ptx_as_editors_save_it_runs() {
    support::init();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mein kernel ü.ptx");
    std::fs::write(&path, format!("\u{feff}{}", std::fs::read_to_string(INVERT).unwrap().replace('\n', "\r\n")))
        .unwrap();
    assert_inverts(&format!("location=\"{}\" function=invert", path.display()), "RGBA");
}

#[test]
fn a_fatbin_and_a_cubin_run() {
    support::init();
    if sim::present() {
        return support::skip("the simulator reads only PTX");
    }
    assert_inverts("location=tests/data/invert.fatbin", "NV12");
    if cudarc::driver::CudaContext::new(0).unwrap().compute_capability().unwrap() != (9, 0) {
        return support::skip("the cubin is for sm_90");
    }
    assert_inverts("location=tests/data/invert.cubin", "NV12");
}

#[test]
fn what_cannot_be_run_is_an_error_with_its_cause() {
    support::init();
    let folder = tempfile::tempdir().unwrap();
    let saved = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        format!("location={}", folder.path().join(name).display())
    };
    let cut = |name: &str| saved(name, &std::fs::read(format!("tests/data/{name}")).unwrap()[..1000]);
    let huge = saved("huge.ptx", b"");
    std::fs::File::create(folder.path().join("huge.ptx")).unwrap().set_len(255 << 20).unwrap();
    let many = format!("location={INVERT} parameters=\"<{}>\"", ["1"; 64].join(","));
    let other = ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry spin(.param .u64 time)\n{\nret;\n}\n";
    let mut cases = vec![
        (String::new(), vec!["location is not set"]),
        ("location=missing.ptx".into(), vec!["missing.ptx", "No such file"]),
        ("location=tests".into(), vec!["tests", "not a regular file"]),
        (saved("empty.ptx", b""), vec!["empty.ptx", "is empty"]),
        (
            format!("location={INVERT} function=revert"),
            vec!["`revert` of", INVERT, "CUDA_ERROR_NOT_FOUND", "extern \"C\""],
        ),
        (saved("prose.ptx", b"not a kernel\n"), vec!["prose.ptx", "The driver's log says"]),
        (saved("junk.ptx", b".version 6.0\n\xff"), vec!["line 2 is not ASCII"]),
        (huge, vec!["the limit is 67108864"]),
        (cut("invert.cubin"), vec!["shorter than its header says"]),
        (cut("invert.fatbin"), vec!["shorter than its header says"]),
        (many, vec!["parameters takes 0 to 63 numbers, but it has 64"]),
        (format!("location={INVERT} parameters=\"<1,nan>\""), vec!["value 2 of parameters is not a finite"]),
    ];
    let mut version = 0;
    // SAFETY: the pointer is the call's result.
    unsafe { cudarc::driver::sys::cuDriverGetVersion(&mut version) };
    cases.extend((version >= 12040).then(|| (saved("spin.ptx", other.as_bytes()), vec!["arguments of [8] bytes"])));
    for (properties, words) in cases {
        assert_fails(&format!("videotestsrc ! rscudaupload ! rscudakernel name=it {properties} ! fakesink"), &words);
    }
}
