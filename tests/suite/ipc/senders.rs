// SPDX-License-Identifier: MPL-2.0

//! The source against senders that are killed, absent or wrong.

use gst::prelude::*;

use super::ends::{End, Picture};
use super::peer::Peer;
use super::script::*;
use super::{Address, MODES};
use crate::support::repeat_until;
use crate::support::{self, caps, stat};

fn caps_text() -> String {
    caps::on_device(&Picture::small(0).caps()).to_string()
}

/// A source whose sender is a script, after CONFIG.
fn scripted(properties: &str) -> (End, Script) {
    support::init();
    let address = Address::new();
    let receiver = End::receiver(&address.launch("rscudaipcsrc", &format!("connection-timeout=0 {properties}")));
    let mut sender = Script::accept(&address);
    sender.send(&Packet::config(&caps_text()));
    sender.expect(NEED_DATA);
    (receiver, sender)
}

/// Real frames for a script to offer, with the process and the connection that keep them valid.
fn real_frames(mode: &str, count: u64) -> (Vec<Packet>, impl Sized + use<>) {
    let (address, mut peer) = (Address::new(), Peer::ours());
    peer.order("send", address.launch("cudaipcsink", &format!("ipc-mode={mode}")));
    let mut script = Script::connect(&address);
    let take = |seed| {
        peer.order("push", Picture::small(seed));
        if seed == 0 {
            script.expect(CONFIG);
        }
        script.take()
    };
    ((0..count).map(take).collect(), (peer, script))
}

#[test]
fn a_killed_sender_is_an_error() {
    support::init();
    for mode in MODES {
        let (address, mut peer) = (Address::new(), Peer::ours());
        peer.order("send", address.launch("cudaipcsink", &format!("ipc-mode={mode}")));
        peer.order("push", Picture::small(0));
        let receiver = End::receiver(&address.launch("rscudaipcsrc", "io-mode=import"));
        let _held = receiver.expect(&Picture::small(0));
        drop(peer);
        receiver.assert_complains("went away without ending the stream");
    }
}

#[test]
fn an_absent_sender_times_out_or_is_awaited_until_a_stop() {
    support::init();
    let address = Address::new();
    let patient = End::receiver(&address.launch("rscudaipcsrc", "connection-timeout=0"));
    End::receiver(&address.launch("rscudaipcsrc", "connection-timeout=1")).assert_complains("no sender answered at");
    assert!(patient.pipeline.bus().unwrap().pop_filtered(&[gst::MessageType::Error]).is_none());
    assert_eq!(patient.pipeline.set_state(gst::State::Null), Ok(gst::StateChangeSuccess::Success));
}

#[test]
fn malformed_messages_are_refused() {
    support::init();
    let config = |from: &str, to: &str| Packet::config(&caps_text().replace(from, to)).bytes();
    let frame = Packet::new(HAVE_DATA, &[0; NAME + 64 + 8]);
    let cases = [
        (vec![0; 9], "magic number 0x0"),
        (header(HAVE_DATA, u32::MAX as usize), "claims 4294967295 bytes"),
        (frame.bytes()[..50].to_vec(), "closed 50 bytes into a message"),
        (Packet::new(HAVE_DATA, &[0; 50]).bytes(), "cut short"),
        (frame.with(&[(NAME + 64, 1000)]).bytes(), "takes 1000 bytes, but 4 are left"),
        (Packet::new(CONFIG, &[b'x'; 20]).bytes(), "not one terminated string"),
        (config("video/x-raw", "audio/x-raw"), "not fixed raw video"),
        (config("(int)64", "(int)[1,64]"), "not fixed raw video"),
        (config("(int)64", "(int)100000"), "100000x48"),
        (config("NV12", "NV13"), "do not describe raw video"),
        (header(FIN, 0), "out of turn"),
        (frame.with(&[(SIZE, 4608), (PITCH, 63)]).bytes(), "a stride of 63 bytes"),
        (frame.with(&[(SIZE, 4608), (PITCH, 64)]).bytes(), "cuIpcOpenMemHandle"),
        (
            [Packet::new(HAVE_MMAP_DATA, &[0; NAME + 12]).with(&[(SIZE, 4608), (PITCH, 64)]).bytes(), vec![0]].concat(),
            "without its descriptor",
        ),
    ];
    for (bytes, words) in cases {
        let (receiver, mut sender) = scripted("");
        sender.write(&bytes);
        drop(sender);
        receiver.assert_complains(words);
    }
}

