// SPDX-License-Identifier: MPL-2.0
//! Replaces the built-in `#[test]` in the suite. Only a crate of its own can define an attribute.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Hands the function to `register!` in `tests/suite/harness.rs`.
#[proc_macro_attribute]
pub fn test(_: TokenStream, function: TokenStream) -> TokenStream {
    let mut call: TokenStream = "crate::harness::register!".parse().unwrap();
    call.extend([TokenTree::Group(Group::new(Delimiter::Brace, function))]);
    call
}
