// SPDX-License-Identifier: MPL-2.0
//! Jobs on the device, with no element above them. They are built into the library's own tests.

mod device;
mod random_jobs;
mod random_layers;
#[allow(dead_code, unused_imports)]
#[path = "../suite/reference/mod.rs"]
pub mod reference;
mod stacks;
#[allow(dead_code, unused_imports)]
#[path = "../suite/support/mod.rs"]
pub mod support;
