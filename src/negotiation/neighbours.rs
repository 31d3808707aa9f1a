// SPDX-License-Identifier: MPL-2.0
//! What a caps query cannot tell of the elements downstream, since it merges all their answers into one.

use gst::prelude::*;

use super::caps::Memory;

/// The pads by which data that comes to `pad` goes on, or the other way round.
pub fn across(pad: &gst::Pad) -> Vec<gst::Pad> {
    let mut pads = Vec::new();
    // `iterate_internal_links` would panic for a pad with no parent.
    pad.forward(|other| {
        pads.push(other.clone());
        false
    });
    pads
}

/// Whether `pad` belongs to an element such as `queue` or `tee`, or to a bin, which take data of any kind.
pub fn takes_anything(pad: &gst::Pad) -> bool {
    pad.is::<gst::ProxyPad>() || pad.pad_template_caps().is_any()
}

/// The first element after `src` that does something with video, unless the stream could branch before it.
pub fn next_filter(src: &gst::Pad) -> Option<gst::Element> {
    let peer = src.peer()?;
    if !takes_anything(&peer) {
        return peer.parent_element();
    }
    let is_requested = |pad: &gst::Pad| pad.pad_template().is_some_and(|it| it.presence() == gst::PadPresence::Request);
    match &across(&peer)[..] {
        [only] if !is_requested(only) => next_filter(only),
        _ => None,
    }
}

/// Whether every branch after `src` asks for `memory` by name. `filtered` says that a video filter has been passed.
fn asks_for(src: &gst::Pad, memory: Memory, filtered: bool) -> bool {
    let Some(peer) = src.peer().filter(|peer| memory.is_named_by(&peer.query_caps(None))) else { return false };
    let (plain, next) = (takes_anything(&peer), across(&peer));
    if !plain && memory.is_named_by(&peer.pad_template_caps()) {
        // Frames that are downloaded, filtered and uploaded again are meant to be filtered on the host.
        let class = peer.parent_element().and_then(|element| element.metadata(gst::ELEMENT_METADATA_KLASS));
        let uploads = class.is_some_and(|class| class.contains("Uploader"))
            && Memory::Cuda.is_named_by(&peer.pad_template_caps());
        return !uploads || (memory == Memory::Cuda && !filtered);
    }
    // If nothing further on names it, this element does, as a caps filter or an `appsink` may.
    next.iter().all(|pad| !memory.is_named_by(&pad.peer_query_caps(None)))
        || next.iter().all(|pad| asks_for(pad, memory, filtered || !plain))
}

/// `allowed` without the GPU memories that downstream only tolerates, if it takes host memory too.
pub fn host_unless_asked(src: &gst::Pad, allowed: gst::Caps) -> gst::Caps {
    if !Memory::System.is_allowed_by(&allowed) {
        return allowed;
    }
    let unasked: Vec<Memory> = [Memory::Cuda, Memory::Gl]
        .into_iter()
        .filter(|&memory| memory.is_named_by(&allowed) && !asks_for(src, memory, false))
        .collect();
    let kept = allowed.iter_with_features().filter(|(_, features)| !unasked.iter().any(|it| it.is_in(features)));
    kept.map(|(fields, features)| (fields.to_owned(), features.to_owned())).collect()
}
