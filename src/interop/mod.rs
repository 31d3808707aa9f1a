// SPDX-License-Identifier: MPL-2.0
//! Other libraries' memory and contexts.

pub mod nvcodec;
