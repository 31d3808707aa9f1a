// SPDX-License-Identifier: MPL-2.0
//! Other libraries' memory and contexts.

#[cfg(feature = "gl")]
pub mod gl;
pub mod external;
pub mod ipc;
pub mod nvcodec;
