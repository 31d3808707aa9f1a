// SPDX-License-Identifier: MPL-2.0

//! Bad input is refused with its numbers, before anything is allocated for it.

use gst_video::{VideoCropMeta, VideoFormat};

use crate::support::{self, Chain, caps, isolated, sim};
use crate::transfer::raw::Arrangement;

/// A frame of the largest size would not fit under the caps. A GPU's driver needs more room for itself.
fn capped(body: impl FnOnce()) {
    isolated(|| {
        support::init();
        let cap = |resource, limit| {
            // SAFETY: the limit outlives the call.
            assert_eq!(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) }, 0);
        };
        cap(libc::RLIMIT_CPU, 30);
        if sim::present() {
            cap(libc::RLIMIT_DATA, 256 << 20);
            sim::set_memory_limit(16 << 20);
        }
        body();
    });
}

/// Each kind of element must refuse `buffer` with all these words.
#[track_caller]
fn refused(host: &gst::Caps, buffer: &gst::Buffer, words: &[&str]) {
    let (device, other) = (caps::on_device(host), caps::device("BGRx", 8, 8));
    let elements = [
        ("rscudaupload", host, &device),
        ("rscudadownload", &device, host),
        ("rscudaconvert", &device, &other),
        ("rscudawarp", &device, &device),
        ("rscudakernel location=tests/data/invert.ptx", &device, &device),
    ];
    for (name, input, output) in elements {
        let mut chain = Chain::new(&format!("{name} name=it"), input, output);
        assert!(chain.harness.push(buffer.clone()).is_err(), "{name} took it");
        let said = chain.complaints();
        assert!(said.starts_with("it could not") && words.iter().all(|word| said.contains(word)), "{name}: {said}");
        assert_eq!(chain.harness.buffers_received(), 0);
    }
}

fn zeros(size: usize) -> gst::Buffer {
    gst::Buffer::from_mut_slice(vec![0; size])
}

#[test]
fn a_buffer_shorter_than_its_caps() {
    capped(|| {
        let caps = caps::host("NV12", 64, 48);
        refused(&caps, &zeros(4607), &["4607 bytes", "plane 1", "offset 3072"]);
        refused(&caps, &gst::Buffer::new(), &["0 bytes", "48 rows of 64 bytes"]);
        refused(&caps::host("RGBA", 16384, 16384), &zeros(100), &["100 bytes", "16384 rows of 65536 bytes"]);
    });
}

#[test]
fn a_meta_that_points_outside_or_contradicts_the_caps() {
    capped(|| {
        let caps = caps::host("NV12", 64, 48);
        let standard = Arrangement::standard(&caps::info(&caps));
        let described = |arrangement: &Arrangement, format, size, planes| {
            let mut buffer = zeros(4608);
            arrangement.describe(buffer.make_mut(), format, size, planes);
            buffer
        };
        for offset in [3073, 1 << 40, usize::MAX - 10] {
            let moved = Arrangement { offsets: [0, offset, 0, 0], ..standard.clone() };
            refused(&caps, &described(&moved, VideoFormat::Nv12, [64, 48], 2), &["4608", &format!("offset {offset}")]);
        }
        for stride in [0, 63, -64, 128, i32::MAX, i32::MIN] {
            let strided = Arrangement { strides: [stride, 64, 0, 0], ..standard.clone() };
            refused(&caps, &described(&strided, VideoFormat::Nv12, [64, 48], 2), &[&format!("stride of {stride}")]);
        }
        refused(&caps, &described(&standard, VideoFormat::Nv12, [32, 48], 2), &["32x48", "64x48"]);
        refused(&caps, &described(&standard, VideoFormat::Nv12, [64, 48], 1), &["1 planes"]);
        refused(&caps, &described(&standard, VideoFormat::I420, [64, 48], 3), &["I420", "NV12"]);
    });
}

#[test]
fn a_crop_that_leaves_nothing_of_the_frame() {
    capped(|| {
        let caps = caps::host("NV12", 64, 48);
        for (x, y, width, height) in [(64, 0, 64, 48), (0, 48, 8, 9), (u32::MAX, 0, 2, 2), (0, 0, 0, 48)] {
            let mut buffer = zeros(4608);
            VideoCropMeta::add(buffer.make_mut(), (x, y, width, height));
            refused(&caps, &buffer, &[&format!("{width}x{height} at ({x}, {y})"), "64x48"]);
        }
        let mut buffer = zeros(4608);
        Arrangement::standard(&caps::info(&caps)).describe(buffer.make_mut(), VideoFormat::Nv12, [70000, 70000], 2);
        VideoCropMeta::add(buffer.make_mut(), (0, 0, 64, 48));
        refused(&caps, &buffer, &["70000x70000", "16384"]);
    });
}

#[test]
fn a_side_over_the_limit() {
    capped(|| {
        for (width, height) in [(16385, 2), (2, 16385), (100_000, 100_000), (i32::MAX as u32, i32::MAX as u32)] {
            refused(&caps::host("RGBA", width, height), &zeros(16), &[&format!("{width}x{height}"), "16384"]);
        }
        let mut chain = Chain::new("rscudascale", &caps::device("RGBA", 2, 2), &caps::device("RGBA", 2, 16385));
        assert!(chain.harness.push(zeros(16)).is_err());
        assert!(chain.complaints().contains("2x16385"));
    });
}

#[test]
fn a_side_at_the_limit_works() {
    support::init();
    for (width, height) in [(16384, 1), (1, 16384)] {
        let (input, output) = (caps::host("RGBA", width, height), caps::host("BGRA", width, height));
        let mut chain = Chain::new("rscudaupload ! rscudaconvert ! rscudadownload", &input, &output);
        let [from, to] = [input, output].map(|caps| caps::info(&caps));
        let converted = chain.process(super::numbered::picture(gst::ffi::GST_BUFFER_OFFSET_NONE, &from).plain(&from));
        assert!(super::numbered::is_intact(&converted, &to));
    }
}
