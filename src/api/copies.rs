// SPDX-License-Identifier: MPL-2.0
//! Lets a process hold several copies of this library: an installed plugin, and one in a wheel, say.
//!
//! GTypes can be registered only once, so the first copy to be used serves the process. It leaves
//! its entry point on the registry, and a later copy's plugin is filled in through that.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::LazyLock;

use gst::glib::{self, ffi::gboolean, translate::*};
use gst::prelude::*;

use crate::memory::{Error, Result};

/// Other versions read this too, so neither it nor its key can change.
type Entry = unsafe extern "C" fn(*mut gst::ffi::GstPlugin) -> gboolean;
const KEY: &str = "GstRsCudaPluginInit";

unsafe extern "C" fn entry(plugin: *mut gst::ffi::GstPlugin) -> gboolean {
    // SAFETY: the other copy passes a live plugin.
    let register = || crate::elements::register(&*unsafe { from_glib_borrow(plugin) });
    matches!(std::panic::catch_unwind(register), Ok(Ok(()))).into_glib()
}

/// The entry point of the copy that came before this one, if any did.
static EARLIER: LazyLock<Option<Entry>> = LazyLock::new(|| {
    let (registry, key) = (gst::Registry::get(), glib::Quark::from_str(KEY).into_glib());
    let object = registry.as_ptr().cast();
    // SAFETY: the registry is alive. The key only ever holds an `Entry`, and plugins are never unloaded.
    unsafe {
        let won = glib::gobject_ffi::g_object_replace_qdata(object, key, null_mut(), entry as _, None, null_mut());
        let first =
            std::mem::transmute::<*mut c_void, Option<Entry>>(glib::gobject_ffi::g_object_get_qdata(object, key));
        first.filter(|_| won == 0)
    }
});

pub fn plugin_init(plugin: &gst::Plugin) -> std::result::Result<(), glib::BoolError> {
    match *EARLIER {
        None => crate::elements::register(plugin),
        // SAFETY: the plugin is alive.
        Some(earlier) if unsafe { earlier(plugin.as_ptr()) } != 0 => Ok(()),
        Some(_) => Err(glib::bool_error!("the copy of the plugin that was loaded first could not register")),
    }
}

/// The file of the copy that serves this process. Bindings look the C functions up in it.
pub fn library_in_use() -> Option<PathBuf> {
    // SAFETY: a zeroed `Dl_info` is valid, and the name in it lives as long as the library.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let known = libc::dladdr(EARLIER.unwrap_or(entry) as _, &mut found) != 0 && !found.dli_fname.is_null();
        known.then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}

/// Fails unless this copy is the one in use, since it would not know another's memory.
pub(super) fn claim() -> Result<()> {
    if EARLIER.is_none() {
        return Ok(());
    }
    let file = library_in_use().unwrap_or_default();
    Err(Error::Failed(format!(
        "another copy of the plugin, {}, was loaded first: register this one before making any element",
        file.display()
    )))
}
