// SPDX-License-Identifier: MPL-2.0

//! One suite for the GPU and the simulator. `TEST_SEED` replays a run's random choices.

mod api;
mod external;
mod interop;
mod ipc;
mod layers;
mod picture;
mod reference;
mod robust;
mod support;
mod tensor;
mod transfer;
