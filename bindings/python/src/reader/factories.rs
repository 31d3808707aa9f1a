// SPDX-License-Identifier: MPL-2.0
//! The installed demuxers, parsers and decoders, best first.

use std::sync::LazyLock;

use gst::prelude::*;
use gst::{ElementFactory, ElementFactoryType as Type, Rank};

fn list(kind: Type, rank: Rank, keep: fn(&ElementFactory) -> bool) -> Vec<ElementFactory> {
    let mut all: Vec<_> = ElementFactory::factories_with_type(kind, rank).into_iter().filter(keep).collect();
    all.sort_by_cached_key(|factory| (-i32::from(factory.rank()), factory.name()));
    all
}

/// The caps with nothing that a parser could change.
fn unparsed(caps: &gst::Caps) -> gst::Caps {
    let mut caps = caps.clone();
    caps.make_mut().iter_mut().for_each(|fields| fields.remove_fields(["stream-format", "alignment", "parsed"]));
    caps
}

fn first(all: &[ElementFactory], caps: &gst::Caps) -> Option<ElementFactory> {
    all.iter().find(|factory| factory.can_sink_any_caps(caps)).cloned()
}

pub fn demuxer(caps: &gst::Caps) -> Option<ElementFactory> {
    static ALL: LazyLock<Vec<ElementFactory>> =
        LazyLock::new(|| list(Type::DEMUXER, Rank::MARGINAL, |factory| !factory.klass().contains("Adaptive")));
    first(&ALL, caps)
}

pub fn parser(caps: &gst::Caps) -> Option<ElementFactory> {
    static ALL: LazyLock<Vec<ElementFactory>> =
        LazyLock::new(|| list(Type::PARSER | Type::MEDIA_VIDEO | Type::MEDIA_IMAGE, Rank::MARGINAL, |_| true));
    first(&ALL, &unparsed(caps))
}

/// Other makers' hardware decoders, and bins, may give their frames on threads of their own.
pub fn software_decoder(caps: &gst::Caps) -> Option<ElementFactory> {
    static ALL: LazyLock<Vec<ElementFactory>> = LazyLock::new(|| {
        let keep = |factory: &ElementFactory| !factory.klass().contains("Hardware") && !factory.name().contains("bin");
        list(Type::DECODER | Type::MEDIA_VIDEO | Type::MEDIA_IMAGE, Rank::MARGINAL, keep)
    });
    first(&ALL, &unparsed(caps))
}

/// nvcodec's, of those that parse the stream themselves. In GStreamer 1.22 two of them have `sl` in their names.
pub fn hardware_decoder(caps: &gst::Caps, device: u32) -> Option<ElementFactory> {
    static ALL: LazyLock<Vec<(u32, ElementFactory)>> = LazyLock::new(|| {
        let keep = |factory: &ElementFactory| {
            ["nvh264", "nvh265", "nvvp8", "nvvp9", "nvav1"].iter().any(|start| factory.name().starts_with(start))
        };
        let mut all = list(Type::DECODER, Rank::NONE, keep);
        all.sort_by_key(|factory| !factory.name().contains("sl"));
        let with_device = |factory: ElementFactory| {
            let element = factory.create().build().ok()?;
            let device = element.find_property("cuda-device-id").map(|_| element.property_value("cuda-device-id"));
            Some((device.and_then(|device| device.get().ok()).unwrap_or(0), factory))
        };
        all.into_iter().filter_map(with_device).collect()
    });
    let caps = unparsed(caps);
    ALL.iter().find(|(own, factory)| *own == device && factory.can_sink_any_caps(&caps)).map(|found| found.1.clone())
}