#[test]
fn layouts_beyond_the_imported_memory_are_refused() {
    const HUGE: u32 = 1 << 28;
    for mode in MODES {
        let (frames, _kept) = real_frames(mode, 1);
        let overstated = if mode == "mmap" { "does not map as 268435456 bytes" } else { "takes 268435456 bytes, but" };
        let mut cases = vec![
            (frames[0].with(&[(OFFSETS + 4, u32::MAX)]), "from offset 4294967295"),
            (frames[0].with(&[(PITCH, 1 << 20)]), "with a stride of 1048576"),
            (frames[0].with(&[(SIZE, HUGE), (ALLOCATED, HUGE), (PITCH, 1 << 20)]), overstated),
            (frames[0].with_metas(&[20, 0, 0, 0, 0xf8, 0xff, 0xff, 0xff, 0, 0]), "a name of 4294967288"),
        ];
        if mode == "mmap" {
            cases.push((frames[0].with(&[(SIZE, HUGE)]), "is not 268435456 or more"));
            let descriptor = Some(tempfile::tempfile().unwrap().into());
            cases.push((Packet { descriptor, ..frames[0].with(&[]) }, "descriptor does not map"));
        }
        for (packet, words) in cases {
            let (receiver, mut sender) = scripted("io-mode=import");
            sender.send(&packet);
            receiver.assert_complains(words);
        }
    }
}

#[test]
fn a_descriptor_number_that_is_reused_names_the_new_memory() {
    let (frames, _kept) = real_frames("mmap", 2);
    let (receiver, mut sender) = scripted("io-mode=import");
    for seed in [0, 1, 1, 0] {
        sender.send(&frames[seed].with(&[(NAME, 7)]));
        receiver.expect(&Picture::small(seed as u64));
    }
}

#[test]
fn a_frame_is_released_with_its_memory_and_the_connection_with_the_last() {
    let (frames, _kept) = real_frames("mmap", 1);
    let (receiver, mut sender) = scripted("io-mode=import");
    sender.send(&frames[0]);
    let memory = receiver.expect(&Picture::small(0)).buffer().unwrap().memory(0).unwrap();
    drop(receiver);
    sender.expect(READ_DONE);
    sender.expect(NEED_DATA);
    let pending = rustix::net::recv(&sender.0, &mut [0], rustix::net::RecvFlags::DONTWAIT);
    assert_eq!(pending, Err(rustix::io::Errno::AGAIN));
    drop(memory);
    assert_eq!(sender.read().bytes(), frames[0].release().bytes());
    sender.expect(FIN);
}

#[test]
fn a_source_that_is_held_up_keeps_only_the_newest_frames() {
    let (frames, _kept) = real_frames("mmap", 6);
    let (receiver, mut sender) = scripted("io-mode=import buffer-size=2");
    let pad = receiver.ipc.static_pad("src").unwrap();
    let block = pad.add_probe(gst::PadProbeType::BLOCK | gst::PadProbeType::BUFFER, |_, _| gst::PadProbeReturn::Ok);
    for (index, frame) in frames.iter().enumerate() {
        sender.send(frame);
        sender.expect(READ_DONE);
        sender.expect(NEED_DATA);
        repeat_until("the first frame is held up", || pad.is_blocking());
        if index >= 3 {
            assert_eq!(sender.read().bytes(), frames[index - 2].release().bytes());
        }
    }
    sender.say(EOS);
    pad.remove_probe(block.unwrap());
    receiver.expect(&Picture::small(0));
    assert!(receiver.expect(&Picture::small(4)).buffer().unwrap().flags().contains(gst::BufferFlags::DISCONT));
    receiver.expect(&Picture::small(5));
    assert!(receiver.pull().is_none());
    assert_eq!(stat(&receiver.ipc, "dropped"), 3);
}

#[test]
fn caps_that_downstream_does_not_take_are_named() {
    let (frames, _kept) = real_frames("mmap", 1);
    let (receiver, mut sender) = scripted("! video/x-raw(memory:CUDAMemory),format=RGBA");
    sender.send(&frames[0]);
    receiver.assert_complains("does not take the sender's caps: video/x-raw(memory:CUDAMemory), format=(string)NV12");
}
