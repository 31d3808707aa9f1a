// SPDX-License-Identifier: MPL-2.0

//! Frames between two well-behaved processes.

use gst::meta::CustomMeta;
use gst::prelude::*;

use super::ends::{End, Picture};
use super::peer::Peer;
use super::{Address, MODES};
use crate::support::{self, Chain, Frame, caps, stat};

const IO_MODES: [&str; 2] = ["copy", "import"];
const UPLOAD: &str = "rscudaupload ! video/x-raw(memory:CUDAMemory)";

/// Enough of each shape for the pool to come round, so that stale imports would show.
fn pictures() -> impl Iterator<Item = Picture> {
    let shapes = [("NV12", 320, 240), ("I420", 322, 242), ("RGBA", 33, 17), ("P010_10LE", 64, 48), ("Y444", 65, 49)];
    (0..40).map(move |seed| {
        let (format, width, height) = shapes[seed as usize / 8];
        Picture::new(format, width, height, seed)
    })
}

fn from_peer(mut peer: Peer) {
    for (mode, io_mode) in MODES.into_iter().flat_map(|mode| IO_MODES.map(|io_mode| (mode, io_mode))) {
        println!("ipc-mode={mode} io-mode={io_mode}");
        let address = Address::new();
        peer.order("send", address.launch("cudaipcsink", &format!("ipc-mode={mode}")));
        let receiver = End::receiver(&address.launch("rscudaipcsrc", &format!("io-mode={io_mode}")));
        for picture in pictures() {
            peer.order("push", &picture);
            receiver.expect(&picture);
        }
        assert_eq!(stat(&receiver.ipc, "bytes") == 0, io_mode == "import");
        // nvcodec's sink does not stop until appsink has let its last sample go.
        std::thread::scope(|scope| {
            scope.spawn(|| peer.order("stop", ""));
            let last = receiver.pull();
            drop(receiver);
            assert!(last.is_none());
        });
    }
}

fn to_peer(mut peer: Peer) {
    for (mode, io_mode) in MODES.into_iter().flat_map(|mode| IO_MODES.map(|io_mode| (mode, io_mode))) {
        println!("ipc-mode={mode} io-mode={io_mode}");
        let address = Address::new();
        let sender =
            End::sender(&format!("{UPLOAD} ! {}", address.launch("rscudaipcsink", &format!("ipc-mode={mode}"))));
        // nvcodec's source does not reach PLAYING before it has caps.
        sender.push(&Picture::small(99));
        peer.order("receive", address.launch("cudaipcsrc", &format!("io-mode={io_mode}")));
        peer.order("expect", Picture::small(99));
        for picture in pictures() {
            sender.push(&picture);
            peer.order("expect", &picture);
        }
        assert_eq!(["frames", "bytes", "export-copies"].map(|name| stat(&sender.ipc, name)), [41, 0, 0]);
        drop(sender);
        peer.order("expect the end", "");
        peer.order("stop", "");
    }
}

fn nvcodec() -> Option<Peer> {
    support::init();
    Peer::of("nvcodec").or_else(|| {
        support::skip("nvcodec has no IPC elements here");
        None
    })
}

#[test]
fn frames_from_another_process_are_exact() {
    support::init();
    from_peer(Peer::ours());
}

#[test]
fn frames_to_another_process_are_exact_and_never_copied() {
    support::init();
    to_peer(Peer::ours());
}

#[test]
fn frames_from_nvcodec_are_exact() {
    nvcodec().into_iter().for_each(from_peer);
}

#[test]
fn frames_to_nvcodec_are_exact() {
    nvcodec().into_iter().for_each(to_peer);
}

#[test]
fn imports_are_cached_and_kernels_read_them() {
    support::init();
    let (mut peer, small) = (Peer::ours(), caps::device("NV12", 160, 120));
    for mode in MODES {
        let address = Address::new();
        peer.order("send", address.launch("cudaipcsink", &format!("ipc-mode={mode}")));
        let receiver =
            End::receiver(&address.launch("rscudaipcsrc", &format!("io-mode=import ! rscudascale ! {small}")));
        let mut local = Chain::new("rscudaupload ! rscudascale", &caps::host("NV12", 320, 240), &small);
        for picture in (0..48).map(|seed| Picture::new("NV12", 320, 240, seed)) {
            peer.order("push", &picture);
            let scaled = Frame::from_buffer(receiver.pull().unwrap().buffer().unwrap(), &caps::info(&small));
            scaled.assert_same_picture(&local.process_frame(&picture.frame()), mode);
        }
        // No sender needs more buffers for one receiver than it lets that one hold.
        let imports = stat(&receiver.ipc, "imports");
        assert!((1..=22).contains(&imports), "{imports} imports in {mode} mode");
    }
}

