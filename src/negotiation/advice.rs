// SPDX-License-Identifier: MPL-2.0
//! Names `cudaupload` or `cudadownload` where one is missing. GStreamer would only say that it could not link.
//!
//! An element is not told of a link that fails, nor whom it was to be with. It only sees a caps query while a pad is
//! unlinked. So it looks at the elements that were added to the bin next to it, as neighbours in a launch line are.

use std::cell::Cell;

use gst::prelude::*;

use super::caps::Memory;
use super::neighbours::across;
use crate::log::CAT;
use crate::video::media::bayer;

thread_local! {
    /// The queries made here may come back to the element.
    static LOOKING: Cell<bool> = const { Cell::new(false) };
}

fn is_device_only(pad: &gst::Pad) -> bool {
    !Memory::System.is_allowed_by(&pad.pad_template_caps())
}

fn is_video_off_the_device(caps: &gst::CapsRef) -> bool {
    !Memory::Cuda.is_allowed_by(caps)
        && caps.iter().any(|fields| fields.has_name("video/x-raw") || fields.has_name(bayer::MEDIA_TYPE))
}

fn advice(pad: &gst::Pad, other: &str) -> String {
    let name = pad.parent().map(|element| element.name()).unwrap_or_default();
    match pad.direction() {
        gst::PadDirection::Sink => {
            format!("{name} takes only CUDA memory, which {other} does not give: put cudaupload between them")
        }
        _ => format!("{name} gives only CUDA memory, which {other} does not take: put cudadownload between them"),
    }
}

/// The unlinked pad that `pad` leads to, through elements that leave the memory as it is.
fn loose_end(pad: &gst::Pad) -> Option<gst::Pad> {
    let Some(peer) = pad.peer() else { return Some(pad.clone()) };
    let template = peer.pad_template_caps();
    let passes = Memory::Cuda.is_allowed_by(&template) && !Memory::Cuda.is_named_by(&template);
    passes.then(|| across(&peer).iter().find_map(loose_end))?
}

/// The element that `end` is likely to be linked with next, if that has no CUDA memory.
fn unfit_neighbour(end: &gst::Pad) -> Option<gst::Element> {
    let element = end.parent_element()?;
    let children = element.parent().and_downcast::<gst::Bin>()?.children();
    let place = children.iter().position(|child| *child == element)?;
    // The newest comes first. The caps filter of a link is added just before it is linked.
    let filter = children.first().filter(|child| child.factory().is_some_and(|it| it.name() == "capsfilter"));
    let beside = [place.checked_sub(1), Some(place + 1)].into_iter().filter_map(|place| children.get(place?));
    let is_unfit = |pad: &gst::Pad| {
        pad.direction() != end.direction() && !pad.is_linked() && is_video_off_the_device(&pad.query_caps(None))
    };
    filter.into_iter().chain(beside).find(|other| other.pads().iter().any(is_unfit)).cloned()
}

fn look(element: &gst::Element, pad: &gst::Pad, query: &gst::QueryRef) {
    let (offered, refused) = match query.view() {
        gst::QueryView::AcceptCaps(query) => (Some(query.caps()), !query.result()),
        gst::QueryView::Caps(query) => (query.filter(), query.result().is_some_and(|caps| caps.is_empty())),
        _ => return,
    };
    if let Some(other) = loose_end(pad).and_then(|end| unfit_neighbour(&end)) {
        return gst::warning!(CAT, obj = element, "{}", advice(pad, &other.name()));
    }
    if !refused || pad.direction() != gst::PadDirection::Sink {
        return;
    }
    let is_stuck = |src: &gst::Pad| is_device_only(src) && is_video_off_the_device(&src.peer_query_caps(None));
    let text = match offered.is_some_and(is_video_off_the_device) {
        true => Some(advice(pad, "upstream")),
        false => element.src_pads().into_iter().find(is_stuck).map(|src| advice(&src, "downstream")),
    };
    // Whoever asked may yet find another way, so it is no error.
    text.inspect(|text| gst::element_warning!(element, gst::CoreError::Negotiation, ("{text}")));
}

/// Looks at a query that `pad` has answered.
pub fn after_query(pad: &gst::Pad, query: &gst::QueryRef) {
    if matches!(query.type_(), gst::QueryType::Caps | gst::QueryType::AcceptCaps)
        && is_device_only(pad)
        && let Some(element) = pad.parent_element()
        && !LOOKING.replace(true)
    {
        look(&element, pad, query);
        LOOKING.set(false);
    }
}
