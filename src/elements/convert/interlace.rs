// SPDX-License-Identifier: MPL-2.0
//! Names `cudadeinterlace` where progressive output is wanted of interlaced input, which GStreamer would only call
//! not negotiated.

use gst::prelude::*;
use gst_base::BaseTransform;
use gst_base::prelude::*;

use crate::log::CAT;

pub const ADVICE: &str = "interlaced video stays interlaced here: for progressive output, put cudadeinterlace first";

fn progressive() -> gst::Structure {
    gst::Structure::builder("video/x-raw").field("interlace-mode", "progressive").build()
}

fn is_interlaced(caps: &gst::CapsRef) -> bool {
    caps.size() > 0 && !caps.iter().any(|fields| fields.can_intersect(&progressive()))
}

/// Whether `input` is interlaced, and downstream takes nothing but progressive video.
pub fn needs_deinterlacing(element: &BaseTransform, input: &gst::CapsRef) -> bool {
    let only_progressive =
        |caps: gst::Caps| caps.size() > 0 && caps.iter().all(|fields| fields.is_subset(&progressive()));
    is_interlaced(input) && only_progressive(element.src_pad().peer_query_caps(None))
}

/// Looks at an answered query. Whoever asked may yet find another way, so it is no error.
pub fn advise(element: &BaseTransform, direction: gst::PadDirection, query: &gst::query::Caps) {
    let Some(answer) = query.result() else { return };
    match direction {
        gst::PadDirection::Sink
            if answer.is_empty() && query.filter().is_some_and(|input| needs_deinterlacing(element, input)) =>
        {
            gst::warning!(CAT, obj = element, "{ADVICE}");
            gst::element_warning!(element, gst::CoreError::Negotiation, ("{}: {ADVICE}", element.name()));
        }
        // A link is about to be tried, and nothing will say if it fails.
        gst::PadDirection::Src if !element.src_pad().is_linked() && is_interlaced(answer) => {
            gst::warning!(CAT, obj = element, "{ADVICE}")
        }
        _ => (),
    }
}
