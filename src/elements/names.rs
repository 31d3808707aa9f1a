// SPDX-License-Identifier: MPL-2.0
//! Registers each element under its own name and under nvcodec's, and keeps the latter.
//!
//! The registry gives a name to whichever plugin registered it last, and nvcodec registers all of
//! its names whenever it is loaded. So once this plugin is loaded, it takes them back each time.

use gst::glib;
use gst::prelude::*;

use crate::log::CAT;

/// `0` leaves the plain names to nvcodec.
const PLAIN_NAMES: &str = "GST_RSCUDA_PLAIN_NAMES";

pub fn register(plugin: &gst::Plugin, elements: Vec<(&'static str, glib::Type)>) -> Result<(), glib::BoolError> {
    plugin.add_dependency(&[PLAIN_NAMES], &[], &[], gst::PluginDependencyFlags::empty());
    for &(name, type_) in &elements {
        gst::Element::register(Some(plugin), &format!("rs{name}"), gst::Rank::NONE, type_)?;
    }
    if std::env::var_os(PLAIN_NAMES).is_some_and(|value| value == "0") {
        return Ok(());
    }
    for &(name, type_) in &elements {
        gst::Element::register(Some(plugin), name, gst::Rank::NONE, type_)?;
    }

    let plugin = plugin.downgrade();
    gst::Registry::get().connect_feature_added(move |_, feature| {
        let taken = elements.iter().find(|(name, _)| feature.name() == *name);
        if let (Some(&(name, type_)), Some(plugin)) = (taken, plugin.upgrade())
            && feature.plugin_name() != Some(plugin.plugin_name())
            && let Err(error) = gst::Element::register(Some(&plugin), name, gst::Rank::NONE, type_)
        {
            gst::warning!(CAT, "Cannot take the name {name} back: {error}");
        }
    });
    Ok(())
}
