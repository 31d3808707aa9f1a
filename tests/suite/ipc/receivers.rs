// SPDX-License-Identifier: MPL-2.0

//! The sink against receivers that are slow, killed or wrong.

use std::collections::HashSet;
use std::io::Read;
use std::sync::{Arc, Mutex};

use gst::prelude::*;

use super::ends::{End, Picture};
use super::peer::Peer;
use super::script::*;
use super::{Address, MODES};
use crate::support::repeat_until;
use crate::support::{self, stat};

/// A sender, and the distinct memories that have reached its sink.
fn watched_sender(address: &Address, mode: &str) -> (End, impl Fn() -> usize + use<>) {
    support::init();
    let sink = address.launch("rscudaipcsink", &format!("ipc-mode={mode}"));
    let sender = End::sender(&format!("rscudaupload ! video/x-raw(memory:CUDAMemory) ! {sink}"));
    let seen = Arc::new(Mutex::new(HashSet::new()));
    let noted = seen.clone();
    sender.ipc.static_pad("sink").unwrap().add_probe(gst::PadProbeType::BUFFER, move |_, probe| {
        noted.lock().unwrap().insert(probe.buffer().unwrap().peek_memory(0).as_ptr() as usize);
        gst::PadProbeReturn::Ok
    });
    sender.push(&Picture::small(0));
    (sender, move || seen.lock().unwrap().len())
}

#[test]
fn frozen_and_killed_receivers_cost_a_few_frames_and_stall_nobody() {
    for mode in MODES {
        let address = Address::new();
        let (sender, memories) = watched_sender(&address, mode);
        let mut steady = Peer::ours();
        steady.order("receive", address.launch("cudaipcsrc", "io-mode=import"));
        steady.order("expect", Picture::small(0));
        for round in 0..4 {
            let mut doomed = Peer::ours();
            doomed.order("receive", address.launch("cudaipcsrc", "io-mode=import"));
            doomed.order("expect", Picture::small(40 * round));
            for seed in 40 * round + 1..=40 * round + 40 {
                sender.push(&Picture::small(seed));
                steady.order("expect", Picture::small(seed));
                match seed - 40 * round {
                    ..8 => doomed.order("keep", Picture::small(seed)),
                    8 => doomed.freeze(),
                    _ => (),
                }
            }
        }
        // Each doomed receiver pins 12 or more, so these were used again after each kill.
        assert!(memories() < 30, "{} buffers in {mode} mode", memories());
        assert!(stat(&sender.ipc, "dropped") > 100);
    }
}

#[test]
fn a_receiver_that_hoards_gets_no_more_until_it_releases() {
    for mode in MODES {
        let address = Address::new();
        let (sender, memories) = watched_sender(&address, mode);
        let mut hoarder = Script::connect(&address);
        hoarder.expect(CONFIG);
        let take = |seed| {
            let packet = hoarder.take();
            sender.push(&Picture::small(seed));
            packet
        };
        let held: Vec<_> = (1..=16).map(take).collect();
        for seed in 17..60 {
            hoarder.say(NEED_DATA);
            sender.push(&Picture::small(seed));
            hoarder.expect(CONFIG);
        }
        assert_eq!(memories(), 16 + 4 + 1);
        hoarder.send(&held[3].release());
        hoarder.take();
    }
}

#[test]
fn nvcodec_recovers_from_holding_too_many() {
    let address = Address::new();
    let (sender, _) = watched_sender(&address, "legacy");
    let Some(mut peer) = Peer::of("nvcodec") else { return support::skip("nvcodec has no IPC elements here") };
    peer.order("receive", address.launch("cudaipcsrc", "io-mode=import"));
    for seed in 0..16 {
        peer.order("keep", Picture::small(seed));
        sender.push(&Picture::small(seed + 1));
    }
    peer.order("let go", "");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| peer.order("skip to", Picture::new("RGBA", 8, 8, 0)));
        repeat_until("frames flow again", || {
            sender.push(&Picture::new("RGBA", 8, 8, 0));
            waiting.is_finished()
        });
    });
}

#[test]
fn a_receiver_that_breaks_the_protocol_is_dropped_with_a_warning() {
    let address = Address::new();
    let (sender, _) = watched_sender(&address, "mmap");
    let cases = [
        (b"GET / HTTP/1.1\r\n".to_vec(), "magic number"),
        (header(77, 0), "unknown type 77"),
        (header(RELEASE_DATA, 1 << 31), "claims 2147483648 bytes"),
        (Packet::new(RELEASE_DATA, &[0; 10]).bytes(), "takes 64 bytes, but 10 are left"),
        (Packet::new(RELEASE_MMAP_DATA, &[0; 4]).bytes(), "not among the 0 that it holds"),
        (header(READ_DONE, 0), "out of turn"),
        (header(EOS, 0), "out of turn"),
        (header(NEED_DATA, 0)[..5].to_vec(), "closed 5 bytes into a message"),
    ];
    for (bytes, words) in cases {
        let mut receiver = Script::connect(&address);
        receiver.expect(CONFIG);
        receiver.write(&bytes);
        receiver.0.shutdown(std::net::Shutdown::Write).unwrap();
        sender.assert_complains(words);
        assert_eq!(receiver.0.read(&mut [0]).unwrap(), 0);
    }
    End::receiver(&address.launch("rscudaipcsrc", "")).expect(&Picture::small(0));
}

#[test]
fn a_stop_ends_the_stream_even_if_frames_are_never_given_back() {
    let address = Address::new();
    let (sender, _) = watched_sender(&address, "mmap");
    let mut receiver = Script::connect(&address);
    receiver.expect(CONFIG);
    receiver.take();
    drop(sender);
    receiver.expect(EOS);
    assert_eq!(receiver.0.read(&mut [0]).unwrap(), 0);
}

#[test]
fn the_receiver_after_the_last_is_told_of_the_limit() {
    let address = Address::new();
    let (sender, _) = watched_sender(&address, "mmap");
    let mut receivers: Vec<_> = (0..64).map(|_| Script::connect(&address)).collect();
    receivers.iter_mut().for_each(|receiver| drop(receiver.expect(CONFIG)));
    End::receiver(&address.launch("rscudaipcsrc", "")).assert_complains("limit of 64 receivers");
    sender.assert_complains("64 already");

    let mut leaving = receivers.pop().unwrap();
    leaving.say(FIN);
    assert_eq!(leaving.0.read(&mut [0]).unwrap(), 0);
    End::receiver(&address.launch("rscudaipcsrc", "")).expect(&Picture::small(0));
}
