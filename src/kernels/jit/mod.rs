// SPDX-License-Identifier: MPL-2.0
//! From a kernel's generic PTX and its constants to a module on the device.

mod compiler;
mod ptx;

pub use compiler::{Compiler, Compiling, Error, Module, Result, parse_ahead};
