// SPDX-License-Identifier: MPL-2.0
//! What to do with pictures.

pub mod filter;
pub mod geometry;
pub mod plan;
