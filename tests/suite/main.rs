// SPDX-License-Identifier: MPL-2.0

//! One suite for the GPU and the simulator. `TEST_SEED` replays a run's random choices.

mod api;
mod picture;
mod reference;
mod support;
mod tensor;
