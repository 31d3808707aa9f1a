// SPDX-License-Identifier: MPL-2.0
//! What the elements share: [`Core`] for all of them, and the [`Filter`] class for those with one
//! pad on each side.

mod conversion;
mod core;
mod filter;
pub mod options;
mod session;
mod stats;

pub use self::core::{Core, metadata};
pub use conversion::Conversion;
pub use filter::{Filter, FilterImpl, Link, Running};
pub use session::Session;
pub use stats::{Counter, Stats};
