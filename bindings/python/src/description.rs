// SPDX-License-Identifier: MPL-2.0
//! From a launch line to elements.

use gst::prelude::*;
use pyo3::PyResult;

use crate::invalid;

fn launch(description: &str, tail: &str, flags: gst::ParseFlags) -> PyResult<gst::Element> {
    if description.contains('\0') {
        return Err(invalid("the description has a null character"));
    }
    gst::parse::launch_full(&format!("{description}{tail}"), None, flags | gst::ParseFlags::FATAL_ERRORS)
        .map_err(invalid)
}

pub fn pipeline(description: &str) -> PyResult<gst::Pipeline> {
    // Caps at the very end are no syntax until something follows them.
    let last_word = description.rsplit('!').next().and_then(|link| link.trim_start().split([' ', ',', '=']).next());
    let tail = if last_word.is_some_and(|word| word.contains('/')) { " ! identity" } else { "" };
    launch(description, tail, gst::ParseFlags::empty())?.downcast().or_else(|element| {
        let pipeline = gst::Pipeline::new();
        pipeline.add(&element).map(|()| pipeline).map_err(invalid)
    })
}

/// A bin, and its one pad, which is the output of the description's last element.
pub fn source(description: &str) -> PyResult<(gst::Bin, gst::Pad)> {
    // The last element may have no pad yet, or be caps.
    const END: &str = "gstcuda-source-end";
    let bin = launch(description, &format!(" ! identity name={END}"), gst::ParseFlags::PLACE_IN_BIN)?;
    let bin = bin.downcast::<gst::Bin>().map_err(|_| invalid("the description has no source"))?;
    // The pipeline plays on while this starts.
    bin.set_property("async-handling", true);
    let output = bin.by_name(END).and_then(|end| end.static_pad("src"));
    let pad = gst::GhostPad::with_target(&output.ok_or_else(|| invalid("the description has no output"))?);
    let pad = pad.map_err(invalid)?;
    bin.add_pad(&pad).map_err(invalid)?;
    Ok((bin, pad.upcast()))
}

/// The elements that the description names, in its order: those in its brackets, but not those inside `decodebin`.
pub fn elements(element: &impl IsA<gst::Element>) -> Vec<gst::Element> {
    let is_plain = [gst::Bin::static_type(), gst::Pipeline::static_type()].contains(&element.as_ref().type_());
    match element.as_ref().downcast_ref::<gst::Bin>().filter(|_| is_plain) {
        Some(bin) => bin.children().iter().rev().flat_map(elements).collect(),
        None => vec![element.as_ref().clone()],
    }
}

/// The links that wait for a pad to appear, as that after `rtspsrc` does. GStreamer does not tell them, so they are
/// read from the order of the elements, unless the description links to such a pad by name.
pub fn delayed_links(pipeline: &gst::Pipeline, description: &str) -> Vec<[gst::Element; 2]> {
    let is_waiting = |element: &gst::Element| {
        let appears = |template: &gst::PadTemplate| {
            (template.direction(), template.presence()) == (gst::PadDirection::Src, gst::PadPresence::Sometimes)
        };
        element.pad_template_list().iter().any(appears)
    };
    let is_named = |element: &gst::Element| {
        let reference = format!("{}.", element.name());
        description.split(|c: char| c.is_whitespace() || c == '!').any(|word| word.starts_with(&reference))
    };
    let elements = elements(pipeline);
    if elements.iter().any(|element| is_waiting(element) && is_named(element)) {
        return Vec::new();
    }
    let pairs = elements.windows(2).map(|pair| [pair[0].clone(), pair[1].clone()]);
    pairs.filter(|[from, to]| is_waiting(from) && to.sink_pads().iter().any(|pad| !pad.is_linked())).collect()
}
