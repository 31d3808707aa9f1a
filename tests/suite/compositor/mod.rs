// SPDX-License-Identifier: MPL-2.0

//! `cudacompositor`, against `docs/compositor.md`.

mod layout;
mod pixels;
mod refusals;
mod rig;
mod scene;
mod streams;
mod sweep;