#[test]
fn a_frame_is_not_reused_while_any_receiver_holds_it() {
    support::init();
    let [mut holder, mut other] = [Peer::ours(), Peer::ours()];
    for mode in MODES {
        let address = Address::new();
        let sender =
            End::sender(&format!("{UPLOAD} ! {}", address.launch("rscudaipcsink", &format!("ipc-mode={mode}"))));
        sender.push(&Picture::small(0));
        for (peer, verb) in [(&mut holder, "keep"), (&mut other, "expect")] {
            peer.order("receive", address.launch("cudaipcsrc", "io-mode=import"));
            peer.order(verb, Picture::small(0));
        }
        // Its frame outlives its pipeline.
        holder.order("stop", "");
        for picture in (1..30).map(Picture::small) {
            sender.push(&picture);
            other.order("expect", &picture);
        }
        holder.order("let go", "");
    }
}

#[test]
fn caps_timestamps_and_metas_cross() {
    support::init();
    CustomMeta::register("IpcTestMeta", &[]);
    let (address, picture) = (Address::new(), Picture::small(0));
    let sent_caps = caps::with(&picture.caps(), "colorimetry=bt2020,chroma-site=jpeg,interlace-mode=interleaved");
    let sender = End::sender(&address.launch("rscudaipcsink", "ipc-mode=mmap"));
    let pts = gst::ClockTime::from_seconds(3600) + gst::ClockTime::from_nseconds(7);
    let mut buffer = picture.frame().to_buffer();
    buffer.make_mut().set_pts(pts);
    CustomMeta::add(buffer.make_mut(), "IpcTestMeta").unwrap().mut_structure().set("label", "cat");
    sender.push_buffer(buffer, &sent_caps);

    for io_mode in IO_MODES {
        let receiver = End::receiver(&address.launch("rscudaipcsrc", &format!("io-mode={io_mode}")));
        let sample = receiver.expect(&picture);
        let buffer = sample.buffer().unwrap();
        assert_eq!(sample.caps_owned().unwrap(), caps::on_device(&sent_caps));
        assert_eq!(buffer.pts().unwrap() + receiver.ipc.base_time().unwrap(), pts + sender.ipc.base_time().unwrap());
        assert_eq!(buffer.peek_memory(0).flags().contains(gst::MemoryFlags::READONLY), io_mode == "import");
        let label =
            CustomMeta::from_buffer(buffer, "IpcTestMeta").ok().map(|meta| meta.structure().get("label").unwrap());
        assert_eq!(label, (gst::version() >= (1, 24, 0, 0)).then(|| "cat".to_owned()));
    }
}

#[test]
fn device_frames_from_another_pool_are_copied_and_counted() {
    support::init();
    let (address, picture) = (Address::new(), Picture::small(0));
    let sender = End::sender(&address.launch("rscudaipcsink", "ipc-mode=mmap"));
    sender.push_buffer(picture.frame().to_device_buffer(), &caps::on_device(&picture.caps()));
    End::receiver(&address.launch("rscudaipcsrc", "")).expect(&picture);
    assert_eq!(stat(&sender.ipc, "export-copies"), 1);
}

#[test]
fn legacy_handles_within_one_process_get_advice() {
    support::init();
    let address = Address::new();
    let sender = End::sender(&address.launch("rscudaipcsink", ""));
    sender.push(&Picture::small(0));
    End::receiver(&address.launch("rscudaipcsrc", "")).assert_complains("needs ipc-mode=mmap");
}

#[test]
fn received_frames_reach_the_encoder_complete() {
    for io_mode in ["copy", "import"] {
        let Some(mut encoder) = crate::interop::encoder::Encoder::new() else { return };
        let address = Address::new();
        let sender = End::sender(&address.launch("rscudaipcsink", "ipc-mode=mmap"));
        sender.push(&Picture::small(0));
        let receiver = End::receiver(&address.launch("rscudaipcsrc", &format!("io-mode={io_mode}")));
        for seed in 0..12 {
            let sample = receiver.pull().unwrap();
            let (buffer, caps) = (sample.buffer().unwrap(), sample.caps_owned().unwrap());
            encoder.encode(buffer, &caps).assert_same_picture(&Picture::small(seed).frame(), io_mode);
            encoder.delay_next_write(buffer, &caps);
            drop(sample);
            sender.push(&Picture::small(seed + 1));
        }
        assert_eq!(encoder.copies, 0);
    }
}
