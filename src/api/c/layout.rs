// SPDX-License-Identifier: MPL-2.0
//! Holds the `repr(C)` types to the headers. The judge is the C compiler that links the tests.

use std::io::Write;
use std::process::{Command, Stdio};

/// The size of a member, from a function that borrows it.
pub fn size_of_member<T, M>(_: fn(&T) -> &M) -> usize {
    size_of::<M>()
}

/// Asserts that a Rust type and a C one have one size, and that each of these members has one offset and size in both.
macro_rules! assert_laid_out_as {
    ($rust:ty, $c:literal: $($member:ident),*) => {
        $crate::api::c::layout::assert_in_c(&[
            format!("sizeof({}) == {}", $c, size_of::<$rust>()),
            $(
                format!("offsetof({}, {}) == {}", $c, stringify!($member), std::mem::offset_of!($rust, $member)),
                format!(
                    "sizeof((({} *) 0)->{}) == {}",
                    $c,
                    stringify!($member),
                    $crate::api::c::layout::size_of_member(|whole: &$rust| &whole.$member)
                ),
            )*
        ])
    };
}

pub(super) use assert_laid_out_as;

pub fn assert_in_c(facts: &[String]) {
    let flags = Command::new("pkg-config").args(["--cflags", "gstreamer-video-1.0"]).output().unwrap().stdout;
    let mut cc = Command::new("cc");
    cc.args(["-fsyntax-only", "-xc", "-", concat!("-I", env!("CARGO_MANIFEST_DIR"), "/bindings/c")]);
    let mut cc = cc.args(String::from_utf8(flags).unwrap().split_whitespace()).stdin(Stdio::piped()).spawn().unwrap();
    let mut source = cc.stdin.take().unwrap();
    writeln!(source, "#include <stddef.h>\n#include <gstrscuda.h>\n#include <gstrscuda-external.h>").unwrap();
    facts.iter().for_each(|fact| writeln!(source, "_Static_assert({fact}, \"{fact}\");").unwrap());
    drop(source);
    assert!(cc.wait().unwrap().success());
}
