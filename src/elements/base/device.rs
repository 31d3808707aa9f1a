// SPDX-License-Identifier: MPL-2.0
//! The properties that every element has.

use std::sync::atomic::Ordering;

use super::property::{Declaration, Property, table};
use crate::runtime::{DeviceBinding, DeviceSettings};

pub fn properties<O: 'static>(device: fn(&O) -> &DeviceBinding) -> impl Iterator<Item = Property<O>> {
    let table = table!(DeviceSettings {
        "cuda-device-id" => device_id, "CUDA device",
            "The GPU to use. -1 follows the neighbouring elements, or else takes device 0",
            range(-1, i32::MAX), ready();
        "stream-priority" => priority, "Stream priority",
            "The priority of the element's CUDA stream. Negative values run sooner, as far as the GPU allows", ready();
    });
    let profiling = Property::new(
        Declaration::new("profiling", "Profiling", "Time the GPU's work with events, for gpu-time in stats"),
        false,
        |device: &DeviceBinding| device.profiling.load(Ordering::Relaxed),
        |device, on| device.profiling.store(on, Ordering::Relaxed),
    );
    let stats = Property::report(
        "stats",
        "Statistics",
        "Frames, bytes, GPU time and a count for each slower path taken, since the element started",
        DeviceBinding::read_stats,
    );
    let own = table.locked(|device: &DeviceBinding| &device.settings).into_iter().chain([profiling, stats]);
    own.map(move |property| property.inside(device))
}
