// SPDX-License-Identifier: MPL-2.0

//! The file that the sink listens on.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use gst::prelude::*;

use super::Address;
use super::ends::{End, Picture};
use super::peer::Peer;
use crate::support;

fn sender(address: &Address, properties: &str) -> End {
    support::init();
    End::sender(&address.launch("rscudaipcsink", &format!("ipc-mode=mmap {properties}")))
}

#[track_caller]
fn assert_refused(address: &Address, words: &str) {
    support::init();
    let pipeline = gst::parse::launch(&format!("appsrc ! {}", address.launch("rscudaipcsink", ""))).unwrap();
    assert!(pipeline.set_state(gst::State::Paused).is_err());
    let message = pipeline.bus().unwrap().pop_filtered(&[gst::MessageType::Error]).unwrap();
    let error = message.structure().unwrap().get::<gst::glib::Error>("gerror").unwrap().to_string();
    pipeline.set_state(gst::State::Null).unwrap();
    assert!(error.contains(words), "{error}");
}

#[test]
fn the_socket_is_its_owners_unless_told_otherwise_and_goes_with_the_sink() {
    let address = Address::new();
    for (properties, mode) in [("", 0o600), ("permissions=0660", 0o660)] {
        let sender = sender(&address, properties);
        assert_eq!(fs::metadata(address.path()).unwrap().permissions().mode() & 0o777, mode);
        drop(sender);
        assert!(!address.path().exists());
    }
}

#[test]
fn a_stale_socket_is_replaced_and_a_live_one_is_not() {
    let (address, mut killed) = (Address::new(), Peer::ours());
    killed.order("send", address.launch("cudaipcsink", ""));
    drop(killed);
    assert!(address.path().exists());
    let sender = sender(&address, "");
    assert_refused(&address, "another sender is listening");
    sender.push(&Picture::small(0));
    End::receiver(&address.launch("rscudaipcsrc", "")).expect(&Picture::small(0));
}

#[test]
fn other_files_are_left_alone() {
    let (address, linked) = (Address::new(), Address::new());
    let sender = sender(&address, "");
    fs::remove_file(address.path()).unwrap();
    fs::write(address.path(), "notes").unwrap();
    drop(sender);
    symlink(address.path(), linked.path()).unwrap();
    for address in [&address, &linked] {
        assert_refused(address, "not a socket");
        assert_eq!(fs::read_to_string(address.path()).unwrap(), "notes");
    }
}
